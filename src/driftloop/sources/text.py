"""Turning a file's bytes into chunks of whole lines."""

import codecs
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import NamedTuple

from driftloop.errors import SourceError

MAX_ROW_BYTES = 16 * 2**20

# The UTF-32 marks come first, since one of them starts like one of UTF-16's.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
# Spaces, byte-order marks where files were joined, and the end-of-file mark of DOS.
PADDING = " \t\xa0\u2007\u202f\u3000\u200b\ufeff\x1a"


class Chunk(NamedTuple):
    """Whole rows, each ending in a line feed, and the number of their first line."""

    data: bytes
    line: int

    def lines(self) -> Iterator[tuple[int, str]]:
        return enumerate(map(decode, self.data.split(b"\n")[:-1]), self.line)


def decode(data: bytes) -> str:
    """Read UTF-8 or, failing that, Windows-1252, which is what spreadsheets otherwise write."""
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode("cp1252", "backslashreplace")


def plain_bytes(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """The text with ASCII as single bytes, no byte-order mark and line feeds as line ends."""
    head, rest = take_head(pieces, lambda head: len(head) >= 4)
    encoding = next((name for mark, name in _MARKS.items() if head.startswith(mark)), None)
    if encoding is None and b"\0" in head[:2] and b"\0" in head[2:4]:
        encoding = "utf-16-le" if head[0] else "utf-16-be"
    pieces = chain([head.removeprefix(codecs.BOM_UTF8)], rest)
    if encoding:
        pieces = map(str.encode, codecs.iterdecode(pieces, encoding))
    after_return = False
    for piece in pieces:
        plain = piece.removeprefix(b"\n") if after_return else piece
        after_return = piece.endswith(b"\r")
        yield plain.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in plain else plain


def take_head(
    pieces: Iterable[bytes], enough: Callable[[bytes], bool]
) -> tuple[bytes, Iterator[bytes]]:
    """The first pieces, joined until they are enough, and the rest."""
    head, rest = b"", iter(pieces)
    for piece in rest:
        head += piece
        if enough(head) or len(head) > MAX_ROW_BYTES:
            break
    return head, rest


def after_last_line(data: bytes) -> int:
    return data.rfind(b"\n") + 1


def chunks(
    pieces: Iterable[bytes], line: int = 1, boundary: Callable[[bytes], int] = after_last_line
) -> Iterator[Chunk]:
    """Cut the text again, where `boundary` says that the last whole row ends."""
    rest = b""
    for piece in pieces:
        data = rest + piece
        end = boundary(data)
        if end:
            yield Chunk(data[:end], line)
            line += data.count(b"\n", 0, end)
        rest = data[end:]
        if len(rest) > MAX_ROW_BYTES:
            raise SourceError(
                f"line {line}: the row is longer than {MAX_ROW_BYTES >> 20} MB. "
                "Look for a quote that is never closed, or for missing line ends."
            )
    if rest:
        yield Chunk(rest if rest.endswith(b"\n") else rest + b"\n", line)
