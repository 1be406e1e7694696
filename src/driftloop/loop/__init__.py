"""Records in, records out: validation, encoding, one partition's state, and snapshots."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from driftloop.loop.core import Loop

__all__ = ["Loop"]


def __getattr__(name: str) -> Any:
    # Settings import `loop.config`, and must not wait for Numba.
    if name == "Loop":
        return import_module("driftloop.loop.core").Loop
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
