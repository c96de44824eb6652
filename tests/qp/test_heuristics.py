"""Each heuristic changes the route of some fit, and none is needed for its optimum."""

import platform
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pytest
from duals import COSTLY, widened
from reference import audit, blobs, model_gram, violation
from routes import switched_off, takes

from widemargin import SVC, MultiOutputClassifier, OneClassSVM
from widemargin._native import _widemargin


@dataclass
class Case:
    model: object
    make_data: Callable
    without: tuple = ()  # heuristics that would take over on some instruction sets
    is_counted: bool = True  # under its own name; if not, it must change the other counts
    judge: Callable = audit


def audit_many_rows(model, X, y):
    """Of a binary SVC, without the Gram matrix of all the rows."""
    b = np.zeros(len(y))
    b[model.support_] = model.dual_coef_[0]
    scores = model_gram(model, X[model.support_], X).T @ b[model.support_]
    signs = 2.0 * y - 1
    box = np.minimum(signs, 0) * model.C, np.maximum(signs, 0) * model.C
    return violation(b, signs - scores, *box, bias=model.intercept_[0])


def audit_last(wrapper, X, Y):
    return audit(wrapper.estimators_[-1], X, Y[:, -1])


def many_labels():
    X = blobs(400, d=COSTLY, apart=0)[0]
    return X, X[:, :6] > 0


def pixels():
    X = np.random.default_rng(0).integers(256, size=(900, 200))
    return X / 255, X[:, :2].argmax(axis=1)


def plane(n):
    return np.random.default_rng(0).uniform(size=(n, 2)), np.arange(n) % 2


def costly(n, apart=1.5):
    """Easy rows whose kernel values are costly."""
    X, y = blobs(n, d=3, apart=apart)
    return widened(X), y


UNCACHED = ("row_cache", "pruning")
SHRINKS = Case(SVC(C=100, gamma=1, tol=1e-6), lambda: blobs(4000, d=3, apart=1), UNCACHED)
LOCAL = Case(SVC(C=10, gamma=20_000), lambda: plane(4000))
CASES = {
    "small_problem": Case(SVC(), lambda: blobs(60)),
    "lazy_block": Case(OneClassSVM(nu=0.03), lambda: blobs(300, d=4)),
    "lazy_rows": Case(SVC(), lambda: blobs(900, d=4)),
    "whole_problem": Case(SVC(C=10), lambda: blobs(1500, d=COSTLY, apart=0.1)),
    "stored_gram": Case(MultiOutputClassifier(SVC()), many_labels, judge=audit_last),
    "float32_class_blocks": Case(SVC(), lambda: blobs(800, classes=10, d=COSTLY, apart=0.3)),
    "dropped_cache": Case(SVC(gamma=0.01), lambda: costly(5000, apart=0.3), ("pruning",)),
    "sampled_start": Case(OneClassSVM(), lambda: blobs(3000, d=4)),
    "chunking": Case(SVC(kernel="linear"), lambda: blobs(3000, d=4, apart=5)),
    "row_cache": Case(SVC(C=10), lambda: blobs(1500, d=COSTLY, apart=0.1)),
    "class_store": Case(SVC(), lambda: blobs(2100, classes=3, d=COSTLY, apart=0.1)),
    "symmetric_product": Case(SVC(C=10, gamma=1), lambda: blobs(1500, d=20, apart=0), UNCACHED),
    "integer_products": Case(SVC(), pixels),
    "pruning": Case(SVC(gamma=5000), lambda: plane(3000)),
    "neighbourhoods": LOCAL,
    "several_working_sets": LOCAL,
    "several_scattered_sets": Case(SVC(C=10, gamma=3), lambda: blobs(5000, d=8, apart=0.2), is_counted=False),
    "larger_working_sets": Case(SVC(), lambda: blobs(40_000, d=4, apart=3), UNCACHED, False, audit_many_rows),
    "over_relaxation": Case(SVC(C=10), lambda: blobs(1500, d=6, apart=0.5), is_counted=False),
    "newton_drops": Case(SVC(C=1e6, gamma=0.05), lambda: blobs(900, d=3, apart=1), is_counted=False),
    "shrinking_slack": Case(SHRINKS.model, SHRINKS.make_data, UNCACHED, is_counted=False),
    "shrinking_delay": Case(SVC(C=100, gamma=1, tol=1e-6), lambda: costly(2000), ("pruning",), is_counted=False),
    "early_unshrinking": SHRINKS,
    "partial_unshrinking": SHRINKS,
    "partial_pricing": Case(SVC(C=10, gamma=0.3), lambda: blobs(6000, d=6, apart=0.5), UNCACHED),
}


@pytest.mark.parametrize("heuristic", _widemargin.heuristics())
def test_no_heuristic_is_needed_for_the_optimum(heuristic):
    if heuristic == "integer_products" and platform.machine().lower() not in ("x86_64", "amd64"):
        pytest.skip("integer products are for x86-64")
    case = CASES[heuristic]
    X, y = case.make_data()
    tol = getattr(case.model, "estimator", case.model).tol
    counted = [heuristic] if case.is_counted else []
    with switched_off(*case.without), takes(*counted) as on:
        assert case.judge(case.model.fit(X, y), X, y) <= tol
    with switched_off(*case.without, heuristic), takes(avoids=counted) as off:
        assert case.judge(case.model.fit(X, y), X, y) <= tol
    assert on.counts != off.counts


def test_an_unknown_heuristic_is_refused():
    with switched_off("luck"), pytest.raises(ValueError, match="no heuristic named 'luck'"):
        SVC().fit(*blobs())
