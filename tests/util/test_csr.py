"""The package's own sparse rows, against dense NumPy."""

import numpy as np
from numpy.testing import assert_array_equal

from widemargin._util.arrays import as_matrix, is_finite
from widemargin._util.csr import Csr


def test_each_operation_agrees_with_the_dense_one():
    A = np.random.default_rng(0).integers(-9, 9, (12, 7)).clip(0).astype(float, order="F")
    A[[0, 5, 11]] = 0
    X, rows, columns = Csr.of(A), np.array([11, 3, 3, 0, 7]), np.array([1, 4, 6])
    assert_array_equal(X.to_scipy().toarray(), A)
    for chosen in rows, rows[:0], slice(2, 6), slice(9, 99):
        assert_array_equal(X[chosen].toarray(), A[chosen])
    assert_array_equal(X.select(columns).toarray(), A[:, columns])
    assert_array_equal(X.where(X.data > 4).toarray(), A * (A > 4))


def test_integers_take_the_smallest_float_that_holds_them():
    for kind, expected in (np.uint8, np.float32), (np.int16, np.float32), (np.int32, np.float64):
        X = as_matrix(np.full((1, 1), np.iinfo(kind).max, kind))
        assert (X.dtype, int(X[0, 0])) == (expected, np.iinfo(kind).max)


def test_a_sum_that_overflows_is_not_taken_for_an_infinite_value():
    assert is_finite(np.full(4, 1e308)) and is_finite(np.empty(0))
    assert not is_finite(np.array([np.inf, -np.inf])) and not is_finite(np.array([1, np.nan]))
