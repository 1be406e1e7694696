"""An estimator under an engine, kept in step with its encoders."""

from driftloop.encoding.columns import Label
from driftloop.errors import InvalidValue, SettingsError, StateError
from driftloop.labelling.engine import Engine
from driftloop.learners.base import Estimator
from driftloop.loop.config import LoopConfig
from driftloop.loop.outputs import Outbox
from driftloop.reading.mapping import Reader


class Learner:
    """The encoders may run ahead of the engine; `declare` lets it catch up."""

    def __init__(
        self, estimator: Estimator, config: LoopConfig, reader: Reader, outbox: Outbox
    ) -> None:
        self.estimator, self.features, self.classes = (
            estimator,
            estimator.features,
            estimator.classes,
        )
        self.engine = Engine(estimator.model, config.policy, config.learner.seed)
        self._config, self._outbox = config, outbox
        self._fix_types(reader.names(config.mapping.nominal), reader.names(config.mapping.numeric))
        self.revision, self._n_classes = -1, -1
        self.declare()

    @property
    def oldest_recent(self) -> int:
        """The number of the oldest row in the join window."""
        return self.engine.rows_seen - self.engine.ledger.recent.used()

    def adopt_default_label(self) -> None:
        """Make the default label a class. Comes after restoring, which needs the saved classes."""
        if self._config.default_label is not None:
            try:
                self.engine.default_label = self.code(self._config.default_label)
            except InvalidValue as error:
                raise SettingsError(f"default_label cannot be used. {error}") from None

    def release_rows(self) -> None:
        self.features.release(self.engine.held_rows)

    def code(self, label: Label) -> int:
        """A label's class, which is declared if it is new."""
        code = self.classes.code(label)
        self.declare()
        return code

    def declare(self) -> None:
        self.estimator.declare(self.engine)
        if len(self.classes) != self._n_classes:
            self._outbox.name_classes(self.classes)
            self.engine.threshold_class = self.classes.known(self._config.positive_label)
        self.revision, self._n_classes = self.features.revision, len(self.classes)

    def _fix_types(self, nominal: list[str], numeric: list[str]) -> None:
        features = self.features
        for name in (*nominal, *numeric):
            if name in features.columns and (name in features.categories) != (name in nominal):
                was, now = ("numeric", "nominal") if name in nominal else ("nominal", "numeric")
                raise StateError(
                    f"The saved model has learned {name!r} as {was}, but it is now declared "
                    f"{now}. Remove the declaration, or start a new model under another --name."
                )
        features.nominal = features.nominal.difference(numeric).union(nominal)
        features.numeric = features.numeric.difference(nominal).union(numeric)
