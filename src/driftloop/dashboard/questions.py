"""What the inbox deals in: a row to label, the classes to choose from, and an answer."""

import uuid
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

import orjson

from driftloop.dashboard.reports import Label
from driftloop.dashboard.text import as_text, feature_lines

MAX_CLASSES = 1_000


@dataclass(slots=True, eq=False)
class Item:
    """One row, and the request of each learner that asked for its label."""

    id: str
    time: float
    requests: dict[str, tuple[bytes | None, bytes]] = field(default_factory=dict)
    holder: str | None = None
    held_until: float = 0.0

    def describe(self, now: float) -> dict[str, Any]:
        requests = {learner: orjson.loads(value) for learner, (_, value) in self.requests.items()}
        features, hidden = feature_lines(next((r.get("features") for r in requests.values()), None))
        return {
            "id": self.id,
            "age": now - self.time,
            "features": features,
            "hidden_features": hidden,
            "asked_by": [_describe_ask(learner, request) for learner, request in requests.items()],
        }


@dataclass(slots=True, eq=False)
class Answer:
    item: Item
    label: Label
    by: str
    session: str
    due: float
    state: Literal["held", "sending", "failed"] = "held"
    label_id: str = field(default_factory=lambda: uuid.uuid4().hex)

    def records(self) -> list[tuple[bytes | None, bytes]]:
        """Each learner's request with the label added, and its Kafka key."""
        added = {"label": self.label, "by": self.by, "label_id": self.label_id}
        return [
            (key, orjson.dumps(orjson.loads(request) | added))
            for key, request in self.item.requests.values()
        ]


class Classes:
    """Classes keep their places, so a number key never changes meaning under a finger."""

    def __init__(self) -> None:
        self._values: dict[str, Label] = {}

    def add(self, labels: Iterable[Label]) -> None:
        new = {name: label for label in labels if (name := as_text(label)) not in self._values}
        for name in sorted(new, key=lambda name: name.zfill(20) if name.isdigit() else name):
            if len(self._values) < MAX_CLASSES:
                self._values[name] = new[name]

    def names(self) -> list[str]:
        return list(self._values)

    def value(self, name: str) -> Label:
        """The class as learners know it: `true` may be a boolean. A new one is text."""
        return self._values.get(name, name)


def _describe_ask(learner: str, request: dict[str, Any]) -> dict[str, Any]:
    prediction, probabilities = request.get("prediction"), request.get("probabilities")
    guess = None if prediction is None else as_text(prediction)
    return {
        "learner": learner,
        "reason": as_text(request.get("reason")),
        "prediction": guess,
        "probability": probabilities.get(guess) if isinstance(probabilities, dict) else None,
    }
