import random

import numpy as np
import pytest

from driftloop.reading.record_columns import Records
from driftloop.reading.records import Record


def some_records(generator, count):
    choose = generator.choice
    return [
        Record(
            generator.randrange(4),
            generator.randrange(2**62),
            choose([None, b"", b"key"]),
            choose([None, b"", generator.randbytes(5)]),
            choose([None, -1, 0, 1_700_000_000_123]),
            choose([None, [("trace", b"7")]]),
        )
        for _ in range(count)
    ]


@pytest.mark.parametrize("seed", range(10))
def test_columns_behave_as_the_list_of_their_records(seed):
    generator = random.Random(seed)
    plain = some_records(generator, 3 * seed)
    records, cut = Records.of(plain), generator.randint(0, len(plain))
    assert list(records) == [records[at] for at in range(-len(plain), 0)] == plain
    assert list(records[cut:]) == plain[cut:]
    assert records.texts() == [each.value or b"" for each in plain]
    order = generator.choices(range(len(plain)), k=cut)
    assert list(records.pick(np.array(order, np.int64))) == [plain[at] for at in order]

    headless = Records(records.keys, records.values, records.numbers)[:cut]
    expected = [each._replace(headers=None) for each in plain[:cut]] + plain[cut:]
    assert list(Records.joined([headless, records[cut:]])) == expected
