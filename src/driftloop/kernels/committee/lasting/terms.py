"""A row as hashed terms: categories, ids and their pairs, numbers, n-grams and vectors."""

import math
from typing import Any

import numpy as np

from driftloop.kernels.arrays import Bytes, Codes, Flags, Floats, Ints, resized
from driftloop.kernels.committee.lasting.archive import MISSING, LabelSample
from driftloop.kernels.jit.compile import inlined, inner
from driftloop.kernels.jit.state import State
from driftloop.kernels.kinds import CELL_BYTES, CONTINUED, HASHED, TEXT, VECTOR

LEAN = True

_MASK = 0xFFFFFFFF
_SPACE = 32
_SHORTEST_GRAM, _LONGEST_GRAM = 3, 5
# At most, for each byte of text: a word, a pair of words, and an n-gram of each length.
_TERMS_A_BYTE = 5
# A column with more values than this in the archive is an id. The first few ids are paired.
_FEW_VALUES, _MOST_PAIRED = 16, 10
_SEEN_SLOTS = 2**14
# The terms' values. A text or a vector has that length as a whole.
_BIAS, _CATEGORY, _PAIR, _NUMBER, _RANGE, _WHOLE = 1.0, 0.25, 0.2, 0.35, 0.2, 8.0


@inlined
def _mix(key: int, value: int) -> int:
    """A 32-bit hash of two 32-bit numbers. No product overflows, so Python agrees."""
    key = ((key * 0x2C1B3C6D & _MASK) ^ value) * 0x297A2D39 & _MASK
    return key ^ key >> 15


@inlined
def _in_word(byte: int) -> bool:
    return byte >= 128 or 97 <= byte <= 122 or 48 <= byte <= 57


class Terms(State):
    """Holds the latest row's terms. A term's value is the prior deviation of its weight."""

    # The columns that are paired.
    ids: Codes
    # By ordinary column: whether a third category has been learned.
    varied: Flags

    _kinds: Codes
    # The columns that are not ordinary, and where each one's run of columns ends.
    _starts: Codes
    _stops: Codes
    # Where the keys of each ordinary column start.
    _offsets: Ints
    _count: int
    _key: Ints
    _value: Floats
    _word: Ints
    # The latest text that an n-gram was seen in, so that it counts once.
    _seen: Ints
    _texts: int

    def __init__(self) -> None:
        self.ids, self._seen = np.zeros(0, np.int32), np.zeros(0, np.int64)
        self.varied = np.zeros(0, bool)
        self.declare(np.zeros(0, np.int32))

    @inlined
    def _add(self, key: int, value: float) -> None:
        self._key[self._count], self._value[self._count] = key, value
        self._count += 1

    @inlined
    def note(self, bins: Bytes) -> None:
        for feature in range(len(self.varied)):
            self.varied[feature] |= 1 < bins[feature] < MISSING

    @inner
    def read(self, archive: LabelSample, row: Floats, bins: Bytes) -> None:
        keys, values, count = self._key, self._value, 1
        keys[0], values[0] = 0, _BIAS
        for feature in range(len(self._offsets)):
            offset, place = self._offsets[feature], int(bins[feature])
            if place == MISSING:
                keys[count], values[count] = offset, _CATEGORY
                count += 1
            elif archive._nominal[feature]:
                keys[count] = offset + (int(row[archive._columns[feature]]) & _MASK)
                values[count] = _CATEGORY
                # Of two categories, one term tells as much as two, in half the time.
                count += place > 0 or self.varied[feature]
            else:
                keys[count], values[count] = offset + 1, _NUMBER * archive.levels[feature, place]
                keys[count + 1], values[count + 1] = offset + 2 + place // 4, _RANGE
                count += 2
        self._count = count
        self._pair_ids(row)
        for run in range(len(self._starts)):
            column = int(self._starts[run])
            cells, kind = row[column : self._stops[run]], self._kinds[column]
            if kind == TEXT:
                self._read_text(column + 1, cells)
            elif kind == VECTOR:
                self._read_vector(column + 1, cells)
            elif not math.isnan(cells[0]):
                self._add(_mix(column + 1, int(cells[0]) & _MASK), _CATEGORY)

    @inlined
    def _pair_ids(self, row: Floats) -> None:
        for place in range(len(self.ids)):
            one = int(self.ids[place])
            if math.isnan(row[one]):
                continue
            key = _mix(one + 1, int(row[one]) & _MASK)
            for other in self.ids[:place]:
                if not math.isnan(row[other]):
                    self._add(_mix(_mix(key, int(other)), int(row[other]) & _MASK), _PAIR)

    @inner
    def _read_vector(self, salt: int, cells: Floats) -> None:
        largest = squares = 0.0
        for cell in cells:
            largest = abs(cell) if abs(cell) > largest else largest
        if largest == 0.0:
            return
        first = self._count
        for place in range(len(cells)):
            if not math.isnan(cells[place]):
                share = cells[place] / largest
                squares += share * share
                # Adjacent keys, so that no two components share a weight.
                self._add(_mix(salt, 0) + place, share)
        self._scale(first, _WHOLE / math.sqrt(squares))

    @inner
    def _read_text(self, salt: int, cells: Floats) -> None:
        """Words and signs, pairs of them, and the runs of 3 to 5 bytes within each."""
        first, word, length, previous = self._count, self._word, 0, 0
        self._texts += 1
        for place in range(CELL_BYTES * len(cells) + 1):
            column, byte = place // CELL_BYTES, 0
            if column < len(cells) and not math.isnan(cells[column]):
                byte = int(cells[column]) >> 8 * (place % CELL_BYTES) & 255
            if length and not (_in_word(byte) and _in_word(word[length])):
                previous, length = self._read_word(salt, length, previous), 0
            if byte > _SPACE:
                length += 1
                word[length] = byte
            elif byte == 0:
                break
        if self._count > first:
            self._scale(first, _WHOLE / math.sqrt(self._count - first))

    @inner
    def _read_word(self, salt: int, length: int, previous: int) -> int:
        word, whole = self._word, _mix(salt, 1)
        word[0] = word[length + 1] = _SPACE
        for start in range(length):
            whole, key = _mix(whole, word[start + 1]), _mix(salt, 2)
            for place in range(start, min(start + _LONGEST_GRAM, length + 2)):
                key = _mix(key, word[place])
                if place - start + 1 >= _SHORTEST_GRAM:
                    self._add_once(key)
        self._add_once(whole)
        self._add_once(_mix(previous, whole))
        return whole

    @inlined
    def _add_once(self, key: int) -> None:
        mark = (self._texts & 0x7FFFFFFF) << 32 | key
        if self._seen[key % _SEEN_SLOTS] != mark:
            self._seen[key % _SEEN_SLOTS] = mark
            self._add(key, 1.0)

    @inlined
    def _scale(self, first: int, factor: float) -> None:
        for index in range(first, self._count):
            self._value[index] *= factor

    def find_ids(self, archive: LabelSample) -> None:
        """Ids are only ever added, since the weights of their pairs have been learned."""
        ids = self.ids.tolist()
        for column in np.flatnonzero((self._kinds > 0) | (self._kinds == HASHED)).tolist():
            values = archive.rows[: archive.used, column]
            if len(ids) < _MOST_PAIRED and column not in ids and (values >= _FEW_VALUES).any():
                ids += [column] * (len(np.unique(values)) > _FEW_VALUES)
        self.ids = np.array(ids, np.int32)

    def declare(self, kinds: Codes) -> None:
        salts: Any = np.flatnonzero(kinds >= 0) + 1
        self._kinds, self._offsets = kinds, np.asarray(_mix(salts, 0))
        self.varied = resized(self.varied, self._offsets.shape)
        heads = np.append(np.flatnonzero(kinds != CONTINUED), len(kinds)).astype(np.int32)
        special = np.isin(kinds[heads[:-1]], (HASHED, TEXT, VECTOR))
        self._starts, self._stops = heads[:-1][special], heads[1:][special]
        lengths = (self._stops - self._starts)[kinds[self._starts] == TEXT] * CELL_BYTES
        most = 1 + 2 * len(kinds) + _MOST_PAIRED**2 + _TERMS_A_BYTE * int(lengths.sum())
        self._key, self._value = np.zeros(most, np.int64), np.zeros(most)
        self._seen = resized(self._seen, (_SEEN_SLOTS if len(lengths) else 0,))
        self._word = np.zeros(int(lengths.max(initial=0)) + 2, np.int64)

    def check(self, kinds: Codes) -> None:
        self.require(len(self.varied) == np.count_nonzero(kinds >= 0), "uneven arrays")
        known = np.all((self.ids >= 0) & (self.ids < len(kinds)))
        self.require(known and len(self.ids) <= _MOST_PAIRED, "an id is unknown")
