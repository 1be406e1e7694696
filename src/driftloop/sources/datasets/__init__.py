"""Real datasets, by name."""
