"""Several models of the same training rows as one, which computes each kernel value once for them all."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from .._native._widemargin import winners
from .._native.predictor import Given, Predictor
from .._util.arrays import Floats, Indices, Matrix, as_vector
from .._util.csr import Csr, row_starts
from ..kernels import Linear
from .model import Model, source_of
from .probability import two_class_probabilities


class JointModel:
    """Its outputs are those of each model in turn. Threads may share it."""

    def __init__(self, models: Sequence[Model], predictor: Predictor) -> None:
        self.kernel = models[0].kernel
        self._models = models
        self._predictor = predictor

    @classmethod
    def of(cls, models: Sequence[Model]) -> Self | None:
        """None unless the models have one kernel, and support vectors of the same number are the same row."""
        kernel = models[0].kernel
        if isinstance(kernel, Linear) and _are_alike(models):
            return cls(models, Predictor(_stacked([model.weights for model in models]), kernel.terms(), [], None, 1))
        if (shared := shared_expansion(models)) is None:
            return None
        support, vectors, functions = shared
        return cls(models, Predictor(*source_of(kernel, support, vectors), [], functions, 1))

    def scores(self, X: Any, threads: int) -> Floats:
        """(rows, outputs), in float64. X has been through `as_data`."""
        return self._predictor(X, "scores", np.concatenate([model.intercepts for model in self._models]), threads)


def shared_expansion(models: Sequence[Model]) -> tuple[Indices, Matrix | None, Csr] | None:
    """The support of them all, its vectors, and a row of coefficients for each output. None as for `JointModel.of`."""
    support, places = np.unique(np.concatenate([model.support for model in models]), return_inverse=True)
    if len(support) == 0 or not _are_alike(models):
        return None
    by_model = np.split(places, np.cumsum([len(model.support) for model in models])[:-1])
    vectors = None
    if models[0].vectors is not None and (vectors := _union(models, by_model, len(support))) is None:
        return None
    functions = [
        (own[used].astype(np.int32), weights)
        for model, own in zip(models, by_model, strict=True)
        for used, weights in model.terms()
    ]
    return support, vectors, Csr.from_rows(functions, len(support))


def _are_alike(models: Sequence[Model]) -> bool:
    """Whether they have one kernel, and vectors of one form that can be compared."""
    forms = {(type(model.vectors), getattr(model.vectors, "shape", ())[1:]) for model in models}
    has_one_kernel = all(model.kernel == models[0].kernel for model in models)
    return len(forms) == 1 and has_one_kernel and isinstance(models[0].vectors, np.ndarray | Csr | None)


def choices_from_scores(model: Model, scores: Floats) -> Indices:
    """As `model.classes`, from its scores."""
    classes = len(model.class_sizes)
    return winners(np.ascontiguousarray(scores), classes) if classes > 2 else (scores[:, 0] >= 0).astype(np.int64)


def probabilities_from_scores(model: Model, scores: Floats, A: Floats, B: Floats, threads: int) -> Floats:
    """As `model.probabilities`, from its scores."""
    pairs = len(model.intercepts)
    A, B = (as_vector(values, pairs, "a sigmoid's parameters") for values in (A, B))
    if pairs == 1:
        return two_class_probabilities(model.in_pair_signs(scores), A, B)
    reader = Predictor(Given(np.arange(pairs)), [], model.class_sizes.tolist(), None, threads)
    return reader(scores, "probabilities", np.zeros(pairs), threads, (A, B))


def _stacked(parts: Sequence[Matrix]) -> Matrix:
    if not isinstance(parts[0], Csr):
        return np.concatenate(parts)
    counts, indices, data = (
        np.concatenate([getattr(X, name) for X in parts]) for name in ("counts", "indices", "data")
    )
    return Csr(row_starts(counts), indices, data, parts[0].columns)


def _union(models: Sequence[Model], places: list[Indices], count: int) -> Matrix | None:
    """The `count` rows in which each model's support vectors have these places. None if two differ in one place."""
    is_found = np.zeros(count, bool)
    parts = []
    order = []
    for model, own in zip(models, places, strict=True):
        new = np.flatnonzero(~is_found[own])
        is_found[own] = True
        parts.append(model.vectors[new])
        order.append(own[new])
    union = _stacked(parts)[np.argsort(np.concatenate(order))]
    agrees = all(_are_equal(union[own], model.vectors) for model, own in zip(models, places, strict=True))
    return union if agrees else None


def _are_equal(A: Matrix, B: Matrix) -> bool:
    if isinstance(A, Csr):
        return all(np.array_equal(getattr(A, name), getattr(B, name)) for name in ("indptr", "indices", "data"))
    return np.array_equal(A, B)
