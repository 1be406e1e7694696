"""Numeric features."""

import math
from collections.abc import Sequence
from typing import Any

from driftloop.encoding.types.base import MISSING, Cells
from driftloop.encoding.types.strict import Strict
from driftloop.encoding.values import HUGE, read_number


class Number(Strict):
    kind = "numeric"

    def shape(self) -> list[tuple[str, int]]:
        # On trial, no fast path may take its values.
        return [("on trial" if self.trial else "", 0)]

    def _read(self, value: Any) -> Cells:
        number = read_number(value, self.name)
        return ((number,), False) if number == number else MISSING

    def value(self, cells: Sequence[float]) -> Any:
        number = cells[0]
        if abs(number) > HUGE:
            return math.copysign(min(HUGE * math.exp(abs(number) / HUGE - 1), 1.7e308), number)
        return number if number == number else None
