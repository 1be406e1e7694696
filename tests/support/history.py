"""Streams with entities and late labels, and a driver of history alone."""

from contextlib import contextmanager
from itertools import groupby
from random import Random
from typing import NamedTuple
from unittest import mock

import numpy as np

from driftloop.encoding.columns import Categories
from driftloop.encoding.features import FeatureEncoder
from driftloop.encoding.table import RowTable
from driftloop.encoding.values import ARRIVAL
from driftloop.features import table
from driftloop.features.enriching import enrich, hear
from driftloop.features.history import History

DAY = 86_400


class Event(NamedTuple):
    number: int
    time: float
    features: dict
    label: str | None


class Label(NamedTuple):
    number: int
    label: str | None
    earlier: str | None


@contextmanager
def small_table():
    """So that a few hundred entities are enough to reach the disk."""
    with mock.patch.multiple(table, IN_MEMORY=64, TIDY_EVENTS=32):
        yield


def events(seed, rows, cards=8, classes=2, gap=200, disorder=0, labelled=0.5):
    """Rows, some with labels, among late labels, corrections and retractions."""
    random, stream, standing = np.random.default_rng(seed), [], []
    names = ["n", "y", *(f"z{n}" for n in range(classes - 2))]
    times = (
        1e9 + random.integers(0, 2 * gap, rows).cumsum() - random.integers(disorder + 1, size=rows)
    )
    for number, time in enumerate(times.tolist()):
        features = {
            "card": f"c{random.integers(cards)}" if random.random() < 0.95 else None,
            "shop": int(random.integers(3)),
            "amount": float(random.integers(1, 40)) if random.random() < 0.9 else None,
        }
        standing.append(str(random.choice(names)) if random.random() < labelled / 2 else None)
        stream.append(Event(number, time, features, standing[-1]))
        while random.random() < labelled / 2:
            late, label = int(random.integers(number + 1)), random.choice([*names, None])
            if label != standing[late]:
                stream.append(Label(late, label, standing[late]))
                standing[late] = label
    return stream


class Run:
    def __init__(self, config, **arguments):
        self.history, self.encoder, self._held = History(config, **arguments), FeatureEncoder(), {}

    def take(self, stream, size=10**6):
        """The features that each row gained."""
        found = []
        for kind, group in groupby(stream, type):
            alike = list(group)
            for some in (alike[at : at + size] for at in range(0, len(alike), size)):
                if kind is Event:
                    found += self._rows(some)
                else:
                    hear(self.history, [(self._held[number], *rest) for number, *rest in some])
        return found

    def _rows(self, rows):
        for block in self.encoder.encode_table(RowTable([row.features for row in rows])):
            some, rows = rows[: len(block)], rows[len(block) :]
            yield from self._enriched(some, block)
            if rows and len(self.encoder.names) > block.shape[1]:
                yield from self._rows(rows)
                return

    def _enriched(self, rows, block):
        own, texts = RowTable([row.features for row in rows]), [row.label for row in rows]
        known, times = sorted(set(texts) - {None}), np.array([row.time for row in rows])
        labels = Categories(np.array([known.index(x) if x else -1 for x in texts]), known)
        for at, features, cells in enrich(self.history, self.encoder, own, block, times, labels):
            for row, held in zip(rows[at], features.rows(), strict=True):
                self._held[row.number], left_out = held, {ARRIVAL, *row.features}
                gained = {k: v for k, v in held.items() if k not in left_out and v is not None}
                yield gained
            assert gained.items() <= self.encoder.decode(cells[-1]).items()


def saved(history):
    document, arrays = history.export()
    log = history.table.log
    segments = list(log.segments.between(log.first, log.stop))
    return document, {name: array.tobytes() for name, array in arrays.items()}, segments


def payments(first, stop, cards=60, labelled=0.0):
    """One a minute. Every fifth card is stolen."""
    for number in range(first, stop):
        random = Random(number)
        card, amount = random.randrange(cards), round(random.lognormvariate(3, 1), 2)
        row = {"id": f"p{number}", "at": 1e9 + 60 * number, "card": f"c{card}", "amount": amount}
        yield row | ({"label": truth(number, cards)} if random.random() < labelled else {})


def truth(number, cards=60):
    return "ok" if Random(number).randrange(cards) % 5 else "fraud"
