"""Any river classifier as a `Model`, so that it has the same budget, join and recovery."""

import logging
import math
from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray
from river.base import Classifier

from driftloop.encoding.classes import ClassEncoder
from driftloop.errors import InvalidValue
from driftloop.kernels.arrays import Floats
from driftloop.kernels.jit.state import Arrays
from driftloop.kernels.model import Model
from driftloop.learners.own_model.features import RawFeatures
from driftloop.storage import pickles

logger = logging.getLogger(__name__)

_MOST_FAILURES = 5
_LONGEST_REASON = 200


class RiverModel(Model):
    """Plain Python, so the engine and any ensemble around it run interpreted too."""

    def __init__(
        self, classifier: Classifier, features: RawFeatures, classes: ClassEncoder
    ) -> None:
        self.classifier, self._features, self._classes = classifier, features, classes
        self._failed = 0
        self._learned = self._sized_at = self._size = 0

    def predict(self, row: Floats, out: Floats) -> None:
        features, scores = self._features.decode(row), []
        try:
            votes = self._votes(features)
            scores = [max(float(votes.get(target, 0.0)), 0.0) for target in self._targets()]
        except Exception as error:
            self._report(error, "predict a row, so every class was given the same probability")
        total = sum(scores)
        if 0.0 < total < math.inf:
            out[:] = [score / total for score in scores] + [0.0] * (len(out) - len(scores))
        else:
            out[:] = 1.0 / len(out)

    def _votes(self, features: dict[Any, Any]) -> Mapping[Any, float]:
        try:
            return self.classifier.predict_proba_one(features)
        except NotImplementedError:
            return {self.classifier.predict_one(features): 1.0}

    def learn(self, row: Floats, label: int) -> bool:
        features: dict[Any, Any] = self._features.decode(row)
        targets = self._targets()
        self._learned += 1
        try:
            if label >= len(targets):
                raise InvalidValue(
                    "It tells only two classes apart. Wrap it in multiclass.OneVsRestClassifier.",
                    "label",
                )
            self.classifier.learn_one(features, targets[label])
        except Exception as error:
            self._report(error, "learn a label")
        return False

    def _targets(self) -> list[Any]:
        """The classes as the classifier knows them. river's binary ones know False and True."""
        labels = self._classes.values[: self.n_classes]
        if self.classifier._multiclass:
            return labels
        first = labels[0] == 1
        return [first, not first][: len(labels)]

    def _report(self, error: Exception, attempt: str) -> None:
        failures = self._features.failures
        if failures is None:
            raise error
        self._failed += 1
        kind = f"{attempt}. {type(error).__name__}"
        if kind not in failures and len(failures) < _MOST_FAILURES:
            failures[kind] = f"Your model failed to {kind}: {str(error)[:_LONGEST_REASON]}"
            logger.warning("Your model failed to %s.", attempt, exc_info=error)

    def reset(self) -> None:
        self.classifier = self.classifier.clone()
        self._learned = self._sized_at = self._size = 0

    def status(self) -> dict[str, Any]:
        return {"failures": self._failed}

    @property
    def nbytes(self) -> int:
        """The size of the pickle. That is slow to find, so it may lag by a tenth of the labels."""
        if not self._size or self._learned > 1.1 * self._sized_at:
            self._pickle()
        return self._size

    def _pickle(self) -> NDArray[Any]:
        data = pickles.dumps(self.classifier)
        self._size, self._sized_at = len(data), self._learned
        return data

    def export(self) -> Arrays:
        return super().export() | {pickles.ARRAY: self._pickle()}

    def restore(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        super().restore(arrays)
        self.require(pickles.ARRAY in arrays, "its pickle is missing")
        self.classifier, self._size = pickles.loads(arrays[pickles.ARRAY]), 0
