import pytest
from click.testing import CliRunner
from confluent_kafka.admin import NewTopic

from driftloop.cli import main
from driftloop.streaming.kafka import clients
from driftloop.streaming.kafka.topics import Topics, learners_of
from tests.support.kafka import flags, send, wait_until

pytestmark = pytest.mark.kafka


def doctor(settings, *arguments):
    result = CliRunner().invoke(main, ["doctor", *flags(settings), *arguments])
    assert isinstance(result.exception, SystemExit | None), result.exception
    return result.exit_code, result.stdout


def test_it_says_what_would_be_rejected_and_why(kafka_settings):
    at, topics = kafka_settings.bootstrap, Topics.of(kafka_settings)
    good = [{"id": n, "features": {"amount": n, "\x1b[2J": "NZ"}} for n in range(7)]
    send(at, topics.instances, [*good, *[{"features": {"amount": "inf"}}] * 2, b"<xml>"])
    send(at, topics.labels, [{"id": "elsewhere", "label": 1}, {"id": 2}])
    status, output = doctor(kafka_settings)
    assert status == 0
    assert "warning  instances: 3 of 10 sampled would be rejected" in output
    assert "2 like the one at partition 0, offset 7: " in output and "'amount'" in output
    assert "numeric features: amount\n" in output and "\x1b" not in output
    assert "labels: 1 of 2 sampled would be rejected" in output
    assert "No sampled label has the id of a sampled instance" in output
    assert "ok       transactions" in output


def test_it_says_how_many_rows_are_handled_alone_and_what_to_do(kafka_settings):
    at, topic = kafka_settings.bootstrap, Topics.of(kafka_settings).instances
    send(at, topic, [{"features": {"card": {"age": n}}} for n in range(50)])
    assert "detours: none in the last 25 rows sampled" in doctor(kafka_settings)[1]
    send(at, topic, [{"features": {f"size{n}": n}} for n in range(10)])
    output = doctor(kafka_settings)[1]
    assert "warning  detours: 10 of the last 30 sampled (33%) are handled alone" in output
    assert "10 new_field: " in output and "ignore their object" in output


def test_events_that_need_a_mapping_are_a_problem(kafka_settings):
    send(kafka_settings.bootstrap, Topics.of(kafka_settings).instances, [{"order": {"total": 3}}])
    status, output = doctor(kafka_settings)
    assert status == 1 and "[instances] features" in output


def test_it_finds_state_that_would_expire(kafka_settings):
    state, admin = Topics.of(kafka_settings).state("vacs"), clients.admin(kafka_settings)
    admin.create_topics([NewTopic(state, 2)])[state].result()
    wait_until(lambda: learners_of(kafka_settings))
    status, output = doctor(kafka_settings, "--labels-topic", f"{kafka_settings.pipeline}-typo")
    assert status == 1
    assert "Set retention.ms=-1" in output
    assert "-typo: It does not exist" in output and "nothing to sample" in output
