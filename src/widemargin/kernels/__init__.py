"""Kernels that are evaluated natively, and that combine with `+`, `*` and non-negative weights."""

import inspect
import math
from collections.abc import Iterable
from copy import deepcopy
from numbers import Real
from typing import Any, ClassVar, NoReturn, Self

from .._native import _widemargin
from .._native.terms import Factor, Term, Terms
from .._util.parameters import FINITE, NON_NEGATIVE, NONE, POSITIVE, RULES, Rule, check_parameters, either
from ._base import NativeKernel
from ._gram import GramCheck, check_gram

__all__ = [
    "RBF",
    "Chi2",
    "Cosine",
    "GramCheck",
    "Intersection",
    "Kernel",
    "Laplacian",
    "Linear",
    "Polynomial",
    "Product",
    "Scaled",
    "Sigmoid",
    "Sum",
    "Tanimoto",
    "check_gram",
]

# A product of sums doubles with each one, and the core evaluates and stores every factor of every term.
_MAX_FACTORS = 1024

_KERNEL: Rule = "a kernel from widemargin.kernels", lambda value: isinstance(value, Kernel)


class Kernel(NativeKernel):
    """The base of all kernels. Calling one gives its Gram matrix."""

    _rules: ClassVar[dict[str, Rule]] = {"gamma": NON_NEGATIVE, "coef0": FINITE, "degree": RULES["degree"]}

    def terms(self) -> Terms:
        """The kernel multiplied out, as the core takes it."""
        if type(self).__call__ is not Kernel.__call__:
            self._refuse_subclass()
        self._check()
        terms = self._terms()
        if not all(math.isfinite(weight) and all(math.isfinite(f[1]) for f in factors) for weight, factors in terms):
            raise ValueError(f"A weight or a gamma of {self!r} overflows float64.")
        return terms

    def is_always_valid(self) -> bool:
        """Whether theory makes the kernel positive semi-definite on any data. If not, it may still be on some."""
        return _widemargin.is_always_valid(self.terms())

    def _terms(self) -> Terms:
        if not self._family:
            self._refuse_subclass()
        numbers = vars(self)
        return [(1.0, [(self._family, numbers.get("gamma", 1.0), numbers.get("coef0", 0.0), numbers.get("degree", 1))])]

    def _refuse_subclass(self) -> NoReturn:
        raise TypeError(
            f"{type(self).__name__} derives from Kernel, whose values come from the native core and never from Python "
            "code. Remove that base class: kernel= takes any function or object that, called with two sets of rows, "
            "returns the matrix of their values."
        )

    def _check(self) -> None:
        check_parameters(type(self).__name__, vars(self), self._rules)

    # The operators copy their operands, so that setting a parameter of one part changes no other kernel.
    def __add__(self, other: "Kernel") -> "Kernel":
        return Sum(deepcopy(self), deepcopy(other)) if isinstance(other, Kernel) else _refuse_operand(other, "+")

    def __radd__(self, other: int) -> "Kernel":
        starts_a_sum = isinstance(other, int) and other == 0
        return deepcopy(self) if starts_a_sum else _refuse_operand(other, "+")

    def __mul__(self, other: "Kernel | float") -> "Kernel":
        if isinstance(other, Kernel):
            return Product(deepcopy(self), deepcopy(other))
        return Scaled(other, deepcopy(self)) if isinstance(other, Real) else _refuse_operand(other, "*")

    __rmul__ = __mul__

    def __neg__(self) -> NoReturn:
        raise ValueError("A kernel cannot be negated or subtracted: with a negative weight the result is no kernel.")

    def __sub__(self, other: object) -> NoReturn:
        self.__neg__()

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
    """The dot product, `x·z`."""

    _family = "linear"


class Polynomial(Kernel):
    """`(gamma x·z + coef0) ** degree`."""

    _family = "poly"

    def __init__(self, degree: int = 3, gamma: float = 1.0, coef0: float = 1.0) -> None:
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self._check()


class RBF(Kernel):
    """`exp(-gamma |x - z|^2)`. Give `gamma`, or `sigma` for gamma = 1 / (2 sigma^2). With neither, gamma is 1."""

    _family = "rbf"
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
        gamma = self.gamma if self.sigma is None else 0.5 / float(self.sigma) / float(self.sigma)
        return [(1.0, [("rbf", 1.0 if gamma is None else gamma, 0.0, 1)])]


class Sigmoid(Kernel):
    """`tanh(gamma x·z + coef0)`, which is in general not positive semi-definite."""

    _family = "sigmoid"

    def __init__(self, gamma: float = 1.0, coef0: float = 0.0) -> None:
        self.gamma = gamma
        self.coef0 = coef0
        self._check()


class _WithGamma(Kernel):
    def __init__(self, gamma: float = 1.0) -> None:
        self.gamma = gamma
        self._check()


class Laplacian(_WithGamma):
    """`exp(-gamma |x - z|_1)`."""

    _family = "laplacian"


class Chi2(_WithGamma):
    """`exp(-gamma sum (x - z)^2 / (x + z))`, for rows with no negative value. A feature both lack adds nothing."""

    _family = "chi2"


class Intersection(Kernel):
    """`sum min(x, z)`, for rows with no negative value."""

    _family = "intersection"


class Tanimoto(Kernel):
    """`x·z / (x·x + z·z - x·z)`, which on bits is Jaccard's index. It is 1 between two rows of zeros."""

    _family = "tanimoto"


class Cosine(Kernel):
    """`x·z / (|x| |z|)`, or 0 if either row is all zeros."""

    _family = "cosine"


class _Pair(Kernel):
    _rules: ClassVar[dict[str, Rule]] = {"left": _KERNEL, "right": _KERNEL}

    def __init__(self, left: Kernel, right: Kernel) -> None:
        self.left = left
        self.right = right
        self._check()


class Sum(_Pair):
    """`left + right`"""

    def _terms(self) -> Terms:
        return _collect(self.left.terms() + self.right.terms())

    def __repr__(self) -> str:
        return f"{self.left!r} + {_operand(self.right, Sum)}"


class Product(_Pair):
    """`left * right`"""

    def _terms(self) -> Terms:
        left, right = self.left.terms(), self.right.terms()
        return _collect((a * b, first + second) for a, first in left for b, second in right)

    def __repr__(self) -> str:
        return f"{_operand(self.left, Sum)} * {_operand(self.right, Sum, Product, Scaled)}"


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
        return _collect((float(self.weight) * weight, factors) for weight, factors in self.kernel.terms())

    def __repr__(self) -> str:
        return f"{self.weight!r} * {_operand(self.kernel, Sum, Product, Scaled)}"


def _refuse_operand(other: object, operator: str) -> Any:
    if callable(other):
        raise TypeError(
            f"A native kernel cannot be combined with the Python callable {other!r:.60}. Make a callable of both: "
            f"kernel=lambda A, B: native(A, B) {operator} function(A, B)."
        )
    if isinstance(other, Real):
        raise TypeError(
            f"A number cannot be added to a kernel. Add {other!r} * Polynomial(degree=0), which is constant."
        )
    return NotImplemented


def _collect(terms: Iterable[Term]) -> Terms:
    """Adds like terms together, and drops those of weight zero."""
    weights: dict[tuple[Factor, ...], float] = {}
    for weight, factors in terms:
        if weight != 0:
            key = tuple(sorted(factors))
            weights[key] = weights.get(key, 0.0) + weight
    count = sum(map(len, weights))
    if count > _MAX_FACTORS:
        raise ValueError(
            f"Multiplied out, this kernel has {count} factors or more, and the limit is {_MAX_FACTORS}. "
            "Write it as a Python callable."
        )
    return [(weight, list(factors)) for factors, weight in weights.items()] or [(0.0, [("rbf", 1.0, 0.0, 1)])]


def _operand(kernel: Kernel, *bracketed: type) -> str:
    """Brackets keep the tree, and so the parameters' names, when the text is read back."""
    return f"({kernel!r})" if isinstance(kernel, bracketed) else repr(kernel)
