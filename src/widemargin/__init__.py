"""Fast, exact support vector machines that certify their answers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from . import kernels as kernels
    from ._classifiers import SVC as SVC
    from ._classifiers import NuSVC as NuSVC
    from ._dual import solve_dual as solve_dual
    from ._one_class import OneClassSVM as OneClassSVM
    from ._regressors import SVR as SVR
    from ._regressors import NuSVR as NuSVR
    from ._solution import Solution as Solution
    from ._solution import recover_bias as recover_bias
    from ._solution import support_vectors as support_vectors

__version__ = "0.1.0"

# Names load on first use, so that a library which wants only the solver never imports scikit-learn.
_HOMES = {
    "SVC": "_classifiers",
    "NuSVC": "_classifiers",
    "SVR": "_regressors",
    "NuSVR": "_regressors",
    "OneClassSVM": "_one_class",
    "solve_dual": "_dual",
    "Solution": "_solution",
    "recover_bias": "_solution",
    "support_vectors": "_solution",
    "kernels": "kernels",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'widemargin' has no attribute {name!r}")
    module = import_module(f".{_HOMES[name]}", __name__)
    globals()[name] = module if _HOMES[name] == name else getattr(module, name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
