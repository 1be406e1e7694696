"""The types that a user has declared, and the guess for a feature that has none."""

from collections.abc import Iterable, Mapping
from typing import Any

from driftloop.encoding.times import is_time
from driftloop.encoding.types.base import Feature
from driftloop.encoding.types.categories import Category
from driftloop.encoding.types.moments import Time
from driftloop.encoding.types.numbers import Number
from driftloop.encoding.types.tags import Tags
from driftloop.encoding.types.text import Text
from driftloop.encoding.types.vectors import Vector
from driftloop.encoding.values import DECIMAL, Verbatim, is_blank, is_long_id, is_quantity
from driftloop.errors import SettingsError

# Each setting, and the type that it declares.
SETTINGS: dict[str, type[Feature]] = {
    "nominal": Category,
    "numeric": Number,
    "times": Time,
    "tags": Tags,
    "text": Text,
    "vectors": Vector,
}
_COMPATIBLE = (("id", "nominal"), ("nominal", "text"))
KINDS = {each.kind: each for each in SETTINGS.values()}


def by_name(lists: Mapping[str, Iterable[str]]) -> dict[str, str]:
    """The setting that names each feature."""
    declared: dict[str, str] = {}
    for setting, names in lists.items():
        if setting not in SETTINGS:
            raise TypeError(f"{setting} is not a type of feature")
        if isinstance(names, str):
            raise SettingsError(f"{setting} is a list of feature names; try [{names!r}].")
        for name in map(str, names):
            if declared.setdefault(name, setting) != setting:
                raise SettingsError(
                    f"{name!r} is declared both {declared[name]} and {setting}. Choose one."
                )
    return declared


def new_feature(name: str, value: Any, setting: str | None) -> Feature | None:
    """The feature that this value would start; None if it leaves the type open."""
    if setting is not None:
        return SETTINGS[setting](name)
    if isinstance(value, Verbatim):
        return Category(name, guessed=True)
    if is_blank(value):
        return None
    if type(value) is list:
        return Tags(name, guessed=True)
    if is_time(value):
        return Time(name, guessed=True)
    is_number = DECIMAL.fullmatch(value) if isinstance(value, str) else is_quantity(value)
    return (Number if is_number and not is_long_id(value) else Category)(name, guessed=True)


def honours(feature: Feature, setting: str) -> bool:
    """Whether a feature is of the declared type, or is one that grows into it."""
    wanted = SETTINGS[setting].kind
    return feature.kind == wanted or (feature.kind, wanted) in _COMPATIBLE
