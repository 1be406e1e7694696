"""The row store, and the examples that are written from it."""
