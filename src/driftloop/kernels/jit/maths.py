"""Elementary functions over lanes, good to about seven digits."""

import math

from driftloop.kernels.arrays import Codes, Floats
from driftloop.kernels.jit.compile import inlined
from driftloop.kernels.jit.lanes import WIDTH, Lanes, exponent, lane, mantissa, power_of_two, where

LN_2 = math.log(2.0)
LOG2_E = 1.0 / LN_2
_ROOT_2 = math.sqrt(2.0)
# Adding this and taking it away again rounds to a whole number.
_ROUNDER = 1.5 * 2.0**52


@inlined
def starts(array: Floats | Codes) -> range:
    """Where each lanes' worth of a padded array starts."""
    # The mask changes nothing, but spares LLVM the remainder and the sign.
    return range(0, len(array) & (2**31 - WIDTH), WIDTH)


@inlined
def total(lanes: Lanes) -> float:
    return (lane(lanes, 0) + lane(lanes, 2)) + (lane(lanes, 1) + lane(lanes, 3))


@inlined
def product(lanes: Lanes) -> float:
    return (lane(lanes, 0) * lane(lanes, 2)) * (lane(lanes, 1) * lane(lanes, 3))


@inlined
def exp2(power: Lanes) -> Lanes:
    """For powers up to 0. Stops at 2**-900, clear of the slow subnormal numbers."""
    power = where(power > -900.0, power, -900.0)
    whole = (power + _ROUNDER) - _ROUNDER
    x = (power - whole) * LN_2
    square = x * x
    # Taylor's series, grouped so that the terms are computed side by side.
    low = (1.0 + x) + square * (1 / 2 + x * (1 / 6))
    high = (1 / 24 + x * (1 / 120)) + square * (1 / 720 + x * (1 / 5040))
    return (low + square * square * high) * power_of_two(whole)


@inlined
def weighted_log2(weight: Lanes) -> Lanes:
    """`weight * log2(weight)`, and 0 for 0: the term that entropies are sums of."""
    fraction = mantissa(weight)
    x = (fraction - _ROOT_2) / (fraction + _ROOT_2)
    square = x * x
    atanh = x * (
        (1.0 + square * (1 / 3)) + square * square * (1 / 5 + square * (1 / 7 + square * (1 / 9)))
    )
    return where(weight > 0.0, weight * (exponent(weight) + 0.5 + atanh * (2 * LOG2_E)), 0.0)


@inlined
def normal_tail(distance: Lanes, density: Lanes) -> Lanes:
    """The standard normal's mass beyond `distance`, given its density there.

    Abramowitz and Stegun, formula 26.2.17.
    """
    t = 1.0 / (1.0 + 0.2316419 * distance)
    high = 1.781477937 + t * (-1.821255978 + t * 1.330274429)
    return density * t * ((0.319381530 - t * 0.356563782) + t * t * high)
