"""ARFF, as Weka, MOA and OpenML write it."""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from itertools import islice
from math import isinf, nan
from typing import cast

import numpy as np

from driftloop.encoding.columns import Categories, Column
from driftloop.encoding.values import Verbatim
from driftloop.errors import SourceError
from driftloop.sources.arff.header import (
    QUOTED,
    Attribute,
    read_header,
    split_cells,
    split_words,
    unquote,
    without_comment,
)
from driftloop.sources.base import Batch, Findings, categories, no_labels, recode
from driftloop.sources.csv.numbers import PLAIN_NUMBER
from driftloop.sources.delimited import read_delimited
from driftloop.sources.roles import Roles, category_of, label_of, not_a_class, shown
from driftloop.sources.text import PADDING, Chunk, chunks

_MISSING = ("?", "")
_ABSENT = (*_MISSING, "nan", "-nan", "+nan")
_BATCH_CELLS = 2**18
_SPARSE_ENTRY = re.compile(rf"""\s*+([0-9]{{1,9}})\s++({QUOTED}|(?!['"])[^,]++)\s*+(?:,|\Z)""")
# pyarrow does not say which cells were quoted, so it gets only those where it does not matter.
_PLAINLY_QUOTED = {
    quote: re.compile(
        rb"""(?:[^'"]++|(?<![^,\n])%b(?![ ?])[ !#-&(-~]++(?<! )%b(?=[,\n]))*+"""
        % (quote.encode(), quote.encode())
    )
    for quote in "'\""
}
_WEIGHT = re.compile(r",\s*+\{[^{}]*+\}\Z")


def read_arff(text: Iterable[bytes], roles: Roles, findings: Findings) -> Iterator[Batch]:
    attributes, data = read_header(chunks(text))
    names = [attribute.name for attribute in attributes]
    chosen = roles.resolve(names, findings)
    for attribute in attributes:
        attribute.in_seconds = attribute.name in chosen.numeric
    for chunk in data:
        whole = _tidy_columns(chunk.data, attributes)
        for columns in [whole] if whole else _careful_columns(chunk, attributes):
            named = dict(zip(names, columns, strict=True))
            named |= {name: _as_categories(named[name]) for name in chosen.nominal | chosen.text}
            if chosen.target is None:
                labels = no_labels(len(_as_categories(columns[0]).codes))
            else:
                target = attributes[names.index(chosen.target)]
                labels = _labels(named[target.name], target, target.name in chosen.nominal)
            yield Batch({name: named[name] for name in chosen.features}, labels)


def _labels(column: Column, target: Attribute, nominal: bool) -> Categories:
    cells = _as_categories(column)
    labels = recode(cells, (label_of(str(value)) for value in cells.values))
    if target.kind in ("numeric", "date") and not nominal:
        for value in labels.values:
            if isinstance(value, str):
                raise SourceError(not_a_class(value, target.name))
    return labels


def _as_categories(column: Column) -> Categories:
    if isinstance(column, Categories):
        return column
    return categories(None if v != v else Verbatim(category_of(v)) for v in column.tolist())


def _tidy_columns(data: bytes, attributes: Sequence[Attribute]) -> list[Column] | None:
    """Dense rows with no comments, escapes or dates, which is nearly every large file."""
    if any(mark in data for mark in b"%{\\") or any(a.kind == "date" for a in attributes):
        return None
    quote = '"' if b'"' in data else "'"
    if quote.encode() in data and not _PLAINLY_QUOTED[quote].fullmatch(data):
        return None
    if data.endswith(b",\n"):
        if data.startswith(b",\n") or b"\n,\n" in data:
            return None
        data = data.replace(b",\n", b"\n")
    columns = read_delimited(data, [a.kind == "numeric" for a in attributes], _MISSING, quote=quote)
    if columns is None:
        return None
    try:
        return [_checked(c, a) for c, a in zip(columns, attributes, strict=True)]
    except ValueError:
        return None


def _careful_columns(chunk: Chunk, attributes: Sequence[Attribute]) -> Iterator[list[Column]]:
    """Any rows, one cell at a time, with the line of any fault."""
    # Sparse rows grow when filled in, so a chunk may make many batches.
    rows = _rows(chunk, attributes)
    while batch := list(islice(rows, _BATCH_CELLS // len(attributes) + 1)):
        lines = [line for line, _ in batch]
        by_column = zip(*(cells for _, cells in batch), strict=True)
        yield [_column(c, a, lines) for c, a in zip(by_column, attributes, strict=True)]


def _rows(chunk: Chunk, attributes: Sequence[Attribute]) -> Iterator[tuple[int, list[str | None]]]:
    for number, raw in chunk.lines():
        if not (line := without_comment(raw)):
            continue
        try:
            if line.endswith("}") and _WEIGHT.search(line):
                raise ValueError("row weights are not supported. Remove the {weight} at its end.")
            split = _sparse_cells if line.startswith("{") else _dense_cells
            yield number, split(line, len(attributes))
        except ValueError as error:
            raise SourceError(f"line {number}: {error}") from None


def _dense_cells(line: str, width: int) -> list[str | None]:
    cells = split_cells(line)
    if len(cells) == width + 1 and not cells[-1]:
        cells.pop()
    elif len(cells) == 1:
        cells = split_words(line)
    if len(cells) != width:
        raise ValueError(
            f"the row has {len(cells)} values, but {width} attributes are declared. "
            "Write ? for a missing value, and quote a value that holds a comma."
        )
    return [*cells]


def _sparse_cells(line: str, width: int) -> list[str | None]:
    """The row's cells, with None for those that it omits."""
    if not line.endswith("}"):
        raise ValueError("the sparse row has no closing brace.")
    cells: list[str | None] = [None] * width
    entries, position = line[1:-1].rstrip(), 0
    while position < len(entries):
        entry = _SPARSE_ENTRY.match(entries, position)
        if not entry:
            raise ValueError(f"expected an index and a value at {shown(entries[position:])}.")
        index, position = int(entry[1]), entry.end()
        if index >= width or cells[index] is not None:
            raise ValueError(f"the index {index} is repeated, or is not from 0 to {width - 1}.")
        cells[index] = entry[2].rstrip()
    return cells


def _column(cells: Sequence[str | None], attribute: Attribute, lines: Sequence[int]) -> Column:
    numeric = attribute.kind == "numeric" or (attribute.kind == "date" and attribute.in_seconds)
    convert = _number if numeric else _text
    values: dict[str | None, float | str | None] = {}
    for cell in dict.fromkeys(cells):
        try:
            values[cell] = convert(cell, attribute)
        except ValueError as error:
            line = lines[cells.index(cell)]
            raise SourceError(f"line {line}, column {shown(attribute.name)}: {error}") from None
    if convert is _number:
        return np.array([values[cell] for cell in cells], np.float64)
    return categories(cast(str | None, values[cell]) for cell in cells)


def _checked(column: Column, attribute: Attribute) -> Column:
    if not isinstance(column, Categories):
        return column
    return recode(column, [_text(str(cell).strip(PADDING), attribute) for cell in column.values])


def _text(cell: str | None, attribute: Attribute) -> str | None:
    if cell is None and attribute.kind == "date":
        return "1970-01-01T00:00:00"
    if cell is None:
        return next(map(Verbatim, attribute.codes), None)
    if cell in _MISSING:
        return None
    text = unquote(cell)
    if attribute.kind == "date":
        text = text.strip(" \t")
        return None if text.lower() in _ABSENT else _moment(text, attribute.date_format).isoformat()
    if attribute.kind == "nominal" and text not in attribute.codes:
        raise ValueError(f"{shown(text)} is not a declared value. Add it to the @attribute line.")
    return Verbatim(text) if text else None


def _number(cell: str | None, attribute: Attribute) -> float:
    if cell is None:
        return 0.0
    text = unquote(cell).strip(" \t")
    if text.lower() in _ABSENT:
        return nan
    if attribute.kind == "date":
        when = _moment(text, attribute.date_format)
        return (when if when.tzinfo else when.replace(tzinfo=UTC)).timestamp()
    if not PLAIN_NUMBER.fullmatch(text) or isinf(float(text)):
        raise ValueError(
            f"{shown(text)} is not a finite number. Write ? for a missing value, "
            "or declare the attribute as a string."
        )
    return float(text)


def _moment(text: str, date_format: str) -> datetime:
    try:
        return datetime.strptime(text, date_format) if date_format else datetime.fromisoformat(text)
    except (ValueError, re.error):
        raise ValueError(f"{shown(text)} is not a date in the declared format.") from None
