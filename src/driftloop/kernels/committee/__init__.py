"""The committee, its members and its query strategy."""

# Older pickles name these here.
from driftloop.kernels.committee.model import CommitteeModel, Design

__all__ = ["CommitteeModel", "Design"]
