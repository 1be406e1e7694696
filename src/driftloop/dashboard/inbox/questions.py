"""A row's requests, and how they are put to a person."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import orjson

from driftloop.dashboard.text import as_text, feature_lines

MAX_REASONS = 10


class Ask(NamedTuple):
    """One learner's request, as it stands in Kafka."""

    key: bytes | None
    value: bytes
    time: float

    @classmethod
    def of(cls, request: dict[str, Any], key: bytes | None, time: float) -> Self:
        # orjson over-allocates its result, so keep an exact copy.
        return cls(key, bytes(memoryview(orjson.dumps(request))), time)


Asks = Mapping[str, Ask]
"""By learner."""


def size_of(asks: Asks) -> int:
    return sum(len(ask.value) for ask in asks.values())


def describe(id_: str, asks: Asks) -> dict[str, Any]:
    requests = {learner: orjson.loads(ask.value) for learner, ask in asks.items()}
    features, hidden = feature_lines(_first(requests, "features"))
    return {
        "id": id_,
        "asked": min(ask.time for ask in asks.values()),
        "show": feature_lines(_first(requests, "shown"))[0],
        "features": features,
        "hidden_features": hidden,
        "asked_by": [_describe_ask(learner, request) for learner, request in requests.items()],
    }


def _first(requests: dict[str, dict[str, Any]], field: str) -> Any:
    return next((request[field] for request in requests.values() if request.get(field)), None)


def _describe_ask(learner: str, request: dict[str, Any]) -> dict[str, Any]:
    prediction, probabilities = request.get("prediction"), request.get("probabilities")
    guess, reasons = None if prediction is None else as_text(prediction), request.get("reasons")
    return {
        "learner": learner,
        "reason": as_text(request.get("reason")),
        "prediction": guess,
        "probability": probabilities.get(guess) if isinstance(probabilities, dict) else None,
        "reasons": [
            {"feature": as_text(each.get("feature")), "weight": each["weight"]}
            for each in (reasons[:MAX_REASONS] if isinstance(reasons, list) else ())
            if isinstance(each, dict) and isinstance(each.get("weight"), int | float)
        ],
    }
