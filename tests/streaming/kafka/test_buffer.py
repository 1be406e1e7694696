import random

import pytest
from confluent_kafka import Message

from driftloop.reading.records import Record
from driftloop.streaming.kafka.buffer import RECORD_OVERHEAD, Buffer


def size_of(records):
    return sum(len(each.value or b"") + RECORD_OVERHEAD for each in records)


def as_message(record):
    partition, offset, key, value, time, headers = record
    fields = {"key": key, "value": value, "timestamp": (1, time), "headers": headers}
    return Message(topic="t", partition=partition, offset=offset, **fields)


@pytest.mark.parametrize("seed", range(10))
def test_a_buffer_gives_back_what_came_whatever_the_gaps_and_cuts(seed):
    generator, with_headers = random.Random(seed), seed % 2 == 0
    buffer, held, end = Buffer(("t", 3), 7), [], 7
    for _ in range(40):
        new = []
        for _ in range(generator.randint(1, 6)):
            end += 1 + (generator.random() < 0.2)
            value = generator.choice([None, generator.randbytes(generator.randrange(300))])
            headers = [("n", b"%d" % end)] if with_headers and end % 3 else None
            new.append(Record(3, end - 1, b"%d" % end, value, 1000 + end, headers))
        buffer.extend(list(map(as_message, new)), with_headers)
        held += new
        if generator.random() < 0.3:
            buffer.skip_to(end := end + 1)
        most = generator.randrange(2000)
        fitting = sum(size_of(held[: at + 1]) <= most for at in range(len(held)))
        count = buffer.count_within(most)
        assert count == max(fitting, 1)
        assert buffer.count_before(held[count - 1].offset + 1) == count
        assert list(buffer.cut(count)) == held[:count]
        del held[:count]
        position = held[0].offset if held else end
        assert (buffer.count, buffer.size, buffer.position) == (len(held), size_of(held), position)
