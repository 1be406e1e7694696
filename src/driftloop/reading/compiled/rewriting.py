"""Rewrites records that have a schema as plain JSON, with a program for each schema."""

from itertools import islice
from typing import TYPE_CHECKING, cast

import numpy as np
import orjson

from driftloop.kernels.arrays import Bytes, Ints
from driftloop.kernels.json import operations as op
from driftloop.kernels.json.transcoding import CONNECT_START, Transcoder
from driftloop.kernels.json.words import PADDING
from driftloop.reading.compiled.connect import connect_prefix, connect_program
from driftloop.reading.compiled.outline import BeyondKernels, Needed
from driftloop.reading.compiled.program import Program
from driftloop.reading.formats import FRAME_BYTES, Decoder, Format, is_framed
from driftloop.reading.formats.json_schema import JsonSchemaFormat
from driftloop.reading.records import Unreadable
from driftloop.reading.schemas import AVRO

if TYPE_CHECKING:
    from driftloop.reading.formats.avro import AvroFormat

_MOST_PROGRAMS = 64
_NEW_PROGRAMS_A_CALL = 8
_ROOM = 2**20


class Rewriter:
    """No record or JSON is longer than `longest`. Connect's schemas are opened if `connect`."""

    def __init__(self, decoder: Decoder, connect: bool, longest: int, needed: Needed) -> None:
        self._decoder, self._connect, self._needed = decoder, connect, needed
        self._kernel = Transcoder(longest, _ROOM)
        self._transcode, self._fill = map(self._kernel.unchecked, ("transcode", "fill"))
        # By what their records start with.
        self._programs: dict[bytes, Program] = {}
        self._link()

    def rewrite(self, data: Bytes, sizes: Ints, values: list[bytes]) -> tuple[Bytes, Ints]:
        """The first records' JSON, in the form in which they came. It lasts until the next call."""
        kernel, lengths = self._kernel, np.empty(len(sizes), np.int64)
        count = self._transcode(data, sizes, lengths)
        if kernel.lacks_program and self._learn(values[:count]):
            count = self._transcode(data, sizes, lengths)
        lengths, size = lengths[:count], kernel.length + len(PADDING)
        if not kernel.n_floats:
            return kernel.out[:size], lengths
        spelled = orjson.dumps(kernel.floats[: kernel.n_floats], option=orjson.OPT_SERIALIZE_NUMPY)
        digits = bytearray().join((memoryview(spelled)[1:-1], b",", PADDING))
        filled = np.empty(size + len(digits), np.uint8)
        self._fill(np.frombuffer(digits, np.uint8), lengths, filled)
        return filled, lengths

    def _learn(self, values: list[bytes]) -> bool:
        """Whether any record has a schema that is new."""
        known = tuple(self._programs)
        starts = (b"\0", CONNECT_START) if self._connect else b"\0"
        new = (v for v in values if v.startswith(starts) and not v.startswith(known))
        prefixes = {
            value[:FRAME_BYTES] if is_framed(value) else connect_prefix(value)
            for value in islice(new, _NEW_PROGRAMS_A_CALL)
        }
        programs = {p: program for p in filter(None, prefixes) if (program := self._program(p))}
        if programs:
            kept = list(self._programs.items())[: _MOST_PROGRAMS - len(programs)]
            self._programs = programs | dict(kept)
            self._link()
        return bool(programs)

    def _program(self, prefix: bytes) -> Program | None:
        try:
            if not is_framed(prefix):
                return connect_program(prefix)
            found = self._decoder.format_of(prefix)
            # A schema that is missing may yet be registered.
            return None if isinstance(found, Unreadable) else _framed_program(found, self._needed)
        except BeyondKernels:
            return Program.of(op.REFUSE)

    def _link(self) -> None:
        text, entries, tables = bytearray(), [], [np.zeros((0, op.TEXT_STOP + 1), np.int64)]
        for prefix, program in self._programs.items():
            entry, steps = sum(map(len, tables)), np.array(program.steps, np.int64)
            entries.append((len(text), len(text) + len(prefix), entry))
            text += prefix
            operations = steps[:, op.OPERATION]
            steps[np.isin(operations, (op.JUMP, op.ITEM, op.IF_NULL)), op.FIRST] += entry
            steps[operations == op.EXPECT, op.FIRST : op.SECOND + 1] += len(text)
            steps[:, op.TEXT_START :] += len(text)
            text += program.text
            tables.append(steps)
        kernel = self._kernel
        kernel.programs = np.array(entries, np.int64).reshape(-1, 3)
        kernel.steps, kernel.text = np.concatenate(tables), np.frombuffer(text + PADDING, np.uint8)


def _framed_program(found: Format, needed: Needed) -> Program:
    if isinstance(found, JsonSchemaFormat) and found.changes_no_value():
        return Program.of(op.REST, op.END)
    if found.name != AVRO:
        raise BeyondKernels
    # Only those who use Avro wait for its library to load.
    from driftloop.reading.compiled.avro import avro_program

    return avro_program(cast("AvroFormat", found), needed)
