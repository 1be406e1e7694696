"""Reads ordinary instance records straight into rows, without making a Python object of them."""

import numpy as np

from driftloop.kernels.arrays import Bytes, Codes, Floats2, Ints, Ints2
from driftloop.kernels.jit.compile import inlined
from driftloop.kernels.jit.state import State, method
from driftloop.kernels.json.lexicon import (
    CLASSES,
    FEATURES,
    FIELDS,
    LONGEST_TEXT,
    NOT_FOUND,
    Lexicon,
)
from driftloop.kernels.json.tokens import (
    CLOSE_ARRAY,
    NULL,
    OPEN_ARRAY,
    QUOTE,
    UNUSUAL,
    bare_end,
    byte,
    integer_end,
    is_ascii,
    next_member,
    read_number,
    skip_space,
    string_end,
    word_end,
)
from driftloop.kernels.json.values import CATEGORY, NUMBER, ValueReader
from driftloop.kernels.json.words import WORD, load_word, store_word

LEAN = True

ID, LABEL, FEATURES_FIELD = range(3)
# The rows of `RowScanner.places`.
RECORD, INDEX, FEATURES_START, FEATURES_STOP = range(4)

_OPEN_OBJECT, _CLOSE_OBJECT, _NEWLINE = b"{}\n"


@inlined
def _ignored_end(data: Bytes, at: int) -> int:
    end = string_end(data, at)
    if end >= 0:
        return end if is_ascii(data, at, end) else UNUSUAL
    return max(read_number(data, at)[0], word_end(data, at, NULL), bare_end(data, at))


class RowScanner(State):
    """Takes only flat rows of known features, categories and classes, and stops at any other.

    So it never refuses a row or changes the schema: that is left to the general reader.
    """

    lexicon: Lexicon
    kinds: Ints
    values: ValueReader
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

    def __init__(self, values: ValueReader, capacity: int, longest_row: int) -> None:
        self.values, self.lexicon, self.kinds = values, values.lexicon, values.kinds
        self.longest_row = longest_row
        self.rows, self.labels = np.empty((capacity, len(self.kinds))), np.empty(capacity, np.int32)
        self.places = np.empty((FEATURES_STOP + 1, capacity), np.int64)
        self.ids = np.empty(capacity * (LONGEST_TEXT + 3) + WORD, np.uint8)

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
        is_array = byte(data, at) == OPEN_ARRAY
        at, more, index = skip_space(data, at + is_array), True, 0
        while more:
            if self.count == len(self.labels):
                return UNUSUAL
            self.places[RECORD, self.count], self.places[INDEX, self.count] = record, index
            at, more = self._row(data, at), False
            self.count += 1
            index += 1
            if is_array:
                at, more = next_member(data, at, CLOSE_ARRAY)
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
            if field == NOT_FOUND:
                end = _ignored_end(data, start) if is_ascii(data, at, start) else UNUSUAL
            elif met & (1 << field):
                return UNUSUAL
            else:
                met |= 1 << field
                end = self._field(field, data, start)
            at, more = next_member(data, end, _CLOSE_OBJECT)
        self.ids[self.ids_length] = _NEWLINE
        self.ids_length += 1
        self.lacks_ids |= not met & (1 << ID)
        return at if met & (1 << FEATURES_FIELD) else UNUSUAL

    @inlined
    def _field(self, field: int, data: Bytes, at: int) -> int:
        if field == ID:
            return self._id(data, at)
        if field == LABEL:
            end, code = self.lexicon.coded(CLASSES, data, at)
            self.labels[self.count] = max(code, -1)
            return UNUSUAL if code == NOT_FOUND else end
        end = self._features(data, at)
        self.places[FEATURES_START, self.count], self.places[FEATURES_STOP, self.count] = at, end
        return end

    @inlined
    def _id(self, data: Bytes, at: int) -> int:
        quoted = byte(data, at) == QUOTE
        end = string_end(data, at) if quoted else integer_end(data, at)
        start, stop = at + quoted, end - quoted
        if not (0 < stop - start <= LONGEST_TEXT and is_ascii(data, start, stop)):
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
            if start < 0 or column == NOT_FOUND:
                return UNUSUAL
            end, kind = UNUSUAL, self.kinds[column]
            if kind == NUMBER:
                end, row[column] = read_number(data, start)
            elif kind == CATEGORY:
                end, code = self.lexicon.coded(column, data, start)
                end, row[column] = (end if code >= 0 else UNUSUAL), code
            if end < 0:
                end = self.values.read(column, data, start, row)
            at, more = next_member(data, end, _CLOSE_OBJECT)
        return at
