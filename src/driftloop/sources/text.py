"""Turning a file's bytes into chunks of whole lines."""

import codecs
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from math import inf
from typing import NamedTuple

import numpy as np

from driftloop.errors import SourceError

MAX_ROW_BYTES = 16 * 2**20

_NARROW = ["utf_8", "cp1252", "latin_1"]
_WIDE = ["utf_8", "utf_16", "utf_32", "utf_16_le", "utf_16_be", "latin_1"]
# Spaces, byte-order marks where files were joined, and the end-of-file mark of DOS.
PADDING = " \t\xa0\u2007\u202f\u3000\u200b\ufeff\x1a"


class Chunk(NamedTuple):
    """Whole rows in UTF-8, each ending in a line feed, and the number of their first line."""

    data: bytes
    line: int

    def lines(self) -> Iterator[tuple[int, str]]:
        return enumerate(self.data.decode().split("\n")[:-1], self.line)


def _encodings(data: bytes, among: list[str]) -> list[str]:
    """The encodings that the bytes could be in, the likeliest first."""
    from charset_normalizer import from_bytes

    # Tables are too unlike prose for the default threshold.
    found = from_bytes(data, threshold=inf, cp_isolation=among, preemptive_behaviour=False)
    return [match.encoding for match in found]


def as_utf8(data: bytes) -> bytes:
    encoding = "utf_8" if data.isascii() else min(_encodings(data, _NARROW), key=_NARROW.index)
    return data if encoding == "utf_8" else data.decode(encoding).encode()


def plain_bytes(pieces: Iterable[bytes], encoding: str | None = None) -> Iterator[bytes]:
    """The text with ASCII as single bytes, no byte-order mark and line feeds as line ends."""
    head, rest = take_head(pieces, lambda head: len(head) >= 4)
    pieces = chain([head], rest)
    if encoding is None and b"\0" in head[:64]:
        whole_characters = head[: head.rfind(b"\n") // 4 * 4]
        encoding = _encodings(whole_characters, _WIDE)[0]
    if encoding:
        pieces = map(str.encode, codecs.iterdecode(pieces, encoding))
    pieces = chain([next(pieces, b"").removeprefix(codecs.BOM_UTF8)], pieces)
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


def count_lines(data: bytes) -> int:
    # Several times as quick as `bytes.count`.
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))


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
            whole = data[:end]
            yield Chunk(as_utf8(whole), line)
            line += count_lines(whole)
        rest = data[end:]
        if len(rest) > MAX_ROW_BYTES:
            raise SourceError(
                f"line {line}: the row is longer than {MAX_ROW_BYTES >> 20} MB. "
                "Look for a quote that is never closed, or for missing line ends."
            )
    if rest:
        yield Chunk(as_utf8(rest.removesuffix(b"\n") + b"\n"), line)
