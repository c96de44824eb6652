"""A quick slice of the sweep over extreme problems."""

import pytest
from sweep import HAS_EXTENDED_PRECISION, make_case, run_case, violation_over_tolerance

import widemargin

pytestmark = pytest.mark.skipif(not HAS_EXTENDED_PRECISION, reason="long double is no wider than double here")


@pytest.mark.parametrize("seeds, max_rows", [(range(100), 300), (range(15), 900)], ids=["one block", "two levels"])
def test_no_fit_claims_convergence_falsely(seeds, max_rows):
    outcomes = [run_case(make_case(seed, max_rows))[0] for seed in seeds]
    assert set(outcomes) <= {"certified", "stalled", "zero margin"}
    assert outcomes.count("certified") > len(outcomes) / 2


@pytest.mark.parametrize("seed", range(5))
def test_the_judge_rejects_a_spoilt_model(seed):
    case = make_case(seed)
    case.params.update(kernel=widemargin.kernels.RBF(1 / case.X.var(axis=0).sum()))
    case.params.update({name: value for name, value in [("C", 10), ("nu", 0.3)] if name in case.params})
    model = getattr(widemargin, case.name)(**case.params).fit(case.X, case.y, sample_weight=case.weights)
    assert violation_over_tolerance(case, model) <= 1
    model.intercept_ = model.intercept_ + 0.01
    assert violation_over_tolerance(case, model) > 1


def test_a_float32_block_that_is_all_noise_is_given_up():
    assert run_case(make_case(431, 1500))[0] == "zero margin"  # one feature, so every true curvature is tiny


def test_the_two_groups_of_nu_svr_cancel_to_a_feasible_model():
    assert run_case(make_case(73, 1500))[0] == "certified"
