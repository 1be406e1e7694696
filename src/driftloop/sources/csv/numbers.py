"""Numbers as people and spreadsheets write them."""

import re
from typing import NamedTuple

PLAIN_NUMBER = re.compile(r"[+-]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][+-]?[0-9]++)?")

# In a column of numbers these mean "missing". In a column of text, only the first two do.
BLANKS = ("", "?")
_WORDS = ("NA", "N/A", "NaN", "NULL", "None", "nil", "#N/A", "<NA>", "n.a.")
_ABSENT = {"-", "--", "–", "—", ".", "\\N", "-nan", "+nan"}
MISSING = frozenset(BLANKS).union(_ABSENT, *({w, w.lower(), w.upper(), w.title()} for w in _WORDS))

_CURRENCY = r"[$€£¥₹]"
_DRESSED = re.compile(
    rf"(?P<open>\()?(?P<sign>[-+−–]?)(?:{_CURRENCY}\s?(?P<inner>-?))?"
    r"(?P<digits>[0-9.,](?:[0-9.,'’]|\s(?=[0-9]))*+)(?P<exponent>[eE][+-]?[0-9]++)?"
    rf"\s?(?P<unit>%|{_CURRENCY})?(?(open)\))"
)
# Digits under each decimal mark, grouped in threes (or the Indian way) by any other sign.
_DIGITS = {
    mark: re.compile(
        rf"(?:[0-9]*+|[1-9][0-9]{{0,2}}([{other}'’\s])(?:[0-9]{{3}}\1)*[0-9]{{3}}"
        rf"|[1-9][0-9]?(?:{re.escape(other)}[0-9]{{2}})+{re.escape(other)}[0-9]{{3}})"
        rf"(?:{re.escape(mark)}[0-9]*+)?"
    )
    for mark, other in (".,", ",.")
}


class Readings(NamedTuple):
    """A cell's value if the decimal mark is a point, and if it is a comma."""

    point: float | None
    comma: float | None

    @property
    def mark(self) -> str | None:
        """The decimal mark, if the cell is a number under only one."""
        if (self.point is None) == (self.comma is None):
            return None
        return "," if self.point is None else "."

    @property
    def is_number(self) -> bool:
        return self.point is not None or self.comma is not None


def readings(cell: str) -> Readings:
    """`1,5` has one reading, `1,500` two that differ, and `oops` none."""
    if cell.lower().lstrip("+-") in ("inf", "infinity"):
        return Readings(float("inf"), float("inf"))
    parts = _DRESSED.fullmatch(cell)
    if not parts or not parts["digits"].strip(".,'’"):
        return Readings(None, None)
    return Readings(_value(parts, "."), _value(parts, ","))


def _value(parts: re.Match[str], mark: str) -> float | None:
    if not _DIGITS[mark].fullmatch(parts["digits"]):
        return None
    digits = re.sub(f"[^0-9{mark}]", "", parts["digits"]).replace(mark, ".")
    exponent = parts["exponent"] or ""
    if parts["unit"] == "%":
        value = float(digits + exponent) / 100 if exponent else float(digits + "e-2")
    else:
        value = float(digits + exponent)
    return -value if parts["open"] or parts["inner"] or parts["sign"] not in ("", "+") else value
