"""What each field of a sample holds, as an encoder that met it would type it."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

from driftloop.encoding.classes import MAX_CLASSES
from driftloop.encoding.features import FeatureEncoder
from driftloop.encoding.times import epoch_seconds, is_time
from driftloop.encoding.types.categories import words_of
from driftloop.encoding.values import MAX_FEATURES, is_missing, is_number
from driftloop.errors import InvalidValue
from driftloop.tools.init.personal import personal_kind
from driftloop.tools.init.sampling import Sample

_TIME_WORDS = {"time", "timestamp", "ts", "at", "date", "datetime", "created", "epoch"}
_ID_WORDS = {"id", "uuid", "guid", "key", "pk", "ref", "reference"}
_CLASS_WORDS = {"label", "target", "class", "intent", "topic"}
# Seconds from 1970 to 1995, and to 2100.
_EPOCHS = (7.9e8, 4.1e9)
_MOST_CLASSES = 30
_SHORTEST_VECTOR = 16


@dataclass
class SampledField:
    """`values` holds what is not missing, by its event's place in the sample."""

    path: str
    values: dict[int, Any]
    events: int
    kind: str
    # The encoder has a warning about it that is not for digits, as for decimals in base64.
    suspect: bool = False

    @property
    def filled(self) -> float:
        return len(self.values) / self.events

    @cached_property
    def distinct(self) -> set[str]:
        return set(map(str, self.values.values()))

    @property
    def uniqueness(self) -> float:
        return len(self.distinct) / max(len(self.values), 1)

    @cached_property
    def words(self) -> list[str]:
        return words_of(self.path)

    @property
    def is_named_as_id(self) -> bool:
        return self.words[-1] in _ID_WORDS

    @cached_property
    def is_whole(self) -> bool:
        return all(is_number(value) and value % 1 == 0 for value in self.values.values())

    @property
    def is_discrete(self) -> bool:
        """Whether its values could be ids or classes."""
        return self.kind in ("nominal", "id") or (self.kind == "numeric" and self.is_whole)

    @property
    def holds_names(self) -> bool:
        """Whether its texts are short and come again, as the names of shops do."""
        words = sum(len(text.split()) for text in self.distinct)
        return self.uniqueness < 0.5 and words <= 4 * len(self.distinct)

    @property
    def could_be_classes(self) -> bool:
        most = MAX_CLASSES if self.words[-1] in _CLASS_WORDS else _MOST_CLASSES
        few = len(self.distinct) <= min(most, max(len(self.values) / 2, 2))
        return few and (self.is_discrete or self.kind == "text") and not self.personal

    @cached_property
    def personal(self) -> str | None:
        """What it holds, such as "card numbers", if that is personal."""
        return personal_kind(self.values.values(), self.words)

    @cached_property
    def seconds(self) -> dict[int, float]:
        """Its values as times; empty unless it holds times, or epochs under a name for one."""
        named = self.kind == "numeric" and not _TIME_WORDS.isdisjoint(self.words)
        quoted = self.kind != "numeric" and all(is_time(str(v)) for v in self.values.values())
        if self.kind == "time" or named or quoted:
            with suppress(InvalidValue):
                seconds = {at: epoch_seconds(v, self.path) for at, v in self.values.items()}
                if not named or all(_EPOCHS[0] < s < _EPOCHS[1] for s in seconds.values()):
                    return seconds
        return {}

    @property
    def counts_up(self) -> bool:
        """Whether it numbers the events, nearly each by one more than the last."""
        if self.kind != "numeric" or not self.is_whole:
            return False
        ones = sum(after - before == 1 for before, after in pairwise(self.values.values()))
        return ones > 0.9 * len(self.values)


def fields_of(sample: Sample) -> dict[str, SampledField]:
    """The fields in the order in which they first come, with a vector's numbers as one."""
    columns: dict[str, dict[int, Any]] = defaultdict(dict)
    for place, event in enumerate(sample.events):
        for path, value in event.items():
            if path and (path in columns or len(columns) < MAX_FEATURES):
                column = columns[path]
                if not is_missing(value):
                    column[place] = value
    vectors = _vectors(columns)
    fields: dict[str, SampledField] = {}
    for path, values in columns.items():
        if (above := path.rpartition(".")[0]) in vectors:
            fields.setdefault(above, SampledField(above, values, len(sample.events), "vector"))
        else:
            fields[path] = SampledField(path, values, len(sample.events), *_encoded(path, values))
    return fields


def _vectors(columns: dict[str, dict[int, Any]]) -> set[str]:
    """Long lists of fractions, all of which reach their last place."""
    found = set()
    for path, values in columns.items():
        above, _, place = path.rpartition(".")
        if place.isdecimal() and f"{above}.{int(place) + 1}" not in columns:
            full = values.keys() == columns.get(f"{above}.0", {}).keys()
            fractions = any(isinstance(value, float) for value in values.values())
            if int(place) + 1 >= _SHORTEST_VECTOR and full and fractions:
                found.add(above)
    return found


def _encoded(path: str, values: dict[int, Any]) -> tuple[str, bool]:
    encoder = FeatureEncoder()
    for value in list(values.values())[:200]:
        with suppress(InvalidValue):
            encoder.encode({path: value})
    digits = all(str(value).isdecimal() for value in values.values())
    return encoder.kinds.get(path, "empty"), bool(encoder.warnings()) and not digits
