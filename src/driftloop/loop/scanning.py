"""The fast way from ordinary instance records to rows. The general way gives the same result."""

from collections.abc import Sequence

import numpy as np
import orjson

from driftloop.encoding.features import ClassEncoder, FeatureEncoder
from driftloop.encoding.types.base import Feature
from driftloop.encoding.types.categories import Category
from driftloop.encoding.types.tags import Tags
from driftloop.encoding.types.text import Text
from driftloop.encoding.values import BLANK_WORDS
from driftloop.kernels.arrays import Ints
from driftloop.kernels.json import values as json_values
from driftloop.kernels.json.lexicon import BLANKS, CLASSES, FEATURES, FIELDS, Lexicon
from driftloop.kernels.json.rows import RowScanner
from driftloop.kernels.json.words import PADDING
from driftloop.loop.outputs import MAX_ROW_BYTES
from driftloop.loop.runs import Ids, Run, Spans
from driftloop.reading.mapping import id_from_position
from driftloop.reading.records import MAX_KEY_BYTES, MAX_RECORD_BYTES, RecordLike

_MOST_ROWS = 8192
_MOST_CELLS = 2**21
_BLANKS = sorted({"NaN", *BLANK_WORDS, *map(str.upper, BLANK_WORDS)})
_KINDS = {
    "numeric": json_values.NUMBER,
    "nominal": json_values.CATEGORY,
    "id": json_values.IDENTIFIER,
    "time": json_values.TIME,
    "tags": json_values.TAGS,
    "text": json_values.PROSE,
    "vector": json_values.NUMBERS,
}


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

    def _schema(self) -> tuple[int, int]:
        return self._features.revision, self._classes.revision

    def _is_usable(self, size: int) -> bool:
        """Follow the schema, but spend no longer on that than on the records since last time."""
        self._bytes_since_built += size
        if self._built_for != self._schema():
            if self._bytes_since_built < 16 * len(self._scanner.lexicon.codes):
                return False
            self._build()
        return True

    def _build(self) -> None:
        entries = [(FIELDS, name, at) for at, name in enumerate(("id", "label", "features"))]
        entries += [(CLASSES, text, code) for text, code in self._classes.spellings().items()]
        entries += [(BLANKS, word, 0) for word in _BLANKS]
        width = len(self._features.names)
        kinds, crowded, following = np.full((3, width), -1, np.int64)
        for feature in self._features.features.values():
            # Only the general reader can embed a text.
            if isinstance(feature, Text) and feature.dimensions:
                continue
            columns = feature.columns[-1:] if feature.kind == "numeric" else feature.columns
            first = columns[0]
            kinds[first], crowded[first] = _KINDS[feature.kind], feature.crowded
            following[columns[:-1]] = columns[1:]
            entries += [(FEATURES, feature.name, first), *_vocabulary(feature)]
        reader = json_values.ValueReader(Lexicon(entries), kinds, crowded, following)
        capacity = min(_MOST_ROWS, _MOST_CELLS // max(width, 1))
        self._scanner = RowScanner(reader, capacity, MAX_ROW_BYTES)
        self._built_for, self._bytes_since_built = self._schema(), 0


def _vocabulary(feature: Feature) -> list[tuple[int, str, int]]:
    """Each category's code, or each tag's column."""
    if not isinstance(feature, Category | Tags):
        return []
    codes = feature.columns if isinstance(feature, Tags) else range(len(feature.texts))
    return [(feature.columns[0], *each) for each in zip(feature.texts, codes, strict=True)]
