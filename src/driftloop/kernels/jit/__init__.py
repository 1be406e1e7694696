"""How kernels are compiled, cached and given their state."""
