"""A kernel's formula, as the core takes it."""

from typing import TypeAlias

Factor: TypeAlias = tuple[str, float, float, int]  # family, gamma, coef0, degree
Term: TypeAlias = tuple[float, list[Factor]]  # a weight, times a product
Terms: TypeAlias = list[Term]  # a sum
