"""`driftloop labels export`, from a worker's topic to `evaluate`."""

import json

from click.testing import CliRunner

from driftloop.cli import main
from tests.support.kafka import flags
from tests.support.worker import Worker, instances, labels, publish


def invoke(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


def test_what_a_worker_learned_is_exported_and_evaluate_reads_it_back(kafka_settings, tmp_path):
    settings = kafka_settings.replace(learner="vfdt", models="shared")
    publish(settings, "instances", [list(instances(0, 300, labelled=False))])
    with Worker(settings) as worker:
        worker.run_to(rows=300)
        publish(settings, "labels", [labels(0, 300)[::-1]])
        worker.run_to(version=300)
        publish(
            settings, "labels", [{"id": "row-0", "retract": True}, labels(1, 2)[0] | {"label": "x"}]
        )
        worker.run_to(version=301)
    results = []
    for suffix in ("jsonl", "csv", "parquet"):
        path, predictions = tmp_path / f"labels.{suffix}", tmp_path / suffix
        assert "299 labelled rows" in invoke("labels", "export", path, *flags(settings)).output
        result = invoke("evaluate", path, "--learner", "vfdt", "--predictions", predictions)
        assert result.exit_code == 0, result.output
        results.append(predictions.read_text().lower().replace('"', ""))
    assert results[0] == results[1] == results[2]
    rows = map(json.loads, (tmp_path / "labels.jsonl").read_text().splitlines())
    wanted = {row["id"]: row for row in instances(1, 300)}
    wanted["row-1"]["label"] = "x"
    assert {row["id"]: {name: row[name] for name in wanted["row-1"]} for row in rows} == wanted


def test_a_learner_with_a_model_for_each_partition_is_told_what_it_needs(kafka_settings, tmp_path):
    with Worker(kafka_settings.replace(learner="vfdt", models="per-partition")):
        pass
    result = invoke("labels", "export", tmp_path / "labels.csv", *flags(kafka_settings))
    assert result.exit_code == 1 and "--models shared" in result.output
    assert not list(tmp_path.iterdir())
