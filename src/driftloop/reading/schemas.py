"""What a reader needs of a Schema Registry. The reader itself does no I/O."""

from typing import NamedTuple, Protocol

from driftloop.errors import ClusterError

AVRO, PROTOBUF, JSON_SCHEMA = "avro", "protobuf", "json-schema"


class RegistryUnavailable(ClusterError):
    """The registry did not answer. That says nothing of the records, which must wait."""


class RegisteredSchema(NamedTuple):
    """A schema and all that it refers to, as `(name, source)`, each after those that it needs.

    The last is the schema itself. A source is JSON, or a serialised `FileDescriptorProto`.
    """

    format: str
    sources: tuple[tuple[str, bytes], ...]


class Schemas(Protocol):
    """Both methods raise `RegistryUnavailable` within seconds if they get no answer."""

    def fetch(self, schema_id: int) -> RegisteredSchema:
        """Raises `InvalidValue` if there is no such schema, or it cannot be used."""

    def register_predictions(self, avro_schema: str) -> int:
        """The id of the schema that predictions are written with."""
