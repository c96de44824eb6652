from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from .._util.arrays import Floats, Indices, Matrix
from .predictor import Output, Terms

STATUSES: tuple[Any, ...]

def instruction_set() -> str: ...
def heuristics() -> list[str]: ...
def supported_instruction_sets() -> list[str]: ...
def variance(X: Matrix) -> float: ...
def is_far_from_origin(X: Matrix) -> bool: ...
def weighted_sums(
    X: Matrix, combinations: Iterable[tuple[Indices, Floats]], balanced: bool, threads: int
) -> Iterator[Floats]: ...
def project_rows(X: Matrix) -> Floats: ...
def assign_folds(
    projections: Floats, features: Matrix | None, labels: Indices, weights: Floats, seed: int
) -> tuple[Indices, Floats, float]: ...
def winners(scores: Floats, classes: int) -> Indices: ...
def couple_as_libsvm(scores: Floats, A: Floats, B: Floats, classes: int) -> Floats: ...
def fit_product(
    X: Matrix, terms: Terms, weights: Floats, in_f64: bool, allowance: float = 0, threads: int = 1
) -> tuple[Floats, Floats, int]: ...
def float32_product(X: Matrix, terms: Terms, weights: Floats, cache_bytes: float) -> tuple[Floats, Floats]: ...
def level(b: Floats, gradient: Floats, lower: Floats, upper: Floats, epsilon: float) -> float: ...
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
def fit_linear_model(
    X: Matrix,
    problem: Any,
    objective: Any,
    weights: Floats,
    threads: int,
    seconds: float,
    progress: Callable[[float, int], None] | None,
    *,
    tol: float,
    is_warm: bool,
    max_steps: int,
) -> list[tuple[Any, int, float, float, float]]: ...
def linear_scores(
    X: Matrix, weights: Floats, intercepts: Floats, wants_best: bool, threads: int
) -> tuple[Any, bool]: ...

class Kernel:
    @staticmethod
    def from_formula(X: Matrix, terms: Terms, balanced: bool, threads: int, has_pairs: bool = False) -> Kernel: ...
    @staticmethod
    def from_channel(channel: object, shards: int, shard_of: Any, features: int, terms: Any) -> Kernel: ...
    @staticmethod
    def from_matrix(K: Matrix) -> Kernel: ...
    @staticmethod
    def from_callback(block: Callable[[Indices, Indices], Floats], rows: int, cache_bytes: float) -> Kernel: ...
    def solve(
        self,
        options: Any,
        threads: int,
        progress: Callable[[float, int], None] | None,
        rows: Indices,
        p: Floats,
        lower: Floats,
        upper: Floats,
        epsilon: float,
        split: int,
        totals: tuple[float, float],
        start: Floats | None,
    ) -> dict[str, Any]: ...
    def train(
        self,
        options: Any,
        threads: int,
        progress: Callable[[float, int], None] | None,
        targets: Any,
        given: Any,
        start: Any,
        may_reduce_C: bool,
    ) -> dict[str, Any]: ...

class Predictor:
    def __init__(
        self,
        vectors: Matrix | None,
        columns: Indices | None,
        terms: Terms,
        class_sizes: Sequence[int],
        coefficients: Floats | None,
        threads: int,
    ) -> None: ...
    def run(
        self,
        X: Matrix,
        output: Output,
        intercepts: Floats,
        A: Floats | None,
        B: Floats | None,
        rank: Indices | None,
        out: Any,
        threads: int,
    ) -> None: ...
    def quick_outputs(self, X: Matrix, outputs: int) -> tuple[Floats, Floats]: ...

def packed_rows(X: Matrix) -> bytes: ...

class Host:
    def __init__(
        self, shards: list[Matrix], first: int, terms: Any, threads: int, poll: Callable[[float, int], None]
    ) -> None: ...
    def handle(self, request: list[bytes]) -> list[bytes]: ...
