"""Assembles the steps that rewrite one schema's records as JSON."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from driftloop.kernels.json import operations as op
from driftloop.reading.compiled.outline import BeyondKernels
from driftloop.reading.formats import logical

# A few named types can stand for more fields than there is memory for.
_MOST_STEPS = 20_000
_WIDTHS = {op.DOUBLE: 8, op.SINGLE: 4, op.BOOLEAN: 1}
_PASSES = {op.TEXT: op.PASS_TEXT, op.HEX: op.PASS, **dict.fromkeys(_WIDTHS, op.PASS)}


class Program:
    """`steps` have the columns of `operations`, and count places from this program's start."""

    def __init__(self) -> None:
        self.steps: list[list[int]] = []
        self.text = bytearray()
        self._written, self._muted = 0, False

    @classmethod
    def of(cls, *operations: int) -> "Program":
        program = cls()
        for operation in operations:
            program.add(operation)
        return program

    def write(self, text: bytes) -> None:
        """Have the next step write this first."""
        self.text += b"" if self._muted else text

    def add(self, operation: int, first: int = 0, second: int = 0) -> int:
        if len(self.steps) == _MOST_STEPS:
            raise BeyondKernels
        if self._muted and operation in (op.LONG, op.BINARY):
            second = op.SILENT
        elif self._muted:
            operation, first = _PASSES.get(operation, operation), _WIDTHS.get(operation, first)
        self.steps.append([operation, first, second, self._written, len(self.text)])
        self._written = len(self.text)
        return len(self.steps) - 1

    def expect(self, text: bytes) -> None:
        start = len(self.text)
        self.add(op.EXPECT, start, start + len(text))
        self.text += text
        self._written = len(self.text)

    def land(self, *jumps: int) -> None:
        """Make these steps go to what is written or added next."""
        if self._written < len(self.text):
            self.add(op.JUMP, len(self.steps) + 1)
        for jump in jumps:
            self.steps[jump][op.FIRST] = len(self.steps)

    @contextmanager
    def muted(self) -> Iterator[None]:
        """Meanwhile, Avro is checked and passed over."""
        was, self._muted = self._muted, True
        yield
        self._muted = was

    @contextmanager
    def within(self, opening: bytes, closing: bytes) -> Iterator[None]:
        self.write(opening)
        yield
        self.write(closing)


def form_of(convert: logical.Convert) -> tuple[bool, int] | None:
    """Whether a logical type is a decimal, and how a step writes its number; None if none can."""
    if convert is logical.day:
        return False, op.DAY
    if not isinstance(convert, partial):
        return None
    (number,) = convert.args
    if convert.func is logical.decimal:
        form = op.FRACTION + number if number else op.WHOLE
        return (True, form) if 0 <= number <= op.MOST_PLACES else None
    return False, (op.MOMENT if convert.func is logical.moment else op.FRACTION) + len(
        str(number)
    ) - 1
