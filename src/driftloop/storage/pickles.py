"""Users' own models as pickles. Unpickling can run any code, so it takes only trusted bytes."""

import pickle
from typing import Any

import numpy as np
from numpy.typing import NDArray

from driftloop.errors import StateError

# The name of the array that holds one, after the names of the models around it.
ARRAY = "pickle"


class TrustedPickle(np.ndarray[Any, np.dtype[np.uint8]]):
    """Bytes that this process pickled, or whose signature it has checked."""


def trust(arrays: dict[str, NDArray[Any]]) -> None:
    for name in arrays:
        if name.rpartition(".")[2] == ARRAY:
            arrays[name] = arrays[name].view(TrustedPickle)


def dumps(model: object) -> TrustedPickle:
    return np.frombuffer(pickle.dumps(model, protocol=5), np.uint8).view(TrustedPickle)


def loads(array: NDArray[Any]) -> Any:
    if not isinstance(array, TrustedPickle):
        raise StateError("The state holds a pickle that is not signed, so it is not loaded.")
    try:
        return pickle.loads(array.tobytes())
    except Exception as error:
        raise StateError(
            f"Your saved model cannot be unpickled ({type(error).__name__}: {error}). "
            "Run it with the code and the version of river that saved it."
        ) from error
