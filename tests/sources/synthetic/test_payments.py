import json
from datetime import datetime, timedelta

import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.ensemble import RandomForestClassifier

from driftloop.cli.generate import command
from driftloop.errors import SettingsError
from driftloop.sources.synthetic.payments import Payments
from tests.support.sources import read


def test_the_seed_fixes_the_rows_however_many_are_taken():
    rows = read("payments:days=7,rows=1000", seed=3)
    assert len(rows) == 1000
    assert read("payments:days=7,rows=1000", seed=3, rows=400) == rows[:400]
    assert read("payments:days=7,rows=1000", seed=4) != rows


@pytest.mark.parametrize("limit", [None, 2_345])
def test_each_fraud_and_nothing_else_is_charged_back_7_to_30_days_later(limit):
    payments = Payments("days=60,rows=6000", limit)
    events, chargebacks = list(payments.events()), list(payments.chargebacks())
    labels = [label for batch in payments.batches() for label in batch.label_values()]
    fraud = {e["id"]: e["time"] for e, y in zip(events, labels, strict=True) if y == "fraud"}
    assert 0.01 < len(fraud) / len(events) < 0.03
    assert sorted(each["payment_id"] for each in chargebacks) == sorted(fraud)
    for each in chargebacks:
        paid, disputed = map(datetime.fromisoformat, (fraud[each["payment_id"]], each["time"]))
        assert timedelta(7) <= disputed - paid < timedelta(30)
    for stream in events, chargebacks:
        assert [each["time"] for each in stream] == sorted(each["time"] for each in stream)


def test_the_fraud_can_be_learned_from_the_fields_until_its_patterns_change():
    rows = read("payments:days=120,rows=24000")
    frame = pd.DataFrame([features for features, _ in rows]).drop(columns=["time", "card"])
    x, y = pd.get_dummies(frame), pd.Series([label == "fraud" for _, label in rows])
    model = RandomForestClassifier(20, random_state=0).fit(x[:4000], y[:4000])
    soon, late = slice(4000, 6000), slice(18_000, None)
    assert model.predict(x[soon][y[soon]]).mean() > 0.4
    assert model.predict(x[soon][~y[soon]]).mean() < 0.01
    assert model.predict(x[late][y[late]]).mean() < 0.3


@pytest.mark.parametrize(
    ("options", "message"),
    [("soonest=40", "after latest"), ("days=1,rows=2e6", "Raise days"), ("day=3", "no option")],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(SettingsError, match=message):
        Payments(options)


def test_generate_writes_both_streams_and_overwrites_nothing(tmp_path):
    arguments = ["payments:days=5,rows=500", "--folder", str(tmp_path), "--seed", "2"]
    assert CliRunner().invoke(command, arguments).exit_code == 0
    payments = Payments("days=5,rows=500", seed=2)
    for name, events in ("payments", payments.events()), ("chargebacks", payments.chargebacks()):
        lines = (tmp_path / f"{name}.jsonl").read_text().splitlines()
        assert list(map(json.loads, lines)) == list(events)
    assert "payments.jsonl exists" in CliRunner().invoke(command, arguments).output
