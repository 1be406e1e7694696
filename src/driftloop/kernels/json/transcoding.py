"""Runs the programs of `operations`, so that one scanner serves every format with a schema."""

import numpy as np

from driftloop.kernels.arrays import Bytes, Floats, Ints, Ints2
from driftloop.kernels.jit.compile import inlined, inner
from driftloop.kernels.jit.state import State, method
from driftloop.kernels.json import operations as op
from driftloop.kernels.json import writing
from driftloop.kernels.json.binary import EXACT, read_base64, read_binary, read_ieee, read_long
from driftloop.kernels.json.skipping import value_end
from driftloop.kernels.json.strings import is_utf8
from driftloop.kernels.json.tokens import (
    COMMA,
    FALSE,
    MINUS,
    NULL,
    OPEN_ARRAY,
    OPEN_OBJECT,
    QUOTE,
    TRUE,
    UNUSUAL,
    ZERO,
    byte,
    copy,
    integer_end,
    match_end,
    skip_space,
    word_end,
)

LEAN = True

# The columns of `Transcoder.programs`: what a record starts with, and the program's first step.
PREFIX_START, PREFIX_STOP, ENTRY = range(3)
# The most that a step writes, beside its own text and what it copies.
SLACK = 64

CONNECT_START = b'{"schema"'
_SCHEMA = np.frombuffer(CONNECT_START, np.uint8)
_TENS = np.array([float(10**places) for places in range(op.MOST_PLACES + 1)])


@inner
def _read_integer(data: Bytes, at: int) -> tuple[int, int]:
    end, value, negative = integer_end(data, at), 0, byte(data, at) == MINUS
    for place in range(at + negative, end):
        value = 10 * value + byte(data, place) - ZERO
    return end, -value if negative else value


class Transcoder(State):
    """Trusts its programs, and nothing in the records. Floats are left for orjson to spell."""

    programs: Ints2
    steps: Ints2
    text: Bytes
    # Of a record, and of its JSON.
    longest: int

    out: Bytes
    length: int
    # Each float, and its place in `out`.
    floats: Floats
    gaps: Ints
    n_floats: int
    # A record with no program is copied as it is. This says whether one seemed to have a schema.
    lacks_program: bool
    _registers: Ints
    # False if every register is zero.
    _counting: bool

    def __init__(self, longest: int, room: int) -> None:
        self.longest, self.out = longest, np.empty(room + longest + SLACK, np.uint8)
        most_floats = room // 16 + longest
        self.floats, self.gaps = np.empty(most_floats), np.empty(most_floats, np.int64)
        self._registers = np.zeros(op.REGISTERS, np.int64)

    @method
    def transcode(self, data: Bytes, sizes: Ints, lengths: Ints) -> int:
        """Rewrite records, each followed by a zero, in the same way. Gives how many had room.

        One that does not fit its program comes out empty.
        """
        self.length = self.n_floats = start = 0
        self.lacks_program = False
        for record in range(len(sizes)):
            first, floats, stop = self.length, self.n_floats, start + sizes[record]
            room = min(len(self.out) - first - SLACK, len(self.floats) - floats)
            if room < self.longest:
                return record
            end = self._record(data, start, stop) if stop - start <= self.longest else UNUSUAL
            if end < 0:
                end, self.n_floats = first, floats
            self.out[end], self.length, lengths[record] = 0, end + 1, end - first
            start = stop + 1
        return len(sizes)

    @method
    def fill(self, digits: Bytes, lengths: Ints, filled: Bytes) -> None:
        """Copy `out`, with the floats in their places. Each is followed by a comma in `digits`."""
        out, gaps = self.out, self.gaps
        gap = done = digit = at = 0
        for record in range(len(lengths)):
            stop, first = done + lengths[record] + 1, at
            while gap < self.n_floats and gaps[gap] < stop:
                at, done = copy(out, done, gaps[gap], filled, at), gaps[gap]
                digit, at = writing.copy_until(digits, digit, COMMA, filled, at)
                gap += 1
            at, done = copy(out, done, stop, filled, at), stop
            lengths[record] = at - first - 1

    @inlined
    def _record(self, data: Bytes, start: int, stop: int) -> int:
        programs = self.programs
        for program in range(len(programs)):
            first, last = programs[program, PREFIX_START], programs[program, PREFIX_STOP]
            fits = last - first <= stop - start
            at = match_end(data, start, self.text, first, last) if fits else UNUSUAL
            if at >= 0:
                return self._run(programs[program, ENTRY], data, at, stop)
        self.lacks_program |= byte(data, start) == 0 or word_end(data, start, _SCHEMA) >= 0
        return copy(data, start, stop, self.out, self.length)

    @method
    def _run(self, step: int, data: Bytes, at: int, stop: int) -> int:
        """The end of the record's JSON in `out`."""
        steps, text, out, end = self.steps, self.text, self.out, self.length
        limit = end + self.longest
        if self._counting:
            self._counting = False
            for register in range(len(self._registers)):
                self._registers[register] = 0
        while 0 <= at <= stop and end >= 0:
            operation, first = steps[step, op.OPERATION], steps[step, op.FIRST]
            text_start, text_stop = steps[step, op.TEXT_START], steps[step, op.TEXT_STOP]
            if end + text_stop - text_start >= limit:
                return UNUSUAL
            end, step = copy(text, text_start, text_stop, out, end), step + 1
            if operation == op.END:
                return end if at == stop else UNUSUAL
            if operation == op.JUMP:
                step = first
            elif operation == op.BRANCH:
                at, branch = read_long(data, at)
                at, step = (at, step + branch) if 0 <= branch < first else (UNUSUAL, step)
            elif operation == op.TEXT:
                at, size = read_long(data, at)
                if at < 0 or not 0 <= size <= stop - at or 6 * size > limit - end:
                    return UNUSUAL
                at, end = at + size, writing.write_text(data, at, at + size, out, end)
            elif operation == op.PASS or operation == op.PASS_TEXT:
                at, size = read_long(data, at) if first < 0 else (at, first)
                if at < 0 or not 0 <= size <= stop - at:
                    return UNUSUAL
                sound = operation == op.PASS or is_utf8(data, at, at + size)
                at = at + size if sound else UNUSUAL
            elif operation == op.DOUBLE or operation == op.SINGLE:
                at, value = read_ieee(data, at, operation == op.DOUBLE)
                self._leave_gap(value, end)
            elif operation == op.BOOLEAN:
                end = writing.write_word(TRUE if byte(data, at) else FALSE, out, end)
                at = at + 1 if byte(data, at) <= 1 else UNUSUAL
            elif operation == op.LONG:
                at, whole = read_long(data, at)
                fits = first >= 63 or -(1 << first) <= whole < 1 << first
                end = self._number(whole, steps[step - 1, op.SECOND], end) if fits else UNUSUAL
            else:
                step, at, end = self._rarer(step - 1, data, at, stop, end)
        return UNUSUAL

    @inner
    def _rarer(self, step: int, data: Bytes, at: int, stop: int, end: int) -> tuple[int, int, int]:
        """The next step, and the new places in `data` and `out`."""
        operation, first = self.steps[step, op.OPERATION], self.steps[step, op.FIRST]
        second, room = self.steps[step, op.SECOND], self.length + self.longest - end
        if operation == op.ITEM:
            return self._item(step, data, at, end)
        if operation == op.HEX or operation == op.BINARY:
            at, size = read_long(data, at) if first < 0 else (at, first)
            if at < 0 or not 0 <= size <= stop - at or 2 * size > room:
                return step, UNUSUAL, end
            if operation == op.HEX:
                return step + 1, at + size, writing.write_hex(data, at, at + size, self.out, end)
            at, whole = read_binary(data, at, at + size)
            return step + 1, at, self._number(whole, second, end)
        if operation == op.REFUSE:
            return step, UNUSUAL, end
        at = skip_space(data, at)
        if operation == op.EXPECT:
            at = match_end(data, at, self.text, first, second)
            return step + 1, skip_space(data, at) if at >= 0 else at, end
        if operation == op.IF_NULL:
            if word_end(data, at, NULL) < 0:
                return step + 1, at, end
            return first, at + len(NULL), writing.write_word(NULL, self.out, end)
        quoted = byte(data, at) == QUOTE
        if operation == op.JSON_INTEGER or (operation == op.JSON_BASE64 and quoted):
            is_integer = operation == op.JSON_INTEGER
            at, whole = _read_integer(data, at) if is_integer else read_base64(data, at)
            return step + 1, at, self._number(whole, second, end)
        after = stop if operation == op.REST else value_end(data, at)
        is_container = byte(data, at) == OPEN_ARRAY or byte(data, at) == OPEN_OBJECT
        misfit = is_container if operation == op.JSON_BASE64 else first and byte(data, at) != first
        if misfit or not 0 <= after - at <= room:
            return step, UNUSUAL, end
        return step + 1, after, copy(data, at, after, self.out, end)

    @inlined
    def _item(self, step: int, data: Bytes, at: int, end: int) -> tuple[int, int, int]:
        """Items come in counted blocks. Each is followed by a comma, and the last loses it."""
        register = self.steps[step, op.SECOND]
        left = self._registers[register]
        if left == 0:
            at, left = read_long(data, at)
            if left < 0 and at >= 0:
                at, left = read_long(data, at)[0], -left
        if left == 0:
            return int(self.steps[step, op.FIRST]), at, end - (byte(self.out, end - 1) == COMMA)
        self._registers[register], self._counting = left - 1, True
        return step + 1, at, end

    @inlined
    def _number(self, whole: int, form: int, end: int) -> int:
        if form == op.SILENT:
            return end
        if form == op.WHOLE:
            return writing.write_integer(whole, self.out, end)
        if form == op.DAY:
            return writing.write_day(whole, self.out, end)
        if form < op.FRACTION:
            return writing.write_moment(whole, int(_TENS[form - op.MOMENT]), self.out, end)
        self._leave_gap(whole / _TENS[form - op.FRACTION], end)
        return end if abs(whole) < EXACT else UNUSUAL

    @inlined
    def _leave_gap(self, value: float, end: int) -> None:
        self.floats[self.n_floats], self.gaps[self.n_floats] = value, end
        self.n_floats += 1
