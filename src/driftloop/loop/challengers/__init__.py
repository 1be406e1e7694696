"""Other models beside the champion: comparing them, promoting one, and keeping them."""
