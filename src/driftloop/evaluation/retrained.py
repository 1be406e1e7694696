"""The usual alternative to a stream learner: buy labels at random, and refit a batch model."""

from collections.abc import Callable, Collection, Iterator
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from driftloop.encoding.classes import ClassEncoder
from driftloop.encoding.columns import Categories, Label
from driftloop.encoding.values import flatten
from driftloop.errors import InvalidValue
from driftloop.evaluation.result import Scored
from driftloop.evaluation.scores import Scores
from driftloop.kernels.arrays import Codes, Floats2
from driftloop.sources import Batch

Predict: TypeAlias = Callable[[pd.DataFrame], Floats2]
# Takes a frame of numbers and strings, and its classes numbered from 0, of which there are several.
Fit: TypeAlias = Callable[[pd.DataFrame, Codes], Predict]

MAX_LABELS = 100_000
_GROWTH, _LEAST_STEP = 0.1, 10
_LIGHTGBM_ROUNDS = 100
_LIGHTGBM = {"num_leaves": 15, "learning_rate": 0.05, "num_threads": 1, "verbosity": -1}


class Matrices:
    """Turns frames into matrices, with the columns and categories of the one it was made from.

    A time becomes a moment, an hour and a weekday, as whoever trained the model would arrange.
    """

    def __init__(self, frame: pd.DataFrame) -> None:
        self.numbers = [name for name in frame if pd.api.types.is_numeric_dtype(frame[name])]
        texts = {name: frame[name].dropna() for name in frame.columns.drop(self.numbers)}
        self.times = [name for name, cells in texts.items() if _are_times(cells)]
        self.categories = {
            name: pd.Index(cells.unique())
            for name, cells in texts.items()
            if name not in self.times
        }

    def matrix(self, frame: pd.DataFrame) -> Floats2:
        """The categories' codes come first. A new category is missing."""
        frame = frame.reindex(columns=[*self.categories, *self.numbers, *self.times])
        codes = (known.get_indexer(frame[name]) for name, known in self.categories.items())
        columns = [np.where(column < 0, np.nan, column) for column in codes]
        columns += [pd.to_numeric(frame[name], errors="coerce") for name in self.numbers]
        for name in self.times:
            times = _times(frame[name])
            seconds = (times - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
            columns += [seconds, times.dt.hour, times.dt.day_of_week]
        return np.column_stack(columns or [np.zeros(len(frame))]).astype(np.float64)


def _times(cells: pd.Series) -> pd.Series:
    return pd.to_datetime(cells, format="ISO8601", errors="coerce", utc=True)


def _are_times(cells: pd.Series) -> bool:
    first = cells.head(20).astype(str)
    return bool(len(first) and first.str.match(r"\d{4}-\d\d-\d\d").all())


def fit_lightgbm(frame: pd.DataFrame, labels: Codes) -> Predict:
    import lightgbm

    layout, n_classes = Matrices(frame), int(labels.max()) + 1
    nominal = list(range(len(layout.categories)))
    data = lightgbm.Dataset(layout.matrix(frame), labels, categorical_feature=nominal)
    many = {"objective": "multiclass", "num_class": n_classes}
    objective = many if n_classes > 2 else {"objective": "binary"}
    booster = lightgbm.train({**_LIGHTGBM, **objective}, data, _LIGHTGBM_ROUNDS)

    def predict(rows: pd.DataFrame) -> Floats2:
        shares = np.asarray(booster.predict(layout.matrix(rows), num_threads=1))
        return shares if n_classes > 2 else np.column_stack([1 - shares, shares])

    return predict


class Retrained:
    """Refits on the latest `MAX_LABELS` labels whenever their number has grown by a tenth.

    Feed it batches in order, then take its `result()`.
    """

    def __init__(
        self,
        fit: Fit = fit_lightgbm,
        name: str = "lightgbm",
        *,
        budget: float,
        delay: int = 0,
        drop: float = 0.0,
        inline: bool = False,
        seed: int = 0,
        nominal: Collection[str] = (),
        threshold: float | None = None,
        positive_label: Label | None = None,
    ) -> None:
        self._fit, self._name, self._budget, self._delay = fit, name, budget, delay
        self._drop, self._nominal, self._random = drop, nominal, np.random.default_rng(seed)
        self._threshold, self._positive_label = threshold, positive_label
        self._truths, self._scores = ClassEncoder(), Scores(delay)
        self._share = 1.0 if inline else budget
        self._asked = self._forgotten = 0
        self._fit_at = 1
        # The rows that were bought, their labels, and the row before which each label arrives.
        self._frames: list[pd.DataFrame] = []
        self._labels, self._due = np.zeros(0, np.int32), np.zeros(0, np.int64)
        self._classes = np.zeros(0, np.int32)
        self._predict: Predict = lambda rows: np.ones((len(rows), len(self._classes)))

    def feed(self, batch: Batch) -> None:
        truths, frame = self._truths.codes(batch.labels).astype(np.int32), self._frame(batch)
        first = self._scores.rows
        self._buy(frame, truths, first)
        start = 0
        while start < len(truths):
            enough = self._fit_at - self._forgotten
            refit = self._due[enough - 1] - first if enough <= len(self._due) else len(truths)
            stop = min(int(refit), len(truths))
            if stop > start:
                self._score(self._predict(frame.iloc[start:stop]), truths[start:stop])
            if stop < len(truths):
                self._refit(enough)
            start = stop

    def _frame(self, batch: Batch) -> pd.DataFrame:
        if isinstance(batch.features, list):
            batch_rows = [dict(_cells(row)) for row in batch.features]
            frame = pd.DataFrame(batch_rows, index=range(len(batch)))
        else:
            columns = {name: _column(column) for name, column in batch.features.items()}
            frame = pd.DataFrame(columns, index=range(len(batch)))
        for name in frame.columns.intersection(list(self._nominal)):
            frame[name] = frame[name].map(lambda v: str(v).removesuffix(".0"), na_action="ignore")
        return frame

    def _buy(self, frame: pd.DataFrame, truths: Codes, first: int) -> None:
        draws = self._random.random(len(truths))
        self._asked += int(np.count_nonzero(draws < self._share))
        bought = np.flatnonzero((draws < self._share * (1 - self._drop)) & (truths >= 0))
        self._frames.append(frame.iloc[bought])
        self._labels = np.append(self._labels, truths[bought])
        self._due = np.append(self._due, first + bought + 1 + self._delay)
        # Without this the labels would pile up between two refits, which come ever further apart.
        old = min(self._fit_at - self._forgotten - MAX_LABELS, len(self._labels))
        if old > 0:
            self._frames = [pd.concat(self._frames).iloc[old:]]
            self._labels, self._due = self._labels[old:], self._due[old:]
            self._forgotten += old

    def _refit(self, count: int) -> None:
        self._frames, used = [pd.concat(self._frames)], slice(max(count - MAX_LABELS, 0), count)
        self._classes, labels = np.unique(self._labels[used], return_inverse=True)
        if len(self._classes) > 1:
            rows = self._frames[0].iloc[used].dropna(axis="columns", how="all").infer_objects()
            self._predict = self._fit(rows, labels.astype(np.int32))
        else:
            self._predict = lambda rows: np.ones((len(rows), 1))
        self._fit_at += max(int(self._fit_at * _GROWTH), _LEAST_STEP)

    def _score(self, shares: Floats2, truths: Codes) -> None:
        classes, ranked = self._classes, shares.copy()
        if self._threshold is not None:
            positive = classes == self._truths.known(self._positive_label)
            ranked[:, positive] = np.where(shares[:, positive] >= self._threshold, 2, -1)
        predictions = classes[ranked.argmax(1)] if len(classes) else np.full_like(truths, -1)
        self._scores.add(truths, predictions, len(self._truths), 0)
        self._scores.weigh(truths, predictions, shares, classes.tolist())

    def result(self) -> Scored:
        scores = self._scores.summary(self._truths, self._positive_label)
        return Scored(self._name, self._budget, labels=self._asked, **scores)


def _column(column: Any) -> Any:
    if not isinstance(column, Categories):
        return column
    return pd.Series(np.array([*map(str, column.values), None], object)[column.codes], dtype=object)


def _cells(row: Any) -> Iterator[tuple[str, Any]]:
    """A row's features as a data scientist would load them: tags as columns, numbers unquoted."""
    try:
        features = flatten(row) if isinstance(row, dict) else {}
    except InvalidValue:
        return
    for name, value in features.items():
        if isinstance(value, list | tuple):
            yield from ((f"{name}={tag}", 1.0) for tag in value)
        elif value is not None:
            try:
                yield name, float(value)
            except (TypeError, ValueError):
                yield name, str(value)
