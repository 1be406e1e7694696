import random
import zlib

import numpy as np
import pytest

from driftloop.errors import StateError
from driftloop.storage.rows import id_index
from driftloop.storage.rows.changelog import from_records
from driftloop.storage.rows.store import DiskError, Position, RowStore


def test_ids_are_found_newest_first_across_volumes_rollbacks_and_expiry(tmp_path, monkeypatch):
    monkeypatch.setattr(id_index, "VOLUME_ROWS", 64)
    monkeypatch.setattr(id_index, "BUCKET_BITS", 3)
    rng, store, hashes = random.Random(0), RowStore(tmp_path / "rows"), []
    choices = [0, 2**32 - 1, *(zlib.crc32(b"%d" % n) for n in range(60))]

    def grow(segments):
        for _ in range(segments):
            hashes.extend(rng.choices(choices, k=16))
            store.add_segment(np.array(hashes[-16:], "<u4").tobytes(), 0.0, b"", b"")

    def check(first):
        for wanted in choices:
            rows = [n for n, each in enumerate(hashes) if each == wanted and n >= first]
            assert [n for n in store.candidates(wanted) if n >= first] == rows[::-1]

    for kept in (20, 23):
        grow(kept - len(hashes) // 16)
        position = Position(160, *store.tips)
        grow(9)
        store.flush(0, 160)
        check(160)
        store.close()
        store = RowStore(tmp_path / "rows")
        store.resume(position, None)
        del hashes[16 * kept :]
        check(160)
    grow(9)
    check(160)
    assert min(min(store.candidates(wanted), default=999) for wanted in choices) >= 128


def test_a_folder_that_cannot_be_made_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(DiskError, match="writable folder"):
        RowStore(tmp_path / "file" / "rows")


def test_two_workers_cannot_share_a_file(tmp_path):
    first = RowStore(tmp_path / "rows")
    with pytest.raises(DiskError, match="Another worker"):
        RowStore(tmp_path / "rows")
    first.close()


@pytest.mark.parametrize("value", [None, b"{}", b"\x02" + bytes(20), b"\1\0\0\0\0\1\0\0\0short"])
def test_a_foreign_record_in_the_changelog_is_named(value):
    with pytest.raises(StateError, match="offset 4"):
        list(from_records([(4, value)]))
