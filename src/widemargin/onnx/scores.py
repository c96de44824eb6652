"""The scores of models as a graph: a line for each output, and a column for each row of X."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from .._native._widemargin import line_against, pair_classes
from .._native.terms import Terms
from .._svm.joint_model import JointModel, shared_expansion
from .._svm.model import Model
from .._util.arrays import Floats, Indices, Matrix, as_dense
from .._util.csr import Csr
from ..kernels import Kernel, Linear
from ..kernels._forms import is_python_callable
from .graph import Graph, Value
from .kernel_values import KernelValues

_TRIAL_ROWS = 256
_TRIAL_SHARE = 1 / 2  # of the tolerance, so that other rows stay within it too
_LEAST_ROWS_FOR_SPREAD = 10
_FEW_CLASSES = 8  # up to which one product with every pair's coefficients, zeros and all, is quicker


class Arithmetic(NamedTuple):
    dtype: type
    subtracts: bool = False  # see `KernelValues`


# From the quickest to the most accurate.
ARITHMETICS = Arithmetic(np.float32), Arithmetic(np.float64), Arithmetic(np.float64, True)


@dataclass(frozen=True, eq=False)
class Scores:
    """combine(K(vectors, X)) + intercepts. Without a formula X has the values, and `vectors` are its columns."""

    terms: Terms
    vectors: Matrix
    combine: Callable[[Value], Value]
    intercepts: Floats
    trial: tuple[Floats, Floats] | None = None  # some support vectors, and their exact scores

    @classmethod
    def of_weights(cls, weights: Matrix, intercepts: Any) -> Self:
        return cls(Linear().terms(), weights, lambda values: values, np.broadcast_to(intercepts, len(weights)))

    @classmethod
    def of_model(cls, model: Model) -> Self:
        if is_python_callable(model.kernel):
            raise TypeError(
                "ONNX cannot hold a kernel that is Python code. Use one of widemargin.kernels, which can be added and "
                "multiplied, or kernel='precomputed'."
            )
        outputs = len(model.intercepts)
        if len(model.support) == 0:
            return cls([], np.zeros(1, np.int64), lambda values: np.zeros((outputs, 1)) @ values, model.intercepts)
        trial = _trial(model.vectors, model.scores)
        if isinstance(model.kernel, Linear) and (outputs <= len(model.support) or model.primal_weights is not None):
            return cls(model.kernel.terms(), model.weights, lambda values: values, model.intercepts, trial)
        terms, vectors = _source(model.kernel, model.support, model.vectors)
        if len(model.class_sizes) > _FEW_CLASSES:
            return cls(terms, vectors, lambda values: _pair_sums(model, values), model.intercepts, trial)
        functions = Csr.from_rows(list(model.terms()), len(model.support))
        return cls._of_functions(terms, vectors, functions.toarray(), model.intercepts, trial)

    @classmethod
    def _of_functions(cls, terms: Terms, vectors: Matrix, functions: Floats, intercepts: Floats, trial: Any) -> Self:
        order = _alternating_order(functions)
        return cls(terms, vectors[order], lambda values: functions[:, order] @ values, intercepts, trial)

    @classmethod
    def of_several(cls, models: Sequence[Model]) -> Self | None:
        """None unless they can share their kernel values."""
        kernel = models[0].kernel
        shared = None if is_python_callable(kernel) else shared_expansion(models)
        joint = JointModel.of(models)
        if shared is None or joint is None:
            return None
        support, vectors, functions = shared
        intercepts = np.concatenate([model.intercepts for model in models])
        trial = _trial(vectors, joint.scores)
        return cls._of_functions(*_source(kernel, support, vectors), functions.toarray(), intercepts, trial)

    def arithmetic(self, input_type: Any, least: int, tol: float) -> Arithmetic:
        """The quickest, from the one of this place on, that holds on the support vectors."""
        has_no_exponentials = self.terms in ([], Linear().terms())
        if has_no_exponentials and input_type != np.float32:  # a conversion would cost more than it saves
            least = max(least, 1)
        for each in ARITHMETICS[least:-1]:
            if self.trial is None:
                return each
            rows, expected = self.trial
            found = Graph(each.dtype).evaluate(lambda X: self.in_blocks(X, each, lambda S: [S])[0], rows)  # noqa: B023
            if np.abs(found - expected).max() <= _TRIAL_SHARE * tol * scale_of(expected):
                return each
        return ARITHMETICS[-1]

    def in_blocks(self, X: Value, arithmetic: Arithmetic, read: Callable[[Value], Sequence[Value]]) -> list[Value]:
        """What `read` makes of the scores, with a row for each row of X."""
        kernel = KernelValues(self.terms, self.vectors, arithmetic.subtracts) if self.terms else None

        def of_block(block: Value) -> list[Value]:
            values = kernel(block) if kernel else block.take(self.vectors, axis=1).T
            return [each.T for each in read(self.combine(values) + self.intercepts[:, None])]

        X = X.astype(arithmetic.dtype)
        if self.terms == Linear().terms() and kernel and kernel.items <= self.vectors.shape[1]:
            return of_block(X)  # whose temporaries are smaller than X
        items = max(kernel.items if kernel else len(self.vectors), 2 * len(self.intercepts))
        return X.graph.in_blocks(X, items, of_block)


def scale_of(scores: Floats) -> float:
    """The unit of an error. As for a fit's `tol` it is 1, or the scores' spread if that is less.

    It grows to a tenth of a wide spread, since inputs in float32 hold no more digits than that.
    """
    size = float(np.abs(scores).max())
    spread = max(float(scores.std()), 1e-2 * size) if len(scores) >= _LEAST_ROWS_FOR_SPREAD else size
    return max(min(spread, 1), spread / 10)


def _source(kernel: Any, support: np.ndarray, vectors: Any) -> tuple[Terms, Matrix]:
    return (kernel.terms(), vectors) if isinstance(kernel, Kernel) else ([], support)


def _trial(vectors: Matrix | None, exact: Callable[[Any, int], Floats]) -> tuple[Floats, Floats] | None:
    if vectors is None:
        return None
    rows = vectors[np.arange(0, len(vectors), 1 + len(vectors) // _TRIAL_ROWS)]
    return as_dense(rows), exact(rows, 1)


def _alternating_order(functions: Floats) -> Indices:
    """Mixes the vectors of each output and sign evenly, so that partial sums and their rounding stay small."""
    sizes = np.abs(functions).sum(axis=0)
    first = (functions != 0).argmax(axis=0)
    groups = 2 * first + (functions[first, np.arange(len(first))] > 0)
    shares = np.zeros(len(sizes))
    for members in (groups == each for each in np.unique(groups)):
        shares[members] = sizes[members].cumsum() / (sizes[members].sum() or 1)
    return np.argsort(shares, kind="stable")


def _pair_sums(model: Model, values: Value) -> Value:
    g = values.graph
    sizes = model.class_sizes
    classes = len(sizes)
    # Each class's vectors give a line against every other class, and a pair's sum is that of two such lines.
    blocks = np.split(model.coefficients, np.cumsum(sizes)[:-1], axis=1)
    parts = g.several("Split", classes, values, sizes.astype(np.int64))
    lines = g.concatenate([block @ part for block, part in zip(blocks, parts, strict=True)])
    first, second = pair_classes(classes)
    of_first = lines.take(first * (classes - 1) + line_against(first, second))
    return of_first + lines.take(second * (classes - 1) + line_against(second, first))
