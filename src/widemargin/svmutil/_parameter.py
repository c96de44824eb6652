"""`svm_parameter`."""

from collections.abc import Callable
from ctypes import CFUNCTYPE, c_char_p
from enum import IntEnum
from typing import Any

from .._libsvm.flags import FINITE, TRAIN_FLAGS, Number, Parameters
from .._libsvm.rows import is_label

svm_forms = IntEnum("svm_forms", "C_SVC NU_SVC ONE_CLASS EPSILON_SVR NU_SVR", start=0)
kernel_names = IntEnum("kernel_names", "LINEAR POLY RBF SIGMOID PRECOMPUTED", start=0)
PRINT_STRING_FUN = CFUNCTYPE(None, c_char_p)

_LABEL = Number("followed at once by a label, as in -w1", is_label, int)
_FLAGS = {flag: (name, kind) for flag, name, kind, *_ in TRAIN_FLAGS}
_DEFAULTS = {name: kind.kind(default or 0) for _, name, kind, default, _ in TRAIN_FLAGS}


def print_null(text: Any) -> None:
    """Prints nothing."""


class svm_parameter:
    """The flags of svm-train, from a string or a list of words. Each is an attribute, which may be changed."""

    svm_type: int
    kernel_type: int
    degree: float
    gamma: float
    coef0: float
    nr_fold: int

    def __init__(self, options: str | list[str] | None = None) -> None:
        self.parse_options("" if options is None else options)

    def __str__(self) -> str:
        return "\n ".join(f"{name}: {value}" for name, value in vars(self).items())

    def set_to_default_values(self) -> None:
        vars(self).update(_DEFAULTS)
        self.weight_label: list[int] = []
        self.weight: list[float] = []
        self.nr_weight, self.cross_validation = 0, False
        self.print_func: Callable[[bytes], None] | None = None

    def parse_options(self, options: str | list[str]) -> None:
        if not isinstance(options, str | list):
            raise TypeError(f"The options must be a string or a list, but are a {type(options).__name__}.")
        self.set_to_default_values()
        words = iter(options.split() if isinstance(options, str) else options)
        for flag in words:
            if flag in _FLAGS:
                name, kind = _FLAGS[flag]
                value = kind.for_flag(flag, next(words, ""))
                setattr(self, name, int(value) if flag == "-d" and value.is_integer() else value)
            elif flag == "-q":
                self.print_func = print_null
            elif flag.startswith("-w"):
                self.weight_label.append(_LABEL.for_flag(flag, flag[2:]))
                self.weight.append(FINITE.for_flag(flag, next(words, "")))
            else:
                raise ValueError(f"Wrong options: {flag!r} is not one of {', '.join(_FLAGS)}, -wLABEL and -q.")
        self.nr_weight = len(self.weight)
        self.cross_validation = self.nr_fold > 0

    def _checked(self) -> Parameters:
        return Parameters.of(self, [(self.weight_label[i], self.weight[i]) for i in range(self.nr_weight)])
