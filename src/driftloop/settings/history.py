"""The tables `[history]` and `[windows.NAME]`."""

from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import BeforeValidator

from driftloop.features.config import HistoryConfig, Window, as_entities
from driftloop.settings.tables import Table
from driftloop.settings.values import Duration, FieldPath, split_commas

Entity = FieldPath | tuple[FieldPath, ...]


class HistoryFields(Table):
    """What is remembered of each card, merchant or the like."""

    enabled: bool | None = None
    entities: Annotated[tuple[Entity, ...], BeforeValidator(split_commas)] | None = None
    keep: Duration = HistoryConfig.keep


class WindowFields(Table):
    """One aggregate over an entity's earlier rows."""

    by: Entity
    over: Duration
    take: Literal["count", "sum", "mean", "min", "max", "distinct"]
    of: FieldPath | None = None


def history_config(history: HistoryFields, windows: Mapping[str, WindowFields]) -> HistoryConfig:
    return HistoryConfig(
        history.enabled,
        None if history.entities is None else as_entities(history.entities),
        history.keep,
        tuple(
            Window(name, as_entities([each.by])[0], each.over, each.take, each.of)
            for name, each in sorted(windows.items())
        ),
    )
