"""svm-train's flags: their names in LIBSVM's `svm_parameter`, their defaults, and the values that they take."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

from .._native._widemargin import bad_value_in
from .._svm.formulations import EPSILON_SVR, NU_SVR
from .text import as_number


@dataclass(frozen=True)
class Number:
    """Takes a number, or a word in any of C's forms of one. An integer may be written as 2.0."""

    wanted: str
    holds: Callable[[Any], bool]
    kind: type = float

    def __call__(self, word: Any) -> Any:
        try:
            value = as_number(word) if isinstance(word, str) else word
            if self.kind is float or value == int(value):
                value = self.kind(value)
                if self.holds(value):
                    return value
        except (ValueError, OverflowError):
            pass
        raise ValueError(f"must be {self.wanted}, but is {str(word).strip()!r}")

    def for_flag(self, flag: str, word: Any) -> Any:
        try:
            return self(word)
        except ValueError as error:
            raise ValueError(f"argument {flag}: {error}") from None


FINITE = Number("a finite number", math.isfinite)
FOLDS = Number("an integer from 2 up", lambda value: value >= 2, int)
SWITCH = Number("0 or 1", range(2).__contains__, int)
_ANY = Number("a number", lambda value: True)
_INTEGER = Number("an integer", lambda value: abs(value) < 2**31, int)

# Each flag with its name, type, default and help.
TRAIN_FLAGS: list[tuple[str, str, Number, Any, str]] = [
    ("-s", "svm_type", _INTEGER, 0, "the model: 0 C-SVC, 1 nu-SVC, 2 one-class, 3 epsilon-SVR, 4 nu-SVR"),
    (
        "-t",
        "kernel_type",
        _INTEGER,
        2,
        "the kernel: 0 linear, x.z; 1 polynomial, (gamma x.z + coef0)^degree; 2 RBF, exp(-gamma |x-z|^2); "
        "3 sigmoid, tanh(gamma x.z + coef0); 4 precomputed, read from the data",
    ),
    ("-d", "degree", _ANY, 3, "the polynomial kernel's degree"),
    ("-g", "gamma", _ANY, 0, "the kernel's gamma, where 0 stands for 1 / (the largest feature index)"),
    ("-r", "coef0", _ANY, 0, "the constant in the polynomial and sigmoid kernels"),
    ("-c", "C", _ANY, 1, "the price of an error, for -s 0, 3 and 4; inf allows none"),
    ("-n", "nu", _ANY, 0.5, "the least share of rows that are support vectors, for -s 1, 2 and 4"),
    ("-p", "p", _ANY, 0.1, "the size of error that is free, for -s 3"),
    ("-m", "cache_size", _ANY, 100, "the memory for cached kernel values, in MB"),
    ("-e", "eps", _ANY, 0.001, "the KKT violation at which training stops"),
    ("-h", "shrinking", _INTEGER, 1, "1 sets settled rows aside while training, and 0 does not"),
    ("-b", "probability", _INTEGER, 0, "1 also fits what 'predict -b 1' needs"),
    ("-v", "nr_fold", FOLDS, None, "cross-validate with this many folds, and write no model"),
]
_NAMES = {flag: name for flag, name, *_ in TRAIN_FLAGS}


@dataclass(frozen=True)
class Parameters:
    """The flags that decide a model, whose values have been checked."""

    svm_type: int
    kernel_type: int
    degree: float
    gamma: float
    coef0: float
    C: float
    nu: float
    p: float
    cache_size: float
    eps: float
    shrinking: int
    probability: int
    weights: list[tuple[float, float]]
    threads: int | None

    @property
    def is_regression(self) -> bool:
        return self.svm_type in (EPSILON_SVR, NU_SVR)

    def reads(self, flag: str) -> bool:
        """Whether the model and its kernel use the flag. As in svm-train, one that they do not may have any value."""
        unusable: dict[str, Any] = {_NAMES[flag]: math.nan}
        return bad_value_in(replace(self, **unusable)) is not None

    @classmethod
    def of(cls, given: Any, weights: list[tuple[float, float]], threads: int | None = None) -> Self:
        """From an object with an attribute for each flag."""
        values = {
            name: kind.for_flag(flag, getattr(given, name)) for flag, name, kind, *_ in TRAIN_FLAGS if flag != "-v"
        }
        parameters = cls(**values, weights=weights, threads=threads)
        if bad := bad_value_in(parameters):
            flag, wanted, value = bad
            raise ValueError(f"argument {flag}: must be {wanted}, but is '{value:.15g}'")
        return parameters
