"""Rows as they were sent, kept for the examples and for labels that come very late."""
