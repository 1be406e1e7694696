"""The quick ways to read delimited text that holds no surprises."""

import sys
from codecs import BOM_UTF8
from collections.abc import Collection, Sequence

import numpy as np

from driftloop.encoding.columns import Categories, Column
from driftloop.sources.text import count_lines

# Smaller chunks are a small file's or a slow pipe's, which do not repay compiling a kernel.
_LEAST_COMPILED_BYTES = 2**18
_MOST_TEXTS = 2**12


def read_tidy(
    data: bytes,
    numeric: Sequence[bool],
    missing: Collection[str],
    *,
    delimiter: str = ",",
    quote: str = '"',
    decimal: str = ".",
) -> list[Column] | None:
    """The columns of these rows, or None unless each is complete and its numbers are plain."""
    worthwhile = len(data) >= _LEAST_COMPILED_BYTES and decimal == "." and _runs_kernels()
    if worthwhile and (columns := read_compiled(data, numeric, missing, delimiter, quote)):
        return columns
    from driftloop.sources.arrow import read_delimited

    return read_delimited(data, numeric, missing, delimiter, quote, decimal)


def _runs_kernels() -> bool:
    """A process that only reads, as a producer does, is not made to load Numba."""
    compiler = sys.modules.get("driftloop.kernels.jit.compile")
    return not getattr(compiler, "JIT_DISABLED", True)


def read_compiled(
    data: bytes, numeric: Sequence[bool], missing: Collection[str], delimiter: str, quote: str
) -> list[Column] | None:
    """What pyarrow would give, or None.

    It takes numbers as JSON writes them, and not too many distinct texts, each on one line and
    with no quote inside.
    """
    from driftloop.kernels import delimited
    from driftloop.kernels.json.words import PADDING

    rows, width, n_numeric = count_lines(data), len(numeric), sum(numeric)
    if rows * width > len(data) or not data.endswith(b"\n") or data.startswith(BOM_UTF8):
        return None
    numbers, codes = np.empty((n_numeric, rows)), np.empty((width - n_numeric, rows), np.int32)
    texts = np.empty((_MOST_TEXTS, delimited.TEXT_FIELDS), np.int64)
    found = delimited.read_cells(
        np.frombuffer(data + PADDING, np.uint8),
        ord(delimiter),
        ord(quote),
        np.array(numeric, bool),
        numbers,
        codes,
        texts,
        np.zeros(4 * _MOST_TEXTS, np.int64),
        np.empty((width + 1, delimited.RECENT_FIELDS), np.int64),
    )
    if found < 0:
        return None
    values: list[list[str]] = [[] for _ in numeric]
    for column, start, stop, _ in texts[:found].tolist():
        values[column].append(text := data[start:stop].decode())
        if numeric[column] and text not in missing:
            return None
    each_numbers, each_codes = iter(numbers), iter(codes)
    return [
        next(each_numbers) if number else Categories(next(each_codes), own)
        for number, own in zip(numeric, values, strict=True)
    ]
