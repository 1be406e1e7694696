"""The features met so far: their columns, types and categories."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from driftloop.encoding.values import (
    HUGE,
    MAX_CATEGORIES,
    MAX_FEATURES,
    MAX_TEXT,
    MAX_TOTAL_CATEGORIES,
    is_missing,
    is_number,
    read_category,
    read_number,
)
from driftloop.errors import SettingsError, StateError


class Schema:
    """Only ever grows. Reading a row changes nothing; `admit` then adds what was new in it."""

    def __init__(self, nominal: Iterable[str] = (), numeric: Iterable[str] = ()) -> None:
        self.nominal = frozenset(map(str, nominal))
        self.numeric = frozenset(map(str, numeric))
        if both := sorted(self.nominal & self.numeric):
            raise SettingsError(f"{both[0]!r} is declared both nominal and numeric. Choose one.")
        self.revision = 0
        self._clear()

    def _clear(self) -> None:
        self.names: list[str] = []
        self.cardinalities: list[int] = []
        self.columns: dict[str, int] = {}
        # For each nominal feature, the code of each category's text; "" is missing.
        self.categories: dict[str, dict[str, float]] = {}
        # Nominal features that have met a category for which there was no room.
        self.crowded: dict[str, None] = {}
        self.first_ignored: str | None = None

    def is_nominal(self, name: str, value: Any) -> bool:
        """Whether the feature is nominal, or would be if this were its first value."""
        if name in self.columns:
            return name in self.categories
        return name in self.nominal or not (name in self.numeric or is_number(value))

    def value_of(self, name: str, value: Any) -> float | None:
        """The encoded value (NaN if missing or left out), or None if it is yet to be admitted."""
        if name in self.categories:
            left_out = math.nan if name in self.crowded else None
            return self.categories[name].get(read_category(value, name), left_out)
        if name in self.columns:
            return read_number(value, name)
        read = read_category if self.is_nominal(name, value) else read_number
        if is_missing(read(value, name)) or self.first_ignored is not None:
            return math.nan
        return None

    def read(self, flat: Mapping[str, Any]) -> tuple[list[float], dict[str, Any]]:
        """A row under today's schema, and the values in it that are yet to be admitted."""
        row = [math.nan] * len(self.names)
        fresh = {}
        columns, categories = self.columns, self.categories
        for name, value in flat.items():
            usual = type(value) is float and -HUGE <= value <= HUGE
            if usual and name in columns and name not in categories:
                row[columns[name]] = value
                continue
            encoded = self.value_of(name, value)
            if encoded is None:
                fresh[name] = value
            elif encoded == encoded:
                row[columns[name]] = encoded
        return row, fresh

    def admit(self, fresh: Mapping[str, Any]) -> None:
        # By name, so that the order of a row's keys changes nothing.
        for name in sorted(fresh):
            nominal = self.is_nominal(name, fresh[name])
            if name not in self.columns and not self._add_feature(name, nominal):
                continue
            if nominal:
                self._add_category(name, read_category(fresh[name], name))

    def _add_feature(self, name: str, nominal: bool) -> bool:
        if len(self.names) == MAX_FEATURES:
            if self.first_ignored is None:
                self.first_ignored = name
            return False
        self.columns[name] = len(self.names)
        self.names.append(name)
        self.cardinalities.append(0)
        if nominal:
            self.categories[name] = {"": math.nan}
        self.revision += 1
        return True

    def _add_category(self, name: str, text: str) -> None:
        column = self.columns[name]
        count = self.cardinalities[column]
        # A feature always gets two categories, so that others cannot crowd it out altogether.
        if count == MAX_CATEGORIES or (
            count >= 2 and sum(self.cardinalities) >= MAX_TOTAL_CATEGORIES
        ):
            self.crowded[name] = None
            return
        self.categories[name][text] = float(count)
        self.cardinalities[column] += 1
        self.revision += 1

    def warnings(self) -> list[str]:
        """One message for each bound that has been reached."""
        messages = [
            f"Feature {name!r} has too many distinct values, so new ones are read as missing. "
            "If it is an id or free text, ignore it; if it is a quantity, declare it numeric."
            for name in self.crowded
        ]
        if self.first_ignored is not None:
            messages.append(
                f"There are more than {MAX_FEATURES} features, so {self.first_ignored!r} and all "
                "that first appear after it are ignored. Choose the fields to use."
            )
        return messages

    def export(self) -> dict[str, Any]:
        return {
            "nominal": sorted(self.nominal),
            "numeric": sorted(self.numeric),
            "names": list(self.names),
            "categories": {name: list(codes)[1:] for name, codes in self.categories.items()},
            "crowded": list(self.crowded),
            "first_ignored": self.first_ignored,
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        """Take the place of the schema that `export` described."""
        if not _is_sound(state):
            raise StateError("The stored features are not consistent.")
        self._clear()
        self.nominal, self.numeric = frozenset(state["nominal"]), frozenset(state["numeric"])
        for name in state["names"]:
            self._add_feature(name, name in state["categories"])
        for name, texts in state["categories"].items():
            self.categories[name].update((text, float(code)) for code, text in enumerate(texts))
            self.cardinalities[self.columns[name]] = len(texts)
        self.crowded = dict.fromkeys(state["crowded"])
        self.first_ignored = state["first_ignored"]
        self.revision += 1


def _is_sound(state: Mapping[str, Any]) -> bool:
    categories = state["categories"]
    return (
        all(_distinct_texts(state[part], MAX_FEATURES) for part in ("names", "nominal", "numeric"))
        and all(
            texts and _distinct_texts(texts, MAX_CATEGORIES) and "" not in texts
            for texts in categories.values()
        )
        and sum(map(len, categories.values())) <= MAX_TOTAL_CATEGORIES + 2 * MAX_FEATURES
        and set(state["crowded"]) <= set(categories) <= set(state["names"])
        and isinstance(state["first_ignored"], str | None)
    )


def _distinct_texts(texts: Any, most: int) -> bool:
    return (
        isinstance(texts, list)
        and all(isinstance(text, str) and len(text) <= MAX_TEXT for text in texts)
        and len(set(texts)) == len(texts) <= most
    )
