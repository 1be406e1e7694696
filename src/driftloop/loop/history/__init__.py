"""A loop's history of entities: its place on a row's way, and on disk."""
