"""What a reader needs of a Schema Registry, and what it has learned from one."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from driftloop.errors import ClusterError, InvalidValue

if TYPE_CHECKING:
    from driftloop.encoding.schema import Schema

AVRO, PROTOBUF, JSON_SCHEMA = "avro", "protobuf", "json-schema"
# Both must fit in one record of the journal.
_MOST_REMEMBERED = 5000
_MOST_REFUSALS_NOTED = 500

Notes = dict[str, Any]


class RegistryUnavailable(ClusterError):
    """The registry did not answer. That says nothing of the records, which must wait."""


class RegisteredSchema(NamedTuple):
    """A schema and all that it refers to, as `(name, source)`, each after those that it needs.

    The last is the schema itself. A source is JSON, or a serialised `FileDescriptorProto`.
    """

    format: str
    sources: tuple[tuple[str, bytes], ...]


class Schemas(Protocol):
    """Each method raises `RegistryUnavailable` within seconds if it gets no answer."""

    def fetch(self, schema_id: int | str) -> RegisteredSchema:
        """By id or GUID. Raises `InvalidValue` if there is no such schema, or it cannot be used."""

    def is_for_keys(self, schema_id: int | str, of_label: bool) -> bool | None:
        """Whether its subjects say that it is for that topic's keys; None if they do not say."""

    def register_predictions(self, avro_schema: str) -> int:
        """The id of the schema that predictions are written with."""


class KnownSchemas:
    """All that decides how a framed record is read, beyond its bytes and the settings.

    Attributes:
        memory: The fields' first names, and the keys' formats.
        refused: Why each schema could not be had, by its id.
    """

    def __init__(self, registry: Schemas | None) -> None:
        self.registry = registry
        self.memory: dict[str, dict[str, str]] = {}
        self._model: Schema | None = None
        self.refused: dict[str, str] = {}
        self.revision = self._noted_revision = 0
        self._in_step = False

    def keep_with(self, model: "Schema") -> None:
        """Before any record: remember in a model's encoder, and so in its snapshots and files."""
        self._model, self.memory = model, model.schema_memory

    @property
    def features(self) -> Sequence[str]:
        return () if self._model is None else self._model.met

    def fetch(self, schema_id: int | str) -> RegisteredSchema:
        if self.registry is None:
            raise InvalidValue(
                "The record is not JSON, and starts as those written for a Schema Registry do. "
                "Set url under [schema_registry] in driftloop.toml."
            )
        if str(schema_id) not in self.refused:
            try:
                return self.registry.fetch(schema_id)
            except InvalidValue as error:
                self.refused[str(schema_id)] = str(error)
        raise InvalidValue(self.refused[str(schema_id)])

    def forget_refusals(self) -> None:
        """A schema that was missing may have been registered since."""
        if not self._in_step:
            self.refused = {}

    def remember(self, key: str, facts: dict[str, str]) -> None:
        has_room = sum(map(len, self.memory.values())) + len(facts) <= _MOST_REMEMBERED
        if has_room and self.memory.get(key, {}) != facts:
            self.memory[key] = facts
            self.revision += 1

    @contextmanager
    def step(self, earlier: Notes | None = None) -> Iterator[Notes]:
        """Gives notes for the journal. With those as `earlier`, the same records read the same.

        Without them they might not: a registry's answers change, and a worker reads ahead.
        """
        earlier = earlier or {}
        for key, facts in earlier.get("memory", {}).items():
            self.remember(key, facts)
        changed = self.revision != self._noted_revision
        notes: Notes = {"memory": copy.deepcopy(self.memory)} if changed else {}
        self._noted_revision = self.revision
        self.refused, self._in_step = dict(earlier.get("refused", {})), True
        try:
            yield notes
        finally:
            self._in_step = False
        if self.refused:
            notes["refused"] = dict(list(self.refused.items())[:_MOST_REFUSALS_NOTED])
