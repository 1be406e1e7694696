from itertools import islice

import numpy as np
import pytest

from driftloop.errors import SettingsError
from driftloop.sources import open_source
from driftloop.sources.synthetic.concepts import MutatingTrees


def arrays(spec, rows, seed=0):
    batches = list(open_source(spec, rows=rows, seed=seed).batches())
    features = np.hstack([list(batch.features.values()) for batch in batches]).T
    return features, np.concatenate([batch.labels.codes for batch in batches])


def concepts_of(source, seed=0):
    return source._family.concepts(np.random.default_rng(seed).spawn(3)[1])


def walk(tree, row):
    node = 0
    while 2 * node + 1 < len(tree.label):
        node = 2 * node + 1 + (row[tree.feature[node]] >= tree.threshold[node])
    return tree.label[node]


@pytest.mark.parametrize("spec", ["tree", "sea", "synthetic"])
def test_the_seed_alone_fixes_the_rows(spec):
    short, long, other = arrays(spec, 20_001), arrays(spec, 50_000), arrays(spec, 20_001, seed=1)
    assert all((a == b[:20_001]).all() for a, b in zip(short, long, strict=True))
    assert (short[0] != other[0]).all()


@pytest.mark.parametrize(("layout", "high_blocks"), [("balanced", 14), ("low", 8), ("high", 20)])
@pytest.mark.parametrize(("name", "drifts"), [("tree", 100), ("sea", 50)])
def test_the_papers_layouts_have_28_blocks_of_a_million_rows(name, drifts, layout, high_blocks):
    source = open_source(f"{name}:layout={layout}")
    high = source.schedule.is_high(np.arange(28) * 10**6)
    assert (source.rows, high.sum(), high[0]) == (28 * 10**6, high_blocks, True)
    assert (np.bincount(np.array(source.drifts) // 10**6) == np.where(high, drifts, 5)).all()


@pytest.mark.parametrize("width", [0, 100])
def test_each_row_is_labelled_by_the_tree_in_force(width):
    # One drift falls at row 16,400, within its own width of the end of the first batch.
    spec = f"tree:block=8000,drifts=10,low_drifts=10,noise=0,mutation=0.7,width={width}"
    source, (features, labels) = open_source(spec, rows=34_000), arrays(spec, 34_000)
    trees = list(islice(concepts_of(source), len(source.drifts) + 1))
    rows = np.arange(0, 33_600, 7)
    rows = rows[np.abs(rows[:, None] - source.drifts).min(axis=1) >= 3 * width]
    in_force = np.searchsorted(source.drifts, rows, side="right")
    expected = [walk(trees[k], features[row]) for k, row in zip(in_force, rows, strict=True)]
    assert list(labels[rows]) == expected


def test_sea_drifts_along_a_sigmoid_between_different_thresholds():
    spec = "sea:layout=H,block=100000,drifts=100,noise=0"
    source, (features, labels) = open_source(spec, rows=500_000), arrays(spec, 500_000)
    thresholds = np.array(list(islice(concepts_of(source), 501)))
    assert set(thresholds) == {7, 8, 9}
    assert np.diff(thresholds).all()
    for distance in (-200, -25, 0, 25, 200):
        rows = np.array(source.drifts)[:, None] + distance + np.arange(-5, 6)
        sums = features[rows, 0] + features[rows, 1]
        old, new = sums > thresholds[:-1, None], sums > thresholds[1:, None]
        share_new = (labels[rows] == new)[old != new].mean()
        assert share_new == pytest.approx(1 / (1 + np.exp(-4 * distance / 100)), abs=0.06)


def test_one_label_in_twenty_is_flipped():
    _, noisy = arrays("tree:classes=4", 16_000)
    _, clean = arrays("tree:classes=4,noise=0", 16_000)
    assert (noisy != clean).mean() == pytest.approx(0.05, abs=0.006)


def test_a_drift_regrows_the_root_one_time_in_five():
    trees = list(islice(MutatingTrees(10, 2, 5, 0.2).concepts(np.random.default_rng(0)), 600))
    roots = np.array([tree.threshold[0] for tree in trees])
    assert (np.diff(roots) != 0).mean() == pytest.approx(0.2, abs=0.05)


def test_the_demo_stream_is_endless():
    source = open_source("synthetic")
    assert (source.rows, source.drifts) == (None, [])
    assert sum(map(len, islice(source.batches(), 80))) > 28 * source.schedule.block


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("sea:depth=3", "no option 'depth'. It has layout"),
        ("tree:noise=2", "noise must be a number from 0 to 1"),
        ("tree:block=1.5", "block must be a whole number"),
        ("tree:layout=mixed", "layout is balanced, low, high or letters"),
        ("tree:block=100", "drifts must be 10 rows apart"),
    ],
)
def test_a_bad_option_is_refused(spec, message):
    with pytest.raises(SettingsError, match=message):
        open_source(spec)
