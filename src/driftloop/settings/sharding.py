"""What `models` and `shards` imply."""

from typing import Literal, NamedTuple


class Sharding(NamedTuple):
    """A shard is one copy of a model with its partitions: the unit of work that a worker takes."""

    models: Literal["shared", "per-partition"]
    shards: int = 1

    @property
    def shared(self) -> bool:
        return self.models == "shared"

    def count(self, partitions: int) -> int:
        """The shards of a learner whose input has so many partitions."""
        return self.shards if self.shared else partitions

    def can_follow(self, saved: "Sharding", saved_count: int, partitions: int) -> bool:
        """Whether state that was saved in `saved_count` shards goes on without a reshard."""
        if saved.shared or self.shared:
            return self == saved or self.count(partitions) == saved_count == 1
        return saved_count <= partitions

    @property
    def flags(self) -> str:
        return f"--models {self.models}" + (f" --shards {self.shards}" if self.shared else "")
