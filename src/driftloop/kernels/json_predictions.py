"""Writes prediction records, several times faster than serialising a dict for each."""

import numpy as np

from driftloop.kernels.arrays import Bytes, Ints, Ints2
from driftloop.kernels.compile import inner
from driftloop.kernels.json_tokens import ZERO, byte
from driftloop.kernels.state import State, method

# The rows of the numbers that `write` takes.
PREDICTION, REQUESTED, VERSION, OFFSET, INDEX = range(5)

_OPEN, _UNREQUESTED, _REQUESTED, _BEFORE_OFFSET, _BEFORE_INDEX, _CLOSE, _NULL = range(7)
_COMMA, _NEWLINE = b",\n"
_LONGEST_INTEGER = 19


@inner
def _copy_until(source: Bytes, start: int, stop_byte: int, out: Bytes, at: int) -> tuple[int, int]:
    """Copy one item. Gives the start of the next, and the new end of `out`."""
    while byte(source, start) != stop_byte:
        out[np.uint64(at)] = byte(source, start)
        start, at = start + 1, at + 1
    return start + 1, at


@inner
def _write_integer(value: int, out: Bytes, at: int) -> int:
    end, rest = at + 1, value // 10
    while rest > 0:
        end, rest = end + 1, rest // 10
    for place in range(end - 1, at - 1, -1):
        out[place] = ZERO + value % 10
        value //= 10
    return end


class PredictionWriter(State):
    """Splices numbers between fixed pieces of text. All its text arguments are JSON already."""

    pieces: Bytes
    starts: Ints
    n_classes: int

    def __init__(
        self, learner: bytes, partition: int, classes: list[bytes], keys: list[bytes]
    ) -> None:
        pieces = [
            b'{"id":',
            b'},"requested":false,"model_version":',
            b'},"requested":true,"model_version":',
            b',"partition":%d,"offset":' % partition,
            b',"index":',
            b"}\n",
        ]
        head = b',"learner":%b,"prediction":%b,"probabilities":{'
        pieces += [head % (learner, value) for value in (b"null", *classes)]
        pieces += [b"," * (code > 0) + key + b":" for code, key in enumerate(keys)]
        self.pieces = np.frombuffer(bytearray().join(pieces), np.uint8)
        self.starts = np.cumsum([0, *map(len, pieces)], dtype=np.int64)
        self.n_classes = len(classes)
        heads = sorted(map(len, pieces[_NULL : _NULL + 1 + len(classes)]))
        self.most_fixed_bytes = len(self.pieces) - sum(heads[:-1]) + 3 * _LONGEST_INTEGER

    def lines(self, ids: bytes, shares: bytes, numbers: Ints2) -> tuple[memoryview, Ints]:
        """A line for each row, and where each starts and the last ends.

        Each of `ids` ends in a newline, and each of `shares`, a row's probabilities, in a comma.
        """
        count = numbers.shape[1]
        out = np.empty(count * self.most_fixed_bytes + len(ids) + len(shares), np.uint8)
        bounds = np.zeros(count + 1, np.int64)
        texts = np.frombuffer(bytearray().join((ids, shares)), np.uint8)
        self.write(texts, len(ids), numbers, out, bounds)
        return out.data, bounds

    @inner
    def _piece(self, piece: int, out: Bytes, at: int) -> int:
        source, target = self.pieces[self.starts[piece] : self.starts[piece + 1]], out[at:]
        for place in range(len(source)):
            target[place] = source[place]
        return at + len(source)

    @method
    def write(
        self, texts: Bytes, next_share: int, numbers: Ints2, out: Bytes, bounds: Ints
    ) -> None:
        at = next_id = 0
        for row in range(numbers.shape[1]):
            next_id, at = _copy_until(texts, next_id, _NEWLINE, out, self._piece(_OPEN, out, at))
            prediction = numbers[PREDICTION, row]
            at = without_shares = self._piece(_NULL + 1 + prediction, out, at)
            for label in range(self.n_classes):
                at = self._piece(_NULL + 1 + self.n_classes + label, out, at)
                next_share, at = _copy_until(texts, next_share, _COMMA, out, at)
            if prediction < 0:
                at = without_shares
            at = self._piece(_UNREQUESTED + numbers[REQUESTED, row], out, at)
            at = _write_integer(numbers[VERSION, row], out, at)
            at = _write_integer(numbers[OFFSET, row], out, self._piece(_BEFORE_OFFSET, out, at))
            at = _write_integer(numbers[INDEX, row], out, self._piece(_BEFORE_INDEX, out, at))
            at = bounds[row + 1] = self._piece(_CLOSE, out, at)
