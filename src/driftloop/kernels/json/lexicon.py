"""Looks up the names, categories and classes that JSON spells."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from driftloop.kernels.arrays import Bytes, Ints
from driftloop.kernels.jit.compile import inlined
from driftloop.kernels.jit.state import State, method
from driftloop.kernels.json.strings import is_unescaped, string_end
from driftloop.kernels.json.tokens import (
    NULL,
    QUOTE,
    UNUSUAL,
    after_colon,
    bare_end,
    byte,
    match_end,
    word_end,
)
from driftloop.kernels.json.words import PADDING, WORD, load_word

LEAN = True

# What a text is looked up among. A feature's categories or tags are under its first column.
BLANKS, CLASSES = -2, -1
NOT_FOUND, MISSING = -1, -2
LONGEST_TEXT = 256

Entry = tuple[int, str, int]
_ESCAPED = re.compile(r'[^ -~]|["\\]')
_HALF_PAIR = re.compile("[\ud800-\udfff]")


def _spelled(entries: Iterable[Entry]) -> Iterator[tuple[int, bytes, int]]:
    """Each text as JSON writers spell it: with the escapes that it needs, or all in ASCII."""
    for scope, text, code in entries:
        if not _ESCAPED.search(text):
            yield scope, text.encode(), code
        elif not _HALF_PAIR.search(text):
            for spelling in {json.dumps(text), json.dumps(text, ensure_ascii=False)}:
                yield scope, spelling[1:-1].encode(), code


@inlined
def _hash(scope: int, data: Bytes, start: int, stop: int) -> int:
    """Four bytes at a time, so that no product overflows."""
    mixed = scope + 7
    while start < stop:
        part = load_word(data, start) & ((1 << 8 * min(stop - start, WORD // 2)) - 1)
        mixed = ((mixed & 0xFFFFFFFF) ^ part) * 0x61C88647
        mixed, start = mixed ^ mixed >> 29, start + WORD // 2
    return mixed


class Lexicon(State):
    """A hash table from a scope and a text to a code, which is never negative."""

    scopes: Ints
    codes: Ints
    texts: Bytes
    starts: Ints
    slots: Ints
    # The entry that was found last time at each place in an object, and likely will be again.
    guesses: Ints

    def __init__(self, entries: Sequence[Entry], places: int = 0) -> None:
        scopes, encoded, codes = zip(*_spelled([(BLANKS, "", 0), *entries]), strict=True)
        self.scopes, self.codes = np.array(scopes, np.int64), np.array(codes, np.int64)
        self.texts = np.frombuffer(bytearray().join([*encoded, PADDING]), np.uint8)
        self.starts = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
        self.slots = np.full(4 << len(codes).bit_length(), NOT_FOUND, np.int64)
        self.guesses = np.full(places, NOT_FOUND, np.int64)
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
    def member(self, scope: int, place: int, data: Bytes, at: int) -> tuple[int, int]:
        """The code of an object's member, and where its value starts. A place has one scope."""
        entry, name_end = self.guesses[place], UNUSUAL
        if entry != NOT_FOUND and byte(data, at) == QUOTE:
            name_end = self._text_end(entry, data, at + 1)
        if name_end >= 0 and byte(data, name_end) == QUOTE:
            return int(self.codes[entry]), after_colon(data, name_end + 1)
        name_end = string_end(data, at)
        if name_end < 0:
            return NOT_FOUND, UNUSUAL
        entry = self._entry(scope, data, at + 1, name_end - 1)
        if entry != NOT_FOUND:
            self.guesses[place] = entry
        elif not is_unescaped(data, at + 1, name_end - 1):
            # It may be another spelling of a name that is known.
            return NOT_FOUND, UNUSUAL
        return self._code(entry), after_colon(data, name_end)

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
        return match_end(data, at, self.texts, self.starts[entry], self.starts[entry + 1])
