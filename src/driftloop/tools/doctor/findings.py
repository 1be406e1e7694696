"""What a check has to say."""

from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from driftloop.errors import DriftloopError


class Finding(NamedTuple):
    level: Literal["ok", "warning", "problem"]
    subject: str
    message: str


def attempt(subject: str, check: Callable[[], Iterator[Finding]]) -> Iterator[Finding]:
    """A check that fails is a finding, and the others still run."""
    try:
        yield from check()
    except DriftloopError as error:
        yield Finding("problem", subject, str(error))
