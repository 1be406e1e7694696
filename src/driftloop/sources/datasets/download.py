"""Downloading a dataset once, and checking it before it is kept."""

import hashlib
import sys
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from urllib.parse import unquote

from platformdirs import user_cache_path

from driftloop.errors import SourceError
from driftloop.sources.files import FileSource, naming
from driftloop.sources.roles import Roles
from driftloop.sources.unpacking import unpacked

_TIMEOUT_SECONDS = 30


class DatasetFile(NamedTuple):
    """One file of a dataset. `sha256` is of the unpacked ARFF, where a hash is known."""

    stem: str
    url: str
    rows: int
    sha256: str | None

    @property
    def file_name(self) -> str:
        return unquote(self.url.rpartition("/")[2])


def cache_folder() -> Path:
    return user_cache_path("driftloop") / "datasets"


def download(part: DatasetFile) -> Path:
    import pooch

    folder = cache_folder()
    fetch = pooch.HTTPDownloader(progressbar=True, chunk_size=2**16, timeout=_TIMEOUT_SECONDS)
    print(f"Downloading {part.file_name}", file=sys.stderr)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=folder) as scratch:
            path = Path(scratch, part.file_name)
            fetch(part.url, str(path), None)
            _check(part, path)
            return path.replace(folder / part.file_name)
    except (OSError, SourceError) as error:
        raise SourceError(
            f"Cannot get {part.file_name} from {part.url}: {error}\nDownload it by hand and put "
            f"it in {folder}, or in the folder that DRIFTLOOP_DATA names."
        ) from None


def _check(part: DatasetFile, path: Path) -> None:
    if part.sha256 is None:
        rows = sum(map(len, FileSource(str(path), Roles(), None).batches()))
        if rows != part.rows:
            raise SourceError(f"it has {rows:,} rows instead of {part.rows:,}.")
        return
    with naming(str(path)), ExitStack() as stack:
        content = unpacked(stack.enter_context(path.open("rb")), stack)
        digest = hashlib.file_digest(content, "sha256").hexdigest()
    if digest != part.sha256:
        raise SourceError(f"its SHA-256 is {digest} instead of {part.sha256}.")
