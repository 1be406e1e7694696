"""The records of the metrics topic, as far as the dashboard uses them."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

Label = bool | int | float | str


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


class ModelStatus(_Part):
    mode: str | None = None
    volatility: float | None = None
    threshold: float | None = None


class _Report(_Part):
    time: float
    learner: str


class Status(_Report):
    """One partition of one learner, about once a second."""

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


class Score(_Report):
    """A learner's recent true accuracy. The dashboard writes these, to find them on restart."""

    type: Literal["score"] = "score"
    accuracy: float


class Event(_Report):
    type: Literal["drift", "switch", "restore", "warning"]
    rows: int | None = None
    mode: str | None = None
    message: str | None = None


_ADAPTER: TypeAdapter[Status | Score | Event] = TypeAdapter(
    Annotated[Status | Score | Event, Field(discriminator="type")]
)
parse_report = _ADAPTER.validate_json
