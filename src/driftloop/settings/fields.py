"""Every setting, with its default and range."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, SecretStr, field_validator
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict

from driftloop.errors import SettingsError
from driftloop.labelling.policy import Policy
from driftloop.learners.spec import KINDS, LearnerSpec
from driftloop.loop.config import LoopConfig
from driftloop.reading.config import EventMapping
from driftloop.settings.tables import (
    Connection,
    Dashboard,
    InstanceFields,
    Label,
    LabelFields,
    Name,
    TopicNames,
)

Share = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=1)]
Positive = Annotated[float, Field(gt=0)]

_POLICY_SETTINGS = (
    "per_hour",
    "max_open",
    "window",
    "request_timeout",
    "label_timeout",
    "threshold",
)
_ADDRESS = re.compile(r"(?:[A-Za-z_]+://)?(\[[0-9A-Fa-f:.]+\]|[\w.-]+)(?::(\d{1,5}))?")


class Settings(BaseSettings):
    """Made directly, this holds only what it is given; `load_settings` adds the other sources."""

    model_config = SettingsConfigDict(
        env_prefix="DRIFTLOOP_",
        env_nested_delimiter="__",
        env_ignore_empty=True,
        enable_decoding=False,
        extra="forbid",
        frozen=True,
        hide_input_in_errors=True,
        allow_inf_nan=False,
    )

    bootstrap: str = "127.0.0.1:9092"
    pipeline: Name = "driftloop"
    partitions: Count = 1
    replication: Count | None = None

    learner: str | None = None
    name: Name | None = None
    budget: Share | None = None
    seed: Annotated[int, Field(ge=0)] = 0
    strategy: str | None = None
    options: dict[str, Any] = Field(default_factory=dict)

    per_hour: Positive | None = None
    max_open: Count | None = None
    window: Count | None = None
    request_timeout: Positive | None = None
    label_timeout: Positive | None = None
    early_label_timeout: Annotated[float, Field(ge=0)] = LoopConfig.early_label_timeout
    default_label: Label | None = None
    positive_label: Label | None = None
    threshold: Share | None = None

    batch_output: bool = False
    signing_key: SecretStr | None = None
    warm_start: Path | None = None
    replace_model: Path | None = None
    start_from: Literal["earliest", "latest"] = "earliest"
    accept_loss: bool = False
    commit_interval: Annotated[float, Field(ge=0)] = 0.02
    snapshot_interval: Positive = 60.0
    stall_timeout: Positive = 30.0
    health_host: str = "127.0.0.1"
    health_port: Annotated[int, Field(ge=0, le=65535)] | None = None

    topics: TopicNames = TopicNames()
    kafka: Connection = Connection()
    instances: InstanceFields = InstanceFields()
    labels: LabelFields = LabelFields()
    dashboard: Dashboard = Dashboard()

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return (init_settings,)

    @field_validator("bootstrap", mode="before")
    @classmethod
    def _as_hosts_and_ports(cls, value: object) -> str:
        parts = value if isinstance(value, list | tuple) else re.split("[,;]", str(value))
        addresses = []
        for part in parts or [""]:
            found = _ADDRESS.fullmatch(str(part).strip())
            if not found or not 0 < int(found[2] or 9092) < 65536:
                raise ValueError("give host:port, or several with commas between")
            addresses.append(f"{found[1]}:{found[2] or 9092}")
        return ",".join(addresses)

    @property
    def learner_name(self) -> str:
        """`name`, or else the learner's kind, as a topic's name can hold it."""
        return self.name or re.sub(r"[^A-Za-z0-9._-]", "-", self.learner_spec().kind)

    @property
    def learner_group(self) -> str:
        """The learner's consumer group, and the start of its transactional ids."""
        return f"{self.pipeline}.{self.learner_name}"

    @property
    def plain_signing_key(self) -> str | None:
        return self.signing_key.get_secret_value() if self.signing_key else None

    def replace(self, **changes: Any) -> Self:
        """A checked copy with some settings changed."""
        given = {name: getattr(self, name) for name in self.model_fields_set}
        return type(self)(**given | changes)

    def learner_spec(self) -> LearnerSpec:
        if self.learner is None:
            raise SettingsError(
                f"Choose a learner with --learner, or in driftloop.toml: {', '.join(KINDS)}."
            )
        return LearnerSpec(self.learner, self.budget, self.seed, self.strategy, self.options)

    def policy(self) -> Policy:
        limits = {name: getattr(self, name) for name in _POLICY_SETTINGS}
        given = {name: value for name, value in limits.items() if value is not None}
        return Policy(self.learner_spec().share, **given)

    def mapping(self) -> EventMapping:
        return EventMapping(
            id_field=self.instances.id,
            label_field=self.instances.label,
            features_field=self.instances.features,
            use=self.instances.use,
            ignore=self.instances.ignore,
            nominal=self.instances.nominal,
            numeric=self.instances.numeric,
            label_id_field=self.labels.id,
            label_value_field=self.labels.label,
            label_constant=self.labels.constant,
        )

    def loop_config(self) -> LoopConfig:
        return LoopConfig(
            name=self.learner_name,
            learner=self.learner_spec(),
            policy=self.policy(),
            mapping=self.mapping(),
            default_label=self.default_label,
            positive_label=self.positive_label,
            partitions=self.partitions,
            batch_output=self.batch_output,
            signing_key=self.plain_signing_key,
            early_label_timeout=self.early_label_timeout,
        )
