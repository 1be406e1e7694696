"""Features that a row gets from the rows and labels before it."""
