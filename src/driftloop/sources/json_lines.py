"""JSON Lines: flat objects, or records as they are sent to the `instances` topic."""

import json
from collections.abc import Iterable, Iterator
from itertools import chain
from math import isfinite
from typing import Any, TypeAlias

import orjson

from driftloop.encoding.columns import Label
from driftloop.errors import SourceError
from driftloop.sources.base import Batch, categories
from driftloop.sources.roles import Roles, category_of, find_column, not_a_class, shown
from driftloop.sources.text import PADDING, Chunk, chunks

Record: TypeAlias = dict[str, Any]
Keys: TypeAlias = tuple[str, ...]

_SAMPLE_RECORDS = 1_000
_MOST_NESTING = 64
_RECORD_FIELDS = {"id", "features", "label"}


def read_json_lines(text: Iterable[bytes], roles: Roles) -> Iterator[Batch]:
    groups = filter(None, (list(_records(chunk)) for chunk in chunks(text)))
    first = next(groups, None)
    if first is None:
        return
    fields = _Fields([record for _, record in first[:_SAMPLE_RECORDS]], roles)
    for group in chain([first], groups):
        labels = categories(fields.take_label(record, line) for line, record in group)
        yield Batch([fields.features(record, line) for line, record in group], labels)


class _Fields:
    """Where the label and the nominal features are, judging by the first records."""

    def __init__(self, sample: list[Record], roles: Roles) -> None:
        paths = {".".join(keys): keys for record in sample for keys in _leaves(record)}
        self.wrapped = isinstance(sample[0].get("features"), dict) and (
            sample[0].keys() <= _RECORD_FIELDS
        )
        if self.wrapped:
            paths = {name.removeprefix("features."): keys for name, keys in paths.items()}
            paths.setdefault("label", ("label",))
        self.target_name = (
            find_column(roles.target, list(paths), "--target")
            if roles.target is not None
            else _default_target(sample, paths)
        )
        self.target = paths[self.target_name]
        self.nominal = [paths[find_column(n, list(paths), "--nominal")] for n in roles.nominal]

    def take_label(self, record: Record, line: int) -> Label | None:
        label = _holder(record, self.target).pop(self.target[-1], None)
        if isinstance(label, float) and (label.is_integer() or self.target in self.nominal):
            return int(label) if label.is_integer() else str(label)
        if label is None or label == "":
            return None
        if isinstance(label, str | int):
            return label
        raise SourceError(f"line {line}: {not_a_class(label, self.target_name)}")

    def features(self, record: Record, line: int) -> Record:
        for keys in self.nominal:
            holder = _holder(record, keys)
            if isinstance(holder.get(keys[-1]), int | float):
                holder[keys[-1]] = category_of(holder[keys[-1]])
        features = record.get("features") if self.wrapped else record
        if not isinstance(features, dict):
            raise SourceError(f'line {line}: there is no "features" object, as there is above.')
        return features


def _default_target(sample: list[Record], paths: dict[str, Keys]) -> str:
    if "label" in paths:
        return "label"
    fullest = max(map(len, sample))
    last = {keys[-1] for r in sample if len(r) == fullest and (keys := list(_leaves(r)))}
    if len(last) != 1:
        raise SourceError(
            'The records have no "label" and do not end with the same field. '
            "Name the label's field with --target."
        )
    return next(name for name, keys in paths.items() if keys in last)


def _leaves(record: Record, above: Keys = ()) -> Iterator[Keys]:
    for key, value in record.items():
        if isinstance(value, dict) and len(above) < _MOST_NESTING:
            yield from _leaves(value, (*above, key))
        else:
            yield (*above, key)


def _holder(record: Record, keys: Keys) -> Record:
    """The object that holds the last key, or an empty one."""
    for key in keys[:-1]:
        inner = record.get(key)
        record = inner if isinstance(inner, dict) else {}
    return record


def _records(chunk: Chunk) -> Iterator[tuple[int, Record]]:
    for line, data in enumerate(chunk.data.split(b"\n"), chunk.line):
        try:
            value = orjson.loads(data)
        except orjson.JSONDecodeError:
            value = _lenient(data.decode(), line)
        if len(data) > 2 * _MOST_NESTING or b"\\u" in data:
            _check_writable(value, line)
        for record in value if isinstance(value, list) else [value]:
            if not isinstance(record, dict):
                raise SourceError(f"line {line}: expected an object, but found {shown(record)}.")
            yield line, record


def _check_writable(value: Any, line: int) -> None:
    """orjson reads more than it writes, and a replay has to write every row."""
    try:
        orjson.dumps(value)
    except TypeError as error:
        raise SourceError(f"line {line}: the record cannot be sent as JSON ({error}).") from None


def _lenient(text: str, line: int) -> Any:
    """Allow what orjson does not: blank lines, Python's NaN, an array's frame."""
    text = text.strip(PADDING).removesuffix(",")
    if text in ("", "[", "]"):
        return []
    try:
        return json.loads(text, parse_constant=_finite, parse_float=_finite, parse_int=_whole)
    except json.JSONDecodeError as error:
        raise SourceError(
            f"line {line}: this is not JSON ({error.msg}, at character {error.colno}). Each "
            "object must be on one line: `jq -c '.[]'` rewrites an indented array."
        ) from None
    except RecursionError:
        raise SourceError(f"line {line}: the record is nested too deeply.") from None
    except ValueError as error:
        raise SourceError(f"line {line}: {error}") from None


def _finite(text: str) -> float | None:
    if text == "NaN":
        return None
    if not isfinite(float(text)):
        raise ValueError(f"{shown(text)} is too large for a number. Make it null.")
    return float(text)


def _whole(text: str) -> float | None:
    return int(text) if len(text) < 19 else _finite(text)
