"""Writing the settings for a topic or a file, from a sample of its events."""
