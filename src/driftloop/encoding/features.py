"""Features to rows of float64, in which NaN is missing and a category is its code."""

import math
import struct
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, count, islice, starmap, takewhile
from math import hypot
from operator import itemgetter
from typing import Any

import numpy as np

from driftloop.encoding.blocks import encode_columns
from driftloop.encoding.classes import ClassEncoder
from driftloop.encoding.columns import Block, Categories, Columns, as_dicts
from driftloop.encoding.older import from_format_1
from driftloop.encoding.schema import Schema
from driftloop.encoding.values import (
    HUGE,
    MAX_TEXT,
    as_list,
    describe,
    flatten,
    read_category,
)
from driftloop.errors import InvalidValue

__all__ = ["ClassEncoder", "FeatureEncoder"]

Features = Mapping[Any, Any]

_CHUNK = 512
# What a fast path raises on a row that only the general path can read, or explain.
_UNUSUAL = (KeyError, TypeError, ValueError, OverflowError, struct.error)


class FeatureEncoder(Schema):
    """Gives each feature columns at its first value that is not missing, which fixes its type.

    A flat dict that holds exactly the known features takes a fast path; any other is read value
    by value, with the same result. A refused row changes nothing.
    """

    _prepared_for = -1

    def encode(self, features: Features, grow: bool = True) -> Block:
        """One row. Without `grow`, new features and categories are read as missing."""
        if type(features) is dict and len(features) == len(self.names):
            self._prepare(features)
            try:
                values = self._values_of(features)
                if self._nominal_columns:
                    values = self._with_codes(values)
                if hypot(*values) <= HUGE:
                    return np.frombuffer(bytearray(self._pack(*values)))
            except _UNUSUAL:
                pass
        flat = self._flat(features)
        values, fresh = self.read(flat)
        if fresh and grow:
            self.admit(fresh)
            values, _ = self.read(flat)
        return np.array(values, np.float64)

    def encode_usual(self, dicts: Sequence[Any]) -> Block | None:
        """Encode flat dicts that hold exactly the known features; None if any row does not."""
        width = len(self.names)
        if set(map(type, dicts)) != {dict} or sum(map(len, dicts)) != width * len(dicts):
            return None
        self._prepare(dicts[0])
        try:
            block = np.frombuffer(self._pack_all(dicts)).reshape(len(dicts), width)
        except _UNUSUAL:
            return None
        return None if (np.abs(block) > HUGE).any() else block

    def encode_dicts(self, dicts: Iterable[Features], grow: bool = True) -> Iterator[Block]:
        """Yield the rows in blocks. While a block is out, the schema is the one it was made by."""
        remaining = iter(dicts)
        while chunk := list(islice(remaining, _CHUNK)):
            block = self.encode_usual(chunk)
            yield from self._encode_each(chunk, grow) if block is None else (block,)

    def encode_columns(
        self, columns: Columns, grow: bool = True, rows: int | None = None
    ) -> Iterator[Block]:
        """Like `encode_dicts`, for columns. `rows` is needed only if there may be no column."""
        if any(f"{name}.0" in columns for name in self._listed) or any(
            isinstance(column, Categories) and _holds_lists(column) for column in columns.values()
        ):
            return self.encode_dicts(as_dicts(columns, rows), grow)
        return encode_columns(self, columns, grow, rows)

    def decode(self, row: Block) -> dict[str, Any]:
        """The features that a row stands for, as JSON values, without the missing ones."""
        cells = row.tolist() + [math.nan] * (len(self.names) - len(row))
        values = (
            (name, feature.value([cells[column] for column in feature.columns]))
            for name, feature in self.features.items()
        )
        return {name: value for name, value in values if value is not None}

    def release(self, held_rows: Callable[[], Block]) -> None:
        """Call between batches. An encoder that keeps rows may drop those no longer held."""

    def export_rows(self, held_rows: Callable[[], Block]) -> list[str]:
        """What `decode` needs of the held rows, beyond `export`. These rows say it all."""
        return []

    def restore_rows(self, texts: Iterable[str], held_rows: Callable[[], Block]) -> None:
        """Take back what `export_rows` gave."""

    def __getstate__(self) -> dict[str, Any]:
        return self.export() | {"revision": self.revision}

    def __setstate__(self, state: dict[str, Any]) -> None:
        FeatureEncoder.__init__(self)
        self.restore(state if "declared" in state else from_format_1(state))
        self.revision = state["revision"]

    def _prepare(self, example: Features) -> None:
        """Set up the fast paths for today's schema. river's generators number their features."""
        if self._prepared_for == self.revision:
            return
        self._prepared_for = self.revision
        key_of = {str(key): key for key in example}
        keys = [key_of.get(name, name) for name in self.names]
        self._values_of = _tuple_getter(keys)
        self._pack = struct.Struct(f"{len(keys)}d").pack
        self._nominal_columns = [
            (self.columns[name], name, codes) for name, codes in self.categories.items()
        ]

    def _with_codes(self, values: Sequence[Any]) -> list[Any]:
        coded = list(values)
        for column, name, codes in self._nominal_columns:
            value = coded[column]
            text = value[:MAX_TEXT] if type(value) is str else read_category(value, name)
            coded[column] = codes[text]
        return coded

    def _pack_all(self, dicts: Sequence[Any]) -> bytearray:
        width = len(self.names)
        if not self._nominal_columns:
            with suppress(struct.error):
                return bytearray().join(starmap(self._pack, map(self._values_of, dicts)))
        values = list(chain.from_iterable(map(self._values_of, dicts)))
        for column, name, codes in self._nominal_columns:
            values[column::width] = [
                codes[v[:MAX_TEXT] if type(v) is str else read_category(v, name)]
                for v in values[column::width]
            ]
        layout = struct.Struct(f"{len(values)}d")
        try:
            return bytearray(layout.pack(*values))
        except struct.error:
            return bytearray(layout.pack(*[math.nan if v is None else v for v in values]))

    def _encode_each(self, dicts: list[Features], grow: bool) -> Iterator[Block]:
        rows: list[list[float]] = []
        for features in dicts:
            flat = self._flat(features)
            values, fresh = self.read(flat)
            if fresh and grow:
                if rows:
                    yield np.array(rows, np.float64)
                rows = []
                self.admit(fresh)
                values, _ = self.read(flat)
            rows.append(values)
        yield np.array(rows, np.float64)

    def _flat(self, features: Any) -> dict[str, Any]:
        """Each feature's value by its name: a list for tags or a vector, else one value."""
        if type(features) is not dict and not isinstance(features, Mapping):
            raise InvalidValue(
                f"The features are {describe(features)}. They must map names to values.", "features"
            )
        flat = flatten(features, whole=self._whole)
        if list in map(type, flat.values()):
            spread = {
                name: dict(enumerate(value))
                for name, value in flat.items()
                if type(value) is list and name not in self._listed and self._by_position(name)
            }
            if spread:
                flat = flatten(flat | spread, whole=self._whole)
        for name in self._listed:
            if f"{name}.0" in flat and name not in flat:
                places = takewhile(flat.__contains__, (f"{name}.{place}" for place in count()))
                flat[name] = [flat.pop(place) for place in places]
        return flat

    def _by_position(self, name: str) -> bool:
        return any(key in self.features or key in self.declared for key in (name, f"{name}.0"))


def _holds_lists(column: Categories) -> bool:
    examples = dict(zip(map(type, column.values), column.values, strict=True))
    return any(as_list(value) is not None for value in examples.values())


def _tuple_getter(keys: Sequence[Any]) -> Callable[[Any], Sequence[Any]]:
    if len(keys) > 1:
        return itemgetter(*keys)
    fixed = tuple(keys)
    return lambda features: [features[key] for key in fixed]
