"""Looks up the names, categories and classes that JSON spells."""

from collections.abc import Sequence

import numpy as np

from driftloop.kernels.arrays import Bytes, Ints
from driftloop.kernels.jit.compile import inlined
from driftloop.kernels.jit.state import State, method
from driftloop.kernels.json.tokens import (
    NULL,
    QUOTE,
    UNUSUAL,
    bare_end,
    byte,
    skip_space,
    string_end,
    word_end,
)
from driftloop.kernels.json.words import PADDING, WORD, load_word, zero_bytes

LEAN = True

# What a text is looked up among. A feature's categories or tags are under its first column.
BLANKS, FIELDS, FEATURES, CLASSES = -4, -3, -2, -1
NOT_FOUND, MISSING = -1, -2
LONGEST_TEXT = 256

_COLON = ord(":")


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
        self.slots = np.full(4 << len(entries).bit_length(), NOT_FOUND, np.int64)
        self.followers = np.full(len(entries) - FIELDS, NOT_FOUND, np.int64)
        self.fill()

    @method
    def fill(self) -> None:
        mask = len(self.slots) - 1
        for entry in range(len(self.scopes)):
            slot = _hash(self.scopes[entry], self.texts, self.starts[entry], self.starts[entry + 1])
            while self.slots[slot & mask] != NOT_FOUND:
                slot += 1
            self.slots[slot & mask] = entry

    @inlined
    def find(self, scope: int, data: Bytes, start: int, stop: int) -> int:
        return self._code(self._entry(scope, data, start, stop))

    @inlined
    def coded(self, scope: int, data: Bytes, at: int) -> tuple[int, int]:
        """A category's or class's end, and its code."""
        quoted = byte(data, at) == QUOTE
        end = string_end(data, at) if quoted else bare_end(data, at)
        if end < 0:
            return word_end(data, at, NULL), MISSING
        if quoted and end == at + 2:
            return end, MISSING
        return end, self.find(scope, data, at + quoted, end - quoted)

    @inlined
    def member(self, scope: int, previous: int, data: Bytes, at: int) -> tuple[int, int, int]:
        """The entry and code of an object's member, and where its value starts.

        `previous` is the entry of the member before, or the scope for the first.
        """
        entry, name_end = self.followers[previous - FIELDS], UNUSUAL
        if entry != NOT_FOUND and byte(data, at) == QUOTE:
            name_end = self._text_end(entry, data, at + 1)
        if name_end >= 0 and byte(data, name_end) == QUOTE:
            name_end += 1
        else:
            name_end = string_end(data, at)
            if name_end < 0:
                return NOT_FOUND, NOT_FOUND, UNUSUAL
            entry = self.followers[previous - FIELDS] = self._entry(
                scope, data, at + 1, name_end - 1
            )
        colon = skip_space(data, name_end)
        start = skip_space(data, colon + 1) if byte(data, colon) == _COLON else UNUSUAL
        return entry, self._code(entry), start

    @inlined
    def _code(self, entry: int) -> int:
        return NOT_FOUND if entry == NOT_FOUND else int(self.codes[entry])

    @inlined
    def _entry(self, scope: int, data: Bytes, start: int, stop: int) -> int:
        slots, slot = self.slots, _hash(scope, data, start, stop)
        while True:
            entry = int(slots[slot & (len(slots) - 1)])
            if entry == NOT_FOUND:
                return NOT_FOUND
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
