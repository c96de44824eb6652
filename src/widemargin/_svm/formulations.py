"""The five models and their parameters. csrc/train/formulation.cpp has each one's dual problem."""

import math
from dataclasses import dataclass

# LIBSVM's numbers.
C_SVC, NU_SVC, ONE_CLASS, EPSILON_SVR, NU_SVR = range(5)


@dataclass(frozen=True)
class Formulation:
    """A model ignores the parameters that it does not have."""

    svm_type: int
    C: float = 1.0
    nu: float = 0.5
    epsilon: float = 0.0
    # Whether a nu-SVC with a margin of zero is an error. If not, that pair's scores stay near zero.
    needs_margin: bool = True

    @property
    def is_balanced(self) -> bool:
        """Whether the coefficients sum to zero."""
        return self.svm_type != ONE_CLASS

    @property
    def has_C(self) -> bool:
        return self.svm_type not in (NU_SVC, ONE_CLASS)

    @property
    def has_nu(self) -> bool:
        return self.svm_type not in (C_SVC, EPSILON_SVR)

    @property
    def is_hard(self) -> bool:
        """Whether it allows no errors, and so may have no solution."""
        return self.has_C and math.isinf(self.C)

    @property
    def bound(self) -> float:
        """On the coefficient of a row of weight 1, as far as that is known beforehand."""
        return self.C if self.has_C else math.inf

    def no_margin(self) -> str:
        return (
            f"With nu={self.nu} the margin is zero, as far as float64 can tell: the classes overlap too much for so "
            "few support vectors, and the model would be noise. Raise nu, and scale the features if their ranges "
            "differ widely."
        )

    def no_solution(self) -> str:
        """What to say if an infinite C leaves the problem without one."""
        if self.svm_type == C_SVC:
            return (
                "C=inf asks for a hard margin, but the classes are not separable in the kernel's feature space. "
                "Use a finite C."
            )
        return "C=inf is infeasible: no function of this kernel comes within epsilon of every target. Use a finite C."
