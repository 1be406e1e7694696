"""Arrow's types as plain values, and records that are damaged or stand for too much."""

import datetime
import random
import uuid
from decimal import Decimal

import numpy as np
import orjson
import pyarrow as pa
import pytest

from driftloop.reading.records import Record, Unreadable
from tests.support.arrow import as_stream
from tests.support.reading import reader_for

NOON = datetime.datetime(2026, 3, 1, 12, tzinfo=datetime.UTC)
TYPES = [
    (pa.uint64(), 2**64 - 1, 2**64 - 1),
    (pa.float16(), 1.5, 1.5),
    (pa.bool_(), True, True),
    (pa.large_string(), "é", "é"),
    (pa.string_view(), "longer than twelve bytes", "longer than twelve bytes"),
    (pa.dictionary(pa.int8(), pa.string()), "DE", "DE"),
    (pa.binary(), b"\0\xff", "00ff"),
    (pa.uuid(), uuid.UUID(int=1).bytes, str(uuid.UUID(int=1))),
    (pa.decimal128(9, 2), Decimal("-12.50"), -12.5),
    (pa.date32(), NOON.date(), "2026-03-01"),
    (pa.date64(), NOON.date(), "2026-03-01"),
    (pa.timestamp("ns"), NOON, "2026-03-01T12:00:00+00:00"),
    (pa.timestamp("ms", "Asia/Tokyo"), NOON, "2026-03-01T21:00:00+09:00"),
    (pa.timestamp("s"), 2**60, None),
    (pa.time32("ms"), datetime.time(0, 1), 60),
    (pa.duration("us"), datetime.timedelta(seconds=1.5), 1.5),
    (pa.list_(pa.string()), ["a", None], ["a", None]),
    (pa.list_(pa.float32(), 2), [1, 2], [1, 2]),
    (pa.map_(pa.int8(), pa.date32()), [(1, NOON.date())], {"1": "2026-03-01"}),
    (pa.struct({"a": pa.large_list(pa.date32())}), {"a": [0]}, {"a": ["1970-01-01"]}),
]


def decode(value):
    rows = reader_for().rows(Record(0, 0, None, value))
    return rows[0] if rows and isinstance(rows[0], Unreadable) else rows


def refusal(value):
    found = decode(value)
    assert isinstance(found, Unreadable)
    return str(found.error)


@pytest.mark.parametrize(("kind", "sent", "read"), TYPES, ids=[str(each[0]) for each in TYPES])
def test_each_type_becomes_a_plain_value(kind, sent, read):
    table = pa.table({"x": pa.array([None, sent, None, sent], kind)})
    assert decode(as_stream(table, 3, compression="zstd")) == [{"x": None}, {"x": read}] * 2


def view_bomb():
    views = np.tile(np.array([2**20, 0x61616161, 0, 0], "<u4"), 20_000)
    buffers = [None, pa.py_buffer(views), pa.py_buffer(b"a" * 2**20)]
    return pa.Array.from_buffers(pa.string_view(), 20_000, buffers)


@pytest.mark.parametrize(
    "column",
    [
        lambda: pa.array([bytes(2**26 + 1)]),
        lambda: pa.DictionaryArray.from_arrays([0] * 20_000, ["a" * 2**20]),
        lambda: pa.ListArray.from_arrays([0, 2**26], pa.nulls(2**26)),
        lambda: pa.StructArray.from_arrays([pa.nulls(20_000)], ["a" * 2**20]),
        view_bomb,
    ],
    ids=["compressed", "dictionary", "nulls", "name", "views"],
)
def test_a_small_record_that_stands_for_too_much_is_refused(column):
    value = as_stream(pa.table({"x": column()}), compression="zstd")
    assert len(value) < 2**21
    assert "bytes once it is unpacked into rows. Send fewer rows" in refusal(value)


def test_refusals_name_the_cause():
    table = pa.table({"x": [1] * 20_001})
    assert "more than 20,000 rows" in refusal(as_stream(table, 7000))
    assert "more than 4,096 batches" in refusal(as_stream(table[:5000], 1))
    assert "goes on after its Arrow stream ends" in refusal(as_stream(table[:1]) * 2)
    assert "not a sound Arrow stream" in refusal(as_stream(table[:9])[:-20])
    assert "both named 'x'" in refusal(as_stream(pa.table([[1], [2], [3]], ["w", "x", "x"])))
    runs = pa.RunEndEncodedArray.from_arrays([5], [1])
    assert "column 'x' is a run_end_encoded" in refusal(as_stream(pa.table({"x": runs})))
    zoned = pa.table({"x": pa.array([0], pa.timestamp("s", "Mars/Olympus"))})
    assert "time zone is not known" in refusal(as_stream(zoned))
    with pa.ipc.new_file(sink := pa.BufferOutputStream(), table.schema):
        pass
    assert "Send the stream format" in refusal(sink.getvalue().to_pybytes())


@pytest.mark.parametrize("compression", [None, "lz4"])
def test_damaged_records_are_refused_or_give_rows_that_json_can_hold(compression):
    columns = {f"c{n}": pa.array([sent, None], kind) for n, (kind, sent, _) in enumerate(TYPES)}
    sound, rng, refused = as_stream(pa.table(columns), compression=compression), random.Random(0), 0
    for _ in range(1500):
        value = bytearray(sound)
        for _ in range(rng.choice([1, 1, 4])):
            value[rng.randrange(4, len(value))] = rng.choice([0, 1, 127, 255, rng.randrange(256)])
        rows = decode(bytes(value))
        refused += isinstance(rows, Unreadable)
        assert isinstance(rows, Unreadable) or orjson.dumps(rows)
    assert 100 < refused < 1400


@pytest.mark.parametrize("times", [[NOON, None], [None, NOON]])
def test_a_record_is_as_old_as_its_first_row_with_a_time(times):
    record = Record(0, 0, None, as_stream(pa.table({"at": times})))
    assert reader_for(time_field="at").times([record])[0] == NOON.timestamp()


def test_a_record_with_no_rows_does_not_shift_the_times_of_those_behind_it():
    table = pa.table({"at": [5, 7]})
    values = as_stream(table[:0]), as_stream(table[:1]), b'{"at": 6}'
    times = reader_for(time_field="at").times([Record(0, 0, None, value) for value in values])
    np.testing.assert_array_equal(times, [np.nan, 5, 6])
