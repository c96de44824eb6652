"""Deriving from a class of `sklearn.svm` for its type alone, which other libraries go by.

The classes come from `sklearn.svm._classes`, since programs and accelerators replace the names in `sklearn.svm`.
"""

from typing import Any, NoReturn

# The stock classes keep their model in these, and exporters read them.
_PRIVATE_STATE = "_gamma", "_dual_coef_", "_intercept_", "_n_support", "_probA", "_probB", "_sparse"


class _Absent:
    """Hides an inherited attribute. It has no `__set__`, so an instance may still have one of that name."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, instance: Any, owner: type) -> NoReturn:
        message = f"{owner.__name__!r} object has no attribute {self._name!r}"
        if self._name.startswith("_"):
            message += ", which is private to scikit-learn's class. widemargin.to_sklearn converts a model to that"
        raise AttributeError(message)


def hide_stock_attributes(cls: type) -> None:
    """Hides all that `cls` would inherit from `sklearn.svm` alone.

    Those methods and properties need LIBSVM's private state, and `_parameter_constraints` refuses our kernels. They
    are found and not listed, so that whatever a later scikit-learn adds is hidden too.
    """
    stock = [base for base in cls.__mro__ if base.__module__.startswith("sklearn.svm.")]
    if not stock:
        return
    inherited = {name for base in stock for name in vars(base) if not name.startswith("__")}
    defined_elsewhere = {name for base in cls.__mro__ if base not in stock for name in vars(base)}
    for name in inherited.union(_PRIVATE_STATE) - defined_elsewhere:
        setattr(cls, name, _Absent(name))
