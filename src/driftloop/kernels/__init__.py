"""Compiled per-row work over plain arrays."""
