"""The five models and their parameters. csrc/train/formulation.cpp has each one's dual problem."""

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
