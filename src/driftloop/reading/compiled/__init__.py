"""What the kernels need to know of a mapping or a schema, to read records as `Reader` does."""
