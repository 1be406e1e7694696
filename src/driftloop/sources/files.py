"""Files and standard input: finding the format, and naming the file in errors."""

import lzma
import re
import sys
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from io import BufferedReader
from itertools import chain
from pathlib import Path
from typing import cast

from driftloop.errors import SourceError
from driftloop.sources.base import Batch, Batches, Source
from driftloop.sources.roles import Roles
from driftloop.sources.text import plain_bytes, take_head
from driftloop.sources.unpacking import pieces, seekable, unpacked

STANDARD_INPUT = "-"

_ARFF = re.compile(rb"(?:\s*+%[^\n]*+)*+\s*+@(?:relation|attribute)\b", re.IGNORECASE)
_JSON = re.compile(rb'\s*+(?:\[\s*+)?\{\s*+["}]')
_CONTENT = re.compile(rb"^[ \t]*+[^%\s][^\n]*+\n", re.MULTILINE)


class FileSource(Source):
    def __init__(self, path: str, roles: Roles, limit: int | None) -> None:
        super().__init__("standard input" if path == STANDARD_INPUT else path, limit)
        self._path, self._roles, self._started = path, roles, False

    def _read(self) -> Batches:
        if self._started and (self._path == STANDARD_INPUT or not Path(self._path).is_file()):
            raise SourceError(f"{self.name} can be read only once. Save it to a file first.")
        self._started = True
        return read_file(self._path, self._roles)


def read_file(path: str, roles: Roles) -> Batches:
    with naming(path), ExitStack() as stack:
        if path == STANDARD_INPUT:
            stream = cast(BufferedReader, sys.stdin.buffer)
        else:
            stream = stack.enter_context(open(path, "rb"))
        yield from read_stream(stream, path, roles)


def read_stream(stream: BufferedReader, name: str, roles: Roles) -> Batches:
    """Read any format; `name` only settles what the content leaves open."""
    with ExitStack() as stack:
        if not hasattr(stream, "peek"):
            stream = BufferedReader(stream)
        content = unpacked(stream, stack)
        if content.peek(5).startswith(b"PAR1\x15"):
            from driftloop.sources.arrow import read_parquet

            batches = read_parquet(seekable(content, stack, copy=content is not stream), roles)
        else:
            live = content is stream and not stream.seekable()
            batches = _read_text(plain_bytes(pieces(content, live=live)), name, roles)
        rows = 0
        for batch in batches:
            rows += len(batch)
            yield batch
        if not rows:
            raise SourceError("There are no rows of data.")


@contextmanager
def naming(path: str) -> Iterator[None]:
    """Report whatever goes wrong in reading as a SourceError that names the file."""
    name = "standard input" if path == STANDARD_INPUT else path
    try:
        yield
    except SourceError as error:
        joint = "," if re.match(r"(line|row) \d", str(error)) else ":"
        raise SourceError(f"{name}{joint} {error}") from None
    except (OSError, EOFError, UnicodeError, zlib.error, lzma.LZMAError, zipfile.error) as error:
        if isinstance(error, OSError) and error.strerror:
            raise SourceError(f"{name} cannot be read: {error.strerror}.") from None
        raise SourceError(f"{name} is damaged or cut short ({error}). Get it again.") from None


def _read_text(text: Iterator[bytes], name: str, roles: Roles) -> Iterator[Batch]:
    head, rest = take_head(text, lambda head: bool(_CONTENT.search(head)))
    if not head.strip():
        raise SourceError("There are no rows of data: it is empty.")
    if head.count(b"\0", 0, 1024) > 2:
        raise SourceError(
            "This is not CSV, ARFF, JSON Lines or Parquet. If it is an archive, unpack it first."
        )
    text, suffixes = chain([head], rest), Path(name.lower()).suffixes
    if _JSON.match(head) or {".jsonl", ".ndjson", ".json"}.intersection(suffixes[-1:]):
        from driftloop.sources.json_lines import read_json_lines

        return read_json_lines(text, roles)
    if _ARFF.match(head) or ".arff" in suffixes[-1:]:
        from driftloop.sources.arff.reader import read_arff

        return read_arff(text, roles)
    from driftloop.sources.csv.reader import read_csv

    return read_csv(text, roles)
