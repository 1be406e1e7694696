import random
from itertools import accumulate
from types import SimpleNamespace

import numpy as np
import pytest

from driftloop.loop import channels


@pytest.mark.parametrize("most_plain_bytes", [60, 2**20])
@pytest.mark.parametrize("seed", range(5))
def test_messages_come_out_as_they_went_in(seed, most_plain_bytes, monkeypatch):
    monkeypatch.setattr(channels, "_MOST_PLAIN_BYTES", most_plain_bytes)
    generator, channel, sent = random.Random(seed), channels.Channel(arrays=False), []
    for _ in range(150):
        numbers = range(len(sent), len(sent) + generator.randint(1, 4))
        keys, values = [b"%d" % n for n in numbers], [b'{"n":%d}' % n**3 for n in numbers]
        if generator.random() < 0.5:
            rows = memoryview(bytearray(b",".join(values) + b","))
            bounds = np.array([0, *accumulate(len(each) + 1 for each in values)])
            channel.add_many(SimpleNamespace(keys=keys, partitions=0, offsets=0), rows, bounds)
        else:
            for key, value in zip(keys, values, strict=True):
                channel.add(None, key, value)
        sent += zip(keys, values, strict=True)
    messages = channel.take()
    assert (len(messages), list(messages), channel.take()) == (len(sent), sent, [])
    if most_plain_bytes == 60:
        assert messages.columns() is None
    else:
        assert [pair for part in messages.columns() for pair in zip(*part, strict=True)] == sent
