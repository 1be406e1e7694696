"""Checks on learners' options."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

from driftloop.errors import SettingsError
from driftloop.learners.spec import unknown

_LARGEST_COUNT = 2**53


def check_range(name: str, value: Any, low: float, high: float = math.inf) -> None:
    """Require a finite number from `low` to `high`, both included."""
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if not (is_number and low <= value <= high and abs(value) < math.inf):
        limits = f"at least {low:,}" if high == math.inf else f"from {low:,} to {high:,}"
        raise SettingsError(f"{name} must be a number {limits}; got {value!r}.")


def check_count(name: str, value: Any, low: int, high: int = _LARGEST_COUNT) -> None:
    """Require a whole number from `low` to `high`, both included."""
    if not isinstance(value, Integral):
        raise SettingsError(f"{name} must be a whole number; got {value!r}.")
    check_range(name, value, low)
    check_range(name, value, low, high)


def check_probability(name: str, value: Any) -> None:
    if not (isinstance(value, Real) and 0 < float(value) < 1):
        raise SettingsError(f"{name} must be a number above 0 and below 1; got {value!r}.")


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    if value not in choices:
        raise SettingsError(unknown(name, value, choices))
