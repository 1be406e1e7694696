"""Telling a spreadsheet's totals from its rows, by their heading or else by their sums."""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from driftloop.encoding.columns import Categories
from driftloop.sources.base import Batch
from driftloop.sources.csv.numbers import MISSING, readings

HEADING = re.compile(
    r"(?:(?:grand |sub[- ]?)?totals?|sum|summe|gesamt\w*|totaal|totale|average)(?: \w+)?\s?:?"
    r"|.+ total",
    re.IGNORECASE,
)
# A total is shown rounded, often to cents.
_ROUNDING = 0.0051


def is_headed_total(cells: Sequence[str], above: Sequence[str], unlabelled: bool) -> bool:
    """Whether a row is a word such as `Total` and then numbers, where no event could be."""
    place = next(place for place, cell in enumerate(cells) if cell)
    if not HEADING.fullmatch(cells[place]):
        return False
    if not all(cell in MISSING or readings(cell).is_number for cell in cells[place + 1 :]):
        return False
    if above[place : place + 1] == [cells[place]]:
        return False
    return unlabelled or (place < len(above) and readings(above[place]).is_number)


class Sums:
    """The sums of a table's numeric columns so far."""

    def __init__(self) -> None:
        self._sums: dict[str, float] = defaultdict(float)
        self._rows = 0

    def ends_in_total(self, batch: Batch) -> bool:
        """Count a batch in, and say whether its last row only sums up all the rows above it."""
        assert not isinstance(batch.features, list)
        if not len(batch):
            return False
        words, matches = [], []
        for name, column in batch.features.items():
            if isinstance(column, Categories):
                words += [str(column.values[code]) for code in column.codes[-1:] if code >= 0]
                continue
            with np.errstate(over="ignore", invalid="ignore"):
                above = self._sums[name] + float(np.nansum(column[:-1]))
            last = float(column[-1])
            if last == last and (last or above):
                matches.append(abs(last - above) <= _ROUNDING + 1e-9 * abs(last))
            self._sums[name] = above + (last if last == last else 0)
        self._rows += len(batch)
        if self._rows < 4 or len(words) > 1 or not any(matches):
            return False
        if words and HEADING.fullmatch(words[0]):
            return True
        # One column of small counts can match by chance.
        unlabelled = batch.labels.codes[-1] < 0 and len(batch.labels.values) > 0
        return bool(unlabelled) and all(matches) and (len(matches) > 1 or not words)
