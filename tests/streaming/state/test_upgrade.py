"""A worker of each release was killed with requests open, and this one takes its place."""

import pytest

from driftloop.labelling.engine import Engine
from driftloop.loop import imposing
from tests.support import killed_worker
from tests.support.formats import FOLDER, VERSIONS
from tests.support.killed_worker import LEARNERS, ROWS, answer, instance
from tests.support.worker import Worker, publish, published

pytestmark = [pytest.mark.kafka, pytest.mark.parametrize("version", VERSIONS)]


def take_over(broker, pipeline, name, version):
    settings = killed_worker.restore(broker.bootstrap, pipeline, name, FOLDER / str(version))

    def own(role):
        return [each for each in published(settings, role) if each["learner"] == name]

    answered = {each["id"] for each in own("labels")}
    requests = own("requests")
    unanswered = [each for each in requests if each["id"] not in answered]
    with Worker(settings) as worker:
        status = worker.loop.status()
        assert (status["rows"], status["model_version"]) == (ROWS, len(answered))
        assert (status["requests"], status["open_requests"]) == (len(requests), len(unanswered))
        assert len(unanswered) > 20
        publish(settings, "labels", map(answer, unanswered))
        publish(settings, "instances", map(instance, range(ROWS, ROWS + 100)))
        worker.run_to(rows=ROWS + 100, version=len(requests))
        assert worker.loop.status()["answered"] == len(requests)
    assert [each["id"] for each in own("predictions")] == [f"row-{n}" for n in range(ROWS + 100)]
    asked = [each["id"] for each in own("requests")]
    assert len(set(asked)) == len(asked) > len(requests)
    assert own("dead_letters") == []


@pytest.mark.parametrize("name", LEARNERS)
def test_nothing_is_lost_or_repeated_and_open_requests_join(broker, pipeline, name, version):
    take_over(broker, pipeline, name, version)


@pytest.mark.parametrize("name", ["vfdt", "onpeal"])
def test_that_holds_although_the_algorithm_now_wants_other_labels(
    broker, pipeline, name, version, monkeypatch
):
    restore, imposed, impose = Engine.restore, [], imposing.impose

    def with_other_luck(engine, arrays):
        restore(engine, arrays)
        engine.ledger.random.below(7)
        engine.ledger.credit = 0.0

    monkeypatch.setattr(Engine, "restore", with_other_luck)
    monkeypatch.setattr(imposing, "impose", lambda *all: imposed.append(1) or impose(*all))
    take_over(broker, pipeline, name, version)
    assert imposed
