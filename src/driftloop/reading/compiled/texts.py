"""A batch of records as the kernels take it: JSON texts in one array."""

from typing import Any, NamedTuple

import numpy as np
import orjson

from driftloop.kernels.arrays import Bytes, Ints
from driftloop.kernels.json.words import PADDING
from driftloop.reading.compiled.outline import Needed
from driftloop.reading.compiled.rewriting import Rewriter
from driftloop.reading.config import EventMapping
from driftloop.reading.formats import Decoder
from driftloop.reading.record_columns import SIZE, Records
from driftloop.reading.records import MAX_KEY_BYTES, MAX_RECORD_BYTES, RecordLike, headers_of

# The general reader may shorten the features of a longer record.
_LONGEST_TYPED = 128 * 1024
_SEPARATOR = bytearray(1)


class Texts(NamedTuple):
    """Each text is followed by a zero. It is empty if only the general reader can tell."""

    data: Bytes
    sizes: Ints

    def decode(self, record: int) -> Any:
        start = int(self.sizes[:record].sum()) + record
        try:
            return orjson.loads(self.data[start : start + self.sizes[record]].data)
        except orjson.JSONDecodeError:
            return None


class TextMaker:
    def __init__(self, mapping: EventMapping, decoder: Decoder, needed: Needed) -> None:
        """Fields that are not `needed` may be left out of the texts."""
        self._heeds_headers = mapping.envelope == "cloudevents"
        connect = mapping.envelope in ("connect", "debezium")
        typed = connect or decoder.schemas is not None
        self._rewriter = Rewriter(decoder, connect, _LONGEST_TYPED, needed) if typed else None

    def texts(self, records: Records) -> Texts:
        """Those of the first records. They last until the next call."""
        keys, values, sizes = records.keys, records.texts(), records.numbers[SIZE].copy()
        data = _SEPARATOR.join([*values, PADDING])
        long_key = any(keys) and max(map(len, filter(None, keys))) > MAX_KEY_BYTES
        if long_key or len(data) > MAX_RECORD_BYTES or self._heeds_headers:
            values = [v if self._is_usual(r) else b"" for r, v in zip(records, values, strict=True)]
            data, sizes = _SEPARATOR.join([*values, PADDING]), np.array(list(map(len, values)))
        texts = np.frombuffer(data, np.uint8), sizes
        # Plain arrays of rows may be longer than the rewriter allows, and have no need of it.
        if self._rewriter and not values[0].startswith(b"["):
            texts = self._rewriter.rewrite(*texts, values)
        return Texts(*texts)

    def _is_usual(self, record: RecordLike) -> bool:
        if self._heeds_headers and any(name == "ce_specversion" for name, _ in headers_of(record)):
            return False
        key, value = record.key or b"", record.value or b""
        return len(key) <= MAX_KEY_BYTES and len(value) <= MAX_RECORD_BYTES
