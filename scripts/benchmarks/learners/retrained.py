"""Batch models that are refitted as labels come: the peers on business tables and text."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from driftloop.evaluation.result import Scored
from driftloop.evaluation.retrained import Matrices, Predict, Retrained, fit_lightgbm
from driftloop.sources import Source


def fit_logistic(frame: pd.DataFrame, labels: np.ndarray) -> Predict:
    """Standardised numbers and one-hot categories."""
    layout = Matrices(frame)
    matrix, nominal = layout.matrix(frame), len(layout.categories)
    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), list(range(nominal))),
        remainder=make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler()),
    )
    model = make_pipeline(columns, LogisticRegression(C=0.3, max_iter=300)).fit(matrix, labels)
    return lambda rows: model.predict_proba(layout.matrix(rows))


def fit_ngrams(frame: pd.DataFrame, labels: np.ndarray) -> Predict:
    """Hashed word and character n-grams of all the texts in a row."""
    names, hashing = (
        list(Matrices(frame).categories),
        {"n_features": 2**18, "alternate_sign": False},
    )
    grams = make_union(
        HashingVectorizer(ngram_range=(1, 2), **hashing),
        HashingVectorizer(analyzer="char_wb", ngram_range=(3, 5), **hashing),
    )

    def hashed(rows: pd.DataFrame) -> Any:
        return sparse.csr_array(grams.transform(rows[names].fillna("").agg(" ".join, axis=1)))

    matrix = hashed(frame)
    # A column that no labelled row has would get no weight, and only slow the fit.
    used = np.unique(matrix.indices)
    model = LogisticRegression(C=30, max_iter=300).fit(matrix[:, used], labels)
    return lambda rows: model.predict_proba(hashed(rows)[:, used])


FITS = {"lightgbm": fit_lightgbm, "logistic": fit_logistic, "ngrams": fit_ngrams}


def retrained(source: Source, peer: str, *, budget: float = 0.1, **settings: Any) -> Scored:
    """`settings` are those of `Retrained`, such as `delay`, `seed` and `positive_label`."""
    run = Retrained(FITS[peer], peer, budget=budget, **settings)
    for batch in source.batches():
        run.feed(batch)
    return run.result()
