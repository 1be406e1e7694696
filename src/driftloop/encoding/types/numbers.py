"""Numeric features."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from driftloop.encoding.types.base import Guessable, are_distinct_texts, require
from driftloop.encoding.values import HUGE, MAX_CATEGORIES, read_number

# With a leading zero, as in 01.5, it is more likely a code.
DECIMAL = re.compile(r" *[-+]?(0|[1-9]\d{0,99})?\.\d+([eE][-+]?\d\d?)? *", re.ASCII)
WHOLE = re.compile(r" *[-+]?(0|[1-9]\d{0,99}) *", re.ASCII)


class Number(Guessable):
    kind = "numeric"

    def shape(self) -> list[tuple[str, int]]:
        return [("", 0)]

    def _read(self, value: Any) -> Sequence[float]:
        number = read_number(value, self.name)
        return (number,) if number == number else ()

    def value(self, cells: Sequence[float]) -> Any:
        number = cells[-1]
        if abs(number) > HUGE:
            return math.copysign(min(HUGE * math.exp(abs(number) / HUGE - 1), 1.7e308), number)
        return number if number == number else None


class LateNumber(Number):
    """Quoted numbers that were whole, and so categories, until one had a fraction."""

    saved: ClassVar[dict[str, Any]] = Number.saved | {"texts": list}
    texts: list[str]

    def shape(self) -> list[tuple[str, int]]:
        return [("code", len(self.texts)), *super().shape()]

    def _read(self, value: Any) -> Sequence[float]:
        return (math.nan, *super()._read(value))

    def value(self, cells: Sequence[float]) -> Any:
        code = cells[0]
        return super().value([read_number(self.texts[int(code)], "")] if code == code else cells)

    def restore(self, state: Mapping[str, Any]) -> None:
        super().restore(state)
        require(self.texts and are_distinct_texts(self.texts, MAX_CATEGORIES))
