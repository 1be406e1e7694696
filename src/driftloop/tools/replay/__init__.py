"""Replaying a source into the topics."""
