"""Schemas from a registry that speaks Confluent's API."""

from __future__ import annotations

import time
from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager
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
# A replica may hear of a new schema after its first records have arrived.
LAG_SECONDS = 10.0
# After a refusal, that schema is not asked for again so soon, and no other is waited for in vain.
REFUSAL_SECONDS = 30.0
MAX_REFERENCES = 500
# A larger id is far likelier to be other bytes that happen to start with a zero.
_LIKELY_IDS = range(2**24)
_MOST_REFUSALS = 10_000
_FORMATS = {None: AVRO, "AVRO": AVRO, "PROTOBUF": PROTOBUF, "JSON": JSON_SCHEMA}
_NO_SUCH_SCHEMA = 40403
_REMEDIES = {
    401: "Check username and password, or token, under [schema_registry].",
    403: "Check that its user may read schemas, and register that of Avro predictions.",
    404: "Check url under [schema_registry]: Apicurio's ends in /apis/ccompat/v6 or v7.",
    409: "The predictions topic has another schema, which driftloop's is not compatible with.",
}
_TLS_REMEDIES = {
    "CERTIFICATE_VERIFY_FAILED": " Set ca_file under [schema_registry].",
    "CERTIFICATE_REQUIRED": " Set certificate_file and key_file under [schema_registry].",
}


class _Missing(InvalidValue):
    """Perhaps only for now."""


class SchemaRegistry:
    """It connects at its first use, and asks for each schema once.

    Args:
        url: One address, or those of several replicas with commas between.
        options: For Confluent's client.
        inputs: The topics of instances and of labels.
    """

    def __init__(
        self,
        url: str,
        options: Mapping[str, Any] | None = None,
        inputs: tuple[str, str] = ("", ""),
        predictions: str = "",
    ) -> None:
        self.url, self._options, self._inputs = url, dict(options or {}), inputs
        self._predictions_subject = f"{predictions}-value"
        self._clients: dict[int, Any] = {}
        self._schemas: dict[int | str, RegisteredSchema] = {}
        self._subjects: dict[int | str, list[str]] = {}
        self._refusals: dict[int | str, tuple[str, float]] = {}
        self._patient_from = 0.0

    def fetch(self, schema_id: int | str) -> RegisteredSchema:
        if schema_id in self._schemas:
            return self._schemas[schema_id]
        if isinstance(schema_id, int) and not 0 < schema_id < 2**31:
            raise InvalidValue("The record is not JSON, and does not name a schema.")
        reason, until = self._refusals.get(schema_id, ("", 0.0))
        if time.monotonic() >= until:
            try:
                return self._schemas.setdefault(schema_id, self._wait_for(schema_id))
            except InvalidValue as error:
                reason = str(error)
            if len(self._refusals) >= _MOST_REFUSALS:
                self._refusals = {}
            self._refusals[schema_id] = reason, time.monotonic() + REFUSAL_SECONDS
        raise InvalidValue(reason)

    def is_for_keys(self, schema_id: int | str, of_label: bool) -> bool | None:
        if schema_id not in self._subjects:
            # Listing subjects may be forbidden, or unknown to the registry.
            with self._asking(f"for the subjects of schema {schema_id}", harmless=(403, 404)):
                versions = self._client().get_schema_versions(schema_id)
                self._subjects[schema_id] = [each.subject for each in versions]
        subjects = self._subjects.setdefault(schema_id, [])
        # A mirrored topic has a prefix.
        if any(f".{self._inputs[of_label]}-key".endswith(f".{each}") for each in subjects):
            return True
        return False if subjects and all(s.endswith(("-key", "-value")) for s in subjects) else None

    def register_predictions(self, avro_schema: str) -> int:
        from confluent_kafka.schema_registry import Schema

        with self._asking(f"to register {self._predictions_subject}"):
            schema = Schema(avro_schema, "AVRO")
            return int(self._client().register_schema(self._predictions_subject, schema))

    def check(self) -> None:
        """Raises `RegistryUnavailable` unless it can be reached and takes the credentials."""
        with self._asking("for its schema types"):
            self._client().get_schema_types()

    def _wait_for(self, schema_id: int | str) -> RegisteredSchema:
        """Asks each replica in turn."""
        started, attempt = time.monotonic(), 0
        likely = isinstance(schema_id, str) or schema_id in _LIKELY_IDS
        patient = likely and schema_id not in self._refusals and started >= self._patient_from
        while True:
            try:
                return self._download(schema_id, self._client(attempt))
            except _Missing:
                if not patient:
                    raise
                if time.monotonic() - started >= LAG_SECONDS:
                    self._patient_from = time.monotonic() + REFUSAL_SECONDS
                    raise
            time.sleep(min(0.1 * 2**attempt, 1.0))
            attempt += 1

    def _download(self, schema_id: int | str, client: Any) -> RegisteredSchema:
        schema, by_guid = None, isinstance(schema_id, str)
        # An older registry has no route for GUIDs, and so says 404 as one at a wrong address does.
        with self._asking(f"for schema {schema_id}", [404 if by_guid else _NO_SUCH_SCHEMA]):
            schema = (client.get_schema_by_guid if by_guid else client.get_schema)(schema_id)
        if schema is None:
            if by_guid:
                self.check()
            raise _Missing(
                f"The record names schema {schema_id}, which the registry does not have. "
                "Check that [schema_registry] url is the registry that producers use."
            )
        sources = dict(self._references(schema, schema_id, client, set()))
        sources[f"schema-{schema_id}"] = schema.schema_str
        kind = _FORMATS.get(schema.schema_type)
        if kind is None:
            raise InvalidValue(f"Schema {schema_id} is not Avro, Protobuf or JSON Schema.")
        if kind == PROTOBUF:
            from driftloop.reading.protoc import compile_files

            return RegisteredSchema(kind, compile_files(sources))
        return RegisteredSchema(kind, tuple((n, text.encode()) for n, text in sources.items()))

    def _references(
        self, schema: Any, schema_id: int | str, client: Any, met: set[str]
    ) -> Iterator[tuple[str, str]]:
        for each in schema.references or ():
            if each.name in met or len(met) >= MAX_REFERENCES:
                continue
            met.add(each.name)
            found, what = None, f"{each.name} (version {each.version} of {each.subject})"
            with self._asking(f"for {what}", harmless=[404]):
                found = client.get_version(each.subject, each.version, True).schema
            if found is None:
                raise _Missing(
                    f"Schema {schema_id} refers to {what:.300}, which the registry does not have. "
                    "Register it again, and send the record again."
                )
            yield from self._references(found, schema_id, client, met)
            yield each.name, found.schema_str

    def _client(self, attempt: int = 0) -> Any:
        from confluent_kafka.schema_registry import SchemaRegistryClient

        urls = self.url.split(",")
        if (first := attempt % len(urls)) not in self._clients:
            # Whoever waits does the retrying, and can be interrupted.
            own = {"url": ",".join(urls[first:] + urls[:first]), "max.retries": 0}
            try:
                options = self._options | own | {"timeout": TIMEOUT_SECONDS}
                self._clients[first] = SchemaRegistryClient(options)
            except OSError as error:
                raise SettingsError(
                    f"Cannot load the certificates in [schema_registry]: {error}. "
                    "They must be PEM files, and an encrypted key needs key_password."
                ) from None
        return self._clients[first]

    @contextmanager
    def _asking(self, what: str, harmless: Container[int] = ()) -> Iterator[None]:
        """An answer whose status or error code is `harmless` only ends the block."""
        from confluent_kafka.schema_registry.error import SchemaRegistryError

        failed = f"The Schema Registry at {self.url} was asked {what}, and"
        try:
            yield
        except SchemaRegistryError as error:
            status = error.http_status_code
            if status not in harmless and error.error_code not in harmless:
                # The answer's body is left out: a proxy's may repeat the request's credentials.
                remedy = _REMEDIES.get(status, "")
                raise RegistryUnavailable(f"{failed} answered {status}. {remedy}".strip()) from None
        except SettingsError:
            raise
        except Exception as error:
            remedy = "".join(text for sign, text in _TLS_REMEDIES.items() if sign in str(error))
            cause = f"{type(error).__name__}: {str(error).partition('Bearer')[0]:.200}"
            raise RegistryUnavailable(f"{failed} did not answer ({cause}).{remedy}") from None
