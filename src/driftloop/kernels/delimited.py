"""Reads plain delimited text, which ends in a line feed and `PADDING`, into columns."""

import numpy as np

from driftloop.kernels.arrays import Bytes, Codes2, Flags, Floats2, Ints, Ints2
from driftloop.kernels.jit.compile import inlined, kernel
from driftloop.kernels.json.tokens import UNUSUAL, byte, read_number
from driftloop.kernels.json.words import WORD, load_word

LEAN = True

# A row of `texts`: a distinct text of one column.
_COLUMN, _START, _STOP, _OWN_CODE = range(4)
TEXT_FIELDS = 4
# A row of `recent`: a column's last text that fits a word with its delimiter. It often comes again.
_WORD, _MASK, _BYTES, _CODE, _DISTINCT = range(5)
RECENT_FIELDS = 5
_NO_WORD = -1

_LINE_FEED, _RETURN = b"\n\r"
_HASH_FACTOR, _HASH_MASK = 1_000_003, 2**32 - 1


@kernel
def read_cells(
    data: Bytes,
    delimiter: int,
    quote: int,
    numeric: Flags,
    numbers: Floats2,
    codes: Codes2,
    texts: Ints2,
    slots: Ints,
    recent: Ints2,
) -> int:
    """Fill `numbers` and `codes`, a row for each column of their kind, and count the `texts`.

    Codes go by first appearance. A numeric column's other cells are NaN, and are among the texts.
    `slots` starts as zeros, and is a power of two longer than `texts`. `recent` has a spare row.
    """
    at = found = 0
    width = len(numeric)
    for column in range(width + 1):
        recent[column, _MASK], recent[column, _WORD], recent[column, _DISTINCT] = 0, _NO_WORD, 0
    for row in range(numbers.shape[1]):
        if byte(data, at) == _LINE_FEED:
            return UNUSUAL
        column = n_numbers = 0
        while True:
            while load_word(data, at) & recent[column, _MASK] == recent[column, _WORD]:
                codes[column - n_numbers, row] = recent[column, _CODE]
                at, column = at + recent[column, _BYTES], column + 1
            if column == width:
                break
            closing = _LINE_FEED if column == width - 1 else delimiter
            if numeric[column]:
                end, value = read_number(data, at)
                plain = end >= 0 and byte(data, end) == closing
                numbers[n_numbers, row] = value if plain else np.nan
                n_numbers += 1
                if plain:
                    at, column = end + 1, column + 1
                    continue
            start, stop, end = _text_cell(data, at, delimiter, quote)
            if end < 0 or byte(data, end) != closing or found == len(texts):
                return UNUSUAL
            slot = _slot_of(data, column, start, stop, texts, slots)
            if not slots[slot]:
                texts[found, _COLUMN], texts[found, _OWN_CODE] = column, recent[column, _DISTINCT]
                texts[found, _START], texts[found, _STOP] = start, stop
                recent[column, _DISTINCT] += 1
                found += 1
                slots[slot] = found
            if not numeric[column]:
                code, size = texts[slots[slot] - 1, _OWN_CODE], end + 1 - at
                codes[column - n_numbers, row] = code
                if size < WORD:
                    mask = (1 << 8 * size) - 1
                    recent[column, _MASK], recent[column, _WORD] = mask, load_word(data, at) & mask
                    recent[column, _BYTES], recent[column, _CODE] = size, code
            at, column = end + 1, column + 1
    return found


@inlined
def _text_cell(data: Bytes, at: int, delimiter: int, quote: int) -> tuple[int, int, int]:
    """Where a cell's text starts and stops, and where the cell ends. No line feed is passed."""
    quoted = byte(data, at) == quote
    start = stop = at + quoted
    while True:
        here = byte(data, stop)
        if here == quote:
            return start, stop, stop + 1 if quoted else UNUSUAL
        if (here == _LINE_FEED) | (here == _RETURN) | (here == delimiter and not quoted):
            return start, stop, UNUSUAL if quoted else stop
        stop += 1


@inlined
def _slot_of(data: Bytes, column: int, start: int, stop: int, texts: Ints2, slots: Ints) -> int:
    """The slot that holds this text's place in `texts`, from 1, or else the empty one for it."""
    mixed = column + 1
    for at in range(start, stop):
        mixed = (mixed * _HASH_FACTOR + byte(data, at)) & _HASH_MASK
    slot = mixed * _HASH_FACTOR >> WORD
    while True:
        slot = (slot + 1) & (len(slots) - 1)
        if not slots[slot]:
            return slot
        text = slots[slot] - 1
        other = texts[text, _START]
        alike = texts[text, _COLUMN] == column and texts[text, _STOP] - other == stop - start
        if alike and _same_bytes(data, start, other, stop - start):
            return slot


@inlined
def _same_bytes(data: Bytes, one: int, other: int, size: int) -> bool:
    differing = 0
    for place in range(size):
        differing |= byte(data, one + place) ^ byte(data, other + place)
    return not differing
