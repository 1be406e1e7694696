"""VACS, and how it measures volatility."""

# Older pickles name these here.
from driftloop.kernels.vacs.model import Vacs

__all__ = ["Vacs"]
