"""Kernels that are evaluated natively, and that combine with `+`, `*` and non-negative weights."""

import inspect
from numbers import Real
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np

from ._arrays import Floats, as_matrix
from ._parameters import FINITE, NON_NEGATIVE, NONE, POSITIVE, RULES, Rule, check_parameters, either
from ._predictor import Predictor
from ._threads import thread_count

__all__ = ["RBF", "Kernel", "Laplacian", "Linear", "Polynomial", "Product", "Scaled", "Sigmoid", "Sum"]

# A sum of (weight, product of factors), where a factor is (family, gamma, coef0, degree).
Terms: TypeAlias = list[tuple[float, list[tuple[str, float, float, int]]]]

_KERNEL: Rule = "a kernel from widemargin.kernels", lambda value: isinstance(value, Kernel)


class Kernel:
    """The base of all kernels. Calling one gives its Gram matrix."""

    _rules: ClassVar[dict[str, Rule]] = {"gamma": NON_NEGATIVE, "coef0": FINITE, "degree": RULES["degree"]}

    def __call__(self, X: Any, Y: Any = None) -> Floats:
        """K[i, j] = k(X[i], Y[j]), for dense or sparse rows. Y is X by default."""
        X = as_matrix(X)
        Y = X if Y is None else as_matrix(Y, "Y")
        threads = thread_count()
        return Predictor(Y, self.terms(), [], None, threads).scores(X, np.zeros(Y.shape[0]), threads)

    def terms(self) -> Terms:
        """The kernel multiplied out, as the core takes it."""
        self._check()
        return self._terms()

    def _terms(self) -> Terms:
        raise NotImplementedError

    def _check(self) -> None:
        check_parameters(type(self).__name__, vars(self), self._rules)

    def __add__(self, other: "Kernel") -> "Kernel":
        return Sum(self, other) if isinstance(other, Kernel) else NotImplemented

    def __mul__(self, other: "Kernel | float") -> "Kernel":
        if isinstance(other, Kernel):
            return Product(self, other)
        return Scaled(other, self) if isinstance(other, Real) else NotImplemented

    __rmul__ = __mul__

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters. With `deep`, those of the parts too, as `part__name`."""
        params = {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}
        for name, part in list(params.items()):
            if deep and isinstance(part, Kernel):
                params |= {f"{name}__{inner}": value for inner, value in part.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Sets parameters by the names that `get_params` gives."""
        for key, value in sorted(params.items()):  # a part comes before its own parameters
            if key not in self.get_params():
                raise ValueError(f"Invalid parameter {key!r} for {self!r}. It has {sorted(self.get_params())}.")
            name, _, inner = key.partition("__")
            if inner:
                getattr(self, name).set_params(**{inner: value})
            else:
                setattr(self, name, value)
        return self

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(type(self))  # the parameters may change

    def __repr__(self) -> str:
        given = (f"{name}={value!r}" for name, value in self.get_params(deep=False).items() if value is not None)
        return f"{type(self).__name__}({', '.join(given)})"


class Linear(Kernel):
    """x . z"""

    def _terms(self) -> Terms:
        return [(1.0, [("linear", 1.0, 0.0, 1)])]


class Polynomial(Kernel):
    """(gamma x . z + coef0) ** degree"""

    def __init__(self, degree: int = 3, gamma: float = 1.0, coef0: float = 1.0) -> None:
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self._check()

    def _terms(self) -> Terms:
        return [(1.0, [("poly", self.gamma, self.coef0, self.degree)])]


class RBF(Kernel):
    """exp(-gamma |x - z|^2). Give `gamma`, or `sigma` for gamma = 1 / (2 sigma^2). With neither, gamma is 1."""

    _rules: ClassVar[dict[str, Rule]] = {"gamma": either(NONE, NON_NEGATIVE), "sigma": either(NONE, POSITIVE)}

    def __init__(self, gamma: float | None = None, *, sigma: float | None = None) -> None:
        self.gamma = gamma
        self.sigma = sigma
        self._check()

    def _check(self) -> None:
        super()._check()
        if self.gamma is not None and self.sigma is not None:
            raise ValueError(f"RBF takes gamma or sigma, but got both: gamma={self.gamma}, sigma={self.sigma}.")

    def _terms(self) -> Terms:
        gamma = self.gamma if self.sigma is None else 0.5 / self.sigma / self.sigma
        return [(1.0, [("rbf", 1.0 if gamma is None else gamma, 0.0, 1)])]


class Sigmoid(Kernel):
    """tanh(gamma x . z + coef0), which is in general not positive semi-definite."""

    def __init__(self, gamma: float = 1.0, coef0: float = 0.0) -> None:
        self.gamma = gamma
        self.coef0 = coef0
        self._check()

    def _terms(self) -> Terms:
        return [(1.0, [("sigmoid", self.gamma, self.coef0, 1)])]


class Laplacian(Kernel):
    """exp(-gamma |x - z|_1)"""

    def __init__(self, gamma: float = 1.0) -> None:
        self.gamma = gamma
        self._check()

    def _terms(self) -> Terms:
        return [(1.0, [("laplacian", self.gamma, 0.0, 1)])]


class _Pair(Kernel):
    _rules: ClassVar[dict[str, Rule]] = {"left": _KERNEL, "right": _KERNEL}

    def __init__(self, left: Kernel, right: Kernel) -> None:
        self.left = left
        self.right = right
        self._check()


class Sum(_Pair):
    """`left + right`"""

    def _terms(self) -> Terms:
        return self.left.terms() + self.right.terms()

    def __repr__(self) -> str:
        return f"{self.left!r} + {self.right!r}"


class Product(_Pair):
    """`left * right`"""

    def _terms(self) -> Terms:
        return [(a * b, first + second) for a, first in self.left.terms() for b, second in self.right.terms()]

    def __repr__(self) -> str:
        return f"{_as_factor(self.left)} * {_as_factor(self.right)}"


class Scaled(Kernel):
    """`weight * kernel`. A negative weight is refused, since the result would not be a kernel."""

    _rules: ClassVar[dict[str, Rule]] = {
        "weight": ("finite and not negative, or the result is no kernel", NON_NEGATIVE[1]),
        "kernel": _KERNEL,
    }

    def __init__(self, weight: float, kernel: Kernel) -> None:
        self.weight = weight
        self.kernel = kernel
        self._check()

    def _terms(self) -> Terms:
        return [(self.weight * weight, factors) for weight, factors in self.kernel.terms()]

    def __repr__(self) -> str:
        return f"{self.weight!r} * {_as_factor(self.kernel)}"


def _as_factor(kernel: Kernel) -> str:
    return f"({kernel!r})" if isinstance(kernel, Sum) else repr(kernel)
