"""The fast way from an Arrow batch to rows, by columns. Row by row gives the same result."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import orjson
import pyarrow as pa
from pyarrow import compute

from driftloop.encoding.columns import Categories, Column
from driftloop.encoding.features import FeatureEncoder
from driftloop.encoding.values import flatten
from driftloop.errors import InvalidValue
from driftloop.kernels.arrays import Codes
from driftloop.loop.runs import Ids, Run
from driftloop.reading.formats.arrow.batches import TEXTS, read_batches
from driftloop.reading.formats.arrow.rows import plain_values, rows_of
from driftloop.reading.mapping import Features, Reader, id_from_position
from driftloop.reading.records import MAX_ID, MAX_KEY_BYTES, MAX_RECORD_BYTES, Record, RecordLike

# Larger integers do not survive as floats.
_EXACT = 2**53
# What stands for a column's values while the mapping is tried out.
_MARK = "\0column "

FindClass = Callable[[Any], int | None]


class _Roles(NamedTuple):
    """Places among a batch's leaves."""

    id: int | None
    label: int | None
    features: dict[str, int]


class TableReader:
    def __init__(self, reader: Reader, features: FeatureEncoder, find_class: FindClass) -> None:
        self._reader, self._features, self._find_class = reader, features, find_class
        self._known: tuple[Any, _Roles | None] = None, None

    def read(self, record: RecordLike) -> tuple[int, Iterator[Run]]:
        """How many rows a record has, and runs of them up to one that must be read by itself.

        New features and categories are admitted between runs, so take each before the next.
        """
        value = record.value or b""
        try:
            is_usual = len(value) <= MAX_RECORD_BYTES and len(record.key or b"") <= MAX_KEY_BYTES
            batches = read_batches(value) if is_usual else None
        except InvalidValue:
            batches = None
        # A record that is refused whole counts as one row.
        count = 1 if batches is None else sum(batch.num_rows for batch in batches)
        return count, self._all_runs(batches or [], record)

    def _all_runs(self, batches: list[Any], record: RecordLike) -> Iterator[Run]:
        first = 0
        with suppress(InvalidValue, _Unusual):
            for batch in filter(len, batches):
                yield from self._runs(batch, record, first)
                first += batch.num_rows

    def _runs(self, batch: Any, record: RecordLike, first_index: int) -> Iterator[Run]:
        if self._known[0] is None or not self._known[0].equals(batch.schema):
            self._known = batch.schema, self._find_roles(batch.schema)
        roles, count, start = self._known[1], batch.num_rows, 0
        leaves = _leaves(batch.columns)
        if roles is None or leaves is None:
            raise _Unusual
        ids = _positions(record, first_index, count) if roles.id is None else leaves[roles.id]
        ids, codes = _plain_ids(ids), self._codes(leaves, roles.label, count)
        columns = {name: _column(leaves[place]) for name, place in roles.features.items()}
        for rows in self._features.encode_columns(columns, rows=count):
            size, stop = len(rows), start + len(rows)
            yield Run(
                rows,
                codes[start:stop],
                _ids(ids.slice(start, size)),
                [record.key] * size,
                np.full(size, record.offset),
                np.arange(first_index + start, first_index + stop),
                _FeaturesOf(batch.slice(start, size), self._reader, record),
                np.full(size, record.partition),
            )
            start = stop

    def _find_roles(self, schema: Any) -> _Roles | None:
        """See what the mapping does with an event in which each value names its column."""
        marks: dict[str, int] = {}
        mapping, record = self._reader.mapping, Record(0, 0, None, None)
        if any(mapping.steps(of_label=False)) or mapping.id_field.startswith("@"):
            return None
        try:
            event = _marked(schema, marks, None)
            identifier, features, label = self._reader.instance(event, record, 0)
            named = {name: marks[mark] for name, mark in flatten(features).items()}
            # Where the label is null, another column could stand in for it.
            if self._reader.instance(_marked(schema, {}, label), record, 0)[2] is not None:
                return None
            return _Roles(marks.get(str(identifier)), label and marks[label], named)
        except (InvalidValue, KeyError, TypeError):
            return None

    def _codes(self, leaves: list[Any], place: int | None, count: int) -> Codes:
        if place is None:
            return np.full(count, -1, np.int32)
        labels = _distinct(leaves[place])
        codes = list(map(self._find_class, labels.values))
        # A dictionary may hold a class that has yet to occur.
        table = np.array([-2 if code is None else code for code in codes] + [-1], np.int32)
        found: Codes = table[labels.codes]
        if found.min() < -1:
            raise _Unusual
        return found


class _Unusual(Exception):
    """The batch must be read row by row."""


class _FeaturesOf(Sequence[Features]):
    """The rows' features as they were sent, which are not made unless something needs them."""

    def __init__(self, batch: Any, reader: Reader, record: RecordLike) -> None:
        self._batch, self._reader, self._record = batch, reader, record

    def __len__(self) -> int:
        return int(self._batch.num_rows)

    def __getitem__(self, which: Any) -> Any:
        return self._all[which]

    def __iter__(self) -> Iterator[Features]:
        return iter(self._all)

    @cached_property
    def _all(self) -> list[Features]:
        return [self._reader.instance(row, self._record, 0)[1] for row in rows_of(self._batch)]


def _marked(fields: Any, marks: dict[str, int], but: str | None) -> dict[str, Any]:
    event: dict[str, Any] = {}
    for field in fields:
        if isinstance(field.type, pa.StructType):
            event[field.name] = _marked(field.type, marks, but)
        else:
            mark = f"{_MARK}{len(marks)}"
            marks[mark] = len(marks)
            event[field.name] = None if mark == but else mark
    return event


def _leaves(arrays: list[Any]) -> list[Any] | None:
    """In the order of `_marked`. None if an object is null, which may change what is found."""
    leaves = []
    for array in arrays:
        if not isinstance(array.type, pa.StructType):
            leaves.append(array)
        elif array.null_count or (within := _leaves(array.flatten())) is None:
            return None
        else:
            leaves += within
    return leaves


def _column(array: Any) -> Column:
    kind = array.type
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        numbers: Column = np.asarray(array.to_numpy(zero_copy_only=False), np.float64)
        if pa.types.is_integer(kind) and (np.abs(numbers) >= _EXACT).any():
            raise _Unusual
        return numbers
    column = _distinct(array)
    # As categories, numbers would not be read as numbers.
    if not {int, float}.isdisjoint(map(type, column.values)):
        raise _Unusual
    return column


def _distinct(array: Any) -> Categories:
    if pa.types.is_nested(array.type) or isinstance(array.type, pa.BaseExtensionType):
        raise _Unusual
    try:
        coded = array.dictionary_encode()
    except pa.ArrowNotImplementedError:
        raise _Unusual from None
    codes = coded.indices.cast(pa.int32())
    codes = codes.fill_null(-1) if codes.null_count else codes
    return Categories(codes.to_numpy(), plain_values(coded.dictionary))


def _positions(record: RecordLike, first: int, count: int) -> Any:
    start = id_from_position(record, 0).removesuffix("0")
    indexes = pa.array(np.arange(first, first + count)).cast(pa.string())
    return compute.binary_join_element_wise(start, indexes, "")


def _plain_ids(array: Any) -> Any:
    """As integers, or as text that JSON holds with no escape."""
    if array.null_count:
        raise _Unusual
    if pa.types.is_signed_integer(array.type):
        return array.cast(pa.int64())
    if array.type not in TEXTS:
        raise _Unusual
    array = array.cast(pa.string())
    lengths = compute.binary_length(array).to_numpy()
    text = np.frombuffer(array.buffers()[2] or b"\0", np.uint8)
    escaped = (text < ord(" ")) | (text == ord('"')) | (text == ord("\\"))
    ends = np.frombuffer(array.buffers()[1], np.int32)[[array.offset, array.offset + len(array)]]
    if lengths.min() == 0 or lengths.max() > MAX_ID or escaped[ends[0] : ends[1]].any():
        raise _Unusual
    return array


def _ids(array: Any) -> Ids:
    if array.type == pa.int64():
        listed = orjson.dumps(array.to_numpy(), option=orjson.OPT_SERIALIZE_NUMPY)
        ids = Ids(listed[1:-1].replace(b",", b"\n") + b"\n")
    else:
        whole = pa.ListArray.from_arrays(np.array([0, len(array)], np.int32), array)
        ids = Ids(b'"%b"\n' % compute.binary_join(whole, '"\n"')[0].as_buffer().to_pybytes())
    ids.column = array
    return ids
