"""Builds the estimator that a `LearnerSpec` describes, importing only what it needs."""

import inspect
from importlib import import_module
from typing import Any, get_args, get_type_hints

from river.base import Classifier

from driftloop.errors import SettingsError
from driftloop.learners.base import Estimator
from driftloop.learners.own_model.factory import OwnModel, call_factory
from driftloop.learners.own_model.features import RawFeatures
from driftloop.learners.spec import ACTIVE_KINDS, LearnerSpec, names_factory, unknown
from driftloop.learners.strategies import WithStrategy

DEFAULT_STRATEGY = "split"

# Each kind's module and class, and the arguments that make it that kind.
_KINDS: dict[str, tuple[str, str, dict[str, Any]]] = {
    "vacs": ("vacs", "VACS", {}),
    "onpeal": ("onpeal", "OnPEAL", {}),
    "committee": ("committee", "Committee", {}),
    "pefal": ("pefal", "PEFAL", {}),
    "vfdt": ("trees", "HoeffdingTree", {"reset_on_drift": False}),
    "vfdt-adwin": ("trees", "HoeffdingTree", {"reset_on_drift": True}),
    "hat": ("trees", "HoeffdingAdaptiveTree", {}),
}
_OWN_SETTINGS = ("budget", "seed", "strategy", "nominal")
_BOOLEANS = {"true": True, "false": False}


def build(spec: LearnerSpec) -> Estimator:
    """A new estimator, compiled and ready."""
    strategy = _strategy(spec)
    if names_factory(spec.kind):
        estimator: Estimator = OwnModel(call_factory(spec.kind, spec.options, spec.seed))
    else:
        estimator = _build_kind(spec)
    if strategy is not None:
        estimator = WithStrategy(estimator, strategy, spec.seed)
    if isinstance(estimator.features, RawFeatures):
        estimator.features.failures = {}
    return estimator


def _strategy(spec: LearnerSpec) -> str | None:
    if spec.kind not in ACTIVE_KINDS:
        return spec.strategy or (DEFAULT_STRATEGY if spec.share < 1 else None)
    if spec.strategy not in (None, "random"):
        raise SettingsError(
            f"{spec.kind} chooses its own labels, so it cannot take the strategy {spec.strategy}. "
            "Leave the strategy out, or give 'random' to see what its choices are worth."
        )
    return spec.strategy


def _build_kind(spec: LearnerSpec) -> Estimator:
    module, name, fixed = _KINDS[spec.kind]
    cls = getattr(import_module(f"driftloop.learners.{module}"), name)
    parameters = inspect.signature(cls).parameters
    settable = [key for key in parameters if key not in fixed and key not in _OWN_SETTINGS]
    hints = get_type_hints(cls.__init__)
    arguments = {k: v for k, v in {"budget": spec.share, "seed": spec.seed}.items() if k in hints}
    for key, value in spec.options.items():
        key = key.replace("-", "_")
        if key in _OWN_SETTINGS:
            raise SettingsError(f"{key} is a setting of its own: give it as --{key}.")
        if key not in settable:
            raise SettingsError(unknown(f"{spec.kind} option", key, settable))
        arguments[key] = _convert(key, value, get_args(hints[key]) or (hints[key],), spec.seed)
    estimator: Estimator = cls(**fixed, **arguments)
    return estimator


def _convert(key: str, value: Any, types: tuple[Any, ...], seed: int) -> Any:
    """An option as its parameter's type: flags and variables give text, TOML gives any scalar."""
    text = str(value).strip().lower()
    if type(None) in types and text in ("none", "null", "auto"):
        return None
    if Classifier in types:
        if names_factory(value):
            return call_factory(value, {}, seed)
        return _build_kind(LearnerSpec(str(value), seed=seed))
    if bool in types:
        if text not in _BOOLEANS:
            raise SettingsError(f"{key} must be true or false; got {value!r}.")
        return _BOOLEANS[text]
    if int not in types and float not in types:
        return value
    try:
        number = float(text)
    except ValueError:
        raise SettingsError(f"{key} must be a number; got {value!r}.") from None
    if float in types:
        return number
    if not number.is_integer():
        raise SettingsError(f"{key} must be a whole number; got {value!r}.")
    return int(number)
