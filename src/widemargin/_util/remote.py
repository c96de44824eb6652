"""Training rows that are on a cluster, as the layers below `widemargin.dask` see them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from .arrays import Indices, Matrix


class RemoteRows(ABC):
    """They have been checked where they are."""

    shape: tuple[int, int]
    features: dict[str, Any]  # `n_features_in_`, and `feature_names_in_` if they have names

    @abstractmethod
    def __getitem__(self, rows: Indices) -> Matrix:
        """Fetches some of them."""

    @abstractmethod
    def sample(self) -> Matrix:
        """Fetches enough to show the scale of each feature."""

    @abstractmethod
    def map(self, function: Callable[[Matrix], Matrix]) -> "RemoteRows":
        """The rows after a function that treats each by itself."""

    @abstractmethod
    def spread(self, kernel: str) -> float:
        """The reciprocal of gamma="scale"."""

    @abstractmethod
    def solver(self, kernel: Any, options: Any, balanced: bool, problems: int) -> Any:
        """A `Solver` on them."""

    @abstractmethod
    def connect(self, terms: Any) -> AbstractContextManager[Any]:
        """The core's `Cluster` on them, for the length of a `with` block."""
