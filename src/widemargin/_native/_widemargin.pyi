from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from .._util.arrays import Floats, Indices, Matrix
from .forms import Terms
from .predictor import Output

STATUSES: tuple[Any, ...]
BUILD_DIGEST: str

def instruction_set() -> str: ...
def heuristics() -> list[str]: ...
def supported_instruction_sets() -> list[str]: ...
def record_into(route: Route | None) -> Route | None: ...
def variance(X: Matrix, threads: int = 1) -> float: ...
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
    X: Matrix | Cluster,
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
    duals: Floats | None,
) -> list[tuple[Any, int, float, float, float]]: ...
def linear_scores(
    X: Matrix, weights: Floats, intercepts: Floats, wants_best: bool, threads: int
) -> tuple[Any, bool]: ...

class Route:
    def __init__(self, times_tasks: bool) -> None: ...
    def counts(self) -> dict[str, int]: ...
    def seconds(self) -> dict[str, float]: ...
    def events(self) -> list[tuple[int, float, int]]: ...

class TrainingData:
    def train(
        self, options: Any, threads: int, progress: Callable[[float, int], None] | None, jobs: Sequence[Any]
    ) -> list[dict[str, Any]]: ...

class Kernel(TrainingData):
    @staticmethod
    def from_formula(X: Matrix, terms: Terms, balanced: bool, threads: int, has_pairs: bool = False) -> Kernel: ...
    @staticmethod
    def from_matrix(K: Matrix) -> Kernel: ...
    @staticmethod
    def from_callback(block: Callable[[Indices, Indices], Floats], rows: int, cache_bytes: float) -> Kernel: ...
    def stored(
        self,
        options: Any,
        threads: int,
        progress: Callable[[float, int], None] | None,
        rows: int,
        values_to_come: float,
    ) -> Kernel | None: ...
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

class Predictor:
    def __init__(
        self,
        vectors: Matrix | None,
        columns: Indices | None,
        terms: Terms,
        class_sizes: Sequence[int],
        coefficients: Matrix | None,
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

class Cluster(TrainingData):
    def __init__(
        self, channel: object, shards: int, shard_of: np.ndarray, features: int, terms: Terms, X: Matrix | None
    ) -> None: ...

def shards_by_position(sample: Matrix, terms: Terms, shards: int, X: Matrix) -> np.ndarray | None: ...

class Host:
    def __init__(
        self, shards: list[Matrix], first: int, terms: Terms, threads: int, poll: Callable[[float, int], None] | None
    ) -> None: ...
    def handle(self, request: list[bytes]) -> list[bytes]: ...
