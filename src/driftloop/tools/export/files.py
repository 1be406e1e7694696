"""Examples as JSON Lines, CSV or Parquet."""

import csv
import io
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import orjson
import pyarrow
import pyarrow.parquet

from driftloop.encoding.values import flatten
from driftloop.errors import SettingsError
from driftloop.storage.disk import replacing
from driftloop.tools.export.spool import Example

DETAILS = ("partition", "time", "label_time", "prediction", "source", "by", "reason", "weight")
MOST_COLUMNS = 16_384

# A spreadsheet runs a cell that starts with one of the first six, and hides the last.
_GUARDED = ("=", "+", "-", "@", "\t", "\r", "'")
_GROUP_CELLS = 2**20

Writer = Callable[[Iterable[Example], BinaryIO], int]


def write_examples(examples: Iterable[Example], path: Path) -> int:
    """Write the file whole or not at all, and count its rows. `examples` may be read twice."""
    write = writer_for(path)
    with replacing(path) as file:
        return write(examples, file)


def writer_for(path: Path) -> Writer:
    writers = {".jsonl": _json_lines, ".ndjson": _json_lines, ".csv": _csv, ".parquet": _parquet}
    if path.suffix.lower() not in writers:
        raise SettingsError(f"{path} must end in .jsonl, .csv or .parquet, which is its format.")
    return writers[path.suffix.lower()]


def _json_lines(examples: Iterable[Example], file: BinaryIO) -> int:
    count = 0
    for example in examples:
        fields = {name: example.get(name) for name in ("id", "features", *DETAILS, "label")}
        file.write(orjson.dumps(fields, option=orjson.OPT_APPEND_NEWLINE))
        count += 1
    return count


def _flat(examples: Iterable[Example], spread_lists: bool) -> Iterator[dict[str, Any]]:
    for example in examples:
        row = {name: example.get(name) for name in ("id", *DETAILS, "label")}
        for name, value in flatten(example["features"]).items():
            if spread_lists and type(value) is list:
                row |= {f"features.{name}.{at}": each for at, each in enumerate(value)}
            else:
                row[f"features.{name}"] = value
        yield row


def _survey(rows: Iterable[dict[str, Any]]) -> dict[str, set[type]]:
    """The columns in order, each with the types of its values."""
    found: dict[str, set[type]] = {name: set() for name in ("id", *DETAILS, "label")}
    for row in rows:
        for name, value in row.items():
            kind = float if type(value) is int and not -(2**63) <= value < 2**63 else type(value)
            found.setdefault(name, set()).add(kind)
        if len(found) > MOST_COLUMNS:
            raise SettingsError(
                f"The examples have more than {MOST_COLUMNS:,} features between them, which is "
                "too many for a table. Export them to a .jsonl file."
            )
    features = [name for name in found if name.startswith("features.")]
    return {name: found[name] - {type(None)} for name in ("id", *features, *DETAILS, "label")}


def _csv(examples: Iterable[Example], file: BinaryIO) -> int:
    columns, count = list(_survey(_flat(examples, spread_lists=True))), 0
    # Without the byte order mark, Excel reads the file in the machine's own encoding.
    text = io.TextIOWrapper(file, "utf-8-sig", newline="")
    writer = csv.writer(text)
    writer.writerow(columns)
    for row in _flat(examples, spread_lists=True):
        writer.writerow([_cell(row.get(name)) for name in columns])
        count += 1
    text.detach()
    return count


def _cell(value: Any) -> Any:
    if type(value) is bool:
        return _text(value)
    return f"'{value}" if type(value) is str and value.startswith(_GUARDED) else value


def _text(value: Any) -> str | None:
    return value if value is None or type(value) is str else orjson.dumps(value).decode()


def _parquet(examples: Iterable[Example], file: BinaryIO) -> int:
    columns, rows = (
        _survey(_flat(examples, spread_lists=False)),
        _flat(examples, spread_lists=False),
    )
    schema, count = pyarrow.schema({n: _arrow_type(kinds) for n, kinds in columns.items()}), 0
    with pyarrow.parquet.ParquetWriter(file, schema) as writer:
        while group := list(islice(rows, _GROUP_CELLS // len(columns))):
            arrays = [
                _array([row.get(field.name) for row in group], field.type) for field in schema
            ]
            writer.write_batch(pyarrow.record_batch(arrays, schema=schema))
            count += len(group)
    return count


def _arrow_type(kinds: set[type]) -> Any:
    """A column whose values are of several kinds is text."""
    if kinds == {bool}:
        return pyarrow.bool_()
    if kinds == {list}:
        return pyarrow.list_(pyarrow.string())
    if kinds and kinds <= {int, float}:
        return pyarrow.float64() if float in kinds else pyarrow.int64()
    return pyarrow.string()


def _array(values: list[Any], kind: Any) -> Any:
    if kind == pyarrow.string():
        values = list(map(_text, values))
    elif kind == pyarrow.float64():
        values = [None if value is None else float(value) for value in values]
    return pyarrow.array(values, kind)
