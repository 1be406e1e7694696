"""Reads instance records straight into rows, or times, without making a Python object of them."""

import numpy as np

from driftloop.kernels.arrays import Bytes, Codes, Floats, Floats2, Ints, Ints2
from driftloop.kernels.jit.compile import inlined
from driftloop.kernels.jit.state import State, method
from driftloop.kernels.json import outcomes
from driftloop.kernels.json.conditions import TESTED, Conditions
from driftloop.kernels.json.lexicon import CLASSES, LONGEST_TEXT, MISSING, NOT_FOUND
from driftloop.kernels.json.strings import plain_end
from driftloop.kernels.json.times import read_time
from driftloop.kernels.json.tokens import (
    CLOSE_ARRAY,
    CLOSE_OBJECT,
    NULL,
    OPEN_ARRAY,
    OPEN_OBJECT,
    QUOTE,
    UNUSUAL,
    byte,
    copy,
    integer_end,
    next_member,
    skip_space,
    word_end,
)
from driftloop.kernels.json.walking import Walker
from driftloop.kernels.json.words import WORD

LEAN = True

# The places in `RowScanner.roles`. A second choice is looked at if the first is not there.
ROW, ROOT, ID, SECOND_ID, LABEL, SECOND_LABEL, TIME = ROLES = range(7)
# The rows of `RowScanner.places`.
RECORD, INDEX, OFFSET, PARTITION, TEXT_START, TEXT_STOP = range(6)

_NEWLINE = ord("\n")
_SHORT_ROW_BYTES = 16
# Flattened, features may take more room than their record.
_TEXT_ROOM, _LEAST_TEXT_ROOM = 3, 2**16


class RowScanner(State):
    """Takes only rows of known features, categories and classes, and says why it left any other.

    So it never refuses a row or changes the schema: that is left to the general reader.
    """

    walker: Walker
    conditions: Conditions
    # The slot of each role.
    roles: Ints
    # If a row has any of these slots, its features are passed on flattened, and else as they came.
    flatteners: Ints
    # Whether the features are in an object at `ROOT`, which there must otherwise not be.
    rooted: bool
    needs_id: bool
    longest_row: int
    most_rows: int

    rows: Floats2
    labels: Codes
    places: Ints2
    # The rows' ids as JSON, each followed by a newline. A row with none has an empty line.
    ids: Bytes
    count: int
    ids_length: int
    # False if every row has an id.
    lacks_ids: bool
    # True if every record was taken, and held one row.
    one_each: bool

    def __init__(self, walker: Walker, conditions: Conditions, roles: Ints, most_rows: int) -> None:
        self.walker, self.conditions, self.roles = walker, conditions, roles
        self.most_rows, self.flatteners = most_rows, np.zeros(0, np.int64)
        self._allocate(0)

    def reserve(self, size: int) -> None:
        """Make room to `scan` this many bytes."""
        if len(self.ids) < size + WORD:
            self._allocate(size + size // 4)

    def _allocate(self, size: int) -> None:
        count = min(size // _SHORT_ROW_BYTES + 1, self.most_rows)
        self.rows = np.empty((count, len(self.walker.values.kinds)))
        self.labels, self.ids = np.empty(count, np.int32), np.empty(size + WORD, np.uint8)
        self.places = np.empty((TEXT_STOP + 1, count), np.int64)
        self.walker.text = np.empty(_TEXT_ROOM * size + _LEAST_TEXT_ROOM, np.uint8)

    @method
    def scan(self, data: Bytes, sizes: Ints, origins: Ints, results: Bytes) -> int:
        """Read records, each followed by a zero. Gives how many outcomes it had room for.

        `origins` holds their partitions, then their offsets.
        """
        walker, places, start = self.walker, self.places, 0
        self._begin()
        for record in range(len(sizes)):
            count, ids_length, text_length = self.count, self.ids_length, walker.text_length
            outcome = self._record(data, start, start + sizes[record])
            if outcome != outcomes.TAKEN:
                self.count, self.ids_length, walker.text_length = count, ids_length, text_length
                if outcome == outcomes.SIZE and count:
                    return record
            for row in range(count, self.count):
                places[RECORD, row], places[INDEX, row] = record, row - count
                places[PARTITION, row] = origins[record]
                places[OFFSET, row] = origins[len(sizes) + record]
            self.one_each &= self.count == count + 1
            results[record] = outcome
            start += sizes[record] + 1
        return len(sizes)

    @method
    def scan_times(self, data: Bytes, sizes: Ints, times: Floats) -> None:
        """Each record's seconds since 1970: NaN if it has none, and infinite if in doubt."""
        start = 0
        self._begin()
        for record in range(len(sizes)):
            times[record] = self._record_time(data, start, start + sizes[record])
            start += sizes[record] + 1

    @inlined
    def _begin(self) -> None:
        self.count = self.ids_length = self.walker.text_length = 0
        self.lacks_ids, self.one_each = False, True
        starts = self.walker.starts
        for slot in range(len(starts)):
            starts[slot] = UNUSUAL

    @inlined
    def _record(self, data: Bytes, start: int, stop: int) -> int:
        at, first = skip_space(data, start), self.count
        is_array = byte(data, at) == OPEN_ARRAY
        at, more = skip_space(data, at + is_array), True
        outcome = outcomes.TAKEN
        while more:
            if self.count == len(self.labels):
                return outcomes.SIZE
            at, more = self._row(data, at), False
            outcome = self.walker.outcome
            if outcome > outcomes.FILTERED:
                return outcome
            self.count += 1
            if is_array:
                if outcome != outcomes.TAKEN:
                    return outcomes.SHAPE
                at, more = next_member(data, at, CLOSE_ARRAY)
        if at < 0 or skip_space(data, at) != stop:
            return outcomes.FORMAT
        return outcomes.SIZE if stop - start > self.longest_row * (self.count - first) else outcome

    @inlined
    def _record_time(self, data: Bytes, start: int, stop: int) -> float:
        at, time, count = skip_space(data, start), np.nan, 0
        is_array = byte(data, at) == OPEN_ARRAY
        at, more = skip_space(data, at + is_array), True
        while more:
            first = at
            at, more, count = self._event(data, at), False, count + 1
            outcome = self.walker.outcome
            if outcome > outcomes.LABEL or count > self.most_rows:
                return np.inf
            found = self._found(TIME, first)
            is_event = outcome == outcomes.TAKEN or outcome == outcomes.LABEL
            if is_event and time != time and not _is_null(data, found):
                end, second, microsecond, _ = read_time(data, found)
                time = second + microsecond / 1e6 if end >= 0 else np.inf
            if is_array:
                at, more = next_member(data, at, CLOSE_ARRAY)
        return time if at >= 0 and skip_space(data, at) == stop else np.inf

    @inlined
    def _found(self, role: int, first: int) -> int:
        """Where a role's value starts, if the object that starts at `first` has one."""
        at = int(self.walker.starts[self.roles[role]])
        return at if at >= first else UNUSUAL

    # A method is compiled once; inlined, its code is optimised again in each caller.
    @method
    def _event(self, data: Bytes, at: int) -> int:
        """Walk an object, and test its conditions. An update's outcome is at least `LABEL`."""
        walker, table = self.walker, self.conditions.table
        walker.outcome = outcomes.TAKEN
        is_object = byte(data, at) == OPEN_OBJECT
        end = walker.walk(data, at, self.rows[self.count]) if is_object else UNUSUAL
        if end < 0:
            walker.outcome = outcomes.SHAPE if walker.outcome == outcomes.SHAPE else outcomes.FORMAT
            return UNUSUAL
        row, verdict = self._found(ROW, at), outcomes.TAKEN
        for condition in range(len(table)):
            found = walker.starts[table[condition, TESTED]]
            own = self.conditions.verdict(condition, data, found if found >= at else UNUSUAL)
            verdict = own if own != outcomes.TAKEN else verdict
            if own != outcomes.TAKEN and own != outcomes.LABEL:
                break
        if row < 0 or (byte(data, row) != OPEN_OBJECT and verdict != outcomes.DELETED):
            walker.outcome = outcomes.SHAPE
        elif verdict == outcomes.DELETED or verdict == outcomes.FILTERED:
            walker.outcome = verdict
        else:
            walker.doubt(verdict)
        return end

    @method
    def _row(self, data: Bytes, at: int) -> int:
        walker, row = self.walker, self.rows[self.count]
        for column in range(len(row)):
            row[column] = np.nan
        if not walker.has_room(0):
            walker.outcome = outcomes.SIZE
            return UNUSUAL
        start = walker.text_length
        walker.text[start], walker.text_length = OPEN_OBJECT, start + 1
        end = self._event(data, at)
        if end < 0 or outcomes.TAKEN < walker.outcome <= outcomes.FILTERED:
            return end
        if not self._label(data, at) and walker.outcome == outcomes.LABEL:
            walker.outcome = outcomes.TAKEN
        self._id(data, at)
        root = self._found(ROOT, at)
        if (root >= 0 and byte(data, root) == OPEN_OBJECT) != self.rooted:
            walker.doubt(outcomes.ROOT if walker.outcome != outcomes.SHAPE else outcomes.SHAPE)
        elif end - at > self.longest_row:
            walker.doubt(outcomes.SIZE)
        elif walker.outcome == outcomes.TAKEN:
            self._close_text(data, at, start)
        return end

    @inlined
    def _close_text(self, data: Bytes, first: int, start: int) -> None:
        walker, flat = self.walker, False
        for slot in self.flatteners:
            flat |= walker.starts[slot] >= first
        if flat:
            walker.text_length += walker.text_length == start + 1
            walker.text[walker.text_length - 1] = CLOSE_OBJECT
        else:
            root, stop = self._found(ROOT, first), walker.stops[self.roles[ROOT]]
            walker.text_length = start
            if walker.has_room(stop - root):
                walker.text_length = copy(data, root, stop, walker.text, start)
        self.places[TEXT_START, self.count] = start
        self.places[TEXT_STOP, self.count] = walker.text_length

    @inlined
    def _label(self, data: Bytes, first: int) -> bool:
        """Whether the row has one."""
        at, end, code = self._found(LABEL, first), 0, MISSING
        if _is_null(data, at):
            at = self._found(SECOND_LABEL, first)
        if at >= 0:
            end, code = self.walker.values.lexicon.coded(CLASSES, data, at)
        if end < 0 or code == NOT_FOUND:
            self.walker.doubt(outcomes.VALUE if end < 0 else outcomes.NEW_VALUE)
        self.labels[self.count] = max(code, -1)
        return code >= 0

    @inlined
    def _id(self, data: Bytes, first: int) -> None:
        at = self._found(ID, first)
        if at < 0:
            at = self._found(SECOND_ID, first)
        if at >= 0:
            quoted = byte(data, at) == QUOTE
            stop = plain_end(data, at + 1) if quoted else integer_end(data, at)
            if 0 < stop - at - quoted <= LONGEST_TEXT and (not quoted or byte(data, stop) == QUOTE):
                self.ids_length = copy(data, at, stop + quoted, self.ids, self.ids_length)
            else:
                self.walker.doubt(outcomes.VALUE)
        elif self.needs_id:
            self.walker.doubt(outcomes.SHAPE)
        else:
            self.lacks_ids = True
        self.ids[self.ids_length] = _NEWLINE
        self.ids_length += 1


@inlined
def _is_null(data: Bytes, at: int) -> bool:
    return at < 0 or word_end(data, at, NULL) >= 0
