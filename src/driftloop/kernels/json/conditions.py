"""The fields that decide whether a row is an event: an envelope's, and those of `where`."""

from driftloop.kernels.arrays import Bytes, Ints2
from driftloop.kernels.jit.compile import inlined
from driftloop.kernels.jit.state import State, method
from driftloop.kernels.json import outcomes
from driftloop.kernels.json.lexicon import NOT_FOUND, Lexicon
from driftloop.kernels.json.strings import is_plain
from driftloop.kernels.json.tokens import NULL, POINT, QUOTE, SPACE, ZERO, byte, word_end

LEAN = True

# The columns of `Conditions.table`: a slot, and the outcome if it is null or has another value.
TESTED, IF_NULL, IF_OTHER = range(3)


@inlined
def _has_one_spelling(data: Bytes, start: int, stop: int) -> bool:
    """Whether `label_key` leaves this text as it is, unless it spells a boolean."""
    if byte(data, stop - 1) == ZERO:
        for at in range(start, stop):
            if byte(data, at) == POINT:
                return False
    trimmed = byte(data, start) != SPACE and byte(data, stop - 1) != SPACE
    return trimmed and is_plain(data, start, stop)


class Conditions(State):
    table: Ints2
    # From a condition and a value to its outcome.
    verdicts: Lexicon

    def __init__(self, table: Ints2, verdicts: Lexicon) -> None:
        self.table, self.verdicts = table, verdicts

    @method
    def verdict(self, condition: int, data: Bytes, at: int) -> int:
        """The outcome of the value at `at`, which is negative if there is none."""
        if at < 0 or word_end(data, at, NULL) >= 0:
            return int(self.table[condition, IF_NULL])
        end, code = self.verdicts.coded(condition, data, at)
        if code >= 0:
            return code
        quoted = byte(data, at) == QUOTE
        if code == NOT_FOUND and (not quoted or _has_one_spelling(data, at + 1, end - 1)):
            return int(self.table[condition, IF_OTHER])
        return outcomes.SHAPE
