"""Event times, which order the records before any is read for its features."""

import numpy as np

from driftloop.kernels.arrays import Floats
from driftloop.kernels.json import rows
from driftloop.kernels.json.lexicon import Lexicon
from driftloop.kernels.json.values import ValueReader
from driftloop.kernels.json.walking import SKIPPED
from driftloop.reading.compiled.outline import Outline
from driftloop.reading.compiled.texts import TextMaker
from driftloop.reading.compiled.trie import Step, build_scanner
from driftloop.reading.config import EventMapping
from driftloop.reading.formats import Decoder
from driftloop.reading.record_columns import Records

_MOST_ROWS = 8192
_CHUNK_RECORDS = 1024


class TimeScanner:
    def __init__(self, mapping: EventMapping, path: str, decoder: Decoder) -> None:
        outline = Outline(mapping)
        outline.roles[rows.TIME] = outline.follow(path)
        no_features = ValueReader(Lexicon([]), *np.zeros((3, 0), np.int64))
        steps = dict.fromkeys(outline.paths, Step(SKIPPED))
        self._scan = build_scanner(outline, steps, no_features, _MOST_ROWS).unchecked("scan_times")
        self._maker = TextMaker(mapping, decoder, outline.paths.__contains__)

    def times(self, records: Records) -> Floats:
        """In seconds: NaN for a record that has none, and infinite if it is in doubt."""
        times, done = np.empty(len(records)), 0
        while done < len(records):
            data, sizes = self._maker.texts(records[done : done + _CHUNK_RECORDS])
            self._scan(data, sizes, times[done:])
            done += len(sizes)
        return times
