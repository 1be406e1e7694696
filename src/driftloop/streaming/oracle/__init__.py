"""Agents that answer label requests: from a replay's truth, or by a user's function."""
