"""An independent comparison of two models, attribute by attribute, by the state that pickle would see."""

import types

import numpy as np
import pandas as pd
import scipy.sparse as sp
from numpy.testing import assert_array_equal

import widemargin as wm

_NAMED = type, types.FunctionType, types.BuiltinFunctionType, np.ufunc, type(np.mean)
_NUMBERS = bool, int, float, str, bytes, np.number, np.bool_, type(None)
# A request for metadata keeps only its owner's name, and PCA's note of its solver is read only during the fit.
_NOT_KEPT = {"owner", "_fit_svd_solver"}


def assert_same_state(found, expected, place="model", seen=None):
    """A NumPy scalar may come back as Python's. Our own models are compared by their public state."""
    seen = {} if seen is None else seen
    if id(expected) in seen:
        return

    def same(first, second, step):
        assert_same_state(first, second, f"{place}{step}", seen)

    if isinstance(expected, _NUMBERS):
        assert isinstance(found, _NUMBERS) and (found == expected or (found != found and expected != expected)), place
        return
    seen[id(expected)] = expected
    if sp.issparse(expected):
        assert_array_equal(found.toarray(), expected.toarray(), err_msg=place, strict=True)
        return
    assert type(found) is type(expected), f"{place} is a {type(found)}, not a {type(expected)}"
    if isinstance(expected, _NAMED) or expected is pd.NA or expected is pd.NaT:
        assert found is expected, place
    elif isinstance(expected, np.ndarray):
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype), place
        same(found.tolist(), expected.tolist(), "")
    elif isinstance(expected, np.random.RandomState):
        same(found.get_state(), expected.get_state(), "")
    elif isinstance(expected, pd.Index):
        pd.testing.assert_index_equal(found, expected)
    elif isinstance(expected, pd.api.extensions.ExtensionArray):
        pd.testing.assert_extension_array_equal(found, expected)
    elif isinstance(expected, list | tuple):
        assert len(found) == len(expected), place
        for index, pair in enumerate(zip(found, expected, strict=True)):
            same(*pair, f"[{index}]")
    elif isinstance(expected, dict):
        assert not (odd := (found.keys() ^ expected.keys()) - _NOT_KEPT), f"{place} differs in {odd}"
        for key in expected.keys() - _NOT_KEPT:
            same(found[key], expected[key], f".{key}")
    elif type(expected).__module__.startswith(wm.__name__):
        same(*({key: value for key, value in vars(each).items() if key[0] != "_"} for each in (found, expected)), "")
    elif type(expected).__module__.startswith(("sklearn", "_loss", "numpy.random", "scipy.interpolate", "functools")):
        same(found.__reduce_ex__(2)[1:3], expected.__reduce_ex__(2)[1:3], "")
    else:
        assert found == expected, f"{place} is {found!r}, not {expected!r}"
