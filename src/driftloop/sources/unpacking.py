"""Opening files and standard input, whatever they are compressed with."""

import bz2
import gzip
import lzma
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack
from io import BufferedReader
from pathlib import PurePosixPath
from typing import Any, BinaryIO, cast

from driftloop.errors import SourceError

PIECE_BYTES = 2**20
# The first piece is read cell by cell to learn the columns' types, so it is small.
FIRST_PIECE_BYTES = 2**16

_SPREADSHEET = "This is a spreadsheet. Save its sheet as CSV."
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"


def unpacked(stream: BufferedReader, stack: ExitStack) -> BufferedReader:
    """The content of `stream`, going by its first bytes rather than its name."""
    magic = stream.peek(10)
    inner: Any = None
    if magic.startswith(b"\x1f\x8b"):
        inner = gzip.open(stream)  # noqa: SIM115
    elif magic.startswith(b"\xfd7zXZ\0"):
        inner = lzma.open(stream)  # noqa: SIM115
    elif magic.startswith(b"BZh") and magic[4:10] in (b"1AY&SY", b"\x17rE8P\x90"):
        inner = bz2.open(stream)  # noqa: SIM115
    elif magic.startswith(b"\x28\xb5\x2f\xfd"):
        import pyarrow

        inner = pyarrow.CompressedInputStream(stream, "zstd")
    elif magic.startswith((b"PK\3\4", b"PK\5\6")):
        inner = _only_member(stack.enter_context(zipfile.ZipFile(seekable(stream, stack))))
    elif magic.startswith(_OLD_EXCEL):
        raise SourceError(_SPREADSHEET)
    return stream if inner is None else stack.enter_context(BufferedReader(inner))


def seekable(stream: BufferedReader, stack: ExitStack, *, copy: bool = False) -> BinaryIO:
    """Zip and Parquet files keep their index at the end, so a pipe is first copied to disk."""
    if stream.seekable() and not copy:
        return stream
    spool = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(stream, spool)
    spool.seek(0)
    return cast(BinaryIO, spool)


def pieces(stream: BufferedReader, *, live: bool = False) -> Iterator[bytes]:
    """The bytes in large pieces or, if `live`, as soon as they come."""
    read = stream.read1 if live else stream.read
    size = FIRST_PIECE_BYTES
    while piece := read(size):
        yield piece
        size = PIECE_BYTES


def _only_member(archive: zipfile.ZipFile) -> Any:
    names = archive.namelist()
    if "[Content_Types].xml" in names or "content.xml" in names:
        raise SourceError(_SPREADSHEET)
    # Finder adds hidden files to an archive, and publishers add notes.
    names = [n for n in names if not n.endswith("/") and not PurePosixPath(n).name.startswith(".")]
    if len(names) > 1:
        names = [n for n in names if not _is_note(PurePosixPath(n))] or names
    if len(names) != 1:
        raise SourceError(
            f"The archive must hold one data file, but holds {names[:10]}. "
            "Unpack it and name the one to read."
        )
    try:
        return archive.open(names[0])
    except RuntimeError as error:
        raise SourceError(f"The archive cannot be opened ({error}). Unpack it first.") from None


def _is_note(path: PurePosixPath) -> bool:
    return path.stem.lower() in ("readme", "license", "licence") or path.suffix in (".md", ".names")
