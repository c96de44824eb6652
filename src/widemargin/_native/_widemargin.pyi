from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from .._qp.problem import Problem
from .._util.arrays import Floats, Indices, Matrix
from .predictor import Terms

def instruction_set() -> str: ...
def heuristics() -> list[str]: ...
def supported_instruction_sets() -> list[str]: ...
def weighted_sums(
    X: Matrix, combinations: Iterable[tuple[Indices, Floats]], balanced: bool, threads: int
) -> Iterator[Floats]: ...
def float32_product(X: Matrix, terms: Terms, weights: Floats, cache_bytes: float) -> tuple[Floats, Floats]: ...
def float32_outputs(
    X: Matrix, terms: Terms, vectors: Matrix, class_sizes: Sequence[int], coefficients: Floats
) -> tuple[Floats, Floats]: ...
def subgradient_descent(
    X: Matrix,
    rows: Indices,
    labels: Indices,
    weights: Floats,
    positive_labels: Indices,
    state: dict[str, Floats],
    threads: int,
    *,
    C: float,
    learning_rate: float,
    tol: float,
    batch_size: int,
    total_rows: int,
    max_epochs: int,
    seed: int,
) -> tuple[list[float], float]: ...
def linear_scores(X: Matrix, weights: Floats, threads: int) -> Floats: ...

class Kernel:
    @staticmethod
    def from_formula(X: Matrix, terms: Terms, balanced: bool, threads: int) -> Kernel: ...
    @staticmethod
    def from_matrix(K: Matrix) -> Kernel: ...
    @staticmethod
    def from_callback(block: Callable[[Indices, Indices], Floats]) -> Kernel: ...
    def solve(
        self,
        problems: Sequence[Problem],
        class_of: Indices | None,
        threads: int,
        seconds: float,
        progress: Callable[[float, int], None] | None,
        *,
        max_steps: int,
        shrinking: bool,
        exact_gradient: bool,
        cache_bytes: float,
    ) -> list[dict[str, Any]]: ...

class Predictor:
    def __init__(
        self, vectors: Matrix, terms: Terms, class_sizes: Sequence[int], coefficients: Floats | None, threads: int
    ) -> None: ...
    def scores(self, X: Matrix, intercepts: Floats, threads: int) -> Floats: ...
    def decisions(self, X: Matrix, intercepts: Floats, threads: int) -> Indices: ...
