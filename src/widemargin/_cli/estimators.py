"""Models that `widemargin.save` wrote, for `predict`. This module loads scikit-learn."""

from .._libsvm.model import LibsvmModel
from .._model_file import load
from .._model_file.libsvm import as_libsvm


def saved_estimator(path: str) -> LibsvmModel:
    model = load(path)
    model = getattr(model, "best_estimator_", model)
    try:
        return as_libsvm(model, zero_based=False)
    except (TypeError, ValueError) as error:
        cause = f" {error}" if isinstance(error, ValueError) else ""
        raise ValueError(
            f"{path} holds a {type(model).__name__} from widemargin.save, which LIBSVM has no counterpart for. Use it "
            f"in Python, through widemargin.load.{cause}"
        ) from None
