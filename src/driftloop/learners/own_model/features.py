"""Features for a user's own model, which needs its text whole and not as a category's code."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np
import orjson

from driftloop.encoding.blocks import Block
from driftloop.encoding.columns import Categories, Column, Columns
from driftloop.encoding.features import FeatureEncoder, Features, flat_features
from driftloop.encoding.values import (
    MAX_FEATURES,
    is_missing,
    is_number,
    read_category,
    read_number,
)
from driftloop.errors import InvalidValue, StateError

MAX_ROW_BYTES = 128 * 1024

_DIGEST = ("digest.high", "digest.low")
_CHUNK = 512
# Rows are released once they have doubled, and not for fewer than these.
_FEW_ROWS = 1024

Digest = tuple[float, ...]


class RawFeatures(FeatureEncoder):
    """Keeps each checked row as JSON, and encodes it as two numbers: a digest of that JSON.

    So the engine and the ensembles carry these rows like any others. Unless a driver calls
    `release`, a row is kept only until the next is encoded.
    """

    def __init__(self, nominal: Iterable[str] = (), numeric: Iterable[str] = ()) -> None:
        super().__init__(nominal, numeric)
        self.restore({"nominal": self.nominal, "numeric": self.numeric, "is_nominal": {}})
        # What the model has raised, or None to let it raise: one bad row must not stop a stream.
        self.failures: dict[str, str] | None = None
        self._rows: dict[Digest, bytes] = {}
        self._release_at: int | None = None

    @property
    def met(self) -> Sequence[str]:
        return list(self._is_nominal)

    def encode(self, features: Features, grow: bool = True) -> Block:
        self._forget_unheld()
        return np.array(self._keep(self._checked(features, grow)))

    def encode_dicts(self, dicts: Iterable[Features], grow: bool = True) -> Iterator[Block]:
        remaining = iter(dicts)
        while chunk := list(islice(remaining, _CHUNK)):
            self._forget_unheld()
            yield np.array([self._keep(self._checked(features, grow)) for features in chunk])

    def encode_columns(
        self, columns: Columns, grow: bool = True, rows: int | None = None
    ) -> Iterator[Block]:
        cells = zip(*map(_cells, columns.values()), strict=True) if columns else [()] * (rows or 0)
        return self.encode_dicts((dict(zip(columns, row, strict=True)) for row in cells), grow)

    def decode(self, row: Block) -> dict[str, Any]:
        """A new dict of the flattened features, without the missing ones."""
        features: dict[str, Any] = orjson.loads(self._rows[tuple(row.tolist())])
        return features

    def _checked(self, features: Features, grow: bool) -> bytes:
        values: dict[str, Any] = {}
        for name, value in flat_features(features).items():
            if not self.is_nominal(name, value):
                value = read_number(value, name)
            elif not isinstance(value, str):
                is_boolean = isinstance(value, bool | np.bool_)
                value = bool(value) if is_boolean else read_category(value, name)
            if not is_missing(value):
                values[name] = value
        text = _as_json(values)
        if grow:
            for name in sorted(values.keys() - self._is_nominal.keys()):
                if len(self._is_nominal) < MAX_FEATURES:
                    self._is_nominal[name] = not isinstance(values[name], float)
        return text

    def is_nominal(self, name: str, value: Any) -> bool:
        if name in self._is_nominal:
            return self._is_nominal[name]
        return name in self.nominal or not (name in self.numeric or is_number(value))

    def _keep(self, text: bytes) -> Digest:
        high, low = divmod(int.from_bytes(hashlib.blake2b(text, digest_size=12).digest()), 2**48)
        digest = (float(high), float(low))
        self._rows[digest] = text
        return digest

    def _forget_unheld(self) -> None:
        if self._release_at is None:
            self._rows.clear()

    def release(self, held_rows: Callable[[], Block]) -> None:
        if len(self._rows) >= (self._release_at or 0):
            self._rows = self._only(held_rows())
            self._release_at = max(2 * len(self._rows), _FEW_ROWS)

    def export_rows(self, held_rows: Callable[[], Block]) -> list[str]:
        return [text.decode() for text in self._only(held_rows()).values()]

    def restore_rows(self, texts: Iterable[str], held_rows: Callable[[], Block]) -> None:
        for text in texts:
            self._keep(text.encode())
        try:
            self.release(held_rows)
        except KeyError:
            raise StateError("The features of a stored row are missing.") from None

    def _only(self, rows: Block) -> dict[Digest, bytes]:
        return {digest: self._rows[digest] for digest in sorted(map(tuple, rows.tolist()))}

    def warnings(self) -> list[str]:
        return list((self.failures or {}).values())

    def export(self) -> dict[str, Any]:
        declared = {"nominal": sorted(self.nominal), "numeric": sorted(self.numeric)}
        return declared | {"is_nominal": dict(self._is_nominal)}

    def restore(self, state: Mapping[str, Any]) -> None:
        schema: dict[str, Any] = {
            "names": list(_DIGEST),
            "categories": {},
            "crowded": [],
            "first_ignored": None,
        }
        super().restore(schema | {part: list(state[part]) for part in ("nominal", "numeric")})
        self._is_nominal: dict[str, bool] = dict(state["is_nominal"])

    def __getstate__(self) -> dict[str, Any]:
        return self.export() | {"failures": self.failures}

    def __setstate__(self, state: dict[str, Any]) -> None:
        RawFeatures.__init__(self)
        self.restore(state)
        self.failures = state["failures"]


def _as_json(values: dict[str, Any]) -> bytes:
    try:
        text = orjson.dumps(values, option=orjson.OPT_SORT_KEYS)
    except orjson.JSONEncodeError as error:
        raise InvalidValue(f"The features are not valid text: {error}.", "features") from None
    if len(text) > MAX_ROW_BYTES:
        longest = max(values, key=lambda name: len(str(values[name])))
        raise InvalidValue(
            f"The features take more than {MAX_ROW_BYTES // 1024} kB, the most that is kept for "
            f"a model of your own. Shorten {longest!r}, or ignore it.",
            longest,
        )
    return text


def _cells(column: Column) -> list[Any]:
    if not isinstance(column, Categories):
        return list(column.tolist())
    # Held as categories, numbers are nominal too.
    values = [str(value) if is_number(value) else value for value in column.values]
    return [values[code] if code >= 0 else None for code in column.codes.tolist()]
