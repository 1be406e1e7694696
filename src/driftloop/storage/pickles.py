"""Users' own models as pickles. Unpickling can run any code, so it takes only trusted bytes."""

import io
import os
import pickle
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from driftloop.errors import StateError
from driftloop.storage.migrations.pickles import load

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
        return load(io.BytesIO(array.tobytes()))
    except Exception as error:
        raise StateError(
            f"Your saved model cannot be unpickled ({type(error).__name__}: {error}). "
            "Run it with the code and the version of river that saved it."
        ) from error


def load_pickle(file: str | os.PathLike[str] | BinaryIO) -> Any:
    """As `pickle.load`, from a path or an open file, and also for earlier releases' pickles.

    It runs whatever code the file names, so give it only files that you trust. Pickle the result
    again, and `pickle.load` reads it from then on.
    """
    if isinstance(file, str | os.PathLike):
        with open(file, "rb") as opened:
            return load(opened)
    return load(file)
