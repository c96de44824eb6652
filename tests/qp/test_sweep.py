"""A quick slice of the sweep over extreme problems."""

import numpy as np
import pytest
from sweep import HAS_EXTENDED_PRECISION, make_case, run_case, violation_over_tolerance

import widemargin

pytestmark = pytest.mark.skipif(not HAS_EXTENDED_PRECISION, reason="long double is no wider than double here")


# The listed seeds are nu-SVC on classes that overlap in a feature space of few dimensions, so the margin is zero.
@pytest.mark.parametrize(
    "count, max_rows, no_margin", [(100, 300, [6, 21, 56, 61, 71, 91, 96]), (15, 900, [11])], ids=["small", "large"]
)
@pytest.mark.slow_with_sanitizer
def test_every_fit_is_certified_unless_float64_cannot_resolve_it(count, max_rows, no_margin):
    outcomes = {seed: run_case(make_case(seed, max_rows))[0] for seed in range(count)}
    others = {seed: outcome for seed, outcome in outcomes.items() if outcome not in ("certified", "stalled")}
    assert others == dict.fromkeys(no_margin, "zero margin")
    assert list(outcomes.values()).count("stalled") <= 5


@pytest.mark.parametrize("seed", range(5))
def test_the_check_rejects_a_wrong_intercept(seed):
    case = make_case(seed)
    case.params.update(kernel=widemargin.kernels.RBF(1 / case.X.var(axis=0).sum()))
    case.params.update({name: value for name, value in [("C", 10), ("nu", 0.3)] if name in case.params})
    model = getattr(widemargin, case.name)(**case.params).fit(case.X, case.y, sample_weight=case.weights)
    assert violation_over_tolerance(case, model) <= 1
    model.intercept_ = model.intercept_ + 0.01
    assert violation_over_tolerance(case, model) > 1


def test_a_float32_block_whose_curvature_is_below_rounding_does_not_hang():
    assert run_case(make_case(431, 1500))[0] == "zero margin"  # one feature, so every true curvature is tiny


def test_the_two_groups_of_nu_svr_cancel_to_a_feasible_model():
    assert run_case(make_case(73, 1500))[0] == "certified"


@pytest.mark.parametrize("seed", [109, 289, 414])
def test_huge_one_class_scores_are_certified_in_their_own_unit(seed):
    case = make_case(seed)
    model = widemargin.OneClassSVM(**case.params).fit(case.X, case.y, sample_weight=case.weights)
    assert violation_over_tolerance(case, model) < 1e-4
    model.intercept_ = model.intercept_ + np.ptp(model.score_samples(case.X))
    assert violation_over_tolerance(case, model) > 1
