"""The best way to divide a node's rows, from histograms of the loss's derivatives."""

from driftloop.kernels.arrays import Codes, Flags, Singles, Singles2
from driftloop.kernels.committee.lasting.archive import BINS, MISSING
from driftloop.kernels.jit.compile import inlined, inner

LEAN = True

# How many features one tree may test.
CANDIDATES = 12
_DAMPING, _LEAST_GAIN = 5.0, 1.0
# A histogram holds these two sums for each bin.
GRADIENT, CURVATURE = range(2)


@inlined
def _worth(gradient: float, curvature: float, total: tuple[float, float]) -> float:
    """Twice the loss saved by a Newton step on one side, and another on the rest."""
    other_gradient, other = total[GRADIENT] - gradient, total[CURVATURE] - curvature + _DAMPING
    own = curvature + _DAMPING
    return (gradient * gradient * other + other_gradient * other_gradient * own) / (own * other)


@inlined
def _by_threshold(line: Singles, total: tuple[float, float]) -> tuple[int, float]:
    """The bins from some one up go right, and the missing go where they do more good."""
    best, most = 0, 0.0
    for missing_too in range(1 + (line[2 * MISSING + CURVATURE] > 0.0)):
        gradient = missing_too * float(line[2 * MISSING + GRADIENT])
        curvature = missing_too * float(line[2 * MISSING + CURVATURE])
        for place in range(MISSING - 1, -1, -1):
            worth = _worth(gradient, curvature, total)
            if worth > most:
                best, most = (1 << MISSING) - (2 << place) + (missing_too << MISSING), worth
            gradient += line[2 * place + GRADIENT]
            curvature += line[2 * place + CURVATURE]
    return best, most


@inlined
def _by_category(line: Singles, total: tuple[float, float]) -> tuple[int, float]:
    """The categories that pull clearly above the node's mean go right, or those clearly below."""
    best, most, mean = 0, 0.0, total[GRADIENT] / (total[CURVATURE] + _DAMPING)
    for sign in (-1.0, 1.0):
        mask, gradient, curvature = 0, 0.0, 0.0
        for place in range(BINS):
            own, weight = line[2 * place + GRADIENT], line[2 * place + CURVATURE]
            pull = sign * (own - mean * weight)
            taken = (pull > 0.0) & (pull * pull > weight)
            mask |= taken << place
            gradient, curvature = gradient + taken * own, curvature + taken * weight
        worth = _worth(gradient, curvature, total)
        if worth > most:
            best, most = mask, worth
    return best, most


@inner
def best_split(lines: Singles2, candidates: Codes, nominal: Flags) -> tuple[int, int, float]:
    """A feature, the bins of it that go right, and the gain. No bins, if no split is worth it."""
    gradient = curvature = 0.0
    for place in range(BINS):
        gradient += lines[0, 2 * place + GRADIENT]
        curvature += lines[0, 2 * place + CURVATURE]
    total, unsplit = (gradient, curvature), gradient * gradient / (curvature + _DAMPING)
    feature, mask, gain = 0, 0, 0.0
    if curvature <= 0.0:
        return feature, mask, gain
    for place in range(len(candidates)):
        if nominal[candidates[place]]:
            bins, worth = _by_category(lines[place], total)
        else:
            bins, worth = _by_threshold(lines[place], total)
        if worth - unsplit > max(gain, _LEAST_GAIN):
            feature, mask, gain = int(candidates[place]), bins, worth - unsplit
    return feature, mask, gain
