"""The disk cache of compiled kernels.

Numba's own cache misses a change in a kernel called from another file, writes beside the
sources, and lets two processes corrupt its index. This one keeps a file per kernel in the user's
cache folder, named after every source that went into it.

Loading a kernel runs whatever the file holds, so only the user's own files are loaded.
"""

import atexit
import hashlib
import logging
import os
import pickle
import re
import shutil
import stat
import sys
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps
from numba.core.sigutils import normalize_signature
from platformdirs import user_cache_path

import driftloop

logger = logging.getLogger(__name__)

_PACKAGE_PARENT = Path(driftloop.__file__).parents[1]
_IMPORT = re.compile(rb"^\s*from (driftloop[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_LOCK_SECONDS = 120


@cache
def cache_folder() -> Path:
    """`DRIFTLOOP_CACHE_DIR` or the user's cache folder; a temporary one if that cannot be used."""
    root = os.environ.get("DRIFTLOOP_CACHE_DIR") or user_cache_path("driftloop")
    folder = Path(root) / "kernels"
    try:
        folder.mkdir(0o755, parents=True, exist_ok=True)
        if not _only_user_can_write(folder.stat()) and folder.lstat().st_uid == os.geteuid():
            folder.chmod(0o755)
        if _only_user_can_write(folder.stat()):
            return folder
        logger.warning("Other users can write to %s, so compiled code is not kept there.", folder)
    except OSError:
        pass
    folder = Path(tempfile.mkdtemp(prefix="driftloop-kernels-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def _only_user_can_write(status: os.stat_result) -> bool:
    """Root can in any case, and may have filled the cache for an image."""
    return status.st_uid in (0, os.geteuid()) and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def _read_own(path: Path) -> bytes:
    with path.open("rb") as file:
        if not _only_user_can_write(os.fstat(file.fileno())):
            raise PermissionError(path)
        return file.read()


@cache
def _source(module: str) -> bytes:
    path = _PACKAGE_PARENT.joinpath(*module.split(".")).with_suffix(".py")
    return path.read_bytes() if path.is_file() else b""


@cache
def source_digest(module: str) -> str:
    """A hash of a module's source and that of every driftloop module that it reaches."""
    reached, waiting = set(), [module]
    while waiting:
        name = waiting.pop()
        if name in reached or not _source(name):
            continue
        reached.add(name)
        for parent, names in _IMPORT.findall(_source(name)):
            waiting.append(parent.decode())
            waiting += [f"{parent.decode()}.{n}" for n in re.findall(r"\w+", names.decode())]
    return hashlib.sha256(b"".join(_source(name) for name in sorted(reached))).hexdigest()


@cache
def _announce_compiling() -> None:
    print(
        "driftloop: compiling the learners. This takes up to a minute, and only the first time.",
        file=sys.stderr,
        flush=True,
    )


@contextmanager
def compiling_alone(dispatcher: Any, signature: Any) -> Iterator[None]:
    """Let workers that start together compile once: the others wait, then load the result."""
    store = dispatcher._cache
    with ExitStack() as stack:
        if isinstance(store, KernelCache) and not store.holds(signature, dispatcher.targetctx):
            from filelock import FileLock, Timeout

            with suppress(OSError, Timeout):
                path = cache_folder() / f"{dispatcher.py_func.__module__}.lock"
                stack.enter_context(FileLock(path, timeout=_LOCK_SECONDS))
        yield


class KernelCache:
    """Stands in for a Numba dispatcher's cache."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    @property
    def cache_path(self) -> str:
        return str(cache_folder())

    def holds(self, signature: Any, context: Any) -> bool:
        return self._path(signature, context.codegen()).exists()

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            payload = pickle.loads(_read_own(self._path(signature, context.codegen())))
        except (OSError, EOFError, pickle.UnpicklingError):
            _announce_compiling()
            return None
        # As Numba's own cache does.
        context.refresh()
        return CompileResult._rebuild(context, *payload)

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:
            raise TypeError(f"{self._function.__qualname__} holds an address and cannot be cached")
        path = self._path(signature, result.codegen)
        partial = path.with_suffix(f".{uuid.uuid4().hex}")
        # A read-only or full cache costs a compilation next time, not the run.
        with suppress(OSError):
            with open(partial, "xb", opener=lambda name, how: os.open(name, how, 0o644)) as file:
                file.write(dumps(result._reduce()))
            partial.replace(path)

    def _path(self, signature: Any, codegen: Any) -> Path:
        function = self._function
        key = (
            source_digest(function.__module__),
            str(normalize_signature(signature)[0]),
            codegen.magic_tuple(),
            numba.__version__,
            numba.config.BOUNDSCHECK,
            sys.version_info[:2],
        )
        digest = hashlib.sha256(repr(key).encode()).hexdigest()[:24]
        return cache_folder() / f"{function.__module__}.{function.__qualname__}-{digest}.nbc"
