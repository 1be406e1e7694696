"""Model files on disk."""

import os
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from driftloop.errors import SettingsError, StateError
from driftloop.learners.base import Estimator
from driftloop.storage import model_file
from driftloop.storage.container import SigningKey

_OWNER_ONLY = 0o600


def load_model(path: str | os.PathLike[str], signing_key: SigningKey = None) -> Estimator:
    """The river classifier in a file from `driftloop export` or `driftloop evaluate --save`.

    Only a file that holds a river model of your own needs the `signing_key` it was saved with,
    which is otherwise taken from `DRIFTLOOP_SIGNING_KEY`.
    """
    signing_key = signing_key or os.environ.get("DRIFTLOOP_SIGNING_KEY")
    try:
        return model_file.load(Path(path).read_bytes(), signing_key)
    except OSError as error:
        raise StateError(f"Cannot read the model file {path}: {error.strerror}.") from None
    except StateError as error:
        raise StateError(f"{path}: {error}") from None


def write_whole(path: Path, data: bytes) -> None:
    with replacing(path) as file:
        file.write(data)


def open_private(path: Path) -> BinaryIO:
    """An empty file for users' rows or a model, which only its owner can read."""
    file = open(path, "wb", opener=lambda name, how: os.open(name, how, _OWNER_ONLY))  # noqa: SIM115
    # One that was there keeps its mode, unless it is told. A pipe or a terminal is not ours.
    if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
        with suppress(PermissionError):
            os.fchmod(file.fileno(), _OWNER_ONLY)
    return file


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file to write, such that a failure leaves any earlier one as it was."""
    partial = path.parent / f".driftloop-{uuid.uuid4().hex}.partial"
    try:
        with open_private(partial) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise SettingsError(f"Cannot write {path}: {error.strerror}. Give another path.") from None
    finally:
        if partial.exists():
            partial.unlink()
