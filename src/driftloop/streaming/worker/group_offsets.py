"""The consumer group's offsets: for lag tools, and for a new model that follows a deleted one.

A recovery reads its offsets from the journal, so these may trail it. Sending them takes two of a
transaction's five round trips, which small batches are spared.
"""

from collections.abc import Collection

from driftloop.streaming.kafka.transaction import Outgoing, Transactions
from driftloop.streaming.state.journal import Offsets

# Beside the work of a batch of this size, two round trips are cheap.
LARGE_BATCH_BYTES = 64 << 10


class GroupOffsets:
    def __init__(
        self, transactions: Transactions, group_metadata: object, common: Collection[str]
    ) -> None:
        """The topics in `common` are left out: each shard has its own place in them."""
        self._transactions, self._group_metadata = transactions, group_metadata
        self._common = common
        self._unsent: Offsets = {}
        self._after_large = False

    def note(self, moved: Offsets) -> None:
        self._unsent |= moved

    def forget(self, topics: Collection[str]) -> None:
        self._unsent = {s: at for s, at in self._unsent.items() if s[0] not in topics}

    def commit_batch(self, outgoing: list[Outgoing], size: int, with_status: bool) -> None:
        """A status follows any input within a second, so the offsets trail no longer than that."""
        large = size >= LARGE_BATCH_BYTES
        # The last batch of a backlog may be small.
        if with_status or large or self._after_large:
            self.commit(outgoing)
        else:
            self._transactions.commit(outgoing)
        self._after_large = large

    def commit(self, outgoing: list[Outgoing]) -> None:
        """Commit these records, if any, with all the offsets noted."""
        offsets = {s: at for s, at in self._unsent.items() if s[0] not in self._common}
        if outgoing or offsets:
            self._transactions.commit(outgoing, offsets, self._group_metadata)
        self._unsent = {}
