"""Which column is the label, and which hold categories."""

import re
from collections import Counter
from collections.abc import Sequence
from difflib import get_close_matches
from typing import NamedTuple
from unicodedata import normalize

from driftloop.encoding.columns import Label
from driftloop.encoding.values import MAX_FEATURES
from driftloop.errors import SourceError

_WHOLE_NUMBER = re.compile(r"([-+]?(?:0|[1-9][0-9]{0,17}))(?:\.0+|,0{1,2})?")


class Roles(NamedTuple):
    """The user's `--target` and `--nominal`."""

    target: str | None = None
    nominal: tuple[str, ...] = ()

    def resolve(self, names: Sequence[str]) -> tuple[str, set[str]]:
        """The target and the nominal columns, as the file spells them."""
        if len(names) > MAX_FEATURES + 1:
            raise SourceError(
                f"There are {len(names):,} columns, and the limit is {MAX_FEATURES:,} features."
            )
        for name, count in Counter(names).items():
            if count > 1:
                raise SourceError(f"{count} columns are called {shown(name)}. Rename them.")
        if len(names) < 2:
            raise SourceError(
                f"There must be a label and at least one feature, but the columns are {names!r:.99}"
            )
        target = names[-1] if self.target is None else find_column(self.target, names, "--target")
        return target, {find_column(name, names, "--nominal") for name in self.nominal}


def find_column(wanted: str, names: Sequence[str], flag: str) -> str:
    """The column of that name, or else the only one that differs just in case or padding."""
    if wanted in names:
        return wanted
    alike = [name for name in names if _folded(name) == _folded(wanted)]
    if len(alike) == 1:
        return alike[0]
    if alike:
        raise SourceError(f"{flag} {wanted!r} could be any of {alike}. Give its exact case.")
    close = get_close_matches(wanted, names, n=1)
    listed = ", ".join(map(shown, names[:30])) + (", ..." if len(names) > 30 else "")
    hint = f"Did you mean {shown(close[0])}?" if close else f"The columns are {listed}."
    raise SourceError(f"{flag} {wanted!r} is not a column. {hint}")


def label_of(text: str) -> Label:
    """The class that a cell names. Data frames write the class 1 as `1.0` if a label is missing."""
    whole = _WHOLE_NUMBER.fullmatch(text)
    return int(whole[1]) if whole else text


def not_a_class(value: object, target: str) -> str:
    return (
        f"the label {shown(value)} in {shown(target)} is not a class: labels are text, whole "
        "numbers or booleans. Name the label's column with --target, or list this one in "
        "--nominal if its values are classes."
    )


def category_of(value: object) -> str:
    """A typed value as the text that a CSV file would hold for it."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value)


def shown(value: object) -> str:
    """A value from a file, short and with its control characters escaped."""
    text = repr(value)
    return text if len(text) <= 60 else text[:57] + "..."


def _folded(name: str) -> str:
    return " ".join(normalize("NFKC", name).casefold().split())
