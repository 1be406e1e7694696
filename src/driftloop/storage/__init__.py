"""What is stored: the container, model files, and migrations between formats."""
