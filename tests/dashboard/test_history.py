import pytest
from hypothesis import given
from hypothesis import strategies as st
from orjson import dumps

from driftloop.dashboard.history import DAY, RESOLUTIONS, History, Timeline
from tests.support.dashboard import status


def history_of(*records):
    history = History()
    for record in records:
        history.add_record(record if isinstance(record, bytes) else dumps(record))
    return history


def test_a_timeline_stays_small_and_still_covers_each_span():
    timeline, end = Timeline(), 2 * DAY
    for second in range(0, end, 3):
        timeline.add(second, second)
    assert len(timeline) < 2_100
    for span, step in RESOLUTIONS.items():
        times = [time for time, _ in timeline.since(end - span, span)]
        assert times[0] <= end - span + step and times[-1] == end - 3


@given(st.lists(st.floats(0, 250)))
def test_a_timeline_is_the_same_in_any_order_and_with_repeats(times):
    ordered, jumbled = Timeline(), Timeline()
    for time in sorted(times):
        ordered.add(time, time)
    for time in times * 2:
        jumbled.add(time, time)
    assert all(ordered.since(0, span) == jumbled.since(0, span) for span in RESOLUTIONS)


def test_partitions_are_added_up_and_estimates_weighted_by_rows():
    history = history_of(
        status(partition=0, rows=3000, accuracy=0.9, time=0),
        status(partition=1, rows=1000, accuracy=0.5, time=0),
    )
    summary = history.learners["onpeal"].summary(1)
    assert (summary["rows"], summary["requests"], summary["partitions"]) == (4000, 200, 2)
    assert summary["accuracy"] == pytest.approx(0.8)
    assert summary["low"] == pytest.approx(0.8 - 0.03 * (0.75**2 + 0.25**2) ** 0.5)


def test_no_accuracy_is_claimed_while_a_partition_has_too_few_labels():
    history = history_of(status(partition=0), status(partition=1, accuracy=None))
    assert history.learners["onpeal"].summary(0)["accuracy"] is None


@pytest.mark.parametrize(
    ("later", "now", "state"),
    [
        ({"lag": 5, "offsets": {"instances": 2000}}, 41, "running"),
        ({"lag": 0, "rows_per_second": 0}, 41, "idle"),
        ({"lag": 5, "rows_per_second": 0}, 41, "stalled"),
        ({}, 60, "silent"),
    ],
)
def test_a_learner_that_stops_is_told_from_one_with_nothing_to_do(later, now, state):
    history = history_of(status(time=0), status(time=40, **later))
    assert history.learners["onpeal"].summary(now)["state"] == state


def test_a_young_learner_is_drawn_finely_whatever_the_span():
    history = history_of(*(status(time=second) for second in range(100)))
    assert len(history.learners["onpeal"].series(100, DAY)["time"]) == 100


def test_records_that_are_not_reports_are_passed_over():
    junk = [b"", b"\xff", b"[1]", {"type": "news"}, status(rows="many"), {"type": "status"}]
    history = history_of(*junk, status("vacs"))
    assert list(history.learners) == ["vacs"]
