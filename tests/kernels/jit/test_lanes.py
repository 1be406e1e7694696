from statistics import NormalDist

import numpy as np

from driftloop.kernels.jit.maths import exp2, normal_tail, weighted_log2


def in_lanes(function, *arrays):
    lanes = zip(*(array.reshape(-1, 4) for array in arrays), strict=True)
    return np.concatenate([function(*arguments) for arguments in lanes])


def test_exp2_is_good_to_seven_digits():
    powers = -np.geomspace(1e-6, 899, 400)
    np.testing.assert_allclose(in_lanes(exp2, powers), 2**powers, rtol=1e-7)


def test_weighted_log2_is_good_to_seven_digits():
    weights = np.geomspace(1e-200, 1e15, 400)
    logs = in_lanes(weighted_log2, weights) / weights
    np.testing.assert_allclose(logs, np.log2(weights), atol=1e-7, rtol=0)
    assert not weighted_log2(np.zeros(4)).any()


def test_the_normal_tail_is_good_to_seven_places():
    distances, normal = np.linspace(0, 9, 400), NormalDist()
    tails = in_lanes(normal_tail, distances, np.vectorize(normal.pdf)(distances))
    np.testing.assert_allclose(tails, np.vectorize(normal.cdf)(-distances), atol=1e-7, rtol=0)
