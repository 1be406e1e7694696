"""Rows that wait for their labels, on disk or in memory, with a changelog to rebuild them from."""
