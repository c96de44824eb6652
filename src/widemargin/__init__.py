"""Fast, exact support vector machines that certify their answers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

# `threadpool_limits` sees only what is loaded when its block begins.
from ._native import _widemargin  # noqa: F401
from ._native import threads as _threads  # noqa: F401
from ._util.version import __version__ as __version__

if TYPE_CHECKING:
    from . import dask as dask
    from . import kernels as kernels
    from . import onnx as onnx
    from . import plot as plot
    from ._classifiers import SVC as SVC
    from ._classifiers import NuSVC as NuSVC
    from ._compress import compress as compress
    from ._config import show_config as show_config
    from ._geometry.margins import margins as margins
    from ._interop.convert import from_sklearn as from_sklearn
    from ._interop.convert import to_sklearn as to_sklearn
    from ._interop.patch import patch_sklearn as patch_sklearn
    from ._interop.patch import unpatch_sklearn as unpatch_sklearn
    from ._linear import LinearSVC as LinearSVC
    from ._linear import LinearSVR as LinearSVR
    from ._linear import l1_min_c as l1_min_c
    from ._model_file import load as load
    from ._model_file import save as save
    from ._model_file.libsvm import load_libsvm as load_libsvm
    from ._model_file.libsvm import save_libsvm as save_libsvm
    from ._one_class import OneClassSVM as OneClassSVM
    from ._qp.dual import solve_dual as solve_dual
    from ._qp.solution import Solution as Solution
    from ._qp.solution import recover_bias as recover_bias
    from ._qp.solution import support_vectors as support_vectors
    from ._regressors import SVR as SVR
    from ._regressors import NuSVR as NuSVR
    from ._route import record_route as record_route
    from ._search import SVCCV as SVCCV
    from ._search import SVRCV as SVRCV
    from ._search import LinearSVCCV as LinearSVCCV
    from ._search import LinearSVRCV as LinearSVRCV
    from ._several import MultiOutputClassifier as MultiOutputClassifier
    from ._several import MultiOutputRegressor as MultiOutputRegressor
    from ._several import OneVsRestClassifier as OneVsRestClassifier
    from ._subgradient import SubgradientSVC as SubgradientSVC
    from .onnx import to_onnx as to_onnx

# Names load on first use, so that a library which wants only the solver never imports scikit-learn.
_NAMES = {
    "_classifiers": ["SVC", "NuSVC"],
    "_regressors": ["SVR", "NuSVR"],
    "_one_class": ["OneClassSVM"],
    "_linear": ["LinearSVC", "LinearSVR", "l1_min_c"],
    "_subgradient": ["SubgradientSVC"],
    "_search": ["SVCCV", "SVRCV", "LinearSVCCV", "LinearSVRCV"],
    "_several": ["OneVsRestClassifier", "MultiOutputClassifier", "MultiOutputRegressor"],
    "_qp.dual": ["solve_dual"],
    "_qp.solution": ["Solution", "recover_bias", "support_vectors"],
    "_geometry.margins": ["margins"],
    "_compress": ["compress"],
    "_model_file": ["save", "load"],
    "_model_file.libsvm": ["save_libsvm", "load_libsvm"],
    "_interop.patch": ["patch_sklearn", "unpatch_sklearn"],
    "_interop.convert": ["to_sklearn", "from_sklearn"],
    "onnx": ["to_onnx"],
    "_route": ["record_route"],
    "_config": ["show_config"],
}
_HOMES = {name: home for home, names in _NAMES.items() for name in names}
_HOMES |= {name: name for name in ("kernels", "plot", "dask", "onnx", "svmutil")}
# The others need extras, or are imported by name.
__all__ = [name for name, home in _HOMES.items() if home not in ("plot", "dask", "onnx", "svmutil")]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'widemargin' has no attribute {name!r}")
    module = import_module(f".{_HOMES[name]}", __name__)
    globals()[name] = module if _HOMES[name] == name else getattr(module, name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
