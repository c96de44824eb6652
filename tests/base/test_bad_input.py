"""Bad input gets a ValueError that names its cause."""

import numpy as np
import pytest
import scipy.sparse as sp
from reference import blobs, rbf

from widemargin import SVC, SVR, LinearSVC, NuSVC, NuSVR, OneClassSVM, solve_dual

X, y = blobs(10)


def spoiled(array, value):
    array = np.array(array, float)
    array.flat[-1] = value
    return array


def with_column_out_of_range():
    A = sp.csr_array(X)
    A.indices[-1] = 7
    return A


BAD_DATA = [
    (spoiled(X, np.nan), "X contains NaN"),
    (np.float32(spoiled(X, np.inf)), "X contains infinity"),
    (spoiled(X, -np.inf), "X contains infinity"),
    (sp.csr_array(spoiled(X, np.nan)), "X contains NaN"),
    (X[:0], r"\(0, 2\)"),
    (X[:, :0], r"\(10, 0\)"),
    (X[:, 0], r"\(10,\)|1D"),
    (X[:, :, None], r"\(10, 2, 1\)|dim 3"),
    (X * 1j, "(?i)complex"),
    ([["a", "b"]] * 10, "string"),
    (with_column_out_of_range(), "must be < 2"),
]


@pytest.mark.parametrize("data, cause", BAD_DATA)
def test_bad_data(data, cause):
    model = SVC().fit(X, y)
    for call in (lambda A: solve_dual(A, 0, 0, 1, kernel="rbf"), lambda A: SVR().fit(A, y), model.predict):
        with pytest.raises(ValueError, match=cause):
            call(data)


@pytest.mark.parametrize(
    "change, cause",
    [
        ({"p": np.ones(9)}, r"p must have shape \(10,\), but has shape \(9,\)"),
        ({"p": spoiled(y, np.inf)}, "p contains infinity"),
        ({"p": y * 1j}, "p must be real"),
        ({"p": "abc"}, "p must hold numbers"),
        ({"lower": np.nan}, "lower contains NaN"),
        ({"upper": spoiled(np.full(10, np.inf), np.nan)}, "upper contains NaN"),
        ({"lower": spoiled(np.zeros(10), 2)}, "variable 9 has lower=2.0 and upper=1.0"),
        ({"lower": np.inf, "upper": np.inf}, "infeasible"),
        ({"total": 11}, "total=11.0, but the box allows -10.0 to 10.0"),
        ({"total": (0, 0)}, "total must have shape"),
        ({"total": (0, -6), "groups": y}, "total=-6.0, but the box allows -5.0 to 5.0"),
        ({"total": 1e150, "upper": np.inf}, r"below 1e\+100"),
        ({"groups": np.arange(10)}, "groups must hold both 0 and 1"),
        ({"groups": np.zeros(10)}, "groups must hold both 0 and 1"),
        ({"rows": [0, 10]}, "rows must be .* from 0 to 9"),
        ({"rows": [-1]}, "rows must be"),
        ({"rows": [0.5]}, "rows must be"),
        ({"rows": []}, "rows must be"),
        ({"start": spoiled(y, np.nan)}, "start contains NaN"),
        ({"kernel": "precomputed"}, "square"),
        ({"kernel": lambda A, B: np.ones(len(A))}, "kernel returned shape"),
        ({"kernel": lambda A, B: rbf(A, B) * np.nan}, "kernel matrix contains NaN"),
        ({"kernel": lambda A, B: rbf(A, B) * 1j}, "kernel matrix must be real"),
    ],
)
def test_a_bad_problem(change, cause):
    with pytest.raises(ValueError, match=cause):
        solve_dual(X, **{"p": y, "lower": -1, "upper": 1, "kernel": "rbf"} | change)


def test_a_total_that_only_rounding_puts_outside_the_box_is_met():
    bounds = np.array([0.1, 0.2, -0.3])
    solution = solve_dual(X[:3], 0, bounds, bounds + 1, kernel="rbf")
    assert bounds.sum() > 0
    assert (solution.status, solution.coefficients.tolist()) == ("converged", bounds.tolist())


@pytest.mark.parametrize(
    "name, value",
    [
        ("kernel", "gaussian"),
        ("epsilon", -1),
        ("tol", 0),
        ("tol", np.nan),
        ("gamma", -1),
        ("gamma", "large"),
        ("degree", 2.5),
        ("coef0", np.inf),
        ("max_iter", -2),
        ("max_time", 0),
        ("cache_size", 0),
        ("shrinking", "no"),
        ("n_jobs", 0),
    ],
)
def test_a_bad_parameter(name, value):
    with pytest.raises(ValueError, match=f"'{name}' parameter of solve_dual"):
        solve_dual(X, y, -1, 1, **{"kernel": "rbf", name: value})
    with pytest.raises(ValueError, match=f"'{name}' parameter of SVR"):
        SVR(**{name: value}).fit(X, y)


@pytest.mark.parametrize(
    "make, targets, cause",
    [
        (SVC, y[:9], "inconsistent numbers of samples"),
        (SVC, 0 * y, "1 class"),
        (SVC, spoiled(y, np.nan), "y contains NaN"),
        (SVR, spoiled(y, np.inf), "y contains infinity"),
    ],
)
def test_bad_targets(make, targets, cause):
    with pytest.raises(ValueError, match=cause):
        make().fit(X, targets)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_queries_of_another_width(form):
    with pytest.raises(ValueError, match=r"3 features.*2 features"):
        SVC().fit(X, y).predict(form(np.ones((4, 3))))


@pytest.mark.parametrize("C", [1e101, 1e308, np.inf])
def test_a_C_that_the_coefficients_cannot_add_up_to(C):
    with pytest.raises(ValueError, match="NuSVR needs a finite C"):
        NuSVR(C=C).fit(X, y)


@pytest.mark.parametrize("model", [NuSVC(), OneClassSVM()], ids=str)
def test_weights_that_the_coefficients_cannot_add_up_to(model):
    with pytest.raises(ValueError, match="weights must add up to less than 1e100"):
        model.fit(X, y, np.full(len(y), 1e120))


def test_targets_whose_differences_overflow():
    with pytest.raises(ValueError, match="not finite"):
        SVR().fit(X, np.where(y, 1.7e308, -1.7e308))


@pytest.mark.parametrize("model", [SVC(), SVC(kernel="linear"), LinearSVC()], ids=str)
def test_a_64_bit_index_whose_low_half_is_in_range(model):
    A = sp.csr_array(X)
    A.indices, A.indptr = A.indices.astype(np.int64), A.indptr.astype(np.int64)
    model.fit(A, y)
    A.indices[-1] += 2**32
    for call in (model.predict, lambda data: model.fit(data, y)):
        with pytest.raises(ValueError, match=r"out of range|must be < 2"):
            call(A)
