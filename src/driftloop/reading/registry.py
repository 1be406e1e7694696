"""Schemas from a registry that speaks Confluent's API."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from driftloop.errors import InvalidValue, SettingsError
from driftloop.reading.schemas import (
    AVRO,
    JSON_SCHEMA,
    PROTOBUF,
    RegisteredSchema,
    RegistryUnavailable,
)

TIMEOUT_SECONDS = 5.0
MAX_REFERENCES = 500
_FORMATS = {None: AVRO, "AVRO": AVRO, "PROTOBUF": PROTOBUF, "JSON": JSON_SCHEMA}
_NO_SUCH_SCHEMA = 40403
_REMEDIES = {
    401: "Check username and password under [schema_registry].",
    403: "Check that its user may read schemas, and register that of Avro predictions.",
    404: "Check url under [schema_registry]: Apicurio's ends in /apis/ccompat/v6 or v7.",
    409: "The predictions topic has another schema, which driftloop's is not compatible with.",
}


@dataclass(frozen=True)
class SchemaRegistry:
    """It connects at its first use, and asks for each schema once."""

    url: str
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    ca_file: Path | None = None
    predictions_subject: str = ""
    _schemas: dict[int, RegisteredSchema] = field(default_factory=dict, repr=False, compare=False)

    def fetch(self, schema_id: int) -> RegisteredSchema:
        if schema_id not in self._schemas:
            self._schemas[schema_id] = self._download(schema_id)
        return self._schemas[schema_id]

    def register_predictions(self, avro_schema: str) -> int:
        from confluent_kafka.schema_registry import Schema

        with self._asking(f"to register {self.predictions_subject}"):
            schema = Schema(avro_schema, "AVRO")
            return int(self._client.register_schema(self.predictions_subject, schema))

    def check(self) -> None:
        """Raises `RegistryUnavailable` unless it can be reached and takes the credentials."""
        with self._asking("for its schema types"):
            self._client.get_schema_types()

    def _download(self, schema_id: int) -> RegisteredSchema:
        sources: dict[str, str] = {}
        with self._asking(f"for schema {schema_id}", schema_id):
            schema = self._client.get_schema(schema_id)
            self._add_references(schema, sources, set())
        sources[f"schema-{schema_id}"] = schema.schema_str
        kind = _FORMATS.get(schema.schema_type)
        if kind is None:
            raise InvalidValue(f"Schema {schema_id} is not Avro, Protobuf or JSON Schema.")
        if kind == PROTOBUF:
            from driftloop.reading.protoc import compile_files

            return RegisteredSchema(kind, compile_files(sources))
        return RegisteredSchema(kind, tuple((n, text.encode()) for n, text in sources.items()))

    def _add_references(self, schema: Any, sources: dict[str, str], met: set[str]) -> None:
        for reference in schema.references or ():
            if reference.name not in met and len(met) < MAX_REFERENCES:
                met.add(reference.name)
                found = self._client.get_version(reference.subject, reference.version, True).schema
                self._add_references(found, sources, met)
                sources[reference.name] = found.schema_str

    @cached_property
    def _client(self) -> Any:
        from confluent_kafka.schema_registry import SchemaRegistryClient

        # Whoever waits does the retrying, and can be interrupted.
        options: dict[str, Any] = {"url": self.url, "timeout": TIMEOUT_SECONDS, "max.retries": 0}
        if self.username:
            options["basic.auth.user.info"] = f"{self.username}:{self.password}"
        if self.ca_file:
            options["ssl.ca.location"] = str(self.ca_file)
        try:
            return SchemaRegistryClient(options)
        except OSError as error:
            raise SettingsError(
                f"Cannot load {self.ca_file} as PEM certificates: {error}"
            ) from None

    @contextmanager
    def _asking(self, what: str, schema_id: int | None = None) -> Iterator[None]:
        from confluent_kafka.schema_registry.error import SchemaRegistryError

        failed = f"The Schema Registry at {self.url} was asked {what}, and"
        try:
            yield
        except SchemaRegistryError as error:
            status = error.http_status_code
            if schema_id is not None and error.error_code == _NO_SUCH_SCHEMA:
                raise InvalidValue(
                    f"The record names schema {schema_id}, which the registry does not have. "
                    "Check that [schema_registry] url is the registry that producers use."
                ) from None
            # The answer's body is left out: a proxy's may repeat the request's credentials.
            remedy = _REMEDIES.get(status, "")
            raise RegistryUnavailable(f"{failed} answered {status}. {remedy}".strip()) from None
        except SettingsError:
            raise
        except Exception as error:
            untrusted = "CERTIFICATE_VERIFY_FAILED" in str(error)
            remedy = " Set ca_file under [schema_registry]." if untrusted else ""
            cause = f"{type(error).__name__}: {error!s:.200}"
            raise RegistryUnavailable(f"{failed} did not answer ({cause}).{remedy}") from None
