"""River estimators over the kernels."""
