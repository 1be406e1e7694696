"""The river classifier that every learner is: two encoders around a compiled model."""

import abc
import copy
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any, TypeGuard, cast

import numpy as np
from river.base import Classifier, MiniBatchClassifier

from driftloop.encoding.classes import ClassEncoder
from driftloop.encoding.columns import Label
from driftloop.encoding.features import FeatureEncoder
from driftloop.encoding.frames import encode_frame
from driftloop.encoding.values import HUGE
from driftloop.errors import InvalidValue, SettingsError
from driftloop.kernels.arrays import Floats2
from driftloop.kernels.dict_reader import UNUSUAL, DictReader
from driftloop.kernels.jit.state import Arrays, under
from driftloop.kernels.model import Model
from driftloop.learners.own_model.features import RawFeatures
from driftloop.learners.own_model.model import RiverModel
from driftloop.learners.pickling import Picklable
from driftloop.storage.migrations.pickles import describe_learner, kind_of, name_of
from driftloop.storage.pickles import trust

if TYPE_CHECKING:
    import pandas as pd

_LEARNED = ("features", "classes", "model")


class Estimator(Picklable, MiniBatchClassifier):
    """All that is learned lives in `features`, `classes` and `model`.

    A subclass keeps its arguments under their own names, then calls this constructor.
    """

    # What the model and the dict reader were last told of the encoders.
    _revision: int
    _reader_revision: int
    _n_classes: int
    _engine: Any = None

    def __init__(self, nominal: Sequence[str] = ()) -> None:
        if isinstance(nominal, str):
            raise SettingsError(f"nominal is a list of feature names; try [{nominal!r}].")
        # A list, because river's clone() fails on an empty tuple.
        self.nominal = list(nominal)
        self.features = (RawFeatures if self._needs_raw_features() else FeatureEncoder)(nominal)
        self.classes = ClassEncoder()
        self.model = self._new_model()
        self._revision = self._reader_revision = self._n_classes = -1

    @abc.abstractmethod
    def _new_model(self) -> Model:
        """An untrained model with this estimator's settings."""

    def _needs_raw_features(self) -> bool:
        """Whether a member, or a member's member, is not one of ours."""
        return any(
            not _is_ours(value) or value._needs_raw_features()
            for value in vars(self).values()
            if isinstance(value, Classifier)
        )

    def _member(self, given: Classifier | None, default: Callable[[], Model]) -> Model:
        """An untrained model for a place in an ensemble, which a user may have filled."""
        return default() if given is None else self._model_like(given)

    def _model_like(self, member: Classifier) -> Model:
        """An untrained model with a classifier's settings, which reads this estimator's rows."""
        if not isinstance(member, Classifier):
            raise SettingsError(f"A member must be a river classifier; got {member!r}.")
        if not _is_ours(member) or member._needs_raw_features() != self._needs_raw_features():
            return self._adapted(member.clone())
        twin = object.__new__(type(member))
        vars(twin).update(vars(member))
        twin.share_encoders(self.features, self.classes)
        return twin.model

    def _adapted(self, classifier: Classifier) -> Model:
        return RiverModel(classifier, cast(RawFeatures, self.features), self.classes)

    # A call costs as much as a tree's prediction, so these three each check the reader themselves.
    def learn_one(self, x: dict[Any, Any], y: Any) -> None:
        classes, outcome = self.classes, UNUSUAL
        label = classes.find(y)
        if label == -1:
            raise _missing_label(y)
        if (
            label is not None
            and self.features.revision == self._reader_revision
            and len(classes.values) == self._n_classes
        ):
            outcome = self._learn_dict(self._reader_address, x, label)
        if outcome == UNUSUAL:
            row, label = self.features.encode(x), self.classes.code(y)
            self._catch_up(x)
            outcome = self.model.learn(row, label)
        if outcome:
            self.model.upkeep()

    def predict_proba_one(self, x: dict[Any, Any], **kwargs: Any) -> dict[Any, float]:
        classes = self.classes.values
        if self.features.revision == self._reader_revision and len(classes) == self._n_classes:
            shares: dict[Any, float] = {}
            if self._share_dict(self._reader_address, x, classes, shares):
                return shares
        self._encode_and_predict(x)
        return self.classes.shares(self._probabilities.tolist())

    def predict_one(self, x: dict[Any, Any], **kwargs: Any) -> Label | None:
        classes, best = self.classes.values, UNUSUAL
        if self.features.revision == self._reader_revision and len(classes) == self._n_classes:
            best = self._predict_dict(self._reader_address, x)
        if best == UNUSUAL:
            best = self._encode_and_predict(x)
        return classes[best] if best >= 0 else None

    def learn_many(self, X: "pd.DataFrame", y: "pd.Series") -> None:
        """Learn the rows in order, exactly as `learn_one` would."""
        labels = y.tolist()
        if len(labels) != len(X):
            raise InvalidValue(f"There are {len(X):,} rows but {len(labels):,} labels.", "label")
        for label in y.drop_duplicates().tolist():
            if self.classes.find(label) == -1:
                raise _missing_label(label)
        start = 0
        for rows in encode_frame(self.features, X, grow=True):
            self._learn_block(rows, labels[start : start + len(rows)])
            start += len(rows)

    def predict_proba_many(self, X: "pd.DataFrame") -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self._score_frame(X), index=X.index, columns=self.classes.values)

    def predict_many(self, X: "pd.DataFrame") -> "pd.Series":
        import pandas as pd

        scores = self._score_frame(X)
        if not len(self.classes):
            return pd.Series([None] * len(X), index=X.index, dtype=object)
        return pd.Series(self.classes.values).take(scores.argmax(axis=1)).set_axis(X.index)

    def _encode_and_predict(self, x: dict[Any, Any]) -> int:
        row = self.features.encode(x, False)
        self._catch_up(x)
        if not self._n_classes:
            return -1
        self.model.predict(row, self._probabilities)
        return int(self._probabilities.argmax())

    def _catch_up(self, x: dict[Any, Any]) -> None:
        """Bring the model, and the reader of rows like `x`, level with the encoders."""
        features = self.features
        self.declare()
        if self._reader_revision == self._revision or self.model.interpreted or not self._n_classes:
            return
        # river's generators number their features.
        keys = {str(key): key for key in x}
        self._reader = reader = DictReader(
            self.model,
            [keys.get(name, name) for name in features.names],
            [features.categories.get(name) for name in features.names],
            HUGE,
        )
        self._predict_dict = reader.entry_point("predict")
        self._share_dict = reader.entry_point("share")
        self._learn_dict = reader.entry_point("learn")
        self._reader_address, self._reader_revision = reader.address, self._revision

    def _score_frame(self, frame: "pd.DataFrame") -> Floats2:
        self.declare()
        scores = np.empty((len(frame), self._n_classes))
        start = 0
        for rows in encode_frame(self.features, frame, grow=False):
            if self._n_classes:
                self.model.predict_rows(rows, scores[start : start + len(rows)])
            start += len(rows)
        return scores

    def _learn_block(self, rows: Floats2, labels: list[Any]) -> None:
        known = len(self.classes)
        codes = np.array([self.classes.code(label) for label in labels], np.int32)
        for start, stop, n_classes in cut_at_new_classes(codes, known):
            self.declare(None, n_classes)
            self.model.learn_rows(rows[start:stop], codes[start:stop])

    def declare(self, engine: Any = None, n_classes: int | None = None) -> None:
        """Tell the model, or the engine around it, of what is new in the encoders."""
        n_classes = len(self.classes) if n_classes is None else n_classes
        told = (self.features.revision, n_classes, engine)
        if told != (self._revision, self._n_classes, self._engine):
            (engine or self.model).declare(
                np.array(self.features.cardinalities, np.int32), n_classes
            )
            self._revision, self._n_classes, self._engine = told
            self._probabilities, self._reader_revision = np.zeros(n_classes), -1

    def share_encoders(self, features: FeatureEncoder, classes: ClassEncoder) -> None:
        """Start again with nothing learned, and read the rows of another estimator's encoders."""
        self.features, self.classes = features, classes
        self.model = self._new_model()

    def saved_parts(self) -> tuple[dict[str, Any], dict[str, Any], Arrays]:
        self.declare()
        attributes = {k: v for k, v in vars(self).items() if k[0] != "_" and k not in _LEARNED}
        document = {
            "learner": describe_learner(kind_of(type(self)), attributes),
            "strategy": getattr(self.model, "name", None),
            "features": self.features.export(),
            "classes": self.classes.export(),
            "failures": getattr(self.features, "failures", None),
        }
        return attributes, document, {f"model.{k}": v for k, v in self.model.export().items()}

    def resume(self, attributes: dict[str, Any], document: dict[str, Any], arrays: Arrays) -> None:
        # An option that is newer than the pickle has a migration's value, or else its default.
        ours = next(filter(name_of, type(self).__mro__), Estimator)
        defaults = vars(ours)["__init__"].__kwdefaults__ or {}
        for options in (defaults, *document["learner"]["defaults"].values(), attributes):
            vars(self).update(options)
        Estimator.__init__(self, self.nominal)
        self.features.restore(document["features"])
        self.classes.restore(document["classes"])
        if isinstance(self.features, RawFeatures):
            self.features.failures = document["failures"]
        self.declare()
        trust(arrays)
        self.model.restore(under("model", arrays))

    def clone(self, new_params: Any = None, include_attributes: bool = False) -> Any:
        clone = super().clone(new_params)
        clone.features.declare(**self.features.declarations())
        if include_attributes:
            twin = copy.deepcopy(self)
            vars(clone).update({name: vars(twin)[name] for name in _LEARNED})
        return clone

    @property
    def _multiclass(self) -> bool:
        return True


def cut_at_new_classes(codes: Any, known: int) -> Iterator[tuple[int, int, int]]:
    """Yield `(start, stop, n_classes)`, so that a class is declared at its first row, no sooner."""
    counts = np.maximum(np.maximum.accumulate(codes) + 1, known)
    starts = np.flatnonzero(np.diff(counts, prepend=-1)).tolist()
    for start, stop in pairwise([*starts, len(codes)]):
        yield start, stop, int(counts[start])


def _is_ours(classifier: Classifier) -> TypeGuard[Estimator]:
    # river's isinstance() would also accept a pipeline that ends in one of ours.
    return issubclass(type(classifier), Estimator)


def _missing_label(label: Any) -> InvalidValue:
    return InvalidValue(f"The label is {label!r}. Learn only the rows that have one.", "label")
