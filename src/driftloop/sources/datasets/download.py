"""Downloading a dataset once, and checking it before it is kept."""

import hashlib
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from urllib.parse import unquote

from platformdirs import user_cache_path

from driftloop.errors import SourceError
from driftloop.sources.files import naming, read_file
from driftloop.sources.roles import Roles
from driftloop.sources.unpacking import unpacked

_TIMEOUT_SECONDS = 30


class Part(NamedTuple):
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


def download(part: Part) -> Path:
    folder = cache_folder()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=folder) as scratch:
            path = Path(scratch, part.file_name)
            _fetch(part, path)
            _check(part, path)
            return path.replace(folder / part.file_name)
    except (OSError, SourceError) as error:
        raise SourceError(
            f"Cannot get {part.file_name} from {part.url}: {error}\nDownload it by hand and put "
            f"it in {folder}, or in the folder that DRIFTLOOP_DATA names."
        ) from None


class _ProgressBar:
    """A bar on standard error, with the interface that pooch expects."""

    def __init__(self, name: str) -> None:
        from rich.console import Console
        from rich.progress import DownloadColumn, Progress

        self.total = 0
        columns = (*Progress.get_default_columns(), DownloadColumn())
        self.display = Progress(*columns, console=Console(stderr=True))
        self._task = self.display.add_task(f"Downloading {name}", total=None)

    def update(self, size: int) -> None:
        self.display.update(self._task, total=self.total or None, advance=size)

    def reset(self) -> None:
        self.display.reset(self._task)

    def close(self) -> None:
        self.display.refresh()


def _fetch(part: Part, path: Path) -> None:
    import pooch

    bar = _ProgressBar(part.file_name)
    with bar.display:
        fetch = pooch.HTTPDownloader(progressbar=bar, chunk_size=2**16, timeout=_TIMEOUT_SECONDS)
        fetch(part.url, str(path), None)


def _check(part: Part, path: Path) -> None:
    if part.sha256 is None:
        rows = sum(map(len, read_file(str(path), Roles())))
        if rows != part.rows:
            raise SourceError(f"it has {rows:,} rows instead of {part.rows:,}.")
        return
    with naming(str(path)), ExitStack() as stack:
        content = unpacked(stack.enter_context(path.open("rb")), stack)
        digest = hashlib.file_digest(content, "sha256").hexdigest()
    if digest != part.sha256:
        raise SourceError(f"its SHA-256 is {digest} instead of {part.sha256}.")
