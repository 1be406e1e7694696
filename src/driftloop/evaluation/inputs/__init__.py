"""Sources read as a worker with the same settings would read them."""
