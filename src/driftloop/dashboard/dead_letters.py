"""The latest refused records."""

from collections import OrderedDict
from typing import Any

from driftloop.dashboard.text import shortened

MAX_SHOWN = 20


class DeadLetters:
    """Every learner refuses a bad record for itself; here the record appears once."""

    def __init__(self) -> None:
        self._letters: OrderedDict[tuple[str, str], dict[str, Any]] = OrderedDict()

    def add(self, record: dict[str, Any], time: float) -> None:
        place = shortened(
            f"{record.get('topic')}, partition {record.get('partition')}, "
            f"offset {record.get('offset')}"
            + (f", item {record['index']}" if record.get("index") else "")
        )
        error, field = shortened(record.get("error")), record.get("field")
        letter = self._letters.setdefault(
            (place, error),
            {
                "time": time,
                "id": None if record.get("id") is None else shortened(record["id"], 200),
                "place": place,
                "error": error,
                "field": None if field is None else shortened(field, 200),
                "value": shortened(record.get("value"), 4_096),
                "learners": [],
            },
        )
        letter["learners"] = sorted({*letter["learners"], shortened(record.get("learner"), 200)})
        if len(self._letters) > MAX_SHOWN:
            self._letters.popitem(last=False)

    def latest(self) -> list[dict[str, Any]]:
        return [dict(letter) for letter in reversed(self._letters.values())]
