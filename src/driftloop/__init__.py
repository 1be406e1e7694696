"""Classify Kafka streams when labels are scarce, late and expensive, and the data drifts.

The names in `__all__` are public. Everything else in the package is internal, and may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from driftloop.errors import DriftloopError
    from driftloop.evaluation.api import evaluate
    from driftloop.labelling.active import ActiveLearner
    from driftloop.learners.committee import Committee
    from driftloop.learners.history import EntityHistory
    from driftloop.learners.onpeal import OnPEAL
    from driftloop.learners.reasons import explain
    from driftloop.learners.trees import HoeffdingAdaptiveTree, HoeffdingTree
    from driftloop.learners.vacs import VACS
    from driftloop.settings import load_settings
    from driftloop.storage.disk import load_model
    from driftloop.storage.pickles import load_pickle
    from driftloop.streaming.oracle.agent import attach_oracle, attach_truth_oracle
    from driftloop.streaming.runtime.runner import run_app
    from driftloop.streaming.worker.agent import attach_learner, create_app
    from driftloop.tools.replay.producer import replay

__all__ = [
    "VACS",
    "ActiveLearner",
    "Committee",
    "DriftloopError",
    "EntityHistory",
    "HoeffdingAdaptiveTree",
    "HoeffdingTree",
    "OnPEAL",
    "attach_learner",
    "attach_oracle",
    "attach_truth_oracle",
    "create_app",
    "evaluate",
    "explain",
    "load_model",
    "load_pickle",
    "load_settings",
    "replay",
    "run_app",
]

# Imported on first use: Numba, river and Faust take seconds, which a producer should not pay.
_HOMES = {
    "ActiveLearner": "labelling.active",
    "Committee": "learners.committee",
    "DriftloopError": "errors",
    "EntityHistory": "learners.history",
    "HoeffdingAdaptiveTree": "learners.trees",
    "HoeffdingTree": "learners.trees",
    "OnPEAL": "learners.onpeal",
    "VACS": "learners.vacs",
    "attach_learner": "streaming.worker.agent",
    "attach_oracle": "streaming.oracle.agent",
    "attach_truth_oracle": "streaming.oracle.agent",
    "create_app": "streaming.worker.agent",
    "evaluate": "evaluation.api",
    "explain": "learners.reasons",
    "load_model": "storage.disk",
    "load_pickle": "storage.pickles",
    "load_settings": "settings",
    "replay": "tools.replay.producer",
    "run_app": "streaming.runtime.runner",
    "unpickled": "learners.pickling",  # Named by pickles alone.
}


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'driftloop' has no attribute {name!r}")
        return getattr(import_module(f"driftloop.{_HOMES[name]}"), name)
