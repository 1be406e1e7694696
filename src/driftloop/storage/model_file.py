"""A trained model as bytes: its settings, encoders and arrays, without rows or requests."""

from typing import NamedTuple

from driftloop.learners.base import Estimator
from driftloop.learners.spec import LearnerSpec
from driftloop.storage import saved_model
from driftloop.storage.container import (
    MODEL_FILE,
    SNAPSHOT,
    Contents,
    SigningKey,
    checking,
    pack,
    require,
    unpack,
)


class Trained(NamedTuple):
    estimator: Estimator
    spec: LearnerSpec
    labels_learned: int


def dump(
    estimator: Estimator,
    spec: LearnerSpec,
    signing_key: SigningKey = None,
    labels_learned: int | None = None,
) -> bytes:
    """`labels_learned` becomes a worker's `model_version`. Unknown, it is one for each class."""
    key = saved_model.key_for(spec, signing_key)
    estimator.declare()
    labels_learned = len(estimator.classes) if labels_learned is None else labels_learned
    document = saved_model.describe(estimator, spec) | {"labels_learned": labels_learned}
    return pack(MODEL_FILE, document, saved_model.beneath("model", estimator.model.export()), key)


def load(data: bytes, signing_key: SigningKey = None) -> Estimator:
    return read(data, signing_key).estimator


def read(data: bytes, signing_key: SigningKey = None, wanted: LearnerSpec | None = None) -> Trained:
    """A model file's contents. With `wanted`, the model gets that budget, seed and strategy."""
    contents = unpack(MODEL_FILE, data)
    with checking(MODEL_FILE):
        return _trained(contents, contents.document["labels_learned"], signing_key, wanted)


def from_snapshot(data: bytes, signing_key: SigningKey = None) -> bytes:
    contents = unpack(SNAPSHOT, data)
    with checking(SNAPSHOT):
        trained = _trained(contents, contents.arrays["version"].item(), signing_key, None)
    return dump(trained.estimator, trained.spec, signing_key, trained.labels_learned)


def _trained(
    contents: Contents, labels_learned: int, signing_key: SigningKey, wanted: LearnerSpec | None
) -> Trained:
    spec = saved_model.saved_spec(contents, signing_key)
    if wanted is not None:
        spec = saved_model.continuing(spec, wanted, "choose another model file")
    estimator = saved_model.with_saved_encoders(spec, contents.document)
    model, n_classes = estimator.model, len(estimator.classes)
    estimator.declare()
    model.restore(saved_model.model_arrays(model, contents))
    schema = len(estimator.features.cardinalities), n_classes
    require((model.n_features, model.n_classes) == schema, "its features and classes")
    most = 2**62 if n_classes else 0
    require(type(labels_learned) is int and 0 <= labels_learned <= most, "its count of labels")
    return Trained(estimator, spec, labels_learned)
