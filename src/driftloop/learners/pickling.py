"""Pickles that hold a model file, and name nothing internal. They outlast any change of code."""

import abc
from typing import Any

from driftloop.kernels.jit.state import Arrays
from driftloop.storage.container import MODEL_FILE, pack, unpack
from driftloop.storage.migrations.pickles import class_named, name_of


class Picklable(abc.ABC):
    @abc.abstractmethod
    def saved_parts(self) -> tuple[dict[str, Any], dict[str, Any], Arrays]:
        """The attributes that are pickled as they are, and a model file's document and arrays."""

    @abc.abstractmethod
    def resume(self, attributes: dict[str, Any], document: dict[str, Any], arrays: Arrays) -> None:
        """In place of the constructor, take back `saved_parts`, which are trusted."""

    def __reduce__(self) -> tuple[Any, ...]:
        attributes, document, arrays = self.saved_parts()
        named = name_of(type(self)) or type(self)
        return unpickled, (named, attributes, pack(MODEL_FILE, document, arrays))


def unpickled(named: str | type[Picklable], attributes: dict[str, Any], data: bytes) -> Any:
    made = object.__new__(class_named(named) if isinstance(named, str) else named)
    contents = unpack(MODEL_FILE, data)
    made.resume(attributes, contents.document, contents.arrays)
    return made


# Every pickle names it, so it has a name that does not depend on where it lives.
unpickled.__module__ = "driftloop"
