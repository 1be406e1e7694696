import orjson
import pytest

from driftloop.streaming.kafka.reader import objects


@pytest.mark.parametrize("depth", [*range(245, 260), 1000])
def test_whatever_is_read_can_be_written_again(depth):
    deep = b'{"id":%b}' % (b"[" * depth + b"]" * depth)
    assert all(orjson.dumps(each) == deep for each in objects(deep))
    found = objects(b'[%b, 7, {"id": "t1"}]' % deep)
    assert orjson.dumps(found[0])
    assert found[-1] == {"id": "t1"}
