"""Changing the champion, by an order or by the test, and teaching a challenger that came late."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from driftloop.loop.challengers.orders import order_to_promote, read_order
from driftloop.loop.challengers.panel import Panel
from driftloop.loop.config import LoopConfig
from driftloop.loop.learner import Learner
from driftloop.loop.outputs import Outbox
from driftloop.reading.records import RecordLike


class Contest:
    def __init__(self, learner: Learner, config: LoopConfig, shard: int, outbox: Outbox) -> None:
        self.config, self.panel = config, Panel(learner, config)
        self._learner, self._outbox = learner, outbox
        # Shards of one model must agree, so the first decides for all.
        self._decides = config.auto_promote and not (config.shared and shard)

    def obeying(
        self, routed: Iterable[RecordLike], flush: Callable[[], None]
    ) -> Iterator[RecordLike]:
        """The routed labels. Orders among them are carried out in their places."""
        for record in routed:
            if order := read_order(record.value):
                flush()
                self._promote(*order)
            else:
                yield record

    def tick(self) -> None:
        """Only ticks promote by themselves, since their places do not depend on the batches."""
        if self._decides and (winner := self.panel.winner()):
            self._promote(winner, "auto")
            for shard in range(1, self.config.partitions if self.config.shared else 0):
                self._outbox.route(shard, None, order_to_promote(winner, "auto"))

    def _promote(self, name: str, by: str) -> None:
        was, rows = self.panel.champion, self._learner.engine.rows_seen
        if name in self.panel.challengers:
            self.collect_events()
            self.panel.promote(name)
            self.config = replace(self.config, champion=name)
            self._outbox.name_model(name, self._learner.classes)
            event = {"type": "promotion", "model": name, "was": was, "by": by, "rows": rows}
            self._outbox.announce(event)
        elif name != was:
            message = f"There is no challenger {name!r} to promote, so {was} stays the champion."
            self._outbox.announce({"type": "warning", "rows": rows, "message": message})

    def collect_events(self) -> None:
        """Announce the champion's drifts and switches, and drop the challengers'."""
        for name, estimator in self.panel.estimators.items():
            events = estimator.model.take_events()
            for event in events if name == self.panel.champion else ():
                self._outbox.announce({"rows": self._learner.engine.rows_seen} | event)

    @contextmanager
    def catching_up(self) -> Iterator[None]:
        """Meanwhile examples teach only the challengers that lack them."""
        engine, panel = self._learner.engine, self.panel
        engine.pupils = [panel.estimators[name].model for name in panel.untaught]
        yield
        engine.pupils, panel.untaught = (), []
