"""The fast way from instance records to rows. The general way gives the same result."""

from typing import NamedTuple

import numpy as np
import orjson

from driftloop.encoding.features import ClassEncoder, FeatureEncoder
from driftloop.errors import InvalidValue
from driftloop.kernels.arrays import Bytes, Ints
from driftloop.kernels.json import outcomes
from driftloop.loop.outputs import MAX_ROW_BYTES
from driftloop.loop.runs import Ids, Run, Spans
from driftloop.reading.compiled.features import FeaturePaths
from driftloop.reading.compiled.outline import is_outside
from driftloop.reading.compiled.texts import TextMaker, Texts
from driftloop.reading.compiled.trie import build_scanner
from driftloop.reading.compiled.vocabulary import value_reader
from driftloop.reading.mapping import Reader, id_from_position
from driftloop.reading.record_columns import OFFSET, PARTITION, Records
from driftloop.reading.records import Id, read_id

_MOST_ROWS = 8192
_MOST_CELLS = 2**21
# Building the tables takes about as long as the general reader does over this many bytes.
_BUILD_BYTES, _BUILD_BYTES_AN_ENTRY = 8192, 16
_FREE_BUILDS = 16
_RECORDS_LEARNED_FROM = 8


class Scan(NamedTuple):
    """What became of the first records. The run's `rows` and `codes` last until the next scan."""

    outcomes: Bytes
    run: Run | None
    # The record of each row.
    sources: Ints
    # Whether every record was taken, and held one row.
    one_each: bool


class Scanner:
    """Raises `BeyondKernels` for a mapping that it cannot follow."""

    def __init__(self, features: FeatureEncoder, classes: ClassEncoder, reader: Reader) -> None:
        self._features, self._classes, self._reader = features, classes, reader
        mapping = reader.mapping
        self._paths = FeaturePaths(mapping, reader.choice)
        self._maker = TextMaker(mapping, reader.decoder, self._paths.outline.bears_on_row)
        self._id_outside = is_outside(mapping.id_field)
        # What is passed on is then never long enough to be cut, which could refuse its row.
        self._longest_row = MAX_ROW_BYTES // max(8 * len(mapping.show + mapping.copy), 1)
        self._credit = _FREE_BUILDS * _BUILD_BYTES
        self._build()

    def scan(self, records: Records) -> Scan:
        texts = self._maker.texts(records)
        self._credit += len(texts.data)
        if self._built_for != (self._features.revision, self._classes.revision):
            # A schema only grows, so older tables are still right if no column has been added.
            if self._credit > 0:
                self._build()
            elif self._scanner.rows.shape[1] != len(self._features.names):
                return _left(len(texts.sizes), outcomes.NEW_FIELD)
        origins = records.numbers[PARTITION : OFFSET + 1, : len(texts.sizes)].flatten()
        results = self._read(texts, origins)
        while not self._scanner.one_each and self._credit > 0 and self._learn(texts, results):
            self._build()
            results = self._read(texts, origins)
        return self._result(records, results)

    def _read(self, texts: Texts, origins: Ints) -> Bytes:
        self._scanner.reserve(len(texts.data))
        results = np.empty(len(texts.sizes), np.uint8)
        return results[: self._scan(texts.data, texts.sizes, origins, results)]

    def _learn(self, texts: Texts, results: Bytes) -> bool:
        """Whether the records show a way to take more of them."""
        if 2 * np.count_nonzero(results == outcomes.ROOT) > len(results):
            return self._paths.try_other_root()
        strangers = np.flatnonzero(results == outcomes.NEW_KEY)[:_RECORDS_LEARNED_FROM].tolist()
        return self._paths.learn(map(texts.decode, strangers))

    def _result(self, records: Records, results: Bytes) -> Scan:
        scanner, keys = self._scanner, records.keys
        count, one_each = scanner.count, scanner.one_each
        sources, indexes, offsets, partitions, starts, stops = scanner.places[:, :count].copy()
        if not count:
            return Scan(results, None, sources, False)
        if self._id_outside:
            ids = self._outer_ids(records, sources)
            if ids is None:
                return _left(len(results), outcomes.SHAPE)
        else:
            ids = self._ids(records, sources, indexes)
        keys = keys[:count] if one_each else list(map(keys.__getitem__, sources.tolist()))
        walker = scanner.walker
        spans = Spans(bytearray(walker.text[: walker.text_length].data), starts, stops)
        rows, codes = scanner.rows[:count], scanner.labels[:count]
        run = Run(rows, codes, ids, keys, offsets, indexes, spans, partitions)
        return Scan(results, run, sources, one_each)

    def _ids(self, records: Records, sources: Ints, indexes: Ints) -> Ids:
        lines = self._scanner.ids[: self._scanner.ids_length].tobytes()
        if not self._scanner.lacks_ids:
            return Ids(lines)
        each = list(records)
        rows = zip(lines.splitlines(), sources.tolist(), indexes.tolist(), strict=True)
        return Ids.of(
            [
                orjson.loads(line) if line else id_from_position(each[source], index)
                for line, source, index in rows
            ]
        )

    def _outer_ids(self, records: Records, sources: Ints) -> Ids | None:
        """Ids from keys or headers; None unless every row has one."""
        field, path = self._reader.field, self._reader.mapping.id_field
        ids: list[Id] = []
        for record in records.pick(sources):
            try:
                identifier = read_id(field(None, record, path), path)
            except InvalidValue:
                return None
            if identifier is None:
                return None
            ids.append(identifier)
        return Ids.of(ids)

    def _build(self) -> None:
        """Follow the schema and the records, but spend no longer on that than on reading them."""
        paths, values = self._paths, value_reader(self._features, self._classes)
        steps = paths.steps(self._features)
        most_rows = min(_MOST_ROWS, _MOST_CELLS // max(len(self._features.names), 1))
        scanner = build_scanner(paths.outline, steps, values, most_rows, paths.flatteners())
        scanner.rooted, scanner.longest_row = paths.rooted, self._longest_row
        scanner.needs_id = self._reader.mapping.id_field != "id" and not self._id_outside
        self._scanner, self._scan = scanner, scanner.unchecked("scan")
        self._built_for = self._features.revision, self._classes.revision
        entries = len(values.lexicon.codes) + len(steps)
        self._credit -= _BUILD_BYTES + _BUILD_BYTES_AN_ENTRY * entries
        self._credit = min(self._credit, _FREE_BUILDS * _BUILD_BYTES)


def _left(count: int, outcome: int) -> Scan:
    return Scan(np.full(count, outcome, np.uint8), None, np.zeros(0, np.int64), False)
