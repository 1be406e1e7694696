"""All that a loop keeps of its rows beyond the engine. Without examples or `hold`, nothing."""

from collections.abc import Mapping
from typing import Any

from driftloop.kernels.jit.state import Arrays, under
from driftloop.loop.channels import Message
from driftloop.loop.config import LoopConfig
from driftloop.loop.holding.archive import Archive
from driftloop.loop.holding.blocks import Sent
from driftloop.loop.holding.examples import Examples
from driftloop.loop.holding.originals import Originals
from driftloop.loop.joining.row_index import RowIndex
from driftloop.loop.learner import Learner
from driftloop.loop.outputs import Outbox
from driftloop.reading.batch import RowBatch
from driftloop.storage.container import Contents
from driftloop.storage.saved_model import beneath


class Keeper:
    def __init__(
        self, learner: Learner, config: LoopConfig, partition: int, outbox: Outbox
    ) -> None:
        self._learner, self._partition, self._outbox = learner, partition, outbox
        self.examples = Examples(learner, config.shared, outbox)
        self.originals = Originals(learner)
        holds = config.policy.hold is not None
        self.archive = Archive(learner, self.originals, self.examples) if holds else None
        self.active = holds or config.shared
        self._changes: list[Message] = []

    def admit(self, batch: RowBatch, ids: list[Any]) -> None:
        """Take note of rows that the engine has just been given."""
        if self.active:
            self.originals.add_batch(batch, ids, all_needed=self.archive is not None)
            self._follow_engine()

    def add(self, rows: Sent) -> None:
        if self.active:
            self.originals.add(rows)
            self._follow_engine()

    def _follow_engine(self) -> None:
        self.collect()
        if self.archive:
            self.archive.admit()
        self.originals.trim()

    def collect(self, by: Mapping[int, str | None] | None = None) -> None:
        self.examples.collect(self.originals.pick, by)

    def settle(self) -> None:
        """Deal with the rows whose time is up."""
        self._learner.engine.settle()
        self.collect()
        if self.archive:
            self.archive.tick()
            self.collect()

    def bounds(self) -> list[str]:
        return ["timeouts"] if self.archive and self.archive.behind else []

    def gather_changes(self) -> None:
        """Move the row store's changes to the output, unless that is muted."""
        records = self.archive.take_records(self.examples.record_bytes) if self.archive else []
        if not self._outbox.muted:
            self._changes += [(None, record) for record in records]

    def take_changes(self) -> list[Message]:
        self.gather_changes()
        changes, self._changes = self._changes, []
        return changes

    def export(self) -> tuple[dict[str, Any], Arrays]:
        document = {"originals": self.originals.export()} if self.active else {}
        arrays: Arrays = {}
        if self.archive:
            document["archive"], arrays = self.archive.export()
        return document, beneath("archive", arrays)

    def restore(self, contents: Contents, index: RowIndex) -> None:
        """Comes after the engine. Examples or `hold` may have been turned on or off since."""
        document = contents.document
        if self.archive and "archive" in document:
            self.archive.restore(document["archive"], under("archive", contents.arrays))
        elif self.archive:
            self.archive.begin_at(self._learner.oldest_recent)
        index.restore(document["index"])
        if self.active and "originals" in document:
            self.originals.restore(document["originals"])
        elif self.active:
            self.originals.recover(index, self._partition)
