"""A pytest plugin that runs scikit-learn's installed SVM tests on widemargin.

    PYTHONPATH=tests/stock pytest -p stock_plugin --widemargin=patch --pyargs sklearn.svm.tests.test_svm

`patch` runs them under `patch_sklearn()`, and `classes` with our estimators in place of the stock ones.
"""

import pytest
import sklearn.svm

import widemargin

# Exclusions by name. docs/differences.md explains each, and a test holds it to that.
PINNED_ROUNDING = dict.fromkeys(
    ["test_libsvm_parameters", "test_precomputed", "test_tweak_params"], "wants dual_coef_ to be 0.25 to the last bit"
)
PINNED_STEPS = {"test_linear_svm_convergence_warnings": "wants a fit that is certified in two steps to fall short"}
DIFFERENCES = {
    "test_svr_errors": "a kernel of the wrong shape is refused at fit",
    "test_bad_input": "a dense model takes sparse rows",
    "test_gamma_scale": "reads the private _gamma",
    "test_svc_raises_error_internal_representation": "writes the private _n_support",
    "test_custom_kernel_not_array_input[SVC]": "its kernel is right only when both arguments are the same rows",
    "test_n_iter_libsvm[42-4-NuSVC-ndarray]": "a margin of zero is refused",
    "test_unsorted_indices": "in 1.6, wants dense and sparse coef_ to agree on sums that cancel to 1e-18",
    "test_probability_raises_futurewarning": "probability is not deprecated",
    "test_svc_nusvc_probA_probB_deprecated": "probability is not deprecated",
}
EXPECTED_FAILURES = {"patch": PINNED_ROUNDING | PINNED_STEPS, "classes": PINNED_ROUNDING | PINNED_STEPS | DIFFERENCES}


def pytest_addoption(parser):
    parser.addoption("--widemargin", choices=list(EXPECTED_FAILURES), required=True)


def pytest_configure(config):
    if config.getoption("widemargin") == "patch":
        widemargin.patch_sklearn()
    else:
        for name in ("SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM", "LinearSVC", "LinearSVR", "l1_min_c"):
            setattr(sklearn.svm, name, getattr(widemargin, name))


def pytest_collection_modifyitems(config, items):
    reasons = EXPECTED_FAILURES[config.getoption("widemargin")]
    if not sklearn.__version__.startswith("1.6."):
        reasons = {name: reason for name, reason in reasons.items() if not reason.startswith("in 1.6")}
    for item in items:
        if reason := reasons.get(item.name) or reasons.get(item.originalname):
            item.add_marker(pytest.mark.xfail(reason=reason, strict=True))
