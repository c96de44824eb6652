"""A fitted model's score on a fold's test rows, and for a race on each block of them."""

from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import _check_method_params

from .._util.arrays import Floats, Indices
from .metadata import deciding_value, evaluate, evaluate_one


class Scoring(NamedTuple):
    scorer: Any
    is_default: bool  # whether the scorer finds just accuracy, or R squared
    refit: Any  # which names the deciding metric, if there are several


class TestSet(NamedTuple):
    X: Any
    y: Any
    params: dict[str, Any]  # for the scorer
    blocks: Indices | None


class Score(NamedTuple):
    value: Any  # a number, or a dict of them
    # By the deciding metric. Their mean is the fold's score, and they are NaN if the metric fails on a block.
    blocks: Floats | None = None
    predictions: Floats | None = None  # of a regression, if they came with it


def score(svm: Any, scoring: Scoring, test: TestSet) -> Score:
    if scoring.is_default and (found := _default_score(svm, test)):
        return found
    value = evaluate(scoring.scorer, svm, test.X, test.y, test.params)
    if not all(isinstance(each, Real) for each in (value.values() if isinstance(value, dict) else [value])):
        raise ValueError(f"scoring must return a number, or a dict of numbers, but returned {value!r}.")
    if test.blocks is None:
        return Score(value)
    count = test.blocks.max() + 1
    try:
        blocks = np.array(
            [_score_rows(svm, scoring, test, np.flatnonzero(test.blocks == b)) for b in range(count)], float
        )
    except ValueError:  # a block may lack a class that the metric needs
        blocks = np.full(count, np.nan)
    whole = deciding_value(value, scoring.refit)
    with np.errstate(invalid="ignore"):
        return Score(value, blocks - blocks.mean() + whole if count > 1 else np.array([whole], float))


def _score_rows(svm: Any, scoring: Scoring, test: TestSet, rows: Indices) -> float:
    params = _check_method_params(test.X, test.params, rows)
    return evaluate_one(scoring.scorer, scoring.refit, svm, take(test.X, rows), take(test.y, rows), params)


def take(X: Any, rows: Indices) -> Any:
    return X[rows] if type(X) is np.ndarray else _safe_indexing(X, rows)  # whose checks outlast a small fit


def _default_score(svm: Any, test: TestSet) -> Score | None:
    """A weighted mean of the rows' own scores, without scikit-learn's checks. None if R squared is not defined."""
    y = np.asarray(test.y)
    weights = test.params.get("sample_weight")
    weights = np.ones(len(y)) if weights is None else np.asarray(weights, float)
    if not weights.sum() > 0:
        return None
    shares = weights / weights.sum()
    predictions = None
    if is_classifier(svm):
        of_rows = svm.predict(test.X) == y
    else:
        y = y.astype(np.float64)
        variance = np.sum(shares * (y - np.average(y, weights=weights)) ** 2)
        if not variance > 0:
            return None
        predictions = svm.predict(test.X)
        of_rows = 1 - (y - predictions) ** 2 / variance
    mean = float(np.average(of_rows, weights=weights))
    if test.blocks is None:
        return Score(mean, None, predictions)
    deviations = np.bincount(test.blocks, shares * (of_rows - mean))
    return Score(mean, np.asarray(mean + len(deviations) * deviations, np.float64), predictions)
