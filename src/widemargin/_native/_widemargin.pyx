# cython: language_level=3, boundscheck=False, wraparound=False, auto_pickle=False
"""The bridge to the C++ core: const views in, arrays out, the GIL released and signals polled.

Nothing here validates. Matrices come from `_arrays.as_matrix`, and vectors are contiguous and of the right length.
"""

from cpython.exc cimport PyErr_CheckSignals
from cython.operator cimport dereference as deref
from libc.math cimport INFINITY
from libc.stdint cimport int32_t
from libc.string cimport memcpy
from libcpp cimport bool as cbool
from libcpp.memory cimport unique_ptr
from libcpp.utility cimport move
from libcpp.vector cimport vector

from . cimport _core as core
from ._core cimport Index

import os
import threading

import numpy as np

cdef extern from "Python.h":
    int Py_IsInitialized() nogil

STATUSES = ("converged", "max_iter", "max_time", "stalled")

if os.environ.get("WIDEMARGIN_ISA"):
    core.use_instruction_set(os.environ["WIDEMARGIN_ISA"].encode())


def instruction_set():
    return core.instruction_set().name.decode()


def supported_instruction_sets():
    return [name.decode() for name in list(core.supported_instruction_sets())]


def heuristics():
    return [name.decode() for name in list(core.Tuning.heuristics())]


cdef class Call:
    """One call into the core: its threads, its deadline, and the Python error, if any, that stopped it."""

    cdef unique_ptr[core.Monitor] monitor
    cdef unique_ptr[core.ThreadPool] pool
    cdef object progress, error

    def __cinit__(self, int threads, double seconds=INFINITY, progress=None):
        self.progress = progress
        # Only the main thread gets signals.
        cdef core.Poll callback = NULL
        if progress is not None or threading.get_ident() == threading.main_thread().ident:
            callback = poll
        self.monitor.reset(new core.Monitor(callback, <void*>self, seconds))
        self.pool.reset(new core.ThreadPool(threads, deref(self.monitor)))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.pool.reset()
        if self.error is not None:
            error, self.error = self.error, None
            raise error from None


# The core's callbacks must not ask for the GIL once Python has shut down.
cdef cbool poll(void* context, double violation, Index finished) noexcept nogil:
    return Py_IsInitialized() and poll_python(context, violation, finished)


cdef cbool poll_python(void* context, double violation, Index finished) noexcept with gil:
    cdef Call call = <Call>context
    try:
        PyErr_CheckSignals()
        if call.progress is not None:
            call.progress(violation, finished)
    except BaseException as error:
        call.error = error
    return call.error is None


cdef const double* doubles(const double[::1] values) except? NULL:
    if values is None:
        return NULL
    return &values[0]


cdef core.Indices indices(const Index[::1] values) except *:
    return core.Indices() if values is None else core.Indices(&values[0], values.shape[0])


cdef object to_array(const vector[double]& values):
    array = np.empty(values.size())
    cdef double[::1] view = array
    memcpy(&view[0], values.data(), values.size() * sizeof(double))
    return array


cdef class View:
    """A dense or CSR matrix as the core sees it. It keeps the arrays alive."""

    cdef core.Matrix matrix
    cdef object arrays

    def __cinit__(self, X):
        cdef const unsigned char[:, :] u8
        cdef const float[:, :] f32
        cdef const double[:, :] f64
        cdef const Index[::1] starts
        cdef const int32_t[::1] columns
        self.matrix.rows, self.matrix.columns = X.shape
        if not isinstance(X, np.ndarray):
            self.arrays = (
                np.require(X.data, np.float64, ["C", "A"]),
                np.require(X.indices, np.int32, ["C", "A"]),
                np.require(X.indptr, np.int64, ["C", "A"]),
            )
            columns, starts = self.arrays[1:]
            self.matrix.values = doubles(self.arrays[0])
            self.matrix.column_of = &columns[0]
            self.matrix.row_starts = &starts[0]
            return
        self.arrays = X
        self.matrix.is_f32 = X.itemsize == 4
        self.matrix.is_u8 = X.itemsize == 1
        self.matrix.row_stride = X.strides[0] // X.itemsize
        self.matrix.column_stride = X.strides[1] // X.itemsize
        if self.matrix.is_f32:
            f32 = X
            self.matrix.values = &f32[0, 0]
        elif self.matrix.is_u8:
            u8 = X
            self.matrix.values = &u8[0, 0]
        else:
            f64 = X
            self.matrix.values = &f64[0, 0]


cdef vector[core.Term] formula_of(terms) except *:
    cdef vector[core.Term] formula = vector[core.Term](len(terms))
    cdef size_t t
    for t in range(formula.size()):
        formula[t].weight, factors = terms[t]
        for family, gamma, coef0, degree in factors:
            formula[t].multiply(family.encode(), gamma, coef0, degree)
    return formula


cdef class Kernel:
    """A kernel on one data set, prepared for any number of problems."""

    cdef unique_ptr[core.Kernel] kernel
    cdef core.Tuning tuning
    cdef object source
    cdef Call call

    def __cinit__(self):
        for name in os.environ.get("WIDEMARGIN_SWITCH_OFF", "").split():
            self.tuning.switch_off(name.encode())

    @staticmethod
    def from_formula(X, terms, cbool balanced, int threads):
        cdef Kernel self = Kernel()
        cdef View view = View(X)
        cdef vector[core.Term] formula = formula_of(terms)
        cdef Call call = Call(threads)
        self.source = view
        with call, nogil:
            self.kernel = move(core.formula_kernel(view.matrix, formula, balanced, self.tuning, deref(call.pool)))
        return self

    @staticmethod
    def from_matrix(K):
        cdef Kernel self = Kernel()
        cdef View view = View(K)
        self.source = view
        self.kernel = move(core.precomputed_kernel(view.matrix))
        return self

    @staticmethod
    def from_callback(block):
        cdef Kernel self = Kernel()
        self.source = block
        self.kernel = move(core.callback_kernel(fill_block, <void*>self))
        return self

    def solve(self, problems, class_of, int threads, double seconds, progress, *, max_steps, shrinking,
              exact_gradient, cache_bytes):
        cdef core.Settings settings
        settings.max_steps = max_steps
        settings.shrinking = shrinking
        settings.exact_gradient = exact_gradient
        settings.cache_bytes = cache_bytes
        settings.tuning = self.tuning
        cdef vector[core.Problem] views
        for problem in problems:
            views.push_back(view_problem(problem))
        cdef core.Indices classes = indices(class_of)
        cdef vector[core.Solution] found
        cdef Call call = Call(threads, seconds, progress)
        self.call = call
        with call, nogil:
            found = core.solve_all(views, deref(self.kernel), settings, classes, threads, deref(call.monitor))
        return [solution_fields(found[k]) for k in range(found.size())]


cdef cbool fill_block(void* context, const Index* rows, Index row_count, const Index* columns, Index column_count,
                      double* out) noexcept nogil:
    return Py_IsInitialized() and call_kernel(context, rows, row_count, columns, column_count, out)


cdef cbool call_kernel(void* context, const Index* rows, Index row_count, const Index* columns, Index column_count,
                       double* out) noexcept with gil:
    cdef Kernel kernel = <Kernel>context
    cdef const double[:, ::1] block
    try:
        block = kernel.source(np.array(<Index[:row_count]><Index*>rows),
                              np.array(<Index[:column_count]><Index*>columns))
        memcpy(out, &block[0, 0], row_count * column_count * sizeof(double))
    except BaseException as error:
        kernel.call.error = error
    return kernel.call.error is None


cdef core.Problem view_problem(problem) except *:
    cdef core.Problem view
    view.rows = indices(problem.rows)
    view.p = doubles(problem.p)
    view.lower = doubles(problem.lower)
    view.upper = doubles(problem.upper)
    view.start = doubles(problem.start)
    view.start_gradient = doubles(problem.start_gradient)
    view.start_error = doubles(problem.start_error)
    view.epsilon = problem.epsilon
    view.tol = problem.tol
    view.split = len(problem.rows) if problem.split is None else problem.split
    view.totals[0], view.totals[1] = problem.totals
    view.relative = problem.relative
    view.relative_to_margin = problem.relative_to_margin
    return view


cdef dict solution_fields(const core.Solution& solution):
    return {
        "coefficients": to_array(solution.b),
        "gradient": to_array(solution.gradient),
        "gradient_error": to_array(solution.error),
        "status": STATUSES[<int>solution.status],
        "violation": solution.violation,
        "rounding": solution.rounding,
        "tolerance": solution.tolerance,
        "steps": solution.steps,
        "kernel_values": solution.kernel_values,
        "cache_hits": solution.cache_hits,
    }


def weighted_sums(X, combinations, cbool balanced, int threads):
    cdef View view = View(X)
    cdef Call call = Call(threads)
    cdef unique_ptr[core.LinearRows] linear
    with call:
        linear.reset(new core.LinearRows(view.matrix, balanced and core.is_far_from_origin(view.matrix),
                                         deref(call.pool)))
        for rows, weights in combinations:
            yield to_array(linear.get().weighted_sum(indices(rows), doubles(weights), deref(call.pool)))


cdef class Predictor:
    """Support vectors and their coefficients, packed for prediction."""

    cdef unique_ptr[core.Predictor] predictor
    cdef object arrays

    def __cinit__(self, vectors, terms, class_sizes, coefficients, int threads):
        cdef View view = View(vectors)
        cdef vector[core.Term] formula = formula_of(terms)
        cdef core.Support support
        support.vectors = view.matrix
        support.class_sizes = class_sizes
        support.coefficients = doubles(coefficients)
        self.arrays = view, coefficients
        cdef Call call = Call(threads)
        with call, nogil:
            self.predictor.reset(new core.Predictor(support, formula, deref(call.pool)))

    def scores(self, X, const double[::1] intercepts, int threads):
        cdef View view = View(X)
        scores = np.empty((view.matrix.rows, intercepts.shape[0]))
        cdef double[:, ::1] out = scores
        cdef Call call = Call(threads)
        with call, nogil:
            self.predictor.get().scores(view.matrix, &intercepts[0], &out[0, 0], deref(call.pool))
        return scores

    def decisions(self, X, const double[::1] intercepts, int threads):
        cdef View view = View(X)
        decisions = np.empty(view.matrix.rows, np.int64)
        cdef Index[::1] out = decisions
        cdef Call call = Call(threads)
        with call, nogil:
            self.predictor.get().decisions(view.matrix, &intercepts[0], &out[0], deref(call.pool))
        return decisions


cdef double* writable(array) except NULL:
    cdef double[::1] values = array.reshape(-1)
    return &values[0]


def float32_product(X, terms, weights, double cache_bytes):
    cdef View view = View(X)
    cdef Call call = Call(1)
    sums, errors = np.zeros((2, X.shape[0]))
    with call:
        core.float32_product(view.matrix, formula_of(terms), doubles(weights), cache_bytes, writable(sums),
                             writable(errors), deref(call.pool))
    return sums, errors


def float32_outputs(X, terms, vectors, class_sizes, coefficients):
    cdef View view = View(X), of_vectors = View(vectors)
    cdef core.Support support
    support.vectors = of_vectors.matrix
    support.class_sizes = class_sizes
    support.coefficients = doubles(coefficients)
    cdef Call call = Call(1)
    sums, errors = np.zeros((2, X.shape[0], len(class_sizes) * (len(class_sizes) - 1) // 2))
    with call:
        core.float32_outputs(view.matrix, formula_of(terms), support, writable(sums), writable(errors),
                             deref(call.pool))
    return sums, errors


def subgradient_descent(X, rows, const Index[::1] labels, weights, positive_labels, state, int threads, **options):
    cdef View view = View(X)
    cdef core.LabelledRows data
    data.X = view.matrix
    data.rows = indices(rows)
    data.labels = &labels[0]
    data.weights = doubles(weights)
    cdef core.SubgradientSettings settings = options
    cdef core.SubgradientState arrays
    arrays.positive_labels = indices(positive_labels)
    arrays.totals = writable(state["totals"])
    arrays.means = writable(state["means"])
    arrays.variances = writable(state["variances"])
    arrays.iterates = writable(state["iterates"])
    arrays.averages = writable(state["averages"])
    arrays.clocks = writable(state["clocks"])
    cdef core.LossCurve curve
    cdef Call call = Call(threads)
    with call, nogil:
        curve = core.subgradient_descent(data, settings, arrays, deref(call.pool))
    return curve.objectives, curve.drift


def linear_scores(X, const double[:, ::1] weights, int threads):
    cdef View view = View(X)
    scores = np.empty((view.matrix.rows, weights.shape[0]))
    cdef double[:, ::1] out = scores
    cdef Call call = Call(threads)
    with call, nogil:
        core.linear_scores(view.matrix, &weights[0, 0], weights.shape[0], &out[0, 0], deref(call.pool))
    return scores
