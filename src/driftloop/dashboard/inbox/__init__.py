"""People as the oracle: open requests, who looks at which, and their answers. No I/O."""
