from types import SimpleNamespace

import pytest
from confluent_kafka import OFFSET_INVALID

from driftloop.streaming.kafka.catalog import Catalog
from driftloop.streaming.kafka.topics import Topics
from tests.support.worker import instances, publish


@pytest.mark.kafka
def test_the_answer_of_a_lost_leader_is_not_taken_for_an_offset(kafka_settings):
    publish(kafka_settings, "instances", instances(0, 3))
    catalog, source = Catalog(kafka_settings), (Topics.of(kafka_settings).instances, 0)
    answer = SimpleNamespace(result=lambda: SimpleNamespace(offset=OFFSET_INVALID))
    catalog.admin.list_offsets = lambda wanted, **_: dict.fromkeys(wanted, answer)
    assert catalog.end(source) == 3
