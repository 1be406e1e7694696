"""Files, named datasets and generators, read as batches of rows."""
