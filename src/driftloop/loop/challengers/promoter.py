"""Changing the champion, by an order or by the test, and teaching a challenger that came late."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from driftloop.loop.challengers.models import ModelSet
from driftloop.loop.challengers.orders import order_to_promote, read_order
from driftloop.loop.config import LoopConfig
from driftloop.loop.learner import Learner
from driftloop.loop.publishing.outbox import Outbox
from driftloop.reading.records import RecordLike


class Promoter:
    def __init__(self, learner: Learner, config: LoopConfig, shard: int, outbox: Outbox) -> None:
        self.config, self.model_set = config, ModelSet(learner, config)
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
        if self._decides and (winner := self.model_set.winner()):
            self._promote(winner, "auto")
            for shard in range(1, self.config.partitions if self.config.shared else 0):
                self._outbox.route(shard, None, order_to_promote(winner, "auto"))

    def _promote(self, name: str, by: str) -> None:
        was, rows = self.model_set.champion, self._learner.engine.rows_seen
        if name in self.model_set.challengers:
            self.collect_events()
            self.model_set.promote(name)
            self.config = replace(self.config, champion=name)
            self._outbox.name_model(name, self._learner.classes)
            event = {"type": "promotion", "model": name, "was": was, "by": by, "rows": rows}
            self._outbox.announce(event)
        elif name != was:
            message = f"There is no challenger {name!r} to promote, so {was} stays the champion."
            self._outbox.announce({"type": "warning", "rows": rows, "message": message})

    def collect_events(self) -> None:
        """Announce the champion's drifts and switches, and drop the challengers'."""
        for name, estimator in self.model_set.estimators.items():
            events = estimator.model.take_events()
            for event in events if name == self.model_set.champion else ():
                self._outbox.announce({"rows": self._learner.engine.rows_seen} | event)

    @contextmanager
    def catching_up(self) -> Iterator[None]:
        """Meanwhile examples teach only the challengers that lack them."""
        engine, model_set = self._learner.engine, self.model_set
        engine.untaught = [model_set.estimators[name].model for name in model_set.untaught]
        yield
        engine.untaught, model_set.untaught = (), []
