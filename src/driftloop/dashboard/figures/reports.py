"""The records of the metrics topic, as far as the dashboard uses them."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

Label = bool | int | float | str
_Three = tuple[float, float, float]
_Stratum = tuple[float, float, float, float, float]


class _Part(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, frozen=True)


class Estimate(_Part):
    value: float
    low: float
    high: float


class Estimates(_Part):
    accuracy: Estimate | None = None
    recent_accuracy: Estimate | None = None
    recall: dict[str, Estimate | None] = Field(default_factory=dict)
    precision: dict[str, Estimate | None] = Field(default_factory=dict)
    note: str | None = None
    labels: int | None = None
    recent_rows: int = 0
    strata: tuple[_Stratum, _Stratum, _Stratum] | None = None
    class_strata: dict[str, tuple[_Three, _Three, _Three]] = Field(default_factory=dict)


class Shift(_Part):
    """A feature whose latest rows differ from the earlier ones."""

    feature: str
    change: Literal["missing", "median", "share"]
    size: float
    before: float
    now: float
    category: str | None = None


class ModelStatus(_Part):
    mode: str | None = None
    volatility: float | None = None
    threshold: float | None = None


class _Report(_Part):
    time: float
    learner: str


class Status(_Report):
    """One partition or shard of one learner, about once a second."""

    type: Literal["status"]
    kind: str
    partition: int
    rows: int
    model_version: int
    budget: float
    requests: int
    answered: int
    expired: int
    open_requests: int
    label_delay: float | None
    dead_letters: int
    drifts: int
    model_bytes: int
    lag: int | None
    rows_per_second: float | None
    classes: list[Label]
    bounds: list[str]
    warnings: list[str]
    estimates: Estimates
    model: ModelStatus
    offsets: dict[str, int | None]
    shifted: list[Shift] = Field(default_factory=list)
    detours: dict[str, int] = Field(default_factory=dict)
    models: str = "per-partition"
    shards: int | None = None
    partitions: list[int] | None = None
    backfill: float | None = None
    champion: str | None = None
    promote: str = "manual"
    challengers: list[dict[str, Any]] = Field(default_factory=list)
    labels: dict[str, int] = Field(default_factory=dict)
    labels_stopped: bool | None = None
    misdated: int | None = None
    in_doubt: int | None = None
    trim_failing: bool | None = None

    @property
    def labels_scored(self) -> int:
        """Not those learned, since a shard also learns the labels of other shards' rows."""
        return self.model_version if self.estimates.labels is None else self.estimates.labels

    @property
    def inputs(self) -> list[int]:
        """The partitions of the instances topic that it covers."""
        return [self.partition] if self.partitions is None else self.partitions


class Heartbeat(_Report):
    """The last statuses of these idle partitions still hold."""

    type: Literal["heartbeat"]
    partitions: list[int]


class Score(_Report):
    """A learner's recent true accuracy. The dashboard writes these, to find them on restart."""

    type: Literal["score"] = "score"
    accuracy: float


class Event(_Report):
    type: Literal["drift", "switch", "restore", "warning", "promotion"]
    rows: int | None = None
    mode: str | None = None
    message: str | None = None
    model: str | None = None
    was: str | None = None
    by: str | None = None


Report = Status | Heartbeat | Score | Event
_ADAPTER: TypeAdapter[Report] = TypeAdapter(Annotated[Report, Field(discriminator="type")])
parse_report = _ADAPTER.validate_json
