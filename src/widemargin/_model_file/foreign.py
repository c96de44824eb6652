"""Objects that the format has no form of its own for. skops carries each, with some of its parts taken out."""

import copy
import inspect
import io
import zipfile
from collections import UserList
from types import ModuleType
from typing import Any

import numpy as np
import scipy.sparse as sp
import sklearn
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.utils.metadata_routing import MetadataRequest

from .._util.object_graph import ObjectGraph
from .budget import Budget, TooLargeError
from .by_name import is_distribution, is_ufunc
from .library_values import is_library_value
from .objects import UnsavableError, is_ours
from .skops_audit import HOLE, Part, audit
from .trusted import UntrustedError, trusted_names

_PACKAGES = "sklearn", "imblearn", "numpy", "scipy"
_SCALARS = str, int, float, np.number, type(None)
# skops is far slower than JSON for each item. No object has this many attributes, so none loses its dict.
_LONG = 100
# A few names or categories already take skops more room than the stand-in for them does.
_SEVERAL = 4


def pack(value: Any, name: str) -> tuple[bytes, list[Any]]:
    """The value as skops writes it, and the parts that were taken out."""
    package = (getattr(value, "__module__", None) or type(value).__module__).partition(".")[0]
    if package not in _PACKAGES:  # which installing skops would not mend
        raise UnsavableError.of([f"{name} (from {package})"])
    skops = _skops(name)
    parts: list[Any] = []

    def stand_in(found: Any) -> Any:
        if isinstance(found, MetadataRequest):  # skops cannot write the cycle through its owner, so that gets a name
            owner = found.owner
            return copy.deepcopy(found, {id(owner): owner if isinstance(owner, str) else type(owner).__name__})
        parts.append(_without_cycles(found) if _is_cyclic_booster(found) else found)
        return slice(HOLE, len(parts) - 1)

    try:
        graph = ObjectGraph(value, lambda each: _is_part(each) or isinstance(each, MetadataRequest))
        data = skops.dumps(graph.replaced(stand_in))
    except (TypeError, RecursionError) as error:
        raise UnsavableError(f"skops cannot write this {name} ({error}). Use pickle") from None
    if unknown := _untrusted(skops, data):
        raise UnsavableError.of(unknown)
    return _uncompressed(data), parts


def _is_cyclic_booster(value: Any) -> bool:
    """Early stopping by a score leaves a method and a scorer that refer to the booster. Each fit makes them anew."""
    if not isinstance(value, HistGradientBoostingClassifier | HistGradientBoostingRegressor):
        return False
    return "_raw_predict" in vars(value) or getattr(vars(value).get("_scorer"), "_estimator", None) is value


def _without_cycles(booster: Any) -> Any:
    booster = copy.copy(booster)
    vars(booster).pop("_raw_predict", None)
    booster._scorer = None
    return booster


def _uncompressed(data: bytes) -> bytes:
    """An archive with nothing deflated, so that it unpacks to its own size. skops deflates sparse matrices."""
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(file, "w") as target:
        for name in source.namelist():
            member = source.read(name)
            target.writestr(zipfile.ZipInfo(name), _uncompressed(member) if name.endswith(".npz") else member)
    return file.getvalue()


def unpack(data: bytes, parts: list[Part], budget: Budget, name: str, written_with: str) -> Any:
    skops = _skops(name)
    try:
        names = audit(data, parts, budget)
        value = skops.loads(data, trusted=list(names & trusted_names()))
        graph = ObjectGraph(value, _is_checked_hole)
        return graph.replaced(lambda hole: parts[hole.stop].value)
    except (TooLargeError, UntrustedError, RecursionError):
        raise
    except skops.exceptions.UntrustedTypesFoundException:
        raise UntrustedError(", ".join(_untrusted(skops, data))) from None
    except ModuleNotFoundError as error:
        raise ImportError(f"its {name} needs the module {error.name}, which is not installed") from None
    except Exception as error:  # whatever another library's class makes of a state that it did not write
        versions = f"saved with scikit-learn {written_with}, does not open with {sklearn.__version__}"
        raise ValueError(f"its {name}, {versions} ({error!r:.200})") from None


def _is_checked_hole(value: Any) -> bool:
    """Whether a loaded value is a hole. Raises if it replaces a method, whose result could name another to call."""
    if type(value).__module__.startswith(("sklearn.", "imblearn.")):
        for name in getattr(value, "__dict__", ()):
            if inspect.isfunction(getattr(type(value), name, None)):
                raise UntrustedError(f"a {type(value).__name__} whose method {name} is replaced")
    return isinstance(value, slice) and value.start == HOLE


def _is_part(value: Any) -> bool:
    """Ours, which must outlast any version, and what skops is slow at, gets wrong, or could only load unsafely."""
    if is_ours(value) or is_ufunc(value) or is_distribution(value) or isinstance(value, UserList):
        return True
    if isinstance(value, frozenset | set) and not set(map(type, value)) <= {str, int, float}:  # a hole has no hash
        return True
    if sp.issparse(value):
        return value.format in ("lil", "dok")  # which SciPy cannot save
    if isinstance(value, slice):  # it writes the bounds as JSON
        return not {type(value.start), type(value.stop), type(value.step)} <= {str, int, type(None)}
    if type(value) is dict and set(map(type, value)) - {str}:  # it reads the key False as True
        return True
    if type(value) is np.ndarray and value.dtype.kind == "T":  # NumPy can only pickle its strings of any length
        return True
    if type(value) is np.ndarray and value.dtype == object and any(map(is_library_value, value.flat[:_SEVERAL])):
        return True
    if _holds_atomic_value(value):
        return True
    if type(value) in (list, set, dict) or (type(value) is np.ndarray and value.dtype == object and value.ndim):
        is_text = type(value) not in (set, dict) and len(value) >= _SEVERAL and type(value[0]) is str
        return (is_text or len(value) >= _LONG) and _is_plain(value)
    return is_library_value(value) or _is_cyclic_booster(value)


def _holds_atomic_value(value: Any) -> bool:
    """Whether a sequence has a library value that `deepcopy` passes by, so that it cannot become a hole by itself."""
    if type(value) is np.ndarray and value.dtype == object:
        value = value.ravel().tolist()
    if type(value) not in (list, tuple) or {complex, type}.isdisjoint(map(type, value)):
        return False
    return any(map(is_library_value, value))


def _is_plain(value: Any) -> bool:
    if type(value) in (list, tuple, set, dict) or (type(value) is np.ndarray and value.ndim):
        items = value.values() if isinstance(value, dict) else value
        return all(issubclass(kind, _SCALARS) for kind in set(map(type, items))) or all(map(_is_plain, items))
    return isinstance(value, _SCALARS)


def _untrusted(skops: ModuleType, data: bytes) -> list[str]:
    return [name for name in skops.get_untrusted_types(data=data) if name not in trusted_names()]


def _skops(name: str) -> ModuleType:
    try:
        import skops.io
    except ImportError as error:
        raise ImportError(f'its {name} needs skops: pip install "widemargin[skops]"') from error
    return skops.io
