"""The paired ensembles: OnPEAL and PEFAL."""

# Older pickles name these here.
from driftloop.kernels.onpeal.model import ChunkQueries, OnPeal

__all__ = ["ChunkQueries", "OnPeal"]
