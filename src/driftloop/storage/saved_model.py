"""What snapshots and model files share: a learner's settings, encoders and arrays."""

from dataclasses import replace
from typing import Any

from driftloop.errors import SettingsError, StateError
from driftloop.kernels.jit.state import Arrays, under
from driftloop.kernels.labelling.strategies import Strategy
from driftloop.kernels.model import Model
from driftloop.learners.base import Estimator
from driftloop.learners.registry import build, defaults_of, resolved_options
from driftloop.learners.spec import LearnerSpec
from driftloop.storage.container import Contents, SigningKey


def key_for(spec: LearnerSpec, signing_key: SigningKey) -> SigningKey:
    """The key to sign this learner's state with. Only pickled state needs one."""
    if not spec.needs_pickle:
        return None
    if not signing_key:
        raise SettingsError(
            "A model of your own is stored with pickle, so its state must be signed. "
            "Set DRIFTLOOP_SIGNING_KEY to a long random secret, and keep it."
        )
    return signing_key


def describe(estimator: Estimator, spec: LearnerSpec) -> dict[str, Any]:
    return describe_model(estimator, spec) | {
        "features": estimator.features.export(),
        "classes": estimator.classes.export(),
    }


def describe_model(estimator: Estimator, spec: LearnerSpec) -> dict[str, Any]:
    learner = spec.to_dict() | {"defaults": defaults_of(spec)}
    return {"learner": learner, "strategy": _strategy(estimator.model)}


def saved_spec(contents: Contents, signing_key: SigningKey) -> LearnerSpec:
    """The stored learner. If it is a user's own, this authenticates the contents."""
    if spec_within(contents, contents.document).needs_pickle:
        contents.authenticate(signing_key)
    return spec_within(contents, contents.document)


def spec_within(contents: Contents, model: dict[str, Any]) -> LearnerSpec:
    """The spec in one model's description, which is trusted as far as the contents are."""
    return LearnerSpec(**model["learner"] | {"unsigned": contents.document.get("unsigned", False)})


def continuing(saved: LearnerSpec, wanted: LearnerSpec, remedy: str) -> LearnerSpec:
    """`wanted` under the saved defaults, if that is the same learner.

    The budget and the strategy may differ: they change what is asked, not what was learned.
    """
    wanted = replace(wanted, defaults=saved.defaults, unsigned=saved.unsigned)
    if saved.kind != wanted.kind or resolved_options(saved) != resolved_options(wanted):
        raise StateError(
            f"The saved model was made with `{flags(saved)}`, not `{flags(wanted)}`. "
            f"Give the settings that it was made with, or {remedy}."
        )
    return wanted


def flags(spec: LearnerSpec) -> str:
    options = (f" --set {key}={value}" for key, value in spec.options.items())
    return f"--learner {spec.kind}{''.join(options)}"


def with_saved_encoders(spec: LearnerSpec, document: dict[str, Any]) -> Estimator:
    """A new estimator that knows the saved features and classes, and has learned nothing."""
    estimator = build(spec)
    estimator.features.restore(document["features"])
    estimator.classes.restore(document["classes"])
    return estimator


def model_arrays(model: Model, contents: Contents) -> Arrays:
    """The saved arrays as `model` needs them, although it may have another query strategy."""
    saved, strategy = under("model", contents.arrays), contents.document["strategy"]
    if strategy == _strategy(model):
        return saved
    bare = saved if strategy is None else under("member", saved)
    if not isinstance(model, Strategy):
        return bare
    own = {name: array for name, array in model.export().items() if not name.startswith("member.")}
    return own | beneath("member", bare)


def beneath(prefix: str, arrays: Arrays) -> Arrays:
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def _strategy(model: Model) -> str | None:
    return model.name if isinstance(model, Strategy) else None
