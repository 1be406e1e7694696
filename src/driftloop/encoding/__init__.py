"""Values to arrays: features to rows of floats, and labels to class codes."""
