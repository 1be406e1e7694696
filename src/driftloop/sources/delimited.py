"""Splitting delimited text into columns, which pyarrow does."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import csv

from driftloop.encoding.columns import Categories, Column

_TEXT = pa.dictionary(pa.int32(), pa.string())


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


def _to_numpy(array: Any, dtype: type, missing: float) -> NDArray[Any]:
    # pyarrow's own conversion imports pandas, which takes longer than reading most files.
    validity, buffer = array.buffers()
    span = slice(array.offset, array.offset + len(array))
    values: NDArray[Any] = np.frombuffer(buffer or b"", dtype, span.stop)[span]
    if not array.null_count:
        return values.copy()
    valid = np.unpackbits(np.frombuffer(validity, np.uint8), bitorder="little")[span]
    return np.where(valid, values, dtype(missing))
