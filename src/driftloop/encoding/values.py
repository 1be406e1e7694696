"""What single values mean: numbers, categories and nested objects, with their limits."""

import math
import numbers
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from typing import Any

import numpy as np

from driftloop.errors import InvalidValue

MAX_FEATURES = 2048
MAX_DEPTH = 32
MAX_TEXT = 256
MAX_CATEGORIES = 1024
MAX_TOTAL_CATEGORIES = 16_384

# Larger magnitudes are compressed, in order, so that no learner's sum of squares overflows.
HUGE = 1e100

# Whether to keep a path: True, False, or None to keep only some of what is beneath it.
Wanted = Callable[[str], bool | None]

_SCALARS = frozenset({float, int, str, bool, type(None)})


def describe(value: object) -> str:
    """A short quotation of a value, for an error message."""
    if isinstance(value, Mapping):
        return "an object"
    if isinstance(value, list | tuple):
        return "an array"
    if isinstance(value, int) and value.bit_length() > 128:
        return "a very long integer"
    text = "null" if value is None else repr(value)
    return text if len(text) <= 60 else text[:57] + "..."


def is_number(value: object) -> bool:
    return isinstance(value, numbers.Real | Decimal) and not isinstance(value, bool)


def is_missing(value: object) -> bool:
    if isinstance(value, str):
        return not value
    return value is None or (isinstance(value, float | np.floating) and math.isnan(value))


def read_number(value: Any, name: str) -> float:
    """The value of a numeric feature; NaN if it is missing."""
    if value is None or (isinstance(value, str) and not value.strip()):
        return math.nan
    try:
        if isinstance(value, str) and "_" in value:
            raise ValueError("Python's digit separator is no part of a number")
        number = float(value)
    except OverflowError:
        number = math.inf
    except (TypeError, ValueError):
        raise InvalidValue(
            f"Feature {name!r} is numeric, but its value is {describe(value)}. "
            "Send a number or null, or declare the feature nominal.",
            name,
        ) from None
    if not abs(number) > HUGE:
        return number
    if math.isinf(number):
        raise infinite(name)
    return math.copysign(HUGE * (1 + math.log(abs(number) / HUGE)), number)


def infinite(name: str) -> InvalidValue:
    return InvalidValue(
        f"Feature {name!r} is infinite or too large for a 64-bit float. "
        "Send a finite number, or null if it is unknown.",
        name,
    )


def read_category(value: Any, name: str) -> str:
    """The text that identifies a category, so that 1, 1.0 and "1" are one; "" if it is missing."""
    if isinstance(value, str):
        return str(value[:MAX_TEXT])
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if value is None:
        return ""
    if not is_number(value):
        raise InvalidValue(
            f"Feature {name!r} is {describe(value)}. Send a number, a string, a boolean or null.",
            name,
        )
    if math.isnan(read_number(value, name)):
        return ""
    return str(int(value))[:MAX_TEXT] if value == int(value) else repr(float(value))


def flatten(features: Mapping[Any, Any], wanted: Wanted | None = None) -> dict[str, Any]:
    """Name every value by its path: `{"a": {"b": 1}, "c": [2]}` gives `a.b` and `c.0`."""
    flat: dict[str, Any] = {}
    _flatten_into(flat, "", features.items(), wanted, 1)
    return flat


def _flatten_into(
    flat: dict[str, Any], prefix: str, items: Any, wanted: Wanted | None, depth: int
) -> None:
    if depth > MAX_DEPTH:
        raise InvalidValue(f"Features are nested more than {MAX_DEPTH} levels deep.", prefix[:-1])
    for key, value in items:
        name = f"{prefix}{key}"
        if len(name) > MAX_TEXT:
            raise InvalidValue(
                f"A feature's name is longer than {MAX_TEXT} characters.", name[:MAX_TEXT]
            )
        keep = True if wanted is None else wanted(name)
        if keep is False:
            continue
        if type(value) not in _SCALARS and (members := _members(value)) is not None:
            _flatten_into(flat, name + ".", members, wanted, depth + 1)
        elif keep:
            if name in flat:
                raise InvalidValue(f"Two features are both named {name!r}. Rename one.", name)
            if len(flat) == MAX_FEATURES:
                raise too_many_features(name)
            flat[name] = value


def _members(value: Any) -> Iterable[tuple[Any, Any]] | None:
    if type(value) is dict or isinstance(value, Mapping):
        return value.items()
    if isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim):
        return enumerate(value)
    return None


def too_many_features(name: str | None) -> InvalidValue:
    return InvalidValue(
        f"A row has more than {MAX_FEATURES} features. Send fewer, or ignore some.", name
    )
