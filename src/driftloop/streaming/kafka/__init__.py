"""Clients, topics, reading and transactions."""
