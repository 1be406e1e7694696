"""The step that puts history's features beside a row's own, as fields and as encoded columns."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from driftloop.encoding.columns import Block, Categories, Column, Places, Values, taken
from driftloop.encoding.features import FeatureEncoder
from driftloop.encoding.table import FlatTable, Row, RowTable, Table
from driftloop.encoding.types.numbers import Number
from driftloop.encoding.values import ARRIVAL, HUGE, flatten
from driftloop.errors import InvalidValue
from driftloop.features.history import History
from driftloop.features.keys import Fields
from driftloop.features.names import always_there
from driftloop.kernels.arrays import Floats, Ints2


class Enriched(NamedTuple):
    """Consecutive rows: which they are, their features old and new, and those encoded."""

    places: slice
    features: Table
    rows: Block


class JoinedTable(Table):
    """A table with history's columns, which take the place of any of the same names."""

    def __init__(self, own: Table, columns: dict[str, Column], times: Floats, keys: Ints2) -> None:
        self.own, self.times, self.keys, self._columns = own, times, keys, columns
        self.added = FlatTable(columns | {ARRIVAL: times} if keys.size else columns, len(times))

    def __len__(self) -> int:
        return len(self.own)

    def take(self, places: Places) -> "JoinedTable":
        columns = {name: taken(each, places) for name, each in self._columns.items()}
        return JoinedTable(self.own.take(places), columns, self.times[places], self.keys[places])

    def names(self) -> Collection[Any]:
        return dict.fromkeys([*self.own.names(), *self.added.names()])

    def member(self, name: Any) -> Values | Table:
        return (self.added if name in self.added.names() else self.own).member(name)

    def rows(self) -> list[Row]:
        return [own | added for own, added in zip(self.own.rows(), self.added.rows(), strict=True)]


def enrich(
    history: History,
    encoder: FeatureEncoder,
    features: Table,
    rows: Block,
    times: Floats,
    labels: Categories | None = None,
) -> Iterator[Enriched]:
    """For rows that the encoder has accepted as `rows`, so that a refused one leaves no trace.

    While a run is out, the encoder's schema is the one that it was made by.
    """
    if history.skip(encoder, len(rows)):
        yield Enriched(slice(0, len(rows)), features, rows)
        return
    fields = fields_of(features, history.paths(encoder, len(rows)))
    for places, added, believed, keys in history.observe(fields, encoder, times, labels):
        own = features if len(believed) == len(rows) else features.take(places)
        if added:
            own = JoinedTable(own, added, believed, keys)
        done = 0
        for block in _encoded(encoder, own, added, rows[places]):
            part = slice(done, done := done + len(block))
            whole = slice(places.start + part.start, places.start + done)
            yield Enriched(whole, own if len(block) == len(own) else own.take(part), block)


def _encoded(
    encoder: FeatureEncoder, joined: Table, added: dict[str, Column], rows: Block
) -> Iterator[Block]:
    plain = type(encoder) is FeatureEncoder
    if not added or (plain and _are_numbers(encoder, added)):
        block = widened(rows, encoder)
        for name in added.keys() & encoder.columns.keys():
            block[:, encoder.columns[name]] = added[name]
        yield block
        return
    done = 0
    # A model of the user's own takes its rows whole.
    for new in encoder.encode_table(FlatTable(added, len(rows)) if plain else joined):
        count = 1 if isinstance(new, InvalidValue) else len(new)
        old = widened(rows[done : (done := done + count)], encoder)
        for name in added.keys() & encoder.features.keys():
            old[:, encoder.features[name].columns] = np.nan
        yield old if isinstance(new, InvalidValue) else np.where(np.isnan(new), old, new)
        if len(encoder.names) > old.shape[1] and done < len(rows):
            # The caller has added columns, which the rows that were encoded ahead lack.
            rest = slice(done, None)
            added = {name: taken(each, rest) for name, each in added.items()}
            yield from _encoded(encoder, joined.take(rest), added, rows[rest])
            return


def widened(rows: Block, encoder: FeatureEncoder) -> Block:
    block = np.full((len(rows), len(encoder.names)), np.nan)
    block[:, : rows.shape[1]] = rows
    return block


def _are_numbers(encoder: FeatureEncoder, added: dict[str, Column]) -> bool:
    """Whether each column can be copied to its place, or has nothing to say yet."""
    return not any(
        isinstance(column, Categories)
        or (
            type(encoder.features[name]) is not Number
            if name in encoder.features
            else not np.isnan(column).all()
        )
        for name, column in added.items()
    )


def needed_to_hear(history: History) -> set[str]:
    return {ARRIVAL, *map(always_there, history.entities)}.union(*history.entities)


def hear(history: History, said: Sequence[tuple[Row, str | None, str | None]]) -> None:
    """Count labels. Each has its row as that was enriched, and the label that it replaces.

    A label counts for just the entities that its row did, so that it can be taken back exactly.
    """
    said = [each for each in said if each[1] != each[2] and _is_time(each[0].get(ARRIVAL))]
    if not (said and history.entities):
        return
    rows, labels, earlier = zip(*said, strict=True)
    fields = fields_of(RowTable(list(rows)), set().union(*history.entities))
    marks = list(map(always_there, history.entities))
    counted = np.array([[row.get(mark) is not None for mark in marks] for row in rows])
    times = np.array([row[ARRIVAL] for row in rows], np.float64)
    history.hear(history.keys(fields, len(rows)) * counted, times, labels, earlier)


def _is_time(value: Any) -> bool:
    return type(value) in (float, int) and 0 < abs(value) < HUGE


def fields_of(table: Table, paths: set[str]) -> Fields:
    names = table.names()
    members = {path: table.member(path) for path in paths if path in names and "." not in path}
    plain = {path: each for path, each in members.items() if not isinstance(each, Table)}
    if len(plain) == len(paths):
        return plain
    above = {path[:at] for path in paths for at, letter in enumerate(path) if letter == "."}

    def wanted(name: str) -> bool | None:
        return True if name in paths else None if name in above else False

    try:
        return table.columns(wanted)
    except InvalidValue:
        # Each row is sound, but together they spell one path in two ways, or have too many.
        flat = [_flat(row, wanted) for row in table.rows()]
        return {path: [row.get(path) for row in flat] for path in paths}


def _flat(row: Row, wanted: Any) -> Row:
    try:
        return flatten(row, wanted)
    except InvalidValue:
        return {}
