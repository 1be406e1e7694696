"""What a loop is told once, at its start. Importing this loads nothing heavy."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from driftloop.errors import SettingsError
from driftloop.reading.config import EventMapping

if TYPE_CHECKING:
    from driftloop.encoding.columns import Label
    from driftloop.labelling.policy import Policy
    from driftloop.learners.spec import LearnerSpec
    from driftloop.reading.schemas import Schemas


@dataclass(frozen=True)
class LoopConfig:
    """The settings of one learner, the same for each of its partitions.

    Attributes:
        name: The `learner` of its records.
        default_label: What a row is taken to be when `policy.label_timeout` passes unlabelled.
        positive_label: The class to which `policy.threshold` applies.
        signing_key: Authenticates stored state; needed for users' river models, which pickle.
        early_label_timeout: Seconds for which a label waits for its row.
        shared: The loops are shards of one model, and tell each other their examples.
        schemas: The registry that framed records are read by. It is never stored.
    """

    name: str
    learner: LearnerSpec
    policy: Policy
    mapping: EventMapping = field(default_factory=EventMapping)
    default_label: Label | None = None
    positive_label: Label | None = None
    partitions: int = 1
    batch_output: bool = False
    signing_key: str | bytes | None = field(default=None, repr=False)
    early_label_timeout: float = 20.0
    shared: bool = False
    schemas: Schemas | None = field(default=None, compare=False, repr=False)

    @property
    def runs_users_code(self) -> bool:
        """Which may have changed since the state was saved, or may not repeat itself."""
        mapping = self.mapping
        functions = mapping.decode, mapping.transform, mapping.label_decode, mapping.label_transform
        return self.learner.needs_pickle or any(functions)

    def __post_init__(self) -> None:
        if not 0 < len(self.name) <= 200:
            raise SettingsError("A learner's name must have 1 to 200 characters.")
        if self.partitions < 1:
            raise SettingsError(f"partitions is {self.partitions}. It must be at least 1.")
        if not self.early_label_timeout >= 0:
            raise SettingsError("early_label_timeout must be 0 or more seconds.")
        if self.default_label is not None and self.policy.label_timeout is None:
            raise SettingsError(
                "default_label needs label_timeout: the seconds after which a row with no label "
                "takes the default."
            )
        if self.policy.threshold is not None and self.positive_label is None:
            raise SettingsError("threshold needs positive_label: the class that it applies to.")
        if self.learner.strategy == "top" and self.positive_label is None:
            raise SettingsError("--strategy top needs --positive-label: the class to look for.")
