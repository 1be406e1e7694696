"""Records in, records out: one partition's state, with no I/O."""
