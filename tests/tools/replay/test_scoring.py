from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from driftloop.settings import Settings
from driftloop.tools.replay.scoring import Scorer, TopicScorer
from tests.support.dashboard import create_topics
from tests.support.kafka import send, wait_until

labels = st.sampled_from(["a", "b", None])


@given(st.lists(st.tuples(labels, labels, labels)), st.randoms())
def test_scores_equal_a_plain_count_in_any_order_of_arrival(rows, random):
    scorer, steps = Scorer(), []
    for id, (label, *guesses) in enumerate(rows):
        steps.append((scorer.add_truth, {"id": id, "label": label}))
        for learner, guess in zip("xy", guesses, strict=True):
            record = {"id": id, "learner": learner, "prediction": guess}
            steps.append((scorer.add_prediction, record))
    random.shuffle(steps)
    for add, record in steps:
        add(record)
    labelled = [row for row in rows if row[0] is not None]
    for column, learner in enumerate("xy", 1):
        tally, correct = scorer.tallies[learner], sum(row[0] == row[column] for row in labelled)
        assert (tally.rows, tally.scored, tally.correct) == (len(rows), len(labelled), correct)


@pytest.mark.parametrize(
    ("prediction", "label", "right"),
    [(1, "1", 1), ("1", 1.0, 1), (True, 1, 0), (True, True, 1), ("Fraud", "fraud.", 1)],
)
def test_classes_are_compared_as_learners_compare_them(prediction, label, right):
    scorer = Scorer()
    scorer.add_truth({"id": 1, "label": label})
    scorer.add_prediction({"id": "1", "learner": "x", "prediction": prediction})
    assert scorer.tallies["x"].correct == right


def test_only_so_many_rows_wait_for_their_truth():
    scorer = Scorer(capacity=10)
    for id in range(100):
        scorer.add_prediction({"id": id, "learner": "x", "prediction": "a"})
    for id in range(100):
        scorer.add_truth({"id": id, "label": "a"})
    assert (scorer.tallies["x"].rows, scorer.tallies["x"].scored) == (100, 10)


@pytest.mark.kafka
@pytest.mark.parametrize(("last", "expected"), [(None, 300), (100, 100)])
def test_a_truth_far_ahead_of_the_learner_is_still_joined(broker, pipeline, last, expected):
    topics = create_topics(broker.bootstrap, pipeline)
    truth = [{"id": id, "label": id % 2} for id in range(1000)]
    send(broker.bootstrap, topics.truth, [truth[at : at + 10] for at in range(0, 1000, 10)])
    send(broker.bootstrap, topics.instances, [{"features": {}}])
    place = {"learner": "x", "prediction": 1, "partition": 0, "offset": 0}
    send(broker.bootstrap, topics.predictions, [{"id": id, **place} for id in range(300)])

    with closing(
        TopicScorer(Settings(bootstrap=broker.bootstrap, pipeline=pipeline), last)
    ) as feed:
        feed.scorer = Scorer(capacity=400)
        tally = feed.scorer.tallies["x"]
        wait_until(lambda: not (feed.refresh() or feed.step()) and tally.rows and feed.at_end)
    assert (tally.rows, tally.scored, tally.accuracy) == (expected, expected, 0.5)
