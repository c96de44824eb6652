"""One exact fit on a Dask cluster, and predictions by blocks. Needs the `dask` extra."""

import importlib
from typing import TYPE_CHECKING, Any

try:
    importlib.import_module("distributed")
except ImportError as error:
    raise ImportError("widemargin.dask needs Dask: pip install 'widemargin[dask]'") from error

if TYPE_CHECKING:
    from ._fit import fit
    from ._predict import decision_function, predict, predict_proba

__all__ = ["decision_function", "fit", "predict", "predict_proba"]


# The scheduler and each worker import this package for its tasks. They can start a second sooner without scikit-learn.
def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module("._fit" if name == "fit" else "._predict", __name__), name)


def __dir__() -> list[str]:
    return __all__
