"""Which form of the rows a kernel formula is quickest on. The core itself only goes from dense rows to sparse ones."""

from typing import TypeAlias

from .._util.arrays import Matrix
from .._util.csr import Csr

Factor: TypeAlias = tuple[str, float, float, int]  # family, gamma, coef0, degree
Term: TypeAlias = tuple[float, list[Factor]]  # a weight, times a product
Terms: TypeAlias = list[Term]  # a sum

# With this share of entries, a dense copy is no larger than the sparse rows.
_FULL_SHARE = 2 / 3
# The distances of sparse rows come from their norms. Past this exponent that cancels, and each pair of rows is merged
# instead, some thirty times slower. A dense copy then pays if it has this share of entries, or at most this many items.
_FAR_EXPONENT, _FAR_SHARE, _SMALL_COPY = 128, 1 / 6, 2**22
_POWERS = {"rbf": 2, "laplacian": 1}  # of an entry, in the exponent


def quickest_form(X: Matrix, terms: Terms) -> Matrix:
    """X, or a dense copy of sparse rows that are mostly full, or have an entry such as a timestamp."""
    if not isinstance(X, Csr) or len(X.data) == 0:
        return X
    radial = [(gamma, _POWERS[name]) for _, factors in terms for name, gamma, _, _ in factors if name in _POWERS]
    items = X.shape[0] * X.shape[1]
    if not radial or (items > _SMALL_COPY and len(X.data) < _FAR_SHARE * items):
        return X
    largest = max(X.data.max(), -X.data.min())
    is_far = any(gamma ** (1 / power) * largest > _FAR_EXPONENT ** (1 / power) for gamma, power in radial)
    return X.toarray() if is_far or len(X.data) >= _FULL_SHARE * items else X
