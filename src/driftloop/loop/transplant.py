"""Puts another model under a loop's rows and requests, which the model may number differently."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from driftloop.encoding.classes import MAX_CLASSES
from driftloop.encoding.transfer import admit_all, reencoded
from driftloop.errors import InvalidValue, StateError
from driftloop.kernels.labelling.cells import packed
from driftloop.loop.history.enricher import carried_over
from driftloop.loop.learner import Learner
from driftloop.storage import saved_model
from driftloop.storage.container import Contents
from driftloop.storage.model_file import Trained


def transplant(trained: Trained, current: Learner, state: Contents) -> Contents:
    """`state`, with the trained model, in whose codes all that it holds is written again."""
    estimator = trained.estimator
    features, classes = estimator.features, estimator.classes
    try:
        class_of = [classes.code(label) for label in current.classes.values]
    except InvalidValue as error:
        raise StateError(
            f"The model file's classes are not those of this stream. {error}"
        ) from None
    admit_all(current.features, features)
    estimator.declare()

    arrays = {k: a for k, a in state.arrays.items() if not k.startswith(("model.", "explaining."))}
    for name in ("recent", "overdue"):
        ring, blocks = f"ledger.{name}", getattr(current.engine.ledger, name).blocks()
        parts = [packed(reencoded(rows, current.features, features)) for rows in blocks]
        cells, lengths = map(np.concatenate, zip(*parts, strict=True))
        arrays[f"{ring}.cells"], arrays[f"{ring}.length"] = cells, lengths
        for codes in (f"{ring}.prediction", f"{ring}.label"):
            arrays[codes] = np.array([*class_of, -1], np.int32)[arrays[codes]]
        # What the old model's members said is nothing to the new one.
        arrays[f"{ring}.opinion"] = arrays[f"{ring}.opinion"][:, :0]
    shares, counts = "ledger.recent.probabilities", "ledger.tally.classes"
    arrays[shares] = _by_class(arrays[shares].T, class_of, len(classes)).T
    arrays[counts] = _by_class(arrays[counts], class_of, len(classes))
    arrays["version"] = np.asarray(trained.labels_learned)

    index = state.document["index"]
    learned = [(identifier, class_of[code]) for identifier, code in index["learned"]]
    document = state.document | saved_model.describe(estimator, trained.spec)
    # Challengers knew the rows by the old codes, so they start again.
    document.pop("panel", None)
    document["index"] = index | {"learned": learned}
    if "archive" in document:
        unused = (code for code in range(MAX_CLASSES) if code not in class_of)
        arrays["archive.codes"] = np.array([*class_of, *unused, -1])[arrays["archive.codes"]]
        document["archive"] = document["archive"] | {"opinions_from": current.engine.rows_seen}
    if current.enricher.history is None:
        history = carried_over(trained.history)
        document, arrays = document | history.document, arrays | history.arrays
    return Contents(document, arrays | saved_model.beneath("model", estimator.model.export()))


def _by_class(array: NDArray[Any], class_of: list[int], n_classes: int) -> NDArray[Any]:
    result = np.zeros((n_classes, *array.shape[1:]))
    result[class_of] = array
    return result
