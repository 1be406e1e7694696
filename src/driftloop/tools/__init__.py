"""What operates a pipeline without being part of it."""
