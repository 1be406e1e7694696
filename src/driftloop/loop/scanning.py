"""The fast way from ordinary instance records to rows. The general way gives the same result."""

from collections.abc import Sequence

import numpy as np
import orjson

from driftloop.encoding.features import ClassEncoder, FeatureEncoder
from driftloop.kernels.arrays import Ints
from driftloop.kernels.json import rows as json_rows
from driftloop.kernels.json.rows import Lexicon, RowScanner
from driftloop.kernels.json.words import PADDING
from driftloop.loop.outputs import MAX_ROW_BYTES
from driftloop.loop.runs import Ids, Run, Spans
from driftloop.reading.mapping import id_from_position
from driftloop.reading.records import MAX_KEY_BYTES, MAX_RECORD_BYTES, RecordLike

_MOST_ROWS = 8192
_MOST_CELLS = 2**21


class Scanner:
    def __init__(self, features: FeatureEncoder, classes: ClassEncoder) -> None:
        self._features, self._classes = features, classes
        self._build()

    def scan(self, records: Sequence[RecordLike], values: list[bytes]) -> tuple[int, Run | None]:
        """How many of the first records are ordinary, and their run.

        Its `rows` and `codes` are valid until the next call.
        """
        data, keys = bytearray(1).join([*values, PADDING]), [record.key for record in records]
        too_long = max(map(len, filter(None, keys)), default=0) > MAX_KEY_BYTES
        if too_long or len(data) > MAX_RECORD_BYTES or not self._is_usable(len(data)):
            return 0, None
        scanner, ends = self._scanner, np.array(list(map(len, values)), np.int64)
        taken = scanner.scan(np.frombuffer(data, np.uint8), (ends + 1).cumsum() - 1)
        if not taken:
            return 0, None
        count = scanner.count
        sources, indexes, starts, stops = scanner.places[:, :count].copy()
        offsets = np.array([record.offset for record in records], np.int64)[sources]
        if count > taken:
            keys = np.array(keys, object)[sources].tolist()
        # The spans may be kept for a while, and should not hold on to records that were not taken.
        spans = Spans(data if taken == len(records) else data[: stops[-1]], starts, stops)
        rows, codes = scanner.rows[:count], scanner.labels[:count]
        ids = self._ids(records, sources, indexes)
        partitions = np.array([record.partition for record in records], np.int64)[sources]
        return taken, Run(rows, codes, ids, keys[:count], offsets, indexes, spans, partitions)

    def _ids(self, records: Sequence[RecordLike], sources: Ints, indexes: Ints) -> Ids:
        lines = self._scanner.ids[: self._scanner.ids_length].tobytes()
        if not self._scanner.lacks_ids:
            return Ids(lines)
        rows = zip(lines.splitlines(), sources.tolist(), indexes.tolist(), strict=True)
        return Ids.of(
            [
                orjson.loads(line) if line else id_from_position(records[source], index)
                for line, source, index in rows
            ]
        )

    def _schema(self) -> tuple[int, int, int]:
        return self._features.revision, len(self._features.crowded), len(self._classes)

    def _is_usable(self, size: int) -> bool:
        """Follow the schema, but spend no longer on that than on the records since last time."""
        self._bytes_since_built += size
        if self._built_for != self._schema():
            if self._bytes_since_built < 16 * len(self._scanner.lexicon.codes):
                return False
            self._build()
        return True

    def _build(self) -> None:
        features = self._features
        entries = [(json_rows.FIELDS, n, at) for at, n in enumerate(("id", "label", "features"))]
        entries += [(json_rows.FEATURES, name, at) for name, at in features.columns.items()]
        entries += [(json_rows.CLASSES, text, at) for at, text in enumerate(self._classes.texts)]
        for name, codes in features.categories.items():
            entries += [(features.columns[name], t, int(code)) for t, code in codes.items() if t]
        nominal = np.array([name in features.categories for name in features.names], bool)
        crowded = np.array([name in features.crowded for name in features.names], bool)
        capacity = min(_MOST_ROWS, _MOST_CELLS // max(len(nominal), 1))
        self._scanner = RowScanner(Lexicon(entries), nominal, crowded, capacity, MAX_ROW_BYTES)
        self._built_for, self._bytes_since_built = self._schema(), 0
