"""Small streams for the estimators' tests."""

import random

import numpy as np


def simple_rows(count, seed=0, rule=lambda x: x["a"] > 0.5):
    """`a` and `b` uniform in [0, 1], on which a sound learner passes 95%."""
    chance = random.Random(seed)
    rows = [{"a": chance.random(), "b": chance.random()} for _ in range(count)]
    return [(x, rule(x)) for x in rows]


def changing_rows(count, seed=0):
    """A stream with gaps, whose rule flips and whose features, categories and classes grow."""
    chance = random.Random(seed)
    rows = []
    for number in range(count):
        x = {"a": chance.random(), "colour": f"c{chance.randrange(2 + number // 300)}"}
        if number > count // 3:
            x["late"] = chance.gauss(0, 1) if chance.random() < 0.9 else None
        label = "yes" if (x["a"] > 0.5) != (number // 400 % 2 == 1) else "no"
        rows.append((x, "new" if number > count // 2 and x["colour"] == "c1" else label))
    return rows


def hits(model, rows):
    """Whether each row was predicted right, before it was learned."""
    right = []
    for x, y in rows:
        right.append(model.predict_one(x) == y)
        model.learn_one(x, y)
    return np.array(right)


def same_arrays(first, second):
    return first.keys() == second.keys() and all(
        np.array_equal(first[name], second[name], equal_nan=True) for name in first
    )
