"""Ordinary labels as columns. Any others are read one by one, with the same result."""

from itertools import repeat
from typing import Any, NamedTuple

from driftloop.encoding.columns import Label
from driftloop.encoding.values import Verbatim
from driftloop.reading.paths import lookup
from driftloop.reading.records import MAX_ID

Rows = list[dict[str, Any]]

_ID_TYPES = {str, Verbatim, int}
_LABEL_TYPES = {*_ID_TYPES, bool}


class Answered(NamedTuple):
    """What answers say beyond their ids and labels."""

    label_ids: list[str]
    partitions: list[Any]
    by: list[str | None]


class PlainLabels(NamedTuple):
    """Ids are text. The labels have yet to be checked."""

    ids: list[str]
    labels: list[Label]
    answered: Answered | None = None


def labels_in(
    rows: Rows, id_path: str, label_path: str, constant: Label | None
) -> PlainLabels | None:
    ids = _as_text(list(map(lookup, rows, repeat(id_path))))
    labels = [lookup(row, label_path) if constant is None else constant for row in rows]
    return PlainLabels(ids, labels) if ids and _LABEL_TYPES.issuperset(map(type, labels)) else None


def answers_in(rows: Rows, learner: str) -> PlainLabels | None:
    """As oracles and the inbox write them."""
    learners, label_ids, partitions, by = (
        list(map(dict.get, rows, repeat(name)))
        for name in ("learner", "label_id", "partition", "by")
    )
    plain, texts = labels_in(rows, "id", "label", None), _as_text(label_ids)
    if not (plain and texts) or learners.count(learner) < len(rows):
        return None
    names = [each[:MAX_ID] if isinstance(each, str) else None for each in by]
    return plain._replace(answered=Answered(texts, partitions, names))


def _as_text(ids: list[Any]) -> list[str] | None:
    if not _ID_TYPES.issuperset(map(type, ids)):
        return None
    texts = list(map(str, ids))
    return texts if all(texts) and max(map(len, texts)) <= MAX_ID else None
