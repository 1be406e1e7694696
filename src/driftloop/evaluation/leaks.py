"""Finds features that give the label away, as one that is filled in afterwards does."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from driftloop.encoding.columns import Categories, Column, Columns
from driftloop.encoding.values import MAX_FEATURES, flatten
from driftloop.errors import InvalidValue
from driftloop.kernels.arrays import Flags, Ints
from driftloop.sources.base import Batch, categories

SAMPLE_ROWS = 4000
# A feature is named if it leaves this share, or less, of the errors of guessing the majority.
_ERRORS_LEFT = 0.1
_LEAST_ERRORS = 10
_QUANTILES = np.linspace(0, 1, 33)
_SHOWN = 5


def giveaways(features: Columns | list[dict[str, Any]], labels: Categories) -> list[str]:
    """A warning for the worst of the `leaking` features."""
    return [
        f"{name!r} gives the label away: alone, it predicts {share:.0%} of a sample's labels. If "
        "it is only known after the label, leave it out with --ignore or [instances] ignore."
        for name, share in list(leaking(features, labels).items())[:_SHOWN]
    ]


def leaking(features: Columns | list[dict[str, Any]], labels: Categories) -> dict[str, float]:
    """The accuracy of each feature that, learned from half of a sample, predicts the other half."""
    rows = np.flatnonzero(labels.codes[:SAMPLE_ROWS] >= 0)
    truths = np.unique(labels.codes[rows], return_inverse=True)[1]
    columns = dict(_columns(features[:SAMPLE_ROWS])) if isinstance(features, list) else features
    if len(columns) < 2 or len(rows) < 4 * _LEAST_ERRORS:
        return {}
    guessing = _errors(np.zeros_like(truths), truths)
    if guessing < _LEAST_ERRORS:
        return {}
    errors = {name: _errors(_groups(column, rows), truths) for name, column in columns.items()}
    return {
        name: 1 - errors[name] / (len(rows) - len(rows) // 2)
        for name in sorted(errors, key=errors.__getitem__)
        if errors[name] <= _ERRORS_LEFT * guessing
    }


def joined(parts: Sequence[Batch]) -> Columns | list[dict[str, Any]]:
    """The parts' features: as columns if they allow it, since rows are far slower to go through."""
    tables = [part.features for part in parts if not isinstance(part.features, list)]
    if len(tables) == len(parts) and len({tuple(table) for table in tables}) == 1:
        columns = {name: _join([table[name] for table in tables]) for name in tables[0]}
        whole = {name: column for name, column in columns.items() if column is not None}
        if len(whole) == len(columns):
            # As rows give them: in the order of their first values, without those that have none.
            firsts = {name: np.flatnonzero(_present(c))[:1].tolist() for name, c in whole.items()}
            return {n: whole[n] for n in sorted(firsts, key=firsts.__getitem__) if firsts[n]}
    return [row if type(row) is dict else {} for part in parts for row in part.dicts()]


def _join(parts: Sequence[Column]) -> Column | None:
    """None unless the parts are all numbers, or all text."""
    numbers = [part for part in parts if not isinstance(part, Categories)]
    if len(numbers) == len(parts):
        return np.concatenate(numbers)
    texts = [part for part in parts if isinstance(part, Categories)]
    if numbers or not all(isinstance(value, str) for part in texts for value in part.values):
        return None
    known: dict[str, int] = {}
    codes = [
        np.array([*(known.setdefault(v, len(known)) for v in part.values), -1])[part.codes]
        for part in texts
    ]
    return Categories(np.concatenate(codes, dtype=np.int32), list(known))


def _present(column: Column) -> Flags:
    return column.codes >= 0 if isinstance(column, Categories) else ~np.isnan(column)


def _errors(groups: Ints, truths: Ints) -> int:
    half = len(truths) // 2
    counts = np.zeros((groups.max() + 1, truths.max() + 1))
    np.add.at(counts, (groups[:half], truths[:half]), 1)
    # A tie, or a group that was not seen, goes to the commoner class.
    guesses = (counts + counts.sum(axis=0) / (half + 1)).argmax(axis=1)
    return int(np.count_nonzero(guesses[groups[half:]] != truths[half:]))


def _groups(column: Column, rows: Ints) -> Ints:
    """A group for each category, or for each range of numbers. Being missing is one too."""
    if isinstance(column, Categories):
        return np.unique(column.codes[rows], return_inverse=True)[1]
    values = column[rows]
    present = np.isfinite(values)
    edges: Any = np.quantile(values[present], _QUANTILES, method="lower") if present.any() else []
    return np.where(present, np.searchsorted(edges, values) + 1, 0)


def _columns(rows: list[dict[str, Any]]) -> Iterator[tuple[str, Column]]:
    cells: dict[str, dict[int, Any]] = {}
    for place, row in enumerate(rows):
        try:
            flat = flatten(row)
        except InvalidValue:
            continue
        for name, value in flat.items():
            if value is not None and (name in cells or len(cells) < MAX_FEATURES):
                cells.setdefault(name, {})[place] = value
    for name, found in cells.items():
        values = list(map(found.get, range(len(rows))))
        if all(type(v) is float or (type(v) is int and abs(v) < 2**64) for v in found.values()):
            yield name, np.array(values, np.float64)
        else:
            yield name, categories(None if value is None else str(value) for value in values)
