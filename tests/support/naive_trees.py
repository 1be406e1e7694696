"""Slow, obvious versions of ADWIN and the trees, for the kernels to be compared with."""

import math
from collections import Counter, defaultdict
from functools import lru_cache
from statistics import NormalDist

import numpy as np

# Wide, so that short streams grow deep trees.
TIE_THRESHOLD = 0.3


class NaiveAdwin:
    """Keeps every row of the window, in buckets, oldest first."""

    def __init__(self, delta=0.002):
        self.delta, self.buckets, self.seen = delta, [], 0
        self.width = self.errors = 0

    @property
    def rate(self):
        return self.errors / max(self.width, 1)

    def update(self, error):
        before = self.rate
        self.buckets.append([int(error)])
        self.seen, self.width, self.errors = self.seen + 1, self.width + 1, self.errors + int(error)
        size = 1
        while len(level := [i for i, rows in enumerate(self.buckets) if len(rows) == size]) > 5:
            self.buckets[level[0]] += self.buckets.pop(level[1])
            size *= 2
        shrunk = False
        while self.seen % 32 == 0 and self.width > 10 and self._has_cut():
            oldest = self.buckets.pop(0)
            self.width, self.errors = self.width - len(oldest), self.errors - sum(oldest)
            shrunk = True
        return shrunk and self.rate > before

    def _has_cut(self):
        rows = np.concatenate(self.buckets)
        confidence, variance = math.log(2 * math.log(len(rows)) / self.delta), rows.var()
        sums = rows.cumsum()
        for older in np.cumsum([len(bucket) for bucket in self.buckets]):
            newer = len(rows) - older
            if min(older, newer) >= 5:
                harmonic = 1 / (older - 4) + 1 / (newer - 4)
                bound = math.sqrt(2 * harmonic * variance * confidence)
                gap = sums[older - 1] / older - (sums[-1] - sums[older - 1]) / newer
                if abs(gap) > bound + 2 / 3 * confidence * harmonic:
                    return True
        return False


def entropy(weights):
    return -sum(w / sum(weights) * math.log2(w / sum(weights)) for w in weights if w > 0)


def normal(values):
    return _normal(tuple(values))


@lru_cache(maxsize=1000)
def _normal(values):
    deviation = np.std(values, ddof=1) if len(set(values)) > 1 else 0
    return NormalDist(np.mean(values), deviation)


class Node:
    """Keeps every value that it learns, by feature and class, once per unit of weight."""

    def __init__(self, counts, nominal, grace_period):
        self.counts, self.nominal, self.grace_period = (
            np.array(counts, float),
            nominal,
            grace_period,
        )
        self.majority = int(self.counts.argmax())
        self.values = defaultdict(lambda: defaultdict(list))
        self.learned = Counter()
        self.bayes_lead = self.untried = 0
        self.feature = self.cut = self.alternate = None
        self.children, self.errors = {}, NaiveAdwin()

    def sprout(self, counts):
        return Node(counts, self.nominal, self.grace_period)

    def branch(self, row):
        value = row[self.feature]
        return None if math.isnan(value) else int(value if self.cut is None else value > self.cut)

    def path(self, row):
        child = None if self.feature is None else self.children.get(self.branch(row))
        return [self, *(child.path(row) if child else [])]

    def shares(self):
        counts = self.counts if self.counts.any() else self.counts + 1
        return counts / counts.sum()

    def log_likelihood(self, feature, value, label):
        seen = self.values[feature][label]
        if feature in self.nominal:
            return math.log((seen.count(value) + 1) / max(len(seen) + len(set(seen)), 1))
        if len(set(seen)) < 2:
            return 0 if value == (seen or [0])[0] else -math.inf
        gaussian = normal(seen)
        return -(gaussian.zscore(value) ** 2 + math.log(2 * math.pi * gaussian.variance)) / 2

    def bayes(self, row):
        logs = np.full(len(self.counts), -math.inf)
        for label in self.learned:
            present = [(f, value) for f, value in enumerate(row) if not math.isnan(value)]
            logs[label] = sum(self.log_likelihood(f, value, label) for f, value in present)
        if logs.max() == -math.inf:
            return None
        votes = self.counts * np.exp(logs - logs.max())
        return votes / votes.sum()

    def vote(self, row):
        bayes = self.bayes(row)
        return self.shares() if bayes is None or self.bayes_lead < 0 else bayes

    def leaf_for(self, row):
        """Grows the branch if it is new."""
        if self.feature is None:
            return self
        leaf = self.children[self.branch(row)] = self.sprout(2 * self.shares())
        leaf.majority = self.majority
        return leaf

    def learn(self, row, label, weight=1):
        bayes = self.bayes(row)
        if bayes is not None:
            self.bayes_lead += weight * (int(bayes.argmax() == label) - (self.majority == label))
        self.counts[label] += weight
        self.learned[label] += weight
        if self.counts[label] >= self.counts[self.majority]:
            self.majority = label
        for feature, value in enumerate(row):
            self.values[feature][label] += [] if math.isnan(value) else [value] * weight
        self.untried += weight
        if self.untried >= self.grace_period:
            self.untried = 0
            self.try_split(len(row))

    def partitions(self, feature):
        """Each candidate cut, with its branches' weights by class."""
        by_class = [self.values[feature][label] for label in range(len(self.counts))]
        values = [value for seen in by_class for value in seen]
        if feature in self.nominal:
            if len(values) >= 4 * len(set(values)):
                yield None, {int(v): [seen.count(v) for seen in by_class] for v in set(values)}
        elif len(set(values)) > 1:
            for cut in np.linspace(min(values), max(values), 12)[1:-1]:
                left = np.array([weight_up_to(seen, cut) for seen in by_class])
                yield cut, {0: left, 1: [len(seen) for seen in by_class] - left}

    def try_split(self, n_features):
        best = {}
        for feature in range(n_features):
            for cut, branches in self.partitions(feature):
                parts = list(branches.values())
                known = np.sum(parts)
                if sum(sum(part) > 0.01 * known for part in parts) > 1:
                    after = sum(sum(part) * entropy(part) for part in parts)
                    merit = (known * entropy(np.sum(parts, axis=0)) - after) / self.learned.total()
                    if feature not in best or merit > best[feature][0]:
                        best[feature] = merit, feature, cut, branches
        classes = np.count_nonzero(self.counts)
        if not best or classes < 2:
            return
        first, second, *_ = [*sorted(best.values(), key=lambda s: -s[0]), [-math.inf]]
        bound = math.log2(classes) * math.sqrt(math.log(1e7) / (2 * self.counts.sum()))
        if first[0] - second[0] > bound or bound < TIE_THRESHOLD:
            _, self.feature, self.cut, branches = first
            self.children = {code: self.sprout(counts) for code, counts in branches.items()}
            self.learned, self.errors = Counter(), NaiveAdwin()


def weight_up_to(seen, cut):
    if not seen or cut < min(seen):
        return 0
    return len(seen) * (1 if cut >= max(seen) else normal(seen).cdf(cut))


class NaiveTree:
    def __init__(self, n_classes, nominal, grace_period):
        self.root = Node(np.zeros(n_classes), nominal, grace_period)
        self.drifts = 0

    def predict_learn(self, row, label):
        node = self.root.path(row)[-1]
        vote = node.vote(row)
        node.leaf_for(row).learn(row, label)
        return vote


class NaiveResettingTree(NaiveTree):
    def __init__(self, *arguments, pause):
        super().__init__(*arguments)
        self.detector, self.pause, self.paused_for = NaiveAdwin(), pause, 0

    def predict_learn(self, row, label):
        vote = super().predict_learn(row, label)
        if self.paused_for:
            self.paused_for -= 1
        elif self.detector.update(vote.argmax() != label):
            self.root = self.root.sprout(0 * vote)
            self.root.learn(row, label)
            self.drifts, self.paused_for = self.drifts + 1, self.pause
        return vote


class NaiveAdaptiveTree(NaiveTree):
    def __init__(self, *arguments, uniform):
        super().__init__(*arguments)
        self.uniform = uniform

    def predict_learn(self, row, label):
        paths = [self.root.path(row)]
        for path in paths:
            paths += [node.alternate.path(row) for node in path if node.alternate]
        votes = [path[-1].vote(row) for path in paths]
        total = sum(
            vote * ((path[-1].errors.width + 2) / (path[-1].errors.errors + 1)) ** 2
            for path, vote in zip(paths, votes, strict=True)
            if path is paths[0] or len(path) > 1
        )
        for path, vote in reversed(list(zip(paths, votes, strict=True))):
            splits = [node for node in path if node.feature is not None]
            leaf, wrong = path[-1].leaf_for(row), vote.argmax() != label
            leaf.errors.update(wrong)
            leaf.learn(row, label, self.poisson())
            for split in reversed(splits):
                if split.errors.update(wrong):
                    split.alternate = split.sprout(0 * vote)
                elif split.alternate:
                    self.judge(split, split.errors, split.alternate.errors)
        return total / total.sum()

    def poisson(self):
        chances = [math.exp(-1) / math.factorial(count) for count in range(20)]
        return max(1, int(np.cumsum(chances).searchsorted(self.uniform())))

    def judge(self, split, own, rival):
        if min(own.width, rival.width) > 300:
            harmonic = 1 / own.width + 1 / rival.width
            bound = math.sqrt(2 * own.rate * (1 - own.rate) * math.log(2 / 0.05) * harmonic)
            if own.rate - rival.rate > bound:
                vars(split).update(vars(split.alternate))
                self.drifts += 1
            elif rival.rate - own.rate > bound:
                split.alternate = None
