"""Builds the estimator that a `LearnerSpec` describes, importing only what it needs."""

import inspect
from dataclasses import replace
from importlib import import_module
from typing import Any, get_args, get_type_hints

from river.base import Classifier

from driftloop.errors import SettingsError
from driftloop.learners.base import Estimator
from driftloop.learners.own_model.factory import OwnModel, call_factory, find_factory
from driftloop.learners.own_model.features import RawFeatures
from driftloop.learners.spec import (
    ACTIVE_KINDS,
    KINDS,
    LearnerSpec,
    names_factory,
    parse_value,
    unknown,
)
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


def build(spec: LearnerSpec) -> Estimator:
    """A new estimator, compiled and ready."""
    strategy = _strategy(spec)
    if names_factory(spec.kind):
        estimator: Estimator = OwnModel(call_factory(spec))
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
    if spec.strategy not in (None, "random", "top"):
        raise SettingsError(
            f"{spec.kind} chooses its own labels, so it cannot take the strategy {spec.strategy}. "
            "Leave the strategy out, give 'random' to see what its choices are worth, or 'top' "
            "to look for one class."
        )
    return spec.strategy


def _build_kind(spec: LearnerSpec) -> Estimator:
    cls, arguments = _class_of(spec.kind), resolved_options(spec)
    hints = get_type_hints(cls.__init__)
    for key, value in arguments.items():
        if value is not None and Classifier in get_args(hints[key]):
            member = _member(spec, str(value))
            arguments[key] = call_factory(member) if names_factory(value) else _build_kind(member)
    seed = {"seed": spec.seed} if "seed" in hints else {}
    estimator: Estimator = cls(**_KINDS[spec.kind][2], **seed, **arguments)
    return estimator


def _member(spec: LearnerSpec, kind: str) -> LearnerSpec:
    return replace(spec, kind=kind, options={})


def resolved_options(spec: LearnerSpec) -> dict[str, Any]:
    """Every option's value, given or not, as its parameter's type."""
    options = defaults_of(spec)[spec.kind]
    for name, given in spec.options.items():
        key, value = name.replace("-", "_"), parse_value(given)
        if not names_factory(spec.kind):
            if key in _OWN_SETTINGS:
                raise SettingsError(f"{key} is a setting of its own: give it as --{key}.")
            if key not in options:
                raise SettingsError(unknown(f"{spec.kind} option", key, options))
            value = _convert(key, given, get_type_hints(_class_of(spec.kind).__init__)[key])
        options[key] = value
    built_in = not names_factory(spec.kind)
    return getattr(_class_of(spec.kind), "resolve", dict)(options) if built_in else options


def defaults_of(spec: LearnerSpec) -> dict[str, dict[str, Any]]:
    """The default options of the learner's kind and its members': as stored, or else today's."""
    kinds = [spec.kind, *(value for value in spec.options.values() if value in KINDS)]
    return {kind: _defaults(_member(spec, kind)) for kind in kinds}


def _defaults(spec: LearnerSpec) -> dict[str, Any]:
    kind = spec.kind
    if names_factory(kind):
        maker, fixed = find_factory(spec), {"seed"}
    else:
        maker, fixed = _class_of(kind), {*_KINDS[kind][2], *_OWN_SETTINGS}
    return {
        name: parameter.default
        for name, parameter in inspect.signature(maker).parameters.items()
        if name not in fixed and isinstance(parameter.default, str | int | float | None)
    } | dict(spec.defaults.get(kind, {}))


def _class_of(kind: str) -> Any:
    module, name, _ = _KINDS[kind]
    return getattr(import_module(f"driftloop.learners.{module}"), name)


def _convert(key: str, value: Any, hint: Any) -> Any:
    """Flags and variables give text, and TOML any scalar."""
    types, text = get_args(hint) or (hint,), str(value).strip().lower()
    if type(None) in types and text in ("none", "null", "auto"):
        return None
    if bool in types:
        if text not in ("true", "false"):
            raise SettingsError(f"{key} must be true or false; got {value!r}.")
        return text == "true"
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
