"""A user's own embeddings: lists of numbers, all of one length."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from driftloop.encoding.types.base import FRESH, MISSING, Cells, Feature, Room, members_of, require
from driftloop.encoding.values import HUGE, describe, is_blank, read_number
from driftloop.errors import InvalidValue
from driftloop.kernels.kinds import CONTINUED, VECTOR

MAX_DIMENSIONS = 2048


def vector_shape(dimensions: int) -> list[tuple[str, int]]:
    return [(str(place), CONTINUED if place else VECTOR) for place in range(dimensions)]


def read_vector(value: Any, name: str) -> list[float]:
    """Empty if it is missing."""
    members = members_of(value)
    if type(members) is not list:
        if is_blank(value):
            return []
        raise _refusal(name, f"is {describe(value)}", "a list of numbers, or null")
    if len(members) > MAX_DIMENSIONS:
        raise _refusal(name, f"has {len(members)} numbers", f"at most {MAX_DIMENSIONS}")
    return [
        each if type(each) is float and abs(each) <= HUGE else read_number(each, name)
        for each in members
    ]


def _refusal(name: str, problem: str, remedy: str) -> InvalidValue:
    return InvalidValue(f"The vector {name!r} {problem}. Send {remedy}.", name)


class Vector(Feature):
    kind = "vector"
    saved: ClassVar[dict[str, Any]] = {"dimensions": int}
    dimensions = 0

    def shape(self) -> list[tuple[str, int]]:
        return vector_shape(self.dimensions)

    def cells(self, value: Any) -> Cells:
        numbers = read_vector(value, self.name)
        if not numbers:
            return MISSING
        if self.dimensions not in (0, len(numbers)):
            remedy = f"{self.dimensions}, all from one model"
            raise _refusal(self.name, f"has {len(numbers)} numbers", remedy)
        return (numbers, False) if self.dimensions else FRESH

    def value(self, cells: Sequence[float]) -> Any:
        numbers = [cell if cell == cell else None for cell in cells]
        return None if numbers.count(None) == len(numbers) else numbers

    def admit(self, value: Any, room: Room) -> Feature:
        self.dimensions = len(members_of(value))
        return self

    def restore(self, state: Mapping[str, Any]) -> None:
        super().restore(state)
        require(0 < self.dimensions <= MAX_DIMENSIONS)
