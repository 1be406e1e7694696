"""JSON read and written without Python objects."""
