"""The public classes as a user's program pickles them, which names driftloop's own modules."""

import gzip
import pickle

import driftloop
from tests.support.killed_worker import instance, truth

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
