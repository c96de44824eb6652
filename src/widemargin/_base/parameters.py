"""The estimators' parameters, each declared once with its default."""

from dataclasses import field, make_dataclass
from inspect import get_annotations
from typing import Any, ClassVar, Self, dataclass_transform

from sklearn.base import BaseEstimator

from .stock import hide_stock_attributes


@dataclass_transform(kw_only_default=True, eq_default=False)
class DeclaredParameters(BaseEstimator):
    """Gives each subclass a constructor whose keywords are the annotated attributes of it and its bases.

    The estimators are not dataclasses themselves, since Dask and others would take their fields for their whole state.
    """

    _positional: ClassVar[tuple[str, ...]] = ()  # those that may also be given by position

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if not cls.__module__.startswith("widemargin."):  # users' classes inherit all of this
            return
        hide_stock_attributes(cls)
        if "__init__" not in vars(cls):
            bases = [base for base in cls.__mro__ if issubclass(base, DeclaredParameters)]
            declared = {name: kind for base in bases for name, kind in get_annotations(base).items() if name[0] != "_"}
            fields = [
                (name, kind, field(default=getattr(cls, name), kw_only=name not in cls._positional))
                for name, kind in declared.items()
            ]
            cls.__init__ = make_dataclass(cls.__name__, fields, eq=False, repr=False).__init__  # type: ignore
            vars(cls.__init__)["names"] = sorted(declared)

    @classmethod
    def _get_param_names(cls) -> list[str]:
        # Reading the signature would be most of the time of `get_params` and `clone`.
        names = None if hasattr(cls.__init__, "__wrapped__") else getattr(cls.__init__, "names", None)
        return list(names) if names else super()._get_param_names()

    def _draft(self) -> Self:
        """A shallow copy for a fit to fill, so that a failed one changes nothing. `copy.copy` is far slower."""
        draft = object.__new__(type(self))
        draft.__dict__ = self.__dict__.copy()
        return draft


class KernelParameters(DeclaredParameters):
    """Those of every kernel estimator, and of the searches over them."""

    kernel: Any = "rbf"
    degree: int = 3
    coef0: float = 0.0
    tol: float = 1e-3
    shrinking: bool = True
    cache_size: float = 200
    max_iter: int = -1
    max_time: float | None = None
    n_jobs: int | None = None
    verbose: bool | int = False


class ClassifierParameters(DeclaredParameters):
    """Not a `ClassifierMixin`, which would put the methods of `sklearn.svm.SVC` before ours."""

    probability: bool = False
    class_weight: dict[Any, float] | str | None = None
    decision_function_shape: str = "ovr"
    break_ties: bool = False
    random_state: Any = None


class LinearParameters(DeclaredParameters):
    """Those of the linear estimators, and of the searches over them."""

    loss: str = ""
    dual: bool | str = "auto"
    tol: float = 1e-4
    fit_intercept: bool = True
    intercept_scaling: float = 1.0
    verbose: bool | int = 0
    random_state: Any = None
    max_iter: int = 1000
    max_time: float | None = None
    n_jobs: int | None = None


class LinearClassifierParameters(DeclaredParameters):
    penalty: str = "l2"
    loss: str = "squared_hinge"
    multi_class: str = "ovr"
    class_weight: dict[Any, float] | str | None = None
