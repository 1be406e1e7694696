"""Taking over a partition: fence its last owner, restore its loop, and find where to read on."""

import logging
import secrets
import time
from dataclasses import dataclass

from driftloop.errors import StateError
from driftloop.loop import Loop
from driftloop.streaming.kafka.catalog import Catalog
from driftloop.streaming.kafka.reader import Source
from driftloop.streaming.kafka.transaction import Outgoing, Transactions
from driftloop.streaming.runtime.pulse import Pulse
from driftloop.streaming.state.build import this_build
from driftloop.streaming.state.journal import CLAIM
from driftloop.streaming.state.recovery import Recovered, Recovery
from driftloop.streaming.state.snapshots import Snapshots
from driftloop.streaming.worker.inputs import PartitionInputs
from driftloop.streaming.worker.learner import Deployment

logger = logging.getLogger(__name__)


@dataclass
class Takeover:
    learner: Deployment
    source: Source
    catalog: Catalog
    transactions: Transactions
    inputs: PartitionInputs
    pulse: Pulse

    def run(self) -> tuple[Recovered, Snapshots]:
        settings, started = self.learner.settings, time.monotonic()
        recovered = self._recover()
        seconds = time.monotonic() - started
        # The journal cannot lead to a model that was changed here, so a snapshot must.
        changed = recovered is None or recovered.build != this_build()
        if recovered is None:
            recovered = self._begin()
        changed |= self._adopt_settings(recovered)
        changed |= self._resume_input(recovered)
        changed |= self._replace_model(recovered)
        snapshots = Snapshots(settings, self.source, self.transactions, self.catalog, recovered)
        if changed or recovered.warnings:
            snapshots.write(recovered.loop, self.inputs.positions, follows_journal=False)
        elif recovered.entries:
            # Or else each crash would leave the next recovery more to do.
            snapshots.write(recovered.loop, self.inputs.positions)
        logger.info(
            "%s: recovery ends at %d rows, model version %d (%d journal entries, %.2f s)",
            *(self._title, recovered.loop.rows, recovered.loop.model_version),
            *(recovered.entries, seconds),
        )
        return recovered, snapshots

    @property
    def _title(self) -> str:
        return f"{self.learner.settings.learner_group}[{self.source[1]}]"

    def _recover(self) -> Recovered | None:
        self.pulse.check_owned()
        logger.info("%s: recovery begins", self._title)
        claim = secrets.token_hex(16).encode()
        self.transactions.commit([Outgoing(*self.source, [(CLAIM, claim)])])
        recovery = Recovery(self.learner.settings, self.catalog, self.source, self.pulse)
        return recovery.rebuild(recovery.read_history(claim))

    def _begin(self) -> Recovered:
        replacement = self.learner.replacement
        offsets = self.inputs.first_offsets(self.learner.settings.start_from == "latest")
        logger.info("%s: no saved state, so a new model begins", self._title)
        loop = self.learner.new_loop(self.source[1])
        return Recovered(loop, offsets, replacement.identity if replacement else None)

    def _adopt_settings(self, recovered: Recovered) -> bool:
        """The journal is replayed under the old settings; only then do the new ones apply."""
        config = self.learner.config
        if recovered.loop.config == config:
            return False
        recovered.loop = Loop.restore(recovered.loop.snapshot(), config, self.source[1])
        return True

    def _resume_input(self, recovered: Recovered) -> bool:
        losses = "; ".join(recovered.losses + self.inputs.start(recovered.offsets))
        if losses and not self.learner.settings.accept_loss:
            raise StateError(
                f"Cannot go on exactly: {losses}. To keep the model and go on from the records "
                "that are left, start once with --accept-loss."
            )
        if losses:
            recovered.warnings.append(f"Went on although {losses}.")
        return bool(losses)

    def _replace_model(self, recovered: Recovered) -> bool:
        model = self.learner.replacement
        if model is None:
            return False
        if model.identity == recovered.replacement:
            logger.info("%s: %s is applied already", self._title, model.identity)
            return False
        recovered.loop.replace_model(model.data)
        recovered.replacement = model.identity
        recovered.warnings.append(f"The model was replaced by {model.identity}.")
        return True
