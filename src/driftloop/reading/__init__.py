"""Bytes to events: formats, envelopes, and where things are in an event."""
