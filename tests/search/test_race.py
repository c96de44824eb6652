"""A race drops only what has clearly lost, and scores the rest as a full search does."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import blobs
from sklearn.base import clone
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import GroupKFold, LeaveOneOut, ShuffleSplit, TimeSeriesSplit
from sklearn.preprocessing import StandardScaler

from widemargin import SVCCV, SVRCV, LinearSVCCV
from widemargin._search.grid import Candidate
from widemargin._search.race import Race
from widemargin._search.splits import Split, sample_of, with_blocks

# One gamma suits the stripes below. The others are far too wide or too narrow.
GRID = {"Cs": [0.01, 1, 10], "gammas": [1e-3, 1, 3e3], "tol": 1e-6}


def stripes(n):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 2))
    return X, np.sin(3 * X[:, 0]) + 0.3 * rng.normal(size=n)


def fold_scores(search):
    name = search.refit if isinstance(search.refit, str) else "score"
    return np.array([search.cv_results_[f"split{k}_test_{name}"] for k in range(search.n_splits_)]).T


def raced_and_full(search, X, y, **params):
    return (clone(search).set_params(race=race).fit(X, y, **params) for race in (True, False))


@pytest.mark.parametrize(
    "search",
    [
        SVCCV(),
        SVCCV(scoring="roc_auc", preprocessor=StandardScaler()),
        SVCCV(scoring=["f1", "balanced_accuracy"], refit="balanced_accuracy", cv=ShuffleSplit(4, random_state=0)),
        SVCCV(scoring=lambda model, X, y, sample_weight: model.score(X, y, sample_weight), cv=GroupKFold(4)),
        SVRCV(epsilons=[0.1], cv=TimeSeriesSplit(4)),
        SVRCV(epsilons=[0.1], scoring="neg_mean_absolute_error"),
    ],
    ids=["accuracy", "auc", "metrics", "groups", "time", "mae"],
)
def test_what_is_scored_is_scored_as_in_a_full_search(search):
    X, y = stripes(600)
    y = y if isinstance(search, SVRCV) else y > 0
    groups = np.arange(600) % 60 if isinstance(search.cv, GroupKFold) else None
    weights = 1 + np.arange(600) % 3
    raced, full = raced_and_full(search.set_params(**GRID), X, y, sample_weight=weights, groups=groups)
    counts = raced.cv_results_["n_folds"]
    was_scored = np.arange(raced.n_splits_) < counts[:, None]
    assert_allclose(fold_scores(raced), np.where(was_scored, fold_scores(full), np.nan), atol=1e-3)
    assert was_scored.mean() < 0.7
    assert counts[raced.best_index_] == raced.n_splits_
    assert raced.best_score_ == pytest.approx(full.best_score_, abs=0.01)
    assert np.nanargmax(raced.cv_results_["estimated_score"]) == raced.best_index_


def test_many_rows_begin_on_a_sample_and_the_threads_change_nothing():
    X, y = stripes(2100)
    one, three = (SVCCV(**GRID, race=True, n_jobs=n).fit(X, y > 0) for n in (1, 3))
    assert one.cv_results_["n_folds"].min() == 0
    assert one.best_params_["gamma"] == 1
    for name in ("n_folds", "mean_test_score", "estimated_score", "rank_test_score"):
        assert_array_equal(one.cv_results_[name], three.cv_results_[name])
    assert_array_equal(one.oof_scores_, three.oof_scores_)
    assert np.mean((one.oof_scores_ > 0) == (y > 0)) == pytest.approx(one.best_score_)


@pytest.mark.parametrize(
    ("search", "is_race"),
    [
        (SVCCV(), True),
        (LinearSVCCV(), True),
        (SVCCV(race=False), False),
        (SVCCV(Cs=[1, 10]), False),
        (SVCCV(param_grid={"class_weight": [None]}), False),
        (SVCCV(refit=lambda results: 0), False),
        (SVCCV(scoring=["f1", "accuracy"], refit=False), False),
    ],
)
def test_only_default_grids_race_by_default(search, is_race):
    results = search.set_params(cv=2).fit(*blobs(40)).cv_results_
    assert ("estimated_score" in results) == is_race
    assert is_race or (results["n_folds"] == 2).all()


@pytest.mark.parametrize(
    ("rows", "rare", "cv", "scoring", "least_folds"),
    [(60, 30, 5, None, 5), (500, 5, 5, "balanced_accuracy", 5), (12, 6, LeaveOneOut(), None, 5)],
    ids=["few rows", "a rare class", "leave one out"],
)
def test_thin_evidence_drops_nothing(rows, rare, cv, scoring, least_folds):
    X, y = stripes(rows)
    search = SVCCV(**GRID, race=True, cv=cv, scoring=scoring).fit(X, y >= np.sort(y)[-rare])
    assert search.cv_results_["n_folds"].min() >= least_folds


def test_if_the_leader_fails_late_the_others_come_back():
    def scorer(model, X, y):
        return np.nan if model.C == 1 and X[0, 2] >= 400 else model.score(X, y)

    X, y = stripes(500)
    X = np.c_[X, np.arange(500)]
    search = SVRCV(Cs=[1, 0.01], gammas=[1e-9], epsilons=[0.1], race=True, scoring=scorer)
    search.set_params(kernel=lambda A, B: np.cos(3 * (A[:, :1] - B[:, 0])), gammas=None).fit(X, y)
    assert search.best_params_["C"] == 0.01
    assert search.cv_results_["n_folds"].tolist() == [5, 5]


def test_a_candidate_that_cannot_be_fitted_does_not_stop_the_race():
    X, y = blobs(500, apart=0.2)
    with pytest.warns(FitFailedWarning, match="not separable"):
        search = SVCCV(Cs=[np.inf, 1], kernel="linear", race=True).fit(X, y)
    assert search.best_params_ == {"C": 1}


def test_the_better_of_noisy_candidates_is_seldom_lost():
    """The race on scores with a known order: twenty candidates, of which the first leads by two standard errors."""
    rng = np.random.default_rng(0)
    candidates = [Candidate(0, float(C)) for C in range(20)]
    regrets = []
    trials = 0
    for _ in range(40):
        scores = rng.normal(size=(20, 5, 16)) - np.linspace(0, 2 * 19 / np.sqrt(80), 20)[:, None, None]
        race = Race(5, False, lambda candidate: [])
        race.enter(candidates)
        finished = []
        while wanted := race.next_round():
            found = [(each, fold, scores[int(each.C), fold]) for each, folds in wanted.items() for fold in folds]
            race.record(found)
            trials += len(found)
            finished += [int(each.C) for each, fold, _ in found if fold == 4]
        means = scores.mean(axis=(1, 2))
        regrets.append((means.max() - means[finished].max()) * np.sqrt(80))
    assert np.mean(regrets) < 0.1  # standard errors
    assert trials < 0.4 * 40 * 100


def test_blocks_keep_groups_whole_and_share_out_each_class():
    labels = (np.arange(400) % 10 == 0).astype(int)
    split = Split(np.arange(200), np.arange(200, 400))
    blocks = with_blocks(split, labels, None, 8, True).blocks
    assert np.ptp(np.bincount(blocks[labels[200:] == 1], minlength=8)) <= 1
    groups = np.arange(400) // 7
    blocks = with_blocks(split, labels, groups, 8, False).blocks
    assert len(set(zip(groups[200:], blocks, strict=True))) == len(set(groups[200:]))


def test_the_sample_has_every_class_and_only_training_rows():
    labels = np.r_[np.zeros(2990, int), 1 + np.arange(10)]
    sample = sample_of(Split(np.arange(1000, 3000), np.arange(1000)), labels)
    assert sample.train.min() >= 1000
    assert len(set(labels[sample.train])) == 11
    assert 500 <= len(sample.train) <= 510


def test_the_heat_map_shows_what_was_dropped_and_when():
    figure = pytest.importorskip("matplotlib.figure").Figure()
    from widemargin.plot import heat_map

    X, y = stripes(600)
    search = SVCCV(**GRID, race=True).fit(X, y > 0)
    ax = heat_map(search, ax=figure.subplots())
    counts = search.cv_results_["n_folds"]
    assert sum(bool(patch.get_hatch()) for patch in ax.patches) == np.count_nonzero(counts < 5) > 0
    assert sum(text.get_text().endswith("fold 1") for text in ax.texts) == np.count_nonzero(counts == 1) > 0
