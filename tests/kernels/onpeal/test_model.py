import numpy as np
import pytest

from driftloop.errors import SettingsError
from driftloop.evaluation.api import evaluate
from driftloop.kernels.labelling.requests import SEED, UNCERTAIN
from driftloop.kernels.model import Model
from driftloop.kernels.onpeal.model import OnPeal
from driftloop.learners.onpeal import OnPEAL
from tests.support.budgets import rehearse, serve, two_class_engine, uniform_rows

CHUNK = 100


class Recorder(Model):
    """Notes the first feature of what it learns, and always gives the same vote."""

    def __init__(self, vote=(0.9, 0.1)):
        self.vote, self.learned = vote, []

    def predict(self, row, out):
        out[:] = self.vote

    def learn(self, row, label):
        self.learned.append(int(row[0]))
        return False

    def reset(self):
        self.learned = []


def recording(vote=(0.9, 0.1), **policy):
    model = OnPeal(Recorder(vote), Recorder(vote), Recorder(vote), CHUNK)
    return model, two_class_engine(model, features=1, **policy)


def numbered(start, stop):
    return np.arange(start, stop, dtype=float)[:, np.newaxis]


def seeds_of_next_chunk(engine):
    asked = engine.arrive(numbered(engine.rows_seen, engine.rows_seen + CHUNK)).requests
    return asked.numbers[asked.reasons == SEED].tolist()


def answer(engine, numbers):
    engine.answer(numbers, [0] * len(numbers))


def test_the_vote_is_the_mean_of_the_stable_and_the_dynamic_model():
    model = OnPeal(Recorder((0.9, 0.1)), Recorder((0.3, 0.7)), Recorder((0, 1)))
    arrivals = two_class_engine(model).arrive(np.zeros((2, 2)), [0, -1])
    np.testing.assert_allclose(arrivals.probabilities, [[0.6, 0.4]] * 2)


def test_half_the_budget_buys_seeds_spread_over_the_chunk_just_finished():
    _, engine = recording(budget=0.2)
    chunks = np.array([seeds_of_next_chunk(engine) for _ in range(50)])
    assert chunks.shape == (50, 10)
    assert np.all(chunks // CHUNK == np.arange(50)[:, np.newaxis])
    assert np.bincount(chunks.ravel() % CHUNK // 25).min() > 100


def test_the_threshold_shrinks_with_each_uncertain_row_and_returns_with_each_chunk():
    # 0.3 × 0.95ⁿ stays above a margin of 0.25 for n = 0 to 3.
    _, engine = recording(vote=(0.625, 0.375), budget=0.5)
    asked = engine.arrive(numbered(0, 2 * CHUNK)).requests
    assert asked.numbers[asked.reasons == UNCERTAIN].tolist() == [0, 1, 2, 3, 100, 101, 102, 103]


def test_the_old_dynamic_model_serves_until_the_new_one_has_its_late_seeds():
    model, engine = recording(budget=0.2)
    first, second = seeds_of_next_chunk(engine), seeds_of_next_chunk(engine)
    answer(engine, first + second[:-1])
    assert model.dynamic().learned == first + second[:-1]
    answer(engine, second[-1:])
    assert model.dynamic().learned == second
    assert model.stable.learned == first + second


def test_a_lost_seed_delays_one_renewal_and_no_more():
    model, engine = recording(budget=0.2)
    answer(engine, seeds_of_next_chunk(engine)[1:])
    assert model.renewals == 0
    answer(engine, seeds_of_next_chunk(engine))
    third = seeds_of_next_chunk(engine)
    answer(engine, third)
    assert (model.renewals, model.dynamic().learned) == (2, third)


@pytest.mark.parametrize("way", ["inline", "unjoined", "unrequested"])
def test_labels_that_nobody_asked_for_renew_the_dynamic_model_too(way):
    model, engine = recording(budget=0)
    rows, labels = numbered(0, 230), np.zeros(230, np.int32)
    if way == "unjoined":
        engine.learn_unjoined(rows, labels)
    elif way == "inline":
        engine.arrive(rows, labels)
    else:
        engine.arrive(rows)
        answer(engine, range(230))
    assert model.dynamic().learned == list(range(150, 230))


def test_seeds_are_bought_when_a_chunk_ends_on_a_labelled_row():
    _, engine = recording(budget=0.4)
    asked = engine.arrive(numbered(0, 1001), np.arange(1001) % 2 - 1).requests
    assert np.sum(asked.reasons == SEED) == pytest.approx(100, abs=10)
    assert np.all(asked.at - asked.numbers < engine.model.lookback)


def test_a_budget_of_less_than_a_seed_a_chunk_still_renews():
    rows = uniform_rows(20_000)
    _, engine = rehearse(OnPEAL().model, rows, rows[:, 0] > 0.5, budget=0.002)
    assert engine.model.renewals == 20


def test_an_hourly_cap_leaves_labels_for_seeds():
    rows = uniform_rows(20_000)
    engine = two_class_engine(OnPEAL().model, budget=0.1, per_hour=72)
    _, reasons = serve(engine, rows, rows[:, 0] > 0.5, seconds_a_row=1.0)
    assert np.mean(reasons == SEED) > 0.3


def test_a_trained_model_goes_on_renewing_on_a_stream_that_starts_again():
    rows, model = uniform_rows(5000), OnPEAL().model
    for _ in range(2):
        serve(two_class_engine(model, budget=0.1), rows, rows[:, 0] > 0.5)
    assert model.renewals == 20


def test_a_chunk_too_long_to_save_up_for_is_refused():
    with pytest.raises(SettingsError, match="chunk_size"):
        OnPEAL(chunk_size=10**6)


def test_reaches_its_mark_on_electricity(data_dir):
    result = evaluate("electricity", "onpeal")
    assert result.accuracy > 0.77
    assert 0.099 * result.rows < result.labels <= 0.1 * result.rows + 20
