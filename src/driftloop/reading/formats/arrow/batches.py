"""A record's batches, once it is known that they are sound and that their rows fit in memory.

A few bytes can stand for a great many: through compression, dictionaries, string views, or a
column of nulls, which has only a length.
"""

import struct
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute, ipc

from driftloop.errors import InvalidValue
from driftloop.reading.formats.arrow import FILE_START
from driftloop.reading.records import MAX_RECORD_BYTES, MAX_RECORD_ROWS

MAX_UNPACKED_BYTES = 8 * MAX_RECORD_BYTES
MAX_MESSAGES = 4096
# What a value takes in a row, beside its name and any text.
_VALUE_BYTES = 16
# Fields of the flatbuffers in Arrow's Message.fbs. pyarrow shows none before it decompresses.
_HEADER, _DICTIONARY_DATA, _BUFFERS, _COMPRESSION = 2, 1, 2, 3

LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.MapType)
TEXTS = (pa.string(), pa.large_string(), pa.string_view())
BINARIES = (pa.binary(), pa.large_binary(), pa.binary_view())


def read_batches(data: bytes) -> list[Any]:
    """Raises `InvalidValue` for a record that is damaged or too large."""
    if data.startswith(FILE_START):
        raise InvalidValue(
            "The record is an Arrow file. Send the stream format, as pyarrow.ipc.new_stream writes."
        )
    try:
        _check_buffers(data)
        return list(_bounded(data))
    except InvalidValue:
        raise
    except (pa.ArrowException, OSError, ValueError, struct.error) as error:
        raise InvalidValue(f"The record is not a sound Arrow stream ({error!s:.200}).") from None


def _too_large(what: str) -> InvalidValue:
    return InvalidValue(f"The Arrow record has more than {what}. Send fewer rows in each.")


def _require_room(size: int) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise _too_large(f"{MAX_UNPACKED_BYTES:,} bytes once it is unpacked into rows")


def _check_buffers(data: bytes) -> None:
    size, source = 0, pa.BufferReader(data)
    for count, message in enumerate(ipc.MessageReader.open_stream(source)):
        if count == MAX_MESSAGES:
            raise _too_large(f"{MAX_MESSAGES:,} batches and dictionaries")
        if message.type != "schema":
            _require_room(size := size + _buffer_bytes(message))
    if source.tell() < len(data):
        raise InvalidValue("The record goes on after its Arrow stream ends. Send one in each.")


def _buffer_bytes(message: Any) -> int:
    meta = message.metadata.to_pybytes()
    batch = _child(meta, _follow(meta, 0), _HEADER)
    if message.type == "dictionary":
        batch = _child(meta, batch, _DICTIONARY_DATA)
    if not (listed := _child(meta, batch, _BUFFERS)):
        return 0
    spans = np.frombuffer(meta, "<u8", 2 * struct.unpack_from("<I", meta, listed)[0], listed + 4)
    starts, sizes = spans[::2].tolist(), spans[1::2].tolist()
    if _child(meta, batch, _COMPRESSION):
        # A compressed buffer starts with its full length, or with -1 if it was left as it is.
        body = message.body or b""
        held = (start for start, size in zip(starts, sizes, strict=True) if size)
        sizes += [abs(struct.unpack_from("<q", body, min(at, len(body)))[0]) for at in held]
    return int(sum(sizes))


def _follow(meta: bytes, at: int) -> int:
    return at + int(struct.unpack_from("<I", meta, at)[0])


def _child(meta: bytes, table: int, field: int) -> int:
    """Where a flatbuffer table's field points, or 0 if it is absent."""
    layout = table - struct.unpack_from("<i", meta, table)[0]
    slot = 4 + 2 * field
    is_listed = slot < struct.unpack_from("<H", meta, layout)[0]
    offset = struct.unpack_from("<H", meta, layout + slot)[0] if is_listed else 0
    return offset and _follow(meta, table + offset)


def _bounded(data: bytes) -> Iterator[Any]:
    rows = size = 0
    for batch in ipc.open_stream(data, options=ipc.IpcReadOptions(use_threads=False)):
        if (rows := rows + batch.num_rows) > MAX_RECORD_ROWS:
            raise _too_large(f"{MAX_RECORD_ROWS:,} rows")
        batch.validate()
        _require_room(size := size + _fields_bytes(batch.schema.names, batch.columns))
        try:
            batch.validate(full=True)
        except pa.ArrowInvalid:  # Its text may quote a value that is private.
            raise ValueError("a value does not fit its column's type") from None
        yield batch


def _fields_bytes(names: list[str], arrays: list[Any]) -> int:
    if len(set(names)) < len(names):
        twice = Counter(names).most_common(1)[0][0]
        raise InvalidValue(f"Two Arrow columns are both named {twice!r}. Rename one.", twice)
    pairs = zip(names, arrays, strict=True)
    return sum(len(name) * len(array) + _row_bytes(name, array) for name, array in pairs)


def _row_bytes(name: str, array: Any) -> int:
    """At least what a column's values take once each row has its own."""
    kind, own = array.type, _VALUE_BYTES * len(array)
    _require_room(own)
    if pa.types.is_floating(kind) or pa.types.is_integer(kind):
        return own
    if isinstance(kind, pa.BaseExtensionType):
        return _row_bytes(name, array.storage)
    if isinstance(kind, pa.StructType):
        return own + _fields_bytes(kind.names, list(map(array.field, range(len(kind)))))
    if isinstance(kind, LISTS):
        return own + _row_bytes(name, array.values)
    values = array.dictionary if isinstance(kind, pa.DictionaryType) else array
    if not _is_simple(values.type):
        raise InvalidValue(f"The Arrow column {name!r} is a {kind!s:.100}. Convert it.", name)
    if values is array:
        return own + int(_lengths(array).sum())
    size = own + _row_bytes(name, values)
    codes = array.indices.drop_null().to_numpy()
    return size + int(_lengths(values).take(codes, mode="clip").sum() if len(values) else 0)


def _is_simple(kind: Any) -> bool:
    is_odd = pa.types.is_nested(kind) or pa.types.is_interval(kind)
    wrapped = pa.DictionaryType | pa.RunEndEncodedType | pa.BaseExtensionType
    return not (is_odd or isinstance(kind, wrapped))


def _lengths(array: Any) -> Any:
    """The bytes of each value beyond `_VALUE_BYTES`. No offset has been checked yet."""
    kind = array.type
    if kind in (pa.string_view(), pa.binary_view()):
        return np.frombuffer(array.buffers()[1] or b"", "<u4", 4 * len(array))[::4]
    if kind in TEXTS or kind in BINARIES or pa.types.is_fixed_size_binary(kind):
        lengths = compute.binary_length(array)
        return (lengths.fill_null(0) if array.null_count else lengths).to_numpy().clip(0, 2**32)
    return np.broadcast_to(0, len(array))
