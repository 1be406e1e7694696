"""Recognising values that name a person or an account, which no model should hold."""

import re
from collections.abc import Callable, Collection, Iterable
from typing import Any

from driftloop.encoding.dates import is_date

_EMAIL = re.compile(r"[^@\s]@[\w-]+(\.[\w-]+)*\.[^\W\d_]{2}")
# With a country's prefix, with a trunk prefix, or grouped as in North America.
_PHONE = re.compile(
    r"\+[1-9](?:[ .()-]{0,2}\d){7,14}|\(?0(?:[ ()-]{0,2}[1-9]|0[1-9])(?:[ .()-]{0,2}\d){7,12}"
    r"|(?:1[ .-]?)?(?:\(\d{3}\) ?|\d{3}[ .-])\d{3}[ .-]\d{4}(?: ?x\d+)?"
)
_PHONE_WORDS = {"phone", "telephone", "tel", "mobile", "msisdn", "fax"}
_SEPARATORS = re.compile(r"[ .()-]")
# One number in ten passes a card's check by chance, so a few values prove nothing.
_LEAST_SHARE = 1 / 3


def personal_kind(values: Iterable[Any], words: Collection[str]) -> str | None:
    """What many of a field's distinct values are, if that is personal. `words` make its name."""
    members = (each for value in values for each in (value if type(value) is list else [value]))
    texts = {str(each).strip() for each in members if each is not None}
    tests: dict[str, Callable[[str], object]] = {
        "e-mail addresses": _is_email,
        "card numbers": _is_card,
        "IBANs": _is_iban,
        "phone numbers": _is_phone if _PHONE_WORDS.isdisjoint(words) else _could_be_phone,
    }
    for kind, test in tests.items():
        if sum(bool(test(text)) for text in texts if len(text) < 256) > _LEAST_SHARE * len(texts):
            return kind
    return None


def _is_email(text: str) -> bool:
    """Alone, or after a name."""
    return len(text.split()) <= 4 and bool(_EMAIL.search(text))


def _is_card(text: str) -> bool:
    digits = re.sub("[ -]", "", text)
    if not re.fullmatch("[2-6][0-9]{12,18}", digits):
        return False
    # Luhn's check.
    doubled = (int(digit) * (1 + place % 2) for place, digit in enumerate(reversed(digits)))
    return sum(sum(divmod(each, 10)) for each in doubled) % 10 == 0


def _is_iban(text: str) -> bool:
    signs = text.replace(" ", "").upper()
    if not re.fullmatch("[A-Z]{2}[0-9]{2}[A-Z0-9]{11,30}", signs):
        return False
    return int("".join(str(int(sign, 36)) for sign in signs[4:] + signs[:4])) % 97 == 1


def _is_phone(text: str) -> bool:
    return bool(_PHONE.fullmatch(text)) and not is_date(text) and text.count(".") != 1


def _could_be_phone(text: str) -> bool:
    return bool(re.fullmatch(r"\+?[0-9]{7,15}(x[0-9]+)?", _SEPARATORS.sub("", text)))
