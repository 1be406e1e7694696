"""Showing users' text in a terminal."""

import re

_CONTROL_CHARACTERS = re.compile("[\x00-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """One line that cannot steer the terminal, and is still the same JSON if it was JSON."""
    return _CONTROL_CHARACTERS.sub(_escape, text)


def _escape(found: re.Match[str]) -> str:
    return " " if found[0] in "\t\r\n" else f"\\u{ord(found[0]):04x}"
