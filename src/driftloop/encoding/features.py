"""Features to rows of float64, in which NaN is missing and a category is its code."""

import math
import struct
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, islice, starmap
from math import hypot
from operator import itemgetter
from typing import Any

import numpy as np

from driftloop.encoding.blocks import Block, encode_columns
from driftloop.encoding.classes import ClassEncoder
from driftloop.encoding.columns import Columns
from driftloop.encoding.schema import Schema
from driftloop.encoding.values import HUGE, MAX_TEXT, describe, flatten, read_category
from driftloop.errors import InvalidValue

__all__ = ["ClassEncoder", "FeatureEncoder"]

Features = Mapping[Any, Any]

_CHUNK = 512
# What a fast path raises on a row that only the general path can read, or explain.
_UNUSUAL = (KeyError, TypeError, ValueError, OverflowError, struct.error)


class FeatureEncoder(Schema):
    """Gives each feature a column at its first value that is not missing, which fixes its type.

    A flat dict that holds exactly the known features takes a fast path; any other is read value
    by value, with the same result. A refused row changes nothing.
    """

    _prepared_for: tuple[int, int] | None = None

    def encode(self, features: Features, grow: bool = True) -> Block:
        """One row. Without `grow`, new features and categories are read as missing."""
        if type(features) is dict and len(features) == len(self.names):
            self._prepare(features)
            try:
                values = self._with_codes(self._values_of(features))
                if hypot(*values) <= HUGE:
                    return np.frombuffer(bytearray(self._pack(*values)))
            except _UNUSUAL:
                pass
        row: Block = next(self._encode_each([features], grow))[0]
        return row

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
        return encode_columns(self, columns, grow, rows)

    def decode(self, row: Block) -> dict[str, float | str]:
        """The features that a row stands for, without the missing ones. Categories are text."""
        texts = {name: list(codes)[1:] for name, codes in self.categories.items()}
        return {
            name: texts[name][int(value)] if name in texts else value
            for name, value in zip(self.names, row.tolist(), strict=False)
            if value == value
        }

    @property
    def met(self) -> Sequence[str]:
        """The name of every feature that has had a value."""
        return self.names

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
        self.restore(state)
        self.revision = state["revision"]

    def _prepare(self, example: Features) -> None:
        """Set up the fast paths for today's schema. river's generators number their features."""
        if self._prepared_for == (self.revision, len(self.crowded)):
            return
        self._prepared_for = (self.revision, len(self.crowded))
        key_of = {str(key): key for key in example}
        keys = [key_of.get(name, name) for name in self.names]
        self._values_of = _tuple_getter(keys)
        self._pack = struct.Struct(f"{len(keys)}d").pack
        # An unknown category gets "", which no fast path can pack, unless it is to be left out.
        self._nominal_columns: list[tuple[int, str, Callable[[str, Any], Any], Any]] = [
            (self.columns[name], name, codes.get, math.nan if name in self.crowded else "")
            for name, codes in self.categories.items()
        ]

    def _with_codes(self, values: Sequence[Any]) -> list[Any]:
        coded = list(values)
        for column, name, code_of, unknown in self._nominal_columns:
            value = coded[column]
            text = value[:MAX_TEXT] if type(value) is str else read_category(value, name)
            coded[column] = code_of(text, unknown)
        return coded

    def _pack_all(self, dicts: Sequence[Any]) -> bytearray:
        width = len(self.names)
        if not self._nominal_columns:
            with suppress(struct.error):
                return bytearray().join(starmap(self._pack, map(self._values_of, dicts)))
        values = list(chain.from_iterable(map(self._values_of, dicts)))
        for column, name, code_of, unknown in self._nominal_columns:
            values[column::width] = [
                code_of(v[:MAX_TEXT] if type(v) is str else read_category(v, name), unknown)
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
            flat = flat_features(features)
            values, fresh = self.read(flat)
            if fresh and grow:
                if rows:
                    yield np.array(rows, np.float64)
                rows = []
                self.admit(fresh)
                values, _ = self.read(flat)
            rows.append(values)
        yield np.array(rows, np.float64)


def flat_features(features: Any) -> dict[str, Any]:
    if type(features) is not dict and not isinstance(features, Mapping):
        raise InvalidValue(
            f"The features are {describe(features)}. They must map names to values.", "features"
        )
    return flatten(features)


def _tuple_getter(keys: Sequence[Any]) -> Callable[[Any], Sequence[Any]]:
    if len(keys) > 1:
        return itemgetter(*keys)
    fixed = tuple(keys)
    return lambda features: [features[key] for key in fixed]
