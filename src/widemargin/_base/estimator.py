"""What the five kernel estimators share: validation, fitted attributes, and the model behind them."""

import copy
import math
import operator
import warnings
import weakref
import zlib
from collections.abc import Callable
from dataclasses import replace
from types import FunctionType
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._native.threads import thread_count
from .._qp.solver import Options
from .._svm.formulations import Formulation
from .._svm.model import Model
from .._svm.targets import Targets
from .._svm.training import Fit, Job, train
from .._svm.warm_start import WarmStart
from .._util.arrays import Floats, as_dense, as_matrix, count_rows
from .._util.csr import Csr
from .._util.parameters import check_parameters
from ..kernels import Kernel, Linear
from ..kernels._base import refuses_negatives
from ..kernels._forms import AnyKernel, is_python_callable
from ..kernels._names import resolve_kernel
from .parameters import KernelParameters
from .validation import checked_rows, checked_weights

# Each estimator's packed model, with the attributes that it was made from. Kept outside the estimator, so that pickles
# and copies hold plain arrays, and predicting changes nothing.
_models: "weakref.WeakKeyDictionary[BaseSVM, tuple[tuple[Any, ...], Model]]" = weakref.WeakKeyDictionary()
_MODEL_ARRAYS = ("support_", "support_vectors_", "n_support_", "dual_coef_", "intercept_")
_model_arrays = operator.itemgetter(*_MODEL_ARRAYS)
# Set only for a callable kernel, huge columns, a LIBSVM file or compression, and so not overwritten by every fit.
_OCCASIONAL_ATTRIBUTES = (
    *("_support_objects", "_primal_weights"),
    *("tie_order_", "laplace_scale_", "density_marks_", "compression_"),
)


class BaseSVM(KernelParameters):
    _auto_request_sample_weight = True  # as on scikit-learn's own estimators, from its version 1.10

    gamma: float | str = "scale"
    warm_start: bool = False

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        tags.input_tags.positive_only = refuses_negatives(self.kernel)
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "dual_coef_" in self.__dict__

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model. If this fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : array, sparse matrix or DataFrame of shape (n_samples, n_features)
            The training rows. The (n_samples, n_samples) matrix for a precomputed kernel, and any sequence for a
            callable one.
        y : array of shape (n_samples,)
            The labels or targets.
        sample_weight : array of shape (n_samples,), optional
            A factor on each row's C. Rows of weight zero or less are left out.
        """
        return self._fit_and_warn(X, y, sample_weight)

    def _fit_and_warn(self, X: Any, y: Any, sample_weight: ArrayLike | None) -> Self:
        check_parameters(type(self).__name__, self.__dict__)
        options = self._options()
        draft = self._draft()
        X, kernel = draft._rows_and_kernel(X)
        targets = draft._targets(X, kernel, y, checked_weights(sample_weight, count_rows(X)))
        fit = train(X, kernel, options, Job(targets, self._formulation(), self._warm_start(draft, X, targets)))
        draft._record(fit)
        self.__dict__ = draft.__dict__
        _models.pop(self, None)
        if fit.warning:
            warnings.warn(fit.warning, ConvergenceWarning, stacklevel=3)
        return self

    def _options(self) -> Options:
        given = self.tol, self.max_iter, self.max_time, self.shrinking, self.cache_size, self.n_jobs
        return Options(*given, bool(self.verbose), will_resume=self.warm_start)

    def _formulation(self) -> Formulation:
        raise NotImplementedError

    def _rows_and_kernel(self, X: Any) -> tuple[Any, AnyKernel]:
        """Checks the training rows, and records their form."""
        X = checked_rows(self, X, self.kernel, reset=True)
        self.shape_fit_ = tuple(getattr(X, "shape", (count_rows(X),)))
        return X, resolve_kernel(self.kernel, X, self.gamma, self.degree, self.coef0)

    def _targets(self, X: Any, kernel: AnyKernel, y: Any, weights: Floats) -> Targets:
        """Checks y, and records its classes."""
        raise NotImplementedError

    def _warm_start(self, draft: Self, X: Any, targets: Targets) -> WarmStart | None:
        # A compressed model's coefficients solve no dual problem.
        if not (self.warm_start and self.__sklearn_is_fitted__()) or hasattr(self, "compression_"):
            return None
        if not np.array_equal(getattr(self, "classes_", ()), getattr(draft, "classes_", ())):
            return None
        # Most support vectors sit at their bound, so they follow it when C changes.
        ratio = getattr(self, "C", 1.0) / getattr(self, "_fitted_C", math.inf)
        return WarmStart.of(self._model(), self.shape_fit_[0], X, targets, ratio if 0 < ratio < math.inf else 1.0)

    def _adopt(self, model: Model) -> None:
        """Sets the attributes that prediction reads."""
        self.kernel_ = model.kernel
        self._is_balanced = model.balanced
        self.support_ = model.support.astype(np.int32)
        self.n_support_ = model.class_sizes.astype(np.int32)
        self.intercept_ = model.intercepts
        self.dual_coef_ = model.coefficients
        self.support_vectors_ = model.vectors
        for name in _OCCASIONAL_ATTRIBUTES:
            self.__dict__.pop(name, None)
        if is_python_callable(model.kernel):
            self._support_objects = model.vectors
        if model.primal_weights is not None:
            self._primal_weights = model.primal_weights, _checksum(model)
        if model.vectors is None or is_python_callable(model.kernel):
            self.support_vectors_ = np.empty((0, 0))
        elif isinstance(model.vectors, Csr):
            self.dual_coef_ = public_csr(every_entry_csr(model.coefficients))
            self.support_vectors_ = public_csr(model.vectors)

    def _record(self, fit: Fit) -> None:
        """Takes the fit as its own."""
        self._adopt(fit.model)
        self.fit_status_ = int(fit.status != "converged")
        self.kkt_violation_ = fit.certificate["violation"]
        self.tol_ = fit.certificate["tolerance"]
        self.duality_gap_ = fit.certificate["gap"]
        self.n_iter_: Any = int(fit.steps[0])
        self.n_kernel_values_ = fit.certificate["kernel_values"]
        self._fitted_C = float(getattr(self, "C", 1.0))

    def _model(self) -> Model:
        """The fitted attributes as a `Model`, which is built again if an array is replaced or the kernel is edited."""
        state = self.__dict__
        if "dual_coef_" not in state:
            check_is_fitted(self)
        kernel = state["kernel_"]
        known = _models.get(self)
        if known:
            sources, model = known
            if all(map(operator.is_, sources, _sources(state))) and model.kernel == kernel:
                return model
        # An array that is assigned in another form is converted where it stands, so that later edits reach the model.
        for name in _MODEL_ARRAYS:
            state[name] = state[name].tocsr() if sp.issparse(state[name]) else np.asanyarray(state[name])
        state["intercept_"] = np.require(state["intercept_"], np.float64, ["C", "A", "E"])
        support, vectors, sizes, coefficients, intercepts = _model_arrays(state)
        if isinstance(kernel, Kernel):
            kernel = copy.deepcopy(kernel)
        if not callable(kernel) or is_python_callable(kernel):
            vectors = state.get("_support_objects")
        elif vectors.shape[0] > 0:
            vectors = as_matrix(vectors, "support_vectors_")
        elif sp.issparse(vectors):
            vectors = Csr.of(vectors)
        coefficients = as_dense(coefficients).astype(np.float64, copy=False)
        try:
            model = Model(kernel, support, vectors, sizes, coefficients, intercepts, self._is_balanced)
        except ValueError as error:
            raise ValueError(f"The internal representation of {type(self).__name__} was altered. {error}") from None
        model = model.with_checked_balance()
        weights, checksum = state.get("_primal_weights", (None, None))
        if weights is not None and isinstance(kernel, Linear) and checksum == _checksum(model):
            model = replace(model, primal_weights=weights)
        # Any callable but a plain function might refer to the estimator, and so keep it alive.
        if not is_python_callable(kernel) or (isinstance(kernel, FunctionType) and kernel.__closure__ is None):
            _models[self] = _sources(state), model
            # The packed copy would not see a change made in place, so that must fail rather than be ignored.
            for name in ("support_" if isinstance(kernel, str) else "support_vectors_", "n_support_", "dual_coef_"):
                _make_read_only(state[name])
        return model

    @property
    def coef_(self) -> Any:
        """The weights of the features, one row for each output. Only for the linear kernel, and read-only."""
        if not isinstance(self.__dict__.get("kernel_", Linear()), Linear):
            raise AttributeError("coef_ is only available when using a linear kernel")
        weights = self._model().weights
        view = public_csr(weights) if isinstance(weights, Csr) else weights.view()
        _make_read_only(view)
        return view

    def _evaluate(self, method: Callable[..., np.ndarray], X: Any, *more: Any) -> np.ndarray:
        """One of `Model`'s predictions, for rows as the user gave them."""
        model = self._model()
        X = checked_rows(self, X, model.kernel, reset=False)
        return method(model, X, thread_count(self.n_jobs) if count_rows(X) > 1 else 1, *more)


def _checksum(model: Model) -> int:
    """Of the expansion that primal weights stand for. Unlike an array's identity, it outlives pickling."""
    checksum = 0
    for array in (model.class_sizes, model.coefficients, *_buffers(model.vectors)):
        checksum = zlib.crc32(np.ascontiguousarray(array, np.float64).data, checksum)
    return checksum


def _sources(state: dict[str, Any]) -> tuple[Any, ...]:
    """The arrays that a `Model` is made from. A sparse matrix gains an entry by replacing its own."""
    return _model_arrays(state) + _buffers(state["support_vectors_"]) + _buffers(state["dual_coef_"])


def _buffers(matrix: Any) -> tuple[Any, ...]:
    return (matrix.data, matrix.indices, matrix.indptr) if hasattr(matrix, "indptr") else (matrix,)


def _make_read_only(matrix: Any) -> None:
    for array in _buffers(matrix):
        array.flags.writeable = False


def every_entry_csr(values: Floats) -> Csr:
    """A matrix as CSR with its zeros stored too, since readers of `dual_coef_.data` count on that."""
    rows, count = values.shape
    return Csr(np.arange(rows + 1) * count, np.tile(np.arange(count), rows), values.ravel(), count)


def public_csr(X: Csr) -> Any:
    """A SciPy matrix of the class that scikit-learn is set to return."""
    return X.to_scipy(as_array=get_config().get("sparse_interface") == "sparray")
