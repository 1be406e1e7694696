"""A challenger is added to a running learner, catches up, and is promoted across a kill."""

from itertools import groupby

from click.testing import CliRunner

from driftloop.cli import main
from driftloop.settings import load_settings
from tests.support.kafka import flags, running, wait_until
from tests.support.worker import Worker, instances, publish, published, scatter, step_until


def invoke(settings, *arguments):
    return CliRunner().invoke(main, [*arguments, *flags(settings)])


def test_a_promotion_across_a_kill_gives_each_row_one_prediction_and_one_handover(kafka_settings):
    settings = kafka_settings.replace(learner="vfdt", models="shared", budget=0)
    publish(settings, "instances", [list(instances(0, 500))])
    with Worker(settings) as worker:
        worker.run_to(rows=500)
    assert "no challenger" in invoke(settings, "promote", "hat").output
    options = "--learner", "vfdt", "--models", "shared", "--budget", 0, "--challenger", "hat"
    with running("worker", *flags(settings), *options):
        publish(settings, "instances", instances(500, 600))
        wait_until(lambda: "hat against the champion vfdt: +" in invoke(settings, "status").output)
        assert "Did you mean 'hat'" in invoke(settings, "promote", "hats").output
        assert "To go back, promote vfdt" in invoke(settings, "promote", "hat").output
        publish(settings, "instances", instances(600, 900, labelled=False))
        published(settings, "predictions", 601)
    publish(settings, "instances", instances(900, 1000, labelled=False))
    with Worker(settings.replace(challengers={"hat": {"learner": "hat"}})) as worker:
        step_until([worker], lambda: worker.loop.rows == 1000)
    predictions = published(settings, "predictions", 1000)
    assert [each["id"] for each in predictions] == [f"row-{n}" for n in range(1000)]
    assert [name for name, _ in groupby(p.get("model") for p in predictions)] == [
        None,
        "vfdt",
        "hat",
    ]
    assert sum(each["type"] == "promotion" for each in published(settings, "metrics")) == 1


def test_on_each_shard_a_late_challenger_learns_every_example_once(broker, pipeline):
    fields = {"bootstrap": broker.bootstrap, "pipeline": pipeline, "partitions": 2, "shards": 2}
    settings = load_settings(learner="vfdt", models="shared", **fields)
    with Worker(settings, 0, 1) as worker:
        scatter(settings, "instances", instances(0, 600))
        step_until([worker], lambda: all(loop.model_version == 600 for loop in worker.loops))
    with Worker(settings, 1) as worker:
        scatter(settings, "instances", instances(600, 700))
        worker.run_to(version=601)
    with Worker(settings.replace(challengers={"twin": {"learner": "vfdt"}}), 0, 1) as worker:
        step_until([worker], lambda: all(loop.model_version == 700 for loop in worker.loops))
    for loop in worker.loops:
        models = (each.model for each in loop.state.model_set.estimators.values())
        assert len({model.nodes.counts[0].sum() for model in models}) == 1 and not loop.untaught


def test_a_challengers_name_stays_as_it_is_spelled_in_the_file(tmp_path):
    table = '[challengers.long-memory]\nlearner = "committee"\noptions = { max-bytes = 100000 }'
    (path := tmp_path / "driftloop.toml").write_text(f'learner = "vacs"\nbudget = 0.2\n{table}')
    spec = load_settings(path).loop_config().challengers["long-memory"]
    assert (spec.kind, spec.budget, spec.options) == ("committee", 0.2, {"max_bytes": 100_000})
