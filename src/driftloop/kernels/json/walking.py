"""Walks a JSON object along a trie of its keys, and reads the features on the way."""

import numpy as np

from driftloop.kernels.arrays import Bytes, Floats, Ints, Ints2
from driftloop.kernels.jit.compile import inlined
from driftloop.kernels.jit.state import State, method
from driftloop.kernels.json import outcomes
from driftloop.kernels.json.lexicon import NOT_FOUND, Lexicon
from driftloop.kernels.json.skipping import value_end
from driftloop.kernels.json.tokens import (
    CLOSE_ARRAY,
    CLOSE_OBJECT,
    COMMA,
    NULL,
    OPEN_ARRAY,
    OPEN_OBJECT,
    QUOTE,
    UNUSUAL,
    byte,
    copy,
    first_member,
    next_member,
    read_number,
    word_end,
)
from driftloop.kernels.json.values import CATEGORY, IDENTIFIER, NUMBER, TAGS, ValueReader
from driftloop.kernels.json.words import STRIDE

LEAN = True

# The columns of `Walker.nodes`. The name is a span of `Walker.names`.
PARENT, SLOT, ACTION, COLUMN, NAME_START, NAME_STOP = range(6)
# A feature, or an object of them; one that has only some features beneath it; one that has none,
# but leads to other nodes; one that leads nowhere; one whose features only the general reader can
# tell; and one that puts even the row's id, time and conditions in doubt.
KEPT, PARTLY, CROSSED, SKIPPED, DOUBTFUL, REFUSED = range(6)


class Walker(State):
    """Node 0 is the object itself. Nodes that spell one dotted path share a slot."""

    # From a node and a key to the node beneath.
    keys: Lexicon
    nodes: Ints2
    names: Bytes
    values: ValueReader
    most_features: int
    # Whether the features are written to `text`, each as `"name":value,`.
    writes: bool

    # By slot: where its value last started, and where it ended if it was an object.
    starts: Ints
    stops: Ints
    text: Bytes
    text_length: int
    # The gravest outcome that the walk has met.
    outcome: int

    def __init__(
        self, keys: Lexicon, nodes: Ints2, names: Bytes, values: ValueReader, slots: int
    ) -> None:
        self.keys, self.nodes, self.names, self.values = keys, nodes, names, values
        self.starts, self.stops = np.zeros((2, slots), np.int64)
        self.text = np.zeros(0, np.uint8)

    @inlined
    def doubt(self, outcome: int) -> None:
        self.outcome = max(self.outcome, outcome)

    @method
    def walk(self, data: Bytes, at: int, row: Floats) -> int:
        """The object's end. A feature in doubt does not stop the walk: the row may be filtered."""
        keys, nodes, starts, first = self.keys, self.nodes, self.starts, at
        starts[0] = at
        parent = place = features = 0
        at, more = first_member(data, at, CLOSE_OBJECT)
        while True:
            while not more:
                self.stops[nodes[parent, SLOT]] = at
                if parent == 0:
                    self.doubt(outcomes.SIZE if features > self.most_features else outcomes.TAKEN)
                    return at
                parent, place = nodes[parent, PARENT], 2 * parent + 1
                at, more = next_member(data, at, CLOSE_OBJECT)
            node, start = keys.member(parent, place, data, at)
            if start < 0:
                return UNUSUAL
            end = UNUSUAL
            if node != NOT_FOUND:
                slot, action, place = nodes[node, SLOT], nodes[node, ACTION], 2 * node + 1
                if starts[slot] >= first or action >= DOUBTFUL:
                    self.doubt(outcomes.SHAPE)
                    if starts[slot] >= first or action == REFUSED:
                        return UNUSUAL
                starts[slot] = start
                if byte(data, start) == OPEN_OBJECT and action != SKIPPED:
                    parent, place = node, 2 * node
                    at, more = first_member(data, start, CLOSE_OBJECT)
                    continue
                if action == KEPT:
                    features += 1
                    end = self._feature(nodes[node, COLUMN], data, start, row)
                    if self.writes and end >= 0:
                        self._write(node, data, start, end)
                elif action == PARTLY and byte(data, start) == OPEN_ARRAY:
                    self.doubt(outcomes.LIST)
            elif nodes[parent, ACTION] <= PARTLY:
                self.doubt(outcomes.NEW_KEY)
            if end < 0:
                end = value_end(data, start)
            at, more = next_member(data, end, CLOSE_OBJECT)

    @inlined
    def _feature(self, column: int, data: Bytes, at: int, row: Floats) -> int:
        if column < 0:
            return self._nothing(data, at)
        values = self.values
        end, kind = UNUSUAL, values.kinds[column]
        if kind == NUMBER:
            end, row[column] = read_number(data, at)
        elif kind == CATEGORY:
            end, code = values.lexicon.coded(column, data, at)
            end, row[column] = (end if code >= 0 else UNUSUAL), code
        if end >= 0:
            return end
        end = values.read(column, data, at, row)
        if end < 0 and byte(data, at) == OPEN_ARRAY and kind < TAGS:
            self.doubt(outcomes.LIST)
        elif end < 0:
            may_be_new = CATEGORY <= kind <= TAGS and kind != IDENTIFIER
            is_new = may_be_new and not values.crowded[column]
            self.doubt(outcomes.NEW_VALUE if is_new else outcomes.VALUE)
        return end

    @inlined
    def _nothing(self, data: Bytes, at: int) -> int:
        """A feature that has no column yet gets none from a null, "" or []."""
        is_list = byte(data, at) == OPEN_ARRAY
        closing = CLOSE_ARRAY if is_list else QUOTE
        if (is_list or byte(data, at) == QUOTE) and byte(data, at + 1) == closing:
            return at + 2
        end = word_end(data, at, NULL)
        if end < 0:
            self.doubt(outcomes.LIST if is_list else outcomes.NEW_FIELD)
        return end

    @inlined
    def has_room(self, size: int) -> bool:
        fits = self.text_length + size + STRIDE <= len(self.text)
        if not fits:
            self.doubt(outcomes.SIZE)
        return fits

    @inlined
    def _write(self, node: int, data: Bytes, start: int, stop: int) -> None:
        first, last, text = self.nodes[node, NAME_START], self.nodes[node, NAME_STOP], self.text
        if self.has_room(last - first + stop - start):
            at = copy(self.names, first, last, text, self.text_length)
            at = copy(data, start, stop, text, at)
            text[at], self.text_length = COMMA, at + 1
