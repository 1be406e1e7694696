"""The entities that a worker would find in a sample."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from driftloop.encoding.features import FeatureEncoder
from driftloop.encoding.table import RowTable
from driftloop.errors import InvalidValue
from driftloop.features import survey
from driftloop.features.enriching import fields_of


def entities_in(rows: list[dict[str, Any]], declared: Mapping[str, Sequence[str]]) -> list[str]:
    """`declared` has the paths of each setting of `[instances]`."""
    schema, sample = FeatureEncoder(), survey.Survey()
    types: dict[str, Any] = {k: v for k, v in declared.items() if k not in ("ignore", "private")}
    schema.declare(**types)
    for row in rows:
        with suppress(InvalidValue):
            schema.encode(row)
    wanted = survey.candidates(schema)._replace(numbers=[])
    sample.add(fields_of(RowTable(rows), set(wanted.ids)), wanted, len(rows))
    return sample.look(wanted, len(rows)).ids[: survey.MOST_FOUND]
