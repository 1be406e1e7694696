"""The checks of `driftloop doctor`."""
