"""The settings within a snapshot, and which changes to them its state survives."""

from dataclasses import asdict, replace
from typing import Any

from driftloop.errors import StateError
from driftloop.labelling.policy import Policy
from driftloop.loop.challengers.saving import continued, saved_specs
from driftloop.loop.config import LoopConfig
from driftloop.reading.config import EventMapping
from driftloop.storage import saved_model
from driftloop.storage.container import SNAPSHOT, Contents, SigningKey, checking, unpack

_KEPT_APART = ("learner", "challengers", "signing_key", "schemas")
_START_ANEW = "start a new model under another --name"


def describe_config(config: LoopConfig) -> dict[str, Any]:
    """All but the models, which have their own parts, the secret and the registry."""
    fields = asdict(replace(config, schemas=None))
    return {k: v for k, v in fields.items() if k not in _KEPT_APART}


def saved_config(contents: Contents, signing_key: SigningKey) -> LoopConfig:
    fields = contents.document["config"]
    parts = saved_specs(contents, saved_model.saved_spec(contents, signing_key)) | {
        "policy": Policy(**fields["policy"]),
        "mapping": EventMapping.stored(fields["mapping"]),
        "signing_key": signing_key,
        "schemas": None,
    }
    return LoopConfig(**fields | parts)


def stored_config(data: bytes, signing_key: SigningKey = None) -> LoopConfig:
    """The settings that a snapshot was made with."""
    contents = unpack(SNAPSHOT, data)
    with checking(SNAPSHOT):
        return saved_config(contents, signing_key)


def continuing(saved: LoopConfig, wanted: LoopConfig) -> LoopConfig:
    config = continued(saved, wanted, _START_ANEW)
    if saved.learner.seed != wanted.learner.seed:
        raise StateError(
            f"The saved model was made with `--seed {saved.learner.seed}`, not "
            f"`--seed {wanted.learner.seed}`. Give that seed, or {_START_ANEW}."
        )
    return config.with_private_key(saved.mapping.private_key)
