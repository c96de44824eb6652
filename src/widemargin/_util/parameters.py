"""What each parameter may be."""

import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import numpy as np


class InvalidParameterError(ValueError, TypeError):
    """A parameter has the wrong type or value."""


Rule = tuple[str, Callable[[Any], bool]]


def _is_real(value: Any) -> bool:
    return type(value) is float or isinstance(value, Real)


def _is_whole(value: Any) -> bool:
    return type(value) is int or isinstance(value, Integral)


def one_of(*names: str) -> Rule:
    return " or ".join(map(repr, names)), lambda value: isinstance(value, str) and value in names


def either(rule: Rule, *others: Rule) -> Rule:
    text, first = rule
    rest_text, rest = either(*others) if len(others) > 1 else others[0]
    return f"{text}, or {rest_text}", lambda value: first(value) or rest(value)


def whole_from(least: int) -> Rule:
    return f"an integer from {least} up", lambda value: _is_whole(value) and value >= least


NONE: Rule = "None", lambda value: value is None
FLAG: Rule = "True or False", lambda value: isinstance(value, (bool, np.bool_))
FINITE: Rule = "a finite number", lambda value: _is_real(value) and math.isfinite(value)
POSITIVE: Rule = "a finite number above 0", lambda value: _is_real(value) and 0 < value < math.inf
NON_NEGATIVE: Rule = "a finite number from 0 up", lambda value: _is_real(value) and 0 <= value < math.inf
POSITIVE_OR_INFINITE: Rule = "a number above 0, which may be inf", lambda value: _is_real(value) and value > 0

_KERNEL_NAMES = "rbf", "linear", "poly", "sigmoid", "laplacian", "chi2", "intersection", "tanimoto", "cosine"

RULES: dict[str, Rule] = {
    "C": POSITIVE_OR_INFINITE,
    "nu": ("a number above 0 and at most 1", lambda value: _is_real(value) and 0 < value <= 1),
    "epsilon": NON_NEGATIVE,
    "kernel": either(one_of(*_KERNEL_NAMES, "precomputed"), ("a kernel or a callable", callable)),
    "degree": ("an integer from 0 to 2**31 - 1", lambda value: _is_whole(value) and 0 <= value < 2**31),
    "gamma": either(one_of("scale", "auto"), NON_NEGATIVE),
    "coef0": FINITE,
    "tol": POSITIVE,
    "shrinking": FLAG,
    "cache_size": POSITIVE,
    "verbose": either(FLAG, whole_from(0)),
    "max_iter": whole_from(-1),
    "max_time": either(NONE, POSITIVE_OR_INFINITE),
    "n_jobs": either(NONE, ("an integer other than 0", lambda value: _is_whole(value) and value != 0)),
    "warm_start": FLAG,
    # The string is the default of scikit-learn's own estimators, and means off.
    "probability": (FLAG[0], either(FLAG, one_of("deprecated"))[1]),
    "class_weight": either(NONE, one_of("balanced"), ("a dict", lambda value: isinstance(value, dict))),
    "decision_function_shape": one_of("ovr", "ovo"),
    "break_ties": FLAG,
    "random_state": either(NONE, whole_from(0), ("a RandomState", lambda v: isinstance(v, np.random.RandomState))),
}


def check_parameters(owner: str, values: dict[str, Any], rules: dict[str, Rule] = RULES) -> None:
    """Raises for the first value that breaks the rule of its name. Names without a rule pass."""
    for name, value in values.items():
        if name in rules and not rules[name][1](value):
            raise InvalidParameterError(
                f"The {name!r} parameter of {owner} must be {rules[name][0]}. Got {value!r} instead."
            )
