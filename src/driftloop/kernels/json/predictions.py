"""Writes prediction records, several times faster than serialising a dict for each."""

import numpy as np

from driftloop.kernels.arrays import Bytes, Ints, Ints2
from driftloop.kernels.jit.compile import inlined
from driftloop.kernels.jit.state import State, method
from driftloop.kernels.json.tokens import copy
from driftloop.kernels.json.words import PADDING, WORD
from driftloop.kernels.json.writing import copy_until, write_natural

LEAN = True

# The rows of the numbers that `write` takes.
PREDICTION, REQUESTED, VERSION, PARTITION, OFFSET, INDEX = range(6)

_OPEN, _UNREQUESTED, _REQUESTED, _PARTITION, _OFFSET, _INDEX, _CLOSE, _NULL = range(8)
_COMMA, _NEWLINE = b",\n"
_LONGEST_INTEGER = 19


class PredictionWriter(State):
    """Splices numbers between fixed pieces of text. All its text arguments are JSON already."""

    pieces: Bytes
    starts: Ints
    n_classes: int

    def __init__(self, learner: bytes, classes: list[bytes], keys: list[bytes]) -> None:
        pieces = [
            b'{"id":',
            b'},"requested":false,"model_version":',
            b'},"requested":true,"model_version":',
            b',"partition":',
            b',"offset":',
            b',"index":',
            b"},",
        ]
        head = b',"learner":%b,"prediction":%b,"probabilities":{'
        pieces += [head % (learner, value) for value in (b"null", *classes)]
        pieces += [b"," * (code > 0) + key + b":" for code, key in enumerate(keys)]
        self.pieces = np.frombuffer(bytearray().join([*pieces, PADDING]), np.uint8)
        self.starts = np.cumsum([0, *map(len, pieces)], dtype=np.int64)
        self.n_classes = len(classes)
        heads = sorted(map(len, pieces[_NULL : _NULL + 1 + len(classes)]))
        self.most_fixed_bytes = len(self.pieces) - sum(heads[:-1]) + 4 * _LONGEST_INTEGER

    def rows(self, ids: bytes, shares: memoryview, numbers: Ints2) -> tuple[memoryview, Ints]:
        """Each row's object with a comma after it, and where each starts and the last ends.

        Each of `ids` ends in a newline. `shares` has the probabilities, with commas between them.
        """
        count = numbers.shape[1]
        out = np.empty(count * self.most_fixed_bytes + len(ids) + len(shares) + WORD, np.uint8)
        bounds = np.zeros(count + 1, np.int64)
        texts = np.frombuffer(bytearray().join((ids, shares, b",", PADDING)), np.uint8)
        self.write(texts, len(ids), numbers, out, bounds)
        return out.data, bounds

    @inlined
    def _piece(self, piece: int, out: Bytes, at: int) -> int:
        return copy(self.pieces, self.starts[piece], self.starts[piece + 1], out, at)

    @method
    def write(
        self, texts: Bytes, next_share: int, numbers: Ints2, out: Bytes, bounds: Ints
    ) -> None:
        at = next_id = 0
        for row in range(numbers.shape[1]):
            next_id, at = copy_until(texts, next_id, _NEWLINE, out, self._piece(_OPEN, out, at))
            prediction = numbers[PREDICTION, row]
            at = without_shares = self._piece(_NULL + 1 + prediction, out, at)
            for label in range(self.n_classes):
                at = self._piece(_NULL + 1 + self.n_classes + label, out, at)
                next_share, at = copy_until(texts, next_share, _COMMA, out, at)
            if prediction < 0:
                at = without_shares
            at = self._piece(_UNREQUESTED + numbers[REQUESTED, row], out, at)
            at = write_natural(numbers[VERSION, row], out, at)
            at = write_natural(numbers[PARTITION, row], out, self._piece(_PARTITION, out, at))
            at = write_natural(numbers[OFFSET, row], out, self._piece(_OFFSET, out, at))
            at = write_natural(numbers[INDEX, row], out, self._piece(_INDEX, out, at))
            at = bounds[row + 1] = self._piece(_CLOSE, out, at)
