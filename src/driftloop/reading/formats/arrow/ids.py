"""Ids that stay in their Arrow array, since most are only hashed and written back."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute

from driftloop.reading.records import MAX_ID, Id


class ArrowIds(Sequence[Id]):
    """Over text with no nulls, that JSON holds with no escape."""

    def __init__(self, array: Any) -> None:
        self.array = array

    @classmethod
    def of(cls, array: Any) -> "ArrowIds | None":
        if array.type != pa.string() or array.null_count:
            return None
        ends = np.frombuffer(array.buffers()[1], np.int32)[array.offset :][: len(array) + 1]
        text = np.frombuffer(array.buffers()[2] or b"", np.uint8)[ends[0] : ends[-1]]
        lengths, escaped = (
            np.diff(ends),
            (text < ord(" ")) | (text == ord('"')) | (text == ord("\\")),
        )
        return None if lengths.min() == 0 or lengths.max() > MAX_ID or escaped.any() else cls(array)

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, at: Any) -> Any:
        return ArrowIds(self.array[at]) if isinstance(at, slice) else self.array[at].as_py()

    def __iter__(self) -> Iterator[Id]:
        ids: list[Id] = self.array.to_numpy(zero_copy_only=False).tolist()
        return iter(ids)

    @property
    def lines(self) -> bytes:
        whole = pa.ListArray.from_arrays(np.array([0, len(self)], np.int32), self.array)
        return b'"%b"\n' % compute.binary_join(whole, '"\n"')[0].as_buffer().to_pybytes()
