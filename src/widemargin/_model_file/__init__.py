"""widemargin's own model files: plain arrays and JSON, with no pickle."""

import io
import os
from contextlib import nullcontext
from typing import Any, BinaryIO

from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from .._util.atomic import PathLike, replacing
from .._util.parameters import NONE, POSITIVE_OR_INFINITE, check_parameters, either
from .._util.size_limit import size_limit
from .archive import Contents, read_archive, write_archive
from .budget import Budget, TooLargeError
from .fitted import require
from .values import Decoder, Encoder


def save(model: Any, path: PathLike | BinaryIO) -> None:
    """Write a fitted model to a file that this and every later version can `load`.

    A path is written whole or not at all.

    Parameters
    ----------
    model : estimator
        One of widemargin's, or a pipeline, search or other estimator of scikit-learn's that holds them. Most of
        scikit-learn's need `pip install "widemargin[skops]"`, both to save and to load.
    path : str, path or binary file object

    Raises
    ------
    ValueError
        If the model holds something that only pickle could, such as a lambda or a class of your own.
    """
    if not isinstance(model, BaseEstimator):
        raise TypeError(f"save takes a fitted estimator, and then a path or a file. Got {type(model)}.")
    _require_binary(path, "wb")
    check_is_fitted(model)
    encoder = Encoder()
    try:
        node = encoder.encode(model)
        contents = Contents.of(node, encoder.arrays, encoder.version)
        # So that nothing is saved that would not load.
        _decode_model(node, dict(encoder.arrays), size_limit(contents.size))
    except (ValueError, RecursionError, ImportError) as error:
        raise _reworded(error, f"This {type(model).__name__} cannot be saved") from None
    with replacing(path) if isinstance(path, str | os.PathLike) else nullcontext(path) as file:
        write_archive(file, contents)


def load(path: PathLike | BinaryIO, *, max_bytes: float | None = None) -> Any:
    """Read a model that `save` wrote. No code from the file is run.

    Parameters
    ----------
    path : str, path or binary file object
        A file object is read from its position to its end, and is left open.
    max_bytes : float, optional
        The most that the file may unpack to. By default 100 times its size, and at least 4 MiB.

    Raises
    ------
    ValueError
        If the file is truncated, damaged, inconsistent or in a newer version of the format, or asks for more than
        `max_bytes`.
    """
    _require_binary(path, "rb")
    check_parameters("load", {"max_bytes": max_bytes}, {"max_bytes": either(NONE, POSITIVE_OR_INFINITE)})
    with open(path, "rb") if isinstance(path, str | os.PathLike) else io.BytesIO(path.read()) as file:
        try:
            node, arrays = read_archive(file)
            return _decode_model(node, arrays, max_bytes or size_limit(file.seek(0, os.SEEK_END)))
        except (ValueError, RecursionError, ImportError) as error:
            name = getattr(file, "name", getattr(path, "name", "the file"))
            raise _reworded(error, f"Cannot load {name}") from None


def _require_binary(path: Any, mode: str) -> None:
    is_file = hasattr(path, "read" if mode == "rb" else "write") and not isinstance(path, io.TextIOBase)
    if not (is_file or isinstance(path, str | os.PathLike)):
        raise TypeError(f"Expected a path, or a file opened with the mode {mode!r}, but got {type(path).__name__}.")


def _reworded(error: Exception, failure: str) -> Exception:
    cause = "its values are nested too deeply" if isinstance(error, RecursionError) else str(error).rstrip(".")
    kind = ImportError if isinstance(error, ImportError) else ValueError
    return kind(f"{failure}: {cause}.")


def _decode_model(node: Any, arrays: dict[str, Any], max_bytes: float) -> Any:
    try:
        model = Decoder(arrays, Budget(max_bytes)).decode(node)
        require(isinstance(model, BaseEstimator), "it holds no estimator")
        check_is_fitted(model)
    except TooLargeError:
        raise
    except (ValueError, TypeError, ArithmeticError, LookupError, AttributeError) as error:  # from any constructor
        raise ValueError(f"it is inconsistent: {error}") from None
    return model
