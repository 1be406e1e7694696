"""Reads one feature's JSON value into its cells, exactly as its type in `encoding` does."""

from zlib import crc32

import numpy as np

from driftloop.kernels.arrays import Bytes, Floats, Ints
from driftloop.kernels.jit.compile import inlined, inner
from driftloop.kernels.jit.state import State, method
from driftloop.kernels.json.lexicon import BLANKS, LONGEST_TEXT, MISSING, NOT_FOUND, Lexicon
from driftloop.kernels.json.strings import is_plain, string_end
from driftloop.kernels.json.times import DAY, read_time
from driftloop.kernels.json.tokens import (
    CLOSE_ARRAY,
    NULL,
    OPEN_ARRAY,
    QUOTE,
    UNUSUAL,
    byte,
    first_member,
    next_member,
    read_number,
    word_end,
)
from driftloop.kernels.kinds import CARRIED_COLUMNS, CELL_BYTES, TEXT_COLUMNS

LEAN = True

# In order: the quantities, the types that have categories, and the lists.
NUMBER, TIME, CATEGORY, IDENTIFIER, PROSE, TAGS, NUMBERS = range(7)

_SPACE, _CAPITAL_A, _CAPITAL_Z = b" AZ"
_ALL_BITS = 0xFFFFFFFF
# What each byte does to a CRC-32 register that is zero.
_CRC_STEPS = np.array([crc32(bytes([each]), _ALL_BITS) ^ _ALL_BITS for each in range(256)])


@inner
def _quoted(column: int, data: Bytes, at: int, row: Floats) -> int:
    """Read a number in quotes."""
    if byte(data, at) != QUOTE:
        return UNUSUAL
    end, value = read_number(data, at + 1)
    if end < 0 or byte(data, end) != QUOTE:
        return UNUSUAL
    row[column] = value
    return end + 1


@inner
def _pack(data: Bytes, start: int, stop: int, row: Floats, column: int) -> None:
    for first in range(start, stop, CELL_BYTES):
        cell = 0
        for at in range(first, min(first + CELL_BYTES, stop)):
            cell |= byte(data, at) << 8 * (at - first)
        row[column] = cell
        column += 1


@inner
def _crc32(data: Bytes, start: int, stop: int) -> int:
    register = _ALL_BITS
    for at in range(start, stop):
        register = int(_CRC_STEPS[(register ^ byte(data, at)) & 0xFF]) ^ (register >> 8)
    return register ^ _ALL_BITS


@inner
def _normalise(data: Bytes, start: int, stop: int, out: Bytes) -> int:
    """Copy as much ASCII as fits, in lower case and with single spaces. Gives its length."""
    length = 0
    for at in range(start, stop):
        here = byte(data, at)
        if length < len(out) and (here != _SPACE or (length and out[length - 1] != _SPACE)):
            out[length] = here | _SPACE if _CAPITAL_A <= here <= _CAPITAL_Z else here
            length += 1
    return length - int(length > 0 and out[length - 1] == _SPACE)


class ValueReader(State):
    """Its arrays are by column, and a feature is known by its first."""

    lexicon: Lexicon
    kinds: Ints
    # 1 if the feature takes no more categories or tags, so that an unknown one changes nothing.
    crowded: Ints
    # The feature's next column, or -1.
    following: Ints
    _text: Bytes

    def __init__(self, lexicon: Lexicon, kinds: Ints, crowded: Ints, following: Ints) -> None:
        self.lexicon, self.kinds, self.crowded, self.following = lexicon, kinds, crowded, following
        self._text = np.zeros(TEXT_COLUMNS * CELL_BYTES, np.uint8)

    @method
    def read(self, column: int, data: Bytes, at: int, row: Floats) -> int:
        """The value's end, or `UNUSUAL` if it is for the general reader."""
        self._fill(column, np.nan, row)
        kind, end = self.kinds[column], word_end(data, at, NULL)
        if end >= 0:
            return end
        if kind >= TAGS:
            return self._list(column, data, at, row)
        if kind >= CATEGORY:
            return self._category(column, data, at, row)
        end = self._time(column, data, at, row) if kind == TIME else _quoted(column, data, at, row)
        if end >= 0:
            return end
        end = string_end(data, at)
        is_blank = end >= 0 and self.lexicon.find(BLANKS, data, at + 1, end - 1) != NOT_FOUND
        return end if is_blank else UNUSUAL

    @inlined
    def _fill(self, column: int, value: float, row: Floats) -> None:
        while column >= 0:
            row[column] = value
            column = self.following[column]

    @inner
    def _time(self, column: int, data: Bytes, at: int, row: Floats) -> int:
        end, second, microsecond, offset = read_time(data, at)
        if end >= 0:
            row[column] = second + microsecond / 1e6
            row[column + 1] = (second + offset) % DAY / 3600
            row[column + 2] = ((second + offset) // DAY + 3) % 7
        return end

    @method
    def _category(self, column: int, data: Bytes, at: int, row: Floats) -> int:
        end, code = self.lexicon.coded(column, data, at)
        kind, quoted = self.kinds[column], int(byte(data, at) == QUOTE)
        if code >= 0:
            row[column] = code
        if end < 0 or code == MISSING or (code >= 0 and kind != PROSE):
            return end
        start, stop = at + quoted, end - quoted
        if stop - start > LONGEST_TEXT:
            code = self.lexicon.find(column, data, start, start + LONGEST_TEXT)
            row[column] = code if code >= 0 else np.nan
        if (quoted and not is_plain(data, start, stop)) or not (code >= 0 or self.crowded[column]):
            return UNUSUAL
        rest = self.following[column]
        if kind == PROSE:
            length = _normalise(data, start, min(stop, start + 8 * len(self._text)), self._text)
            _pack(self._text, 0, length, row, rest)
        elif kind == IDENTIFIER and code < 0:
            row[rest] = _crc32(data, start, min(stop, start + LONGEST_TEXT))
            _pack(data, start, min(stop, start + CARRIED_COLUMNS * CELL_BYTES), row, rest + 1)
        return end

    @method
    def _list(self, column: int, data: Bytes, at: int, row: Floats) -> int:
        if byte(data, at) != OPEN_ARRAY:
            return UNUSUAL
        are_tags, place = self.kinds[column] == TAGS, column
        if are_tags:
            self._fill(column, 0.0, row)
        (at, more), count = first_member(data, at, CLOSE_ARRAY), 0
        if not more:
            return at
        while more:
            count += 1
            if are_tags and count <= LONGEST_TEXT:
                end = self._tag(column, data, at, row)
            elif not are_tags and place >= 0:
                end, row[place] = read_number(data, at)
                place = self.following[place]
            else:
                return UNUSUAL
            at, more = next_member(data, end, CLOSE_ARRAY)
        return at if are_tags or place < 0 else UNUSUAL

    @inlined
    def _tag(self, column: int, data: Bytes, at: int, row: Floats) -> int:
        end = string_end(data, at)
        if end < 0:
            return UNUSUAL
        place = self.lexicon.find(column, data, at + 1, end - 1)
        if place >= 0:
            row[place] = 1.0
            return end
        left_out = self.crowded[column] and end - at <= LONGEST_TEXT
        return end if left_out and is_plain(data, at + 1, end - 1) else UNUSUAL
