"""What pyarrow reads for us: delimited text, and typed tables such as Parquet."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from typing import Any, BinaryIO, cast

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import csv

from driftloop.encoding.columns import Categories, Column, Label
from driftloop.encoding.values import LARGEST_EXACT, Verbatim
from driftloop.errors import SourceError
from driftloop.sources.base import Batch, Findings, categories, no_labels, recode
from driftloop.sources.roles import Chosen, Roles, category_of, label_of, not_a_class, shown

_BATCH_VALUES = 2**18
_TEXT = pa.dictionary(pa.int32(), pa.string())
_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}


def read_delimited(
    data: bytes,
    numeric: Sequence[bool],
    missing: Iterable[str],
    delimiter: str = ",",
    quote: str = '"',
    decimal: str = ".",
    ragged: dict[int, str] | None = None,
) -> list[Column] | None:
    """The columns of these rows; None unless each row is complete and its numbers are plain.

    If there is `ragged`, it takes the text of each row of another width instead, by its place.
    """

    def set_aside(row: Any) -> str:
        if ragged is None:
            return "error"
        ragged[row.number - 1] = row.text
        return "skip"

    types = {str(i): pa.float64() if number else _TEXT for i, number in enumerate(numeric)}
    try:
        table = csv.read_csv(
            pa.py_buffer(data),
            csv.ReadOptions(column_names=list(types), use_threads=False, block_size=len(data) + 1),
            csv.ParseOptions(
                delimiter=delimiter,
                quote_char=quote,
                newlines_in_values=True,
                invalid_row_handler=set_aside,
            ),
            csv.ConvertOptions(column_types=types, null_values=missing, decimal_point=decimal),
        )
    except pa.ArrowInvalid:
        return None
    columns: list[Column] = []
    for number, chunked in zip(numeric, table.columns, strict=True):
        array = chunked.chunk(0) if chunked.num_chunks == 1 else chunked.combine_chunks()
        if number:
            values = _to_numpy(array, np.float64, np.nan)
            if np.isinf(values).any():
                return None
            columns.append(values)
        else:
            texts = array.dictionary.to_pylist()
            columns.append(Categories(_to_numpy(array.indices, np.int32, -1), texts))
    return columns


def read_parquet(file: BinaryIO, roles: Roles, findings: Findings) -> Iterator[Batch]:
    from pyarrow import parquet

    try:
        reader = parquet.ParquetFile(file, buffer_size=2**16, pre_buffer=False)
        schema = reader.schema_arrow
        # pandas stores a frame's index last, where the label is expected.
        index = (schema.pandas_metadata or {}).get("index_columns", [])
        names = [name for name in schema.names if not name.startswith("__index_level_")]
        names.sort(key=lambda name: name not in index)
        rows = max(_BATCH_VALUES // max(reader.metadata.num_columns, 1), 1)
        tables = reader.iter_batches(rows, columns=names, use_threads=False)
        yield from read_tables(tables, roles, findings)
    except (pa.ArrowException, OverflowError) as error:
        raise SourceError(f"The Parquet file cannot be read: {error}") from None


def read_tables(tables: Iterable[Any], roles: Roles, findings: Findings) -> Iterator[Batch]:
    """Convert Arrow record batches."""
    row = 1
    for table in tables:
        named = zip(table.schema.names, table.columns, strict=True)
        arrays = [leaf for name, array in named for leaf in _flattened(name, array)]
        if row == 1:
            chosen = roles.resolve([name for name, _ in arrays], findings)
        features = {
            name: _feature(name, array, chosen, row)
            for name, array in arrays
            if name != chosen.target and not roles.ignores(name)
        }
        if (target := chosen.target) is None:
            yield Batch(features, no_labels(table.num_rows))
        else:
            yield Batch(features, _labels(target, dict(arrays)[target], target in chosen.nominal))
        row += table.num_rows


def _to_numpy(array: Any, dtype: type, missing: float) -> NDArray[Any]:
    # pyarrow's own conversion imports pandas, which takes longer than reading most files.
    validity, buffer = array.buffers()
    span = slice(array.offset, array.offset + len(array))
    values: NDArray[Any] = np.frombuffer(buffer or b"", dtype, span.stop)[span]
    if not array.null_count:
        return values.copy()
    valid = np.unpackbits(np.frombuffer(validity, np.uint8), bitorder="little")[span]
    return np.where(valid, values, dtype(missing))


def _flattened(name: str, array: Any) -> Iterator[tuple[str, Any]]:
    """Nested values as `a.b` and `a.0`, as in JSON records. A list of strings stays whole."""
    kind = array.type
    if pa.types.is_struct(kind):
        for field, child in zip(kind, array.flatten(), strict=True):
            yield from _flattened(f"{name}.{field.name}", child)
    elif _is_list(kind) and not _is_text(kind.value_type):
        lengths = _to_numpy(array.value_lengths().cast(pa.int64()), np.int64, 0)
        starts, values = np.cumsum(lengths) - lengths, array.flatten()
        for place in range(lengths.max(initial=0)):
            taken = values.take(pa.array(starts + place, mask=lengths <= place))
            yield from _flattened(f"{name}.{place}", taken)
    else:
        yield name, array


def _is_list(kind: Any) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _is_text(kind: Any) -> bool:
    return bool(kind in (pa.string(), pa.large_string(), pa.null()) or pa.types.is_dictionary(kind))


def _feature(name: str, array: Any, chosen: Chosen, first_row: int) -> Column:
    kind, nominal = array.type, name in chosen.nominal or name in chosen.text
    if _is_list(kind):
        tags = (t and [tag for tag in t if tag is not None] for t in array.to_pylist())
        return categories(None if each is None else cast(Label, tuple(each)) for each in tags)
    if not nominal and pa.types.is_temporal(kind):
        is_moment = pa.types.is_timestamp(kind) or pa.types.is_date(kind)
        return (
            _moments(name, array) if is_moment and name not in chosen.numeric else _seconds(array)
        )
    nominal |= name not in chosen.numeric and _holds_long_ids(array)
    if nominal or not any(
        test(kind) for test in (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
    ):
        column, text = _distinct(name, array), Verbatim if nominal else str
        texts = (None if _is_blank(v) else text(category_of(v)) for v in column.values)
        return recode(column, texts)
    values = _to_numpy(array.cast(pa.float64(), safe=False), np.float64, np.nan)
    for row in np.flatnonzero(np.isinf(values))[:1]:
        raise SourceError(f"row {first_row + row}: {shown(name)} is infinite. Make it null.")
    return values


def _holds_long_ids(array: Any) -> bool:
    if not pa.types.is_integer(array.type):
        return False
    values = _to_numpy(array.cast(pa.float64(), safe=False), np.float64, np.nan)
    return bool((np.abs(values) > LARGEST_EXACT).any())


def _moments(name: str, array: Any) -> Categories:
    """ISO text, in the column's own zone."""
    if pa.types.is_timestamp(array.type):
        array = array.cast(pa.timestamp("us", array.type.tz), safe=False)
    column = _distinct(name, array)
    return recode(column, (cast(date, moment).isoformat() for moment in column.values))


def _seconds(array: Any) -> NDArray[np.float64]:
    if pa.types.is_date(array.type):
        array = array.cast(pa.timestamp("s"))
    ticks = array.view(pa.int32() if array.type.bit_width == 32 else pa.int64())
    values = _to_numpy(ticks.cast(pa.float64(), safe=False), np.float64, np.nan)
    return np.asarray(values / _PER_SECOND[array.type.unit], np.float64)


def _labels(name: str, array: Any, nominal: bool) -> Categories:
    def label(value: Any) -> Label | None:
        if _is_blank(value):
            return None
        if isinstance(value, str | int):
            return value
        converted = label_of(category_of(value))
        if isinstance(converted, str) and not nominal:
            raise SourceError(not_a_class(value, name))
        return converted

    column = _distinct(name, array)
    return recode(column, map(label, column.values))


def _distinct(name: str, array: Any) -> Categories:
    if pa.types.is_nested(array.type):
        raise SourceError(f"The column {shown(name)} is a {array.type}. Drop or flatten it.")
    if pa.types.is_dictionary(array.type):
        # The stored dictionary can be far longer than the batch.
        array = array.dictionary_decode()
    if pa.types.is_null(array.type):
        return Categories(np.full(len(array), -1, np.int32), [])
    coded = array.dictionary_encode()
    stored = coded.dictionary.to_pylist()
    values = [v.decode(errors="backslashreplace") if isinstance(v, bytes) else v for v in stored]
    return Categories(_to_numpy(coded.indices, np.int32, -1), values)


def _is_blank(value: object) -> bool:
    return value == "" or value != value
