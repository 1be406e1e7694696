"""The public classes as a user's program pickles them, which names driftloop's own modules."""

import gzip
import pickle

from river import naive_bayes, preprocessing

import driftloop
from tests.support.killed_worker import instance, truth
from tests.support.shared_model import outcome, payment

CLASSIFIERS = ("VACS", "OnPEAL", "Committee", "HoeffdingTree", "HoeffdingAdaptiveTree")


def examples(numbers):
    for number in numbers:
        row = instance(number)
        yield row["features"] | {"c": "xy"[number % 2]}, truth(row["id"])


def opinions(classifier):
    return [list(classifier.predict_proba_one(x).values()) for x, _ in examples(range(900, 908))]


def capture(folder):
    classifiers = {name: getattr(driftloop, name)() for name in CLASSIFIERS}
    classifiers["resetting"] = driftloop.HoeffdingTree(reset_on_drift=True)
    classifiers["self-sizing"] = driftloop.VACS(volatility_window=None)
    active = driftloop.ActiveLearner("committee", budget=0.3, window=100)
    for number, (features, label) in enumerate(examples(range(300))):
        for classifier in classifiers.values():
            classifier.learn_one(features, label)
        if active.observe(features).requests and number < 250:
            active.answer(number, label)
    stored = {name: (pickle.dumps(each), opinions(each)) for name, each in classifiers.items()}
    stored["ActiveLearner"] = pickle.dumps(active), active.status()["open_requests"]
    (folder / "classes.pickle.gz").write_bytes(gzip.compress(pickle.dumps(stored), mtime=0))


class Subclass(driftloop.HoeffdingTree):
    def __init__(self, note="a user's own argument"):
        self.note = note
        super().__init__(grace_period=20, delta=0.01)


def payments(numbers, only=None):
    """Rows with features of every type."""
    for number in numbers:
        row = payment(number)
        names = only or sorted(row.keys() - {"id", "at", "card"})
        yield {name: row[name] for name in names}, outcome(number, 0)["outcome"]


def payment_opinions(classifier, only):
    rows = payments(range(900, 908), only)
    return [list(classifier.predict_proba_one(features).values()) for features, _ in rows]


def capture_mixtures(folder):
    """Ours within users' objects and theirs within ours, strategies, and typed features."""
    brisk, numbers = {"grace_period": 20, "delta": 0.01}, ("amount", "zip")
    classifiers = {
        "typed": (driftloop.Committee(memory=64), None),
        "grown": (driftloop.HoeffdingAdaptiveTree(**brisk), None),
        "members": (driftloop.VACS(low=driftloop.Committee(memory=64)), None),
        "strategy": (driftloop.load_model(folder / "vfdt.model").clone(), None),
        "subclass": (Subclass(), None),
        "own member": (driftloop.OnPEAL(member=naive_bayes.GaussianNB(), chunk_size=50), numbers),
        "pipeline": (preprocessing.StandardScaler() | driftloop.HoeffdingTree(**brisk), numbers),
    }
    learners = {
        "reasons": (driftloop.ActiveLearner("onpeal", budget=0.3, window=50, explain=2), None),
        "top": (
            driftloop.ActiveLearner(
                "vacs", budget=0.3, window=50, strategy="top", positive_label="fraud", per_hour=1e6
            ),
            None,
        ),
        "own": (driftloop.ActiveLearner("river.naive_bayes:GaussianNB", budget=0.3), numbers),
    }
    stored = {"classifiers": {}, "learners": {}}
    for name, (classifier, only) in classifiers.items():
        for features, label in payments(range(300), only):
            classifier.learn_one(features, label)
        opinions = payment_opinions(classifier, only)
        stored["classifiers"][name] = pickle.dumps(classifier), only, opinions
    for name, (learner, only) in learners.items():
        unanswered = []
        for features, _ in payments(range(300), only):
            for request in learner.observe(features).requests:
                if request.row % 3:
                    learner.answer(request.row, outcome(request.row, 0)["outcome"])
                else:
                    unanswered.append(request.row)
        data, status = pickle.dumps(learner), learner.status()
        shares = learner.observe(next(payments([300], only))[0]).probabilities
        stored["learners"][name] = data, only, status, unanswered, shares
    (folder / "mixtures.pickle.gz").write_bytes(gzip.compress(pickle.dumps(stored), mtime=0))
