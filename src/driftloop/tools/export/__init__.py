"""`driftloop labels export`: the examples topic as a file that `evaluate` reads."""
