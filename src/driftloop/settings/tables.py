"""The tables of `driftloop.toml`."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    FilePath,
    SecretStr,
    field_validator,
    model_validator,
)

# driftloop relies on its own values of these, which differ from client to client.
RESERVED_PROPERTIES = frozenset(
    {
        "acks",
        "auto.offset.reset",
        "bootstrap.servers",
        "delivery.report.only.error",
        "enable.auto.commit",
        "enable.idempotence",
        "enable.partition.eof",
        "group.id",
        "isolation.level",
        "metadata.broker.list",
        "partition.assignment.strategy",
        "request.required.acks",
        "transactional.id",
    }
)


def _check_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", name) or name in (".", ".."):
        raise ValueError("Kafka's names take up to 249 letters, digits, '.', '_' and '-'")
    return name


def _split_commas(value: object) -> object:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return value


def _check_label(value: object) -> object:
    if not isinstance(value, str | int):
        raise ValueError("a label is a string, an integer or a boolean")
    return value


Name = Annotated[str, AfterValidator(_check_name)]
Label = Annotated[bool | int | str, BeforeValidator(_check_label)]
FieldPath = Annotated[str, Field(min_length=1)]
FieldPaths = Annotated[tuple[FieldPath, ...], BeforeValidator(_split_commas)]


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)


class TopicNames(Table):
    """Topics to use in place of `<pipeline>.<role>`."""

    instances: Name | None = None
    predictions: Name | None = None
    label_requests: Name | None = None
    labels: Name | None = None
    dead_letters: Name | None = None
    metrics: Name | None = None
    truth: Name | None = None


class InstanceFields(Table):
    """Where things are in an event on the instances topic."""

    id: FieldPath = "id"
    label: FieldPath = "label"
    features: FieldPath | None = None
    use: FieldPaths = ()
    ignore: FieldPaths = ()
    nominal: FieldPaths = ()
    numeric: FieldPaths = ()

    @property
    def describes_own_format(self) -> bool:
        """Whether events look as driftloop writes them: `id`, `features` and `label`."""
        features = self.features or ("." if self.use or self.ignore else "features")
        return (self.id, features, self.label) == ("id", "features", "label")


class LabelFields(Table):
    """Where things are in an event on the labels topic."""

    id: FieldPath | None = None
    label: FieldPath | None = None
    constant: Label | None = None

    @model_validator(mode="after")
    def _one_source_of_the_label(self) -> Self:
        if self.label is not None and self.constant is not None:
            raise ValueError("set label or constant, not both")
        return self


class Connection(Table):
    """How every client proves itself to the cluster, and checks it."""

    tls: bool | None = None
    ca_file: FilePath | None = None
    certificate_file: FilePath | None = None
    key_file: FilePath | None = None
    key_password: SecretStr | None = None
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] | None = None
    username: str | None = None
    password: SecretStr | None = None
    properties: dict[str, SecretStr] = Field(default_factory=dict)

    @property
    def uses_tls(self) -> bool:
        """A password never travels in the clear unless `tls = false` says so."""
        if self.tls is not None:
            return self.tls
        return bool(self.ca_file or self.certificate_file or self.sasl_mechanism)

    @field_validator("sasl_mechanism", mode="before")
    @classmethod
    def _in_capitals(cls, value: object) -> object:
        return value.upper() if isinstance(value, str) else value

    @field_validator("properties", mode="before")
    @classmethod
    def _as_librdkafka_writes_them(cls, value: object) -> object:
        if not isinstance(value, Mapping):
            return value
        properties = dict(_flatten(value))
        if reserved := sorted(RESERVED_PROPERTIES & properties.keys()):
            raise ValueError(f"driftloop sets {', '.join(reserved)} itself; leave that out")
        return properties

    @model_validator(mode="after")
    def _complete(self) -> Self:
        for group in ("sasl_mechanism", "username", "password"), ("certificate_file", "key_file"):
            missing = [name for name in group if getattr(self, name) is None]
            if 0 < len(missing) < len(group):
                raise ValueError(f"{', '.join(group)} go together; add {' and '.join(missing)}")
        if self.tls is False and (self.ca_file or self.certificate_file):
            raise ValueError("certificates are given but tls is false; remove one or the other")
        return self


def _flatten(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, object]]:
    """TOML reads an unquoted `linger.ms` as nested tables, and a variable cannot hold a dot."""
    for key, value in table.items():
        name = prefix + (key if key == "log_level" else key.replace("_", "."))
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{name}.")
        elif isinstance(value, int | float):
            yield name, str(value).lower()
        else:
            yield name, value


class Dashboard(Table):
    """Where `driftloop dashboard` listens, and what it shows."""

    pipelines: Annotated[tuple[Name, ...], BeforeValidator(_split_commas)] = ()
    host: str = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65535)] = 8050
    url: str | None = None
    token: SecretStr | None = None
    token_file: Path | None = None
