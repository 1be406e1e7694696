"""Users' values as plain text, made here because JavaScript would round large integers."""

import itertools
from collections.abc import Iterator
from typing import Any

import orjson

MAX_FEATURES_SHOWN = 500
MAX_CHARACTERS = 2_000


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else orjson.dumps(value).decode()


def shortened(value: Any, limit: int = MAX_CHARACTERS) -> str:
    text = as_text(value)
    return text if len(text) <= limit else text[:limit] + "…"


def feature_lines(features: Any) -> tuple[list[tuple[str, str | None]], int]:
    """Names and values (None if missing), flattened as learners see them; how many are left out."""
    leaves = _leaves("", features) if isinstance(features, dict) else iter(())
    shown = [
        (shortened(name), None if value is None or value == "" else as_text(value))
        for name, value in itertools.islice(leaves, MAX_FEATURES_SHOWN)
    ]
    return shown, sum(1 for _ in leaves)


def _leaves(prefix: str, value: dict[str, Any] | list[Any]) -> Iterator[tuple[str, Any]]:
    for name, child in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(child, dict | list):
            yield from _leaves(f"{prefix}{name}.", child)
        else:
            yield f"{prefix}{name}", child
