"""Labels to class codes."""

import math
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from driftloop.encoding.columns import Categories, Label
from driftloop.encoding.values import describe, is_missing, is_number
from driftloop.errors import InvalidValue, StateError

MAX_CLASSES = 256
MAX_LABEL_BYTES = 256
NO_LABEL = -1


def read_label(label: Any) -> Label:
    """A label as it is published: a plain string, integer or boolean."""
    if isinstance(label, bool | np.bool_):
        return bool(label)
    if isinstance(label, str) and len(label.encode(errors="replace")) <= MAX_LABEL_BYTES:
        return str(label)
    if is_number(label) and abs(label) < 2**63 and label == math.floor(label):
        return int(label)
    raise InvalidValue(
        f"The label is {describe(label)}. A label is a string of at most {MAX_LABEL_BYTES} bytes, "
        "a 64-bit integer or a boolean.",
        "label",
    )


def label_text(label: Label) -> str:
    """The text that identifies a class, and is its key in `probabilities`."""
    return orjson.dumps(label).decode() if isinstance(label, bool) else str(label)


class ClassEncoder:
    """Numbers classes in order of appearance. `1`, `1.0` and `"1"` are one; `True` is another."""

    def __init__(self) -> None:
        self.restore([])

    def __len__(self) -> int:
        return len(self.values)

    @property
    def is_full(self) -> bool:
        return len(self.values) == MAX_CLASSES

    def code(self, label: Any) -> int:
        """The label's code, adding its class if it is new; -1 for None, NaN or ""."""
        try:
            return self._seen[type(label)][label]
        except (KeyError, TypeError):
            code = self.find(label)
        return self._add(read_label(label)) if code is None else code

    def find(self, label: Any) -> int | None:
        """Like `code`, but changes nothing: None for a new class that `code` would accept."""
        try:
            return self._seen[type(label)][label]
        except (KeyError, TypeError):
            if is_missing(label):
                return NO_LABEL
        code = self._seen[str].get(label_text(read_label(label)))
        if code is not None:
            self._seen.setdefault(type(label), {})[label] = code
        elif self.is_full:
            raise InvalidValue(
                f"The label {describe(label)} would be one class more than the limit of "
                f"{MAX_CLASSES}. Check that the label is a class, not an id or a quantity.",
                "label",
            )
        return code

    def known(self, label: Label | None) -> int | None:
        """The code of a class that a setting names, if it has been seen."""
        return None if label is None else self._seen[str].get(label_text(label))

    def codes(self, labels: Categories) -> NDArray[np.int64]:
        """The codes of a column of labels, adding new classes in order of appearance."""
        lookup = np.full(len(labels.values) + 1, NO_LABEL, np.int64)
        used, first_rows = np.unique(labels.codes, return_index=True)
        for local in used[np.argsort(first_rows)].tolist():
            if local >= 0:
                lookup[local] = self.code(labels.values[local])
        return lookup[labels.codes]

    def export(self) -> list[Label]:
        return list(self.values)

    def restore(self, values: list[Label]) -> None:
        self.values: list[Label] = []
        self.texts: list[str] = []
        # One table a type, because True and 1 are equal as keys.
        self._seen: dict[type, dict[Any, int]] = {type(None): {None: NO_LABEL}, str: {}}
        for code, value in enumerate(values):
            if self.code(value) != code:
                raise StateError("The stored classes are not distinct.")

    def _add(self, value: Label) -> int:
        text = label_text(value)
        self._seen[str][text] = len(self.values)
        self.values.append(value)
        self.texts.append(text)
        return len(self.values) - 1
