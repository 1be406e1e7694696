"""Random numbers whose state is saved with the model."""

import math

import numpy as np

from driftloop.kernels.arrays import Ints
from driftloop.kernels.jit.compile import inlined, inner
from driftloop.kernels.jit.state import State

_MASK = 0xFFFFFFFF


@inlined
def _rotate(word: int, places: int) -> int:
    return ((word & (_MASK >> places)) << places) | (word >> (32 - places))


class Random(State):
    """Blackman and Vigna's xoshiro128**. Its words never overflow 64 bits, so Python agrees."""

    words: Ints

    def __init__(self, seed: int = 0, stream: int = 0) -> None:
        """Generators with one seed and different streams are independent."""
        entropy = np.random.SeedSequence([seed % 2**64, stream])
        self.words = entropy.generate_state(4).astype(np.int64)

    @inlined
    def bits(self) -> int:
        """32 random bits."""
        words = self.words
        a, b, c, d = words[0], words[1], words[2], words[3]
        result: int = (_rotate((b * 5) & _MASK, 7) * 9) & _MASK
        c ^= a
        d ^= b
        words[0] = a ^ d
        words[1] = b ^ c
        words[2] = c ^ ((b << 9) & _MASK)
        words[3] = _rotate(d, 11)
        return result

    @inlined
    def uniform(self) -> float:
        """A number in [0, 1)."""
        return self.bits() * (1.0 / (_MASK + 1))

    @inlined
    def below(self, limit: int) -> int:
        """An integer in [0, limit)."""
        return int(self.uniform() * limit)

    @inner
    def normal(self) -> float:
        radius = math.sqrt(-2.0 * math.log(1.0 - self.uniform()))
        return radius * math.cos(2.0 * math.pi * self.uniform())

    def validate(self) -> None:
        words = self.words
        in_range = words.shape == (4,) and words.min() >= 0 and 0 < words.max() <= _MASK
        self.require(in_range, "its words are out of range")
