"""Reads ordinary instance records straight into rows, without making a Python object of them."""

from collections.abc import Sequence

import numpy as np

from driftloop.kernels.arrays import Bytes, Codes, Flags, Floats2, Ints, Ints2
from driftloop.kernels.jit.compile import inlined
from driftloop.kernels.jit.state import State, method
from driftloop.kernels.json.tokens import (
    QUOTE,
    UNUSUAL,
    byte,
    integer_end,
    is_ascii,
    read_number,
    skip_space,
    string_end,
    word_end,
)
from driftloop.kernels.json.words import PADDING, WORD, load_word, store_word, zero_bytes

LEAN = True

# What a text is looked up among. A nominal feature's categories are under its column.
FIELDS, FEATURES, CLASSES = -3, -2, -1
ID, LABEL, FEATURES_FIELD = range(3)
# The rows of `RowScanner.places`.
RECORD, INDEX, FEATURES_START, FEATURES_STOP = range(4)

_NOT_FOUND, _MISSING = -1, -2
_OPEN_OBJECT, _CLOSE_OBJECT, _OPEN_ARRAY, _CLOSE_ARRAY, _COMMA, _COLON, _NEWLINE = b"{}[],:\n"
_NULL, _TRUE, _FALSE = (np.frombuffer(word, np.uint8) for word in (b"null", b"true", b"false"))
_LONGEST_TEXT = 256


@inlined
def _hash(scope: int, data: Bytes, start: int, stop: int) -> int:
    mixed = scope + 7
    for at in range(start, stop):
        mixed = (mixed * 31 + byte(data, at)) & 0xFFFFFFFF
    return (mixed * 0x61C88647) >> 24


class Lexicon(State):
    """A hash table from a scope and a text to a code, which is never negative."""

    scopes: Ints
    codes: Ints
    texts: Bytes
    starts: Ints
    slots: Ints
    # For each scope, then each entry: the name that came after it last time, and likely will again.
    followers: Ints

    def __init__(self, entries: Sequence[tuple[int, str, int]]) -> None:
        scopes, texts, codes = zip(*entries, strict=True)
        encoded = [text.encode(errors="surrogatepass") for text in texts]
        self.scopes, self.codes = np.array(scopes, np.int64), np.array(codes, np.int64)
        self.texts = np.frombuffer(bytearray().join([*encoded, PADDING]), np.uint8)
        self.starts = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
        self.slots = np.full(4 << len(entries).bit_length(), _NOT_FOUND, np.int64)
        self.followers = np.full(len(entries) - FIELDS, _NOT_FOUND, np.int64)
        self.fill()

    @method
    def fill(self) -> None:
        mask = len(self.slots) - 1
        for entry in range(len(self.scopes)):
            slot = _hash(self.scopes[entry], self.texts, self.starts[entry], self.starts[entry + 1])
            while self.slots[slot & mask] != _NOT_FOUND:
                slot += 1
            self.slots[slot & mask] = entry

    @inlined
    def find(self, scope: int, data: Bytes, start: int, stop: int) -> int:
        return self._code(self._entry(scope, data, start, stop))

    @inlined
    def member(self, scope: int, previous: int, data: Bytes, at: int) -> tuple[int, int, int]:
        """The entry and code of an object's member, and where its value starts.

        `previous` is the entry of the member before, or the scope for the first.
        """
        entry, name_end = self.followers[previous - FIELDS], UNUSUAL
        if entry != _NOT_FOUND and byte(data, at) == QUOTE:
            name_end = self._text_end(entry, data, at + 1)
        if name_end >= 0 and byte(data, name_end) == QUOTE:
            name_end += 1
        else:
            name_end = string_end(data, at)
            if name_end < 0:
                return _NOT_FOUND, _NOT_FOUND, UNUSUAL
            entry = self.followers[previous - FIELDS] = self._entry(
                scope, data, at + 1, name_end - 1
            )
        colon = skip_space(data, name_end)
        start = skip_space(data, colon + 1) if byte(data, colon) == _COLON else UNUSUAL
        return entry, self._code(entry), start

    @inlined
    def _code(self, entry: int) -> int:
        return _NOT_FOUND if entry == _NOT_FOUND else int(self.codes[entry])

    @inlined
    def _entry(self, scope: int, data: Bytes, start: int, stop: int) -> int:
        slots, slot = self.slots, _hash(scope, data, start, stop)
        while True:
            entry = int(slots[slot & (len(slots) - 1)])
            if entry == _NOT_FOUND:
                return _NOT_FOUND
            length = self.starts[entry + 1] - self.starts[entry]
            alike = self.scopes[entry] == scope and length == stop - start
            if alike and self._text_end(entry, data, start) == stop:
                return entry
            slot += 1

    @inlined
    def _text_end(self, entry: int, data: Bytes, at: int) -> int:
        first, last = int(self.starts[entry]), int(self.starts[entry + 1])
        while first < last:
            step = min(last - first, WORD)
            if zero_bytes(load_word(data, at) ^ load_word(self.texts, first)) < step:
                return UNUSUAL
            first, at = first + step, at + step
        return at


@inlined
def _bare_end(data: Bytes, at: int) -> int:
    """The end of a boolean or an integer, whose text identifies it as a category or a class."""
    return max(integer_end(data, at), word_end(data, at, _TRUE), word_end(data, at, _FALSE))


@inlined
def _next_member(data: Bytes, at: int, closing: int) -> tuple[int, bool]:
    """After a member: where the next one starts and True, or the container's end and False."""
    if at < 0:
        return UNUSUAL, False
    at = skip_space(data, at)
    if byte(data, at) == _COMMA:
        return skip_space(data, at + 1), True
    return (at + 1 if byte(data, at) == closing else UNUSUAL), False


@inlined
def _ignored_end(data: Bytes, at: int) -> int:
    end = string_end(data, at)
    if end >= 0:
        return end if is_ascii(data, at, end) else UNUSUAL
    return max(read_number(data, at)[0], word_end(data, at, _NULL), _bare_end(data, at))


class RowScanner(State):
    """Takes only flat rows of known features, categories and classes, and stops at any other.

    So it never refuses a row or changes the schema: that is left to the general reader.
    """

    lexicon: Lexicon
    nominal: Flags
    # Columns in which an unknown category is missing.
    crowded: Flags
    longest_row: int

    rows: Floats2
    labels: Codes
    places: Ints2
    # The rows' ids as JSON, each followed by a newline. A row with none has an empty line.
    ids: Bytes
    count: int
    ids_length: int
    # False if every row has an id.
    lacks_ids: bool

    def __init__(
        self, lexicon: Lexicon, nominal: Flags, crowded: Flags, capacity: int, longest_row: int
    ) -> None:
        self.lexicon, self.nominal, self.crowded = lexicon, nominal, crowded
        self.longest_row = longest_row
        self.rows, self.labels = np.empty((capacity, len(nominal))), np.empty(capacity, np.int32)
        self.places = np.empty((FEATURES_STOP + 1, capacity), np.int64)
        self.ids = np.empty(capacity * (_LONGEST_TEXT + 3) + WORD, np.uint8)

    @method
    def scan(self, data: Bytes, ends: Ints) -> int:
        """Read records, each followed by a zero at its place in `ends`. Gives how many it took."""
        self.count = self.ids_length = start = 0
        self.lacks_ids = False
        for record in range(len(ends)):
            count, ids_length = self.count, self.ids_length
            end = self._record(data, skip_space(data, start), record)
            bulky = ends[record] - start > self.longest_row * (self.count - count)
            if end < 0 or skip_space(data, end) != ends[record] or bulky:
                self.count, self.ids_length = count, ids_length
                return record
            start = ends[record] + 1
        return len(ends)

    @inlined
    def _record(self, data: Bytes, at: int, record: int) -> int:
        is_array = byte(data, at) == _OPEN_ARRAY
        at, more, index = skip_space(data, at + is_array), True, 0
        while more:
            if self.count == len(self.labels):
                return UNUSUAL
            self.places[RECORD, self.count], self.places[INDEX, self.count] = record, index
            at, more = self._row(data, at), False
            self.count += 1
            index += 1
            if is_array:
                at, more = _next_member(data, at, _CLOSE_ARRAY)
        return at

    # A method is compiled once; inlined, its code is optimised again in each caller.
    @method
    def _row(self, data: Bytes, at: int) -> int:
        if byte(data, at) != _OPEN_OBJECT:
            return UNUSUAL
        entry, met = FIELDS, 0
        self.labels[self.count] = -1
        at, more = skip_space(data, at + 1), True
        while more:
            entry, field, start = self.lexicon.member(FIELDS, entry, data, at)
            if start < 0:
                return UNUSUAL
            if field == _NOT_FOUND:
                end = _ignored_end(data, start) if is_ascii(data, at, start) else UNUSUAL
            elif met & (1 << field):
                return UNUSUAL
            else:
                met |= 1 << field
                end = self._field(field, data, start)
            at, more = _next_member(data, end, _CLOSE_OBJECT)
        self.ids[self.ids_length] = _NEWLINE
        self.ids_length += 1
        self.lacks_ids |= not met & (1 << ID)
        return at if met & (1 << FEATURES_FIELD) else UNUSUAL

    @inlined
    def _field(self, field: int, data: Bytes, at: int) -> int:
        if field == ID:
            return self._id(data, at)
        if field == LABEL:
            end, code = self._coded(CLASSES, data, at)
            self.labels[self.count] = max(code, -1)
            return UNUSUAL if code == _NOT_FOUND else end
        end = self._features(data, at)
        self.places[FEATURES_START, self.count], self.places[FEATURES_STOP, self.count] = at, end
        return end

    @inlined
    def _id(self, data: Bytes, at: int) -> int:
        quoted = byte(data, at) == QUOTE
        end = string_end(data, at) if quoted else integer_end(data, at)
        start, stop = at + quoted, end - quoted
        if not (0 < stop - start <= _LONGEST_TEXT and is_ascii(data, start, stop)):
            return UNUSUAL
        for place in range(0, end - at, WORD):
            store_word(self.ids, self.ids_length + place, load_word(data, at + place))
        self.ids_length += end - at
        return end

    @method
    def _features(self, data: Bytes, at: int) -> int:
        if byte(data, at) != _OPEN_OBJECT:
            return UNUSUAL
        row = self.rows[self.count]
        for column in range(len(row)):
            row[column] = np.nan
        at, entry, more = skip_space(data, at + 1), FEATURES, True
        while more:
            entry, column, start = self.lexicon.member(FEATURES, entry, data, at)
            if start < 0 or column == _NOT_FOUND:
                return UNUSUAL
            if self.nominal[column]:
                end, value = self._category(column, data, start)
            else:
                end, value = read_number(data, start)
                if end < 0:
                    end, value = word_end(data, start, _NULL), np.nan
            row[column] = value
            at, more = _next_member(data, end, _CLOSE_OBJECT)
        return at

    @inlined
    def _category(self, column: int, data: Bytes, at: int) -> tuple[int, float]:
        end, code = self._coded(column, data, at)
        if code >= 0:
            return end, float(code)
        left_out = self.crowded[column] and end - at <= _LONGEST_TEXT and is_ascii(data, at, end)
        return (end if code == _MISSING or left_out else UNUSUAL), np.nan

    @inlined
    def _coded(self, scope: int, data: Bytes, at: int) -> tuple[int, int]:
        """A category's or class's end, and its code."""
        quoted = byte(data, at) == QUOTE
        end = string_end(data, at) if quoted else _bare_end(data, at)
        if end < 0:
            return word_end(data, at, _NULL), _MISSING
        if quoted and end == at + 2:
            return end, _MISSING
        return end, self.lexicon.find(scope, data, at + quoted, end - quoted)
