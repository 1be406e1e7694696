"""Numbers as people and spreadsheets write them."""

import re
from collections.abc import Iterable
from typing import NamedTuple

PLAIN_NUMBER = re.compile(r"[+-]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][+-]?[0-9]++)?")

# What a spreadsheet saves for a formula that failed, in English, German, French and Spanish.
ERRORS: tuple[str, ...] = (
    "#DIV/0!",
    "#N/A",
    "#NAME?",
    "#NULL!",
    "#NUM!",
    "#REF!",
    "#VALUE!",
    "#SPILL!",
    "#CALC!",
)
ERRORS += ("#ERROR!", "#NV", "#WERT!", "#BEZUG!", "#ZAHL!", "#VALEUR!", "#NOM?", "#NOMBRE!")
ERRORS += ("#N/D", "#¡DIV/0!", "#¡VALOR!", "#¡REF!")
# In a column of text only these mean "missing". In a column of numbers, all of MISSING do.
BLANKS = frozenset(("", "?", *ERRORS))
_WORDS = ("NA", "N/A", "NaN", "NULL", "None", "nil", "#N/A", "<NA>", "n.a.")
_ABSENT = {"-", "--", "–", "—", ".", "\\N", "-nan", "+nan"}
MISSING = BLANKS.union(_ABSENT, *({w, w.lower(), w.upper(), w.title()} for w in _WORDS))

# Chinese and Japanese keyboards type digits and signs at full width.
_NARROWED = {code + 0xFEE0: code for code in range(0x21, 0x7F)} | {ord("￥"): ord("¥")}
_CURRENCY = r"[$€£¥₹]"
_DRESSED = re.compile(
    rf"(?P<open>\()?(?P<sign>[-+−–]?)(?:{_CURRENCY}\s?(?P<inner>-?))?"
    r"(?P<digits>[0-9.,](?:[0-9.,'’]|\s(?=[0-9]))*+)(?P<exponent>[eE][+-]?[0-9]++)?"
    rf"\s?(?P<unit>%|{_CURRENCY})?(?(open)\))"
)
_UNIT_PRICE = re.compile(r"(?<![0-9])[0-9]\.|€\s?[0-9],|(?<![0-9])[0-9],[0-9]+\s?€")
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
    parts = _DRESSED.fullmatch(cell.translate(_NARROWED))
    if not parts or not parts["digits"].strip(".,'’"):
        return Readings(None, None)
    return Readings(_value(parts, "."), _value(parts, ","))


def whole_money_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark of a column such as `$67,349` and `$0`, if it is one.

    Money has no third decimal, so three digits after a sign are thousands. Only the price of a
    unit, such as a litre at `1,659 €`, can be mistaken for that.
    """
    amounts = [cell for cell in cells if re.search(_CURRENCY, cell)]
    signs = {sign for cell in amounts for sign in ".," if sign in cell}
    if len(signs) == 1 and not all(map(_UNIT_PRICE.search, amounts)):
        return "." if signs == {","} else ","
    return None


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
