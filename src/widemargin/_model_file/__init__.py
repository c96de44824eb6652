"""widemargin's own model files: plain arrays and JSON, with no pickle."""

import os
from typing import Any

from sklearn.utils.validation import check_is_fitted

from .._util.atomic import PathLike
from .archive import read_archive, write_archive
from .fitted import require
from .objects import ESTIMATORS
from .values import Encoder, decode


def save(model: Any, path: PathLike) -> None:
    """Write a fitted estimator to a file that this and every later version can `load`.

    The file is written whole or not at all.

    Parameters
    ----------
    model : SVC, NuSVC, SVR, NuSVR, OneClassSVM, SubgradientSVC, SVCCV or SVRCV
    path : str or path

    Raises
    ------
    ValueError
        If prediction needs something that only pickle could hold, such as a Python callable for a kernel.
    """
    if type(model) not in ESTIMATORS:
        names = ", ".join(kind.__name__ for kind in ESTIMATORS)
        raise TypeError(
            f"save takes one of widemargin's {names}, and then a path. Got {type(model)}. For an SVM of "
            "scikit-learn's, call from_sklearn first. Of a pipeline, only such a step can be saved."
        )
    check_is_fitted(model)
    encoder = Encoder()
    try:
        node = encoder.encode(model)
        _decode_model(node, dict(encoder.arrays))  # so that nothing is saved that would not load
    except ValueError as error:
        raise ValueError(f"This {type(model).__name__} cannot be saved: {str(error).rstrip('.')}.") from None
    write_archive(path, node, encoder.arrays)


def load(path: PathLike) -> Any:
    """Read an estimator that `save` wrote. No code from the file is run.

    Raises
    ------
    ValueError
        If the file is truncated, damaged, inconsistent, or in a newer version of the format.
    """
    with open(os.fspath(path), "rb") as file:
        try:
            return _decode_model(*read_archive(file))
        except (ValueError, RecursionError) as error:
            raise ValueError(f"Cannot load {path}: {str(error).rstrip('.')}.") from None


def _decode_model(node: Any, arrays: dict[str, Any]) -> Any:
    try:
        model = decode(node, arrays)
    except (ValueError, TypeError, OverflowError) as error:  # a constructor may raise any of these
        raise ValueError(f"it is inconsistent: {error}") from None
    require(type(model) in ESTIMATORS, "it holds no estimator")
    return model
