# cython: language_level=3, boundscheck=False, wraparound=False, auto_pickle=False, freethreading_compatible=True
"""The bridge to the C++ core: const views in, arrays out, the GIL released and signals polled.

Nothing here validates. Matrices come from `as_matrix`, and vectors are contiguous and of the right length.
Threads may share a `Predictor`, with or without a GIL. Each other object serves one call at a time.
"""

from cpython.exc cimport PyErr_CheckSignals
from cython.operator cimport dereference as deref
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint8_t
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

cdef extern from "common/callback.h" namespace "widemargin":
    void sleep_for_ever() nogil

STATUSES = ("converged", "max_iter", "max_time", "stalled", "no_margin")
OUTPUTS = ("scores", "class_scores", "probabilities")
BUILD_DIGEST = core.build_digest().decode()

if os.environ.get("WIDEMARGIN_ISA"):
    core.use_instruction_set(os.environ["WIDEMARGIN_ISA"].encode())


def instruction_set():
    return core.instruction_set().name.decode()


def supported_instruction_sets():
    return [name.decode() for name in list(core.supported_instruction_sets())]


def heuristics():
    return [name.decode() for name in list(core.Tuning.heuristics())]


cdef class Route:
    """What the calls into the core do while this is the one that `record_into` was last given."""

    cdef unique_ptr[core.Route] route

    def __cinit__(self, cbool times_tasks):
        self.route.reset(new core.Route(times_tasks))

    def counts(self):
        return {name.decode(): count for name, count in dict(self.route.get().counts()).items()}

    def seconds(self):
        return {name.decode(): seconds for name, seconds in dict(self.route.get().seconds()).items()}

    def events(self):
        cdef vector[core.TaskEvent] events = self.route.get().events()
        return [(<int>events[k].kind, events[k].seconds, events[k].threads) for k in range(events.size())]


# Its item is the route that is being recorded, or None. Threads may share a list, with or without a GIL.
cdef list recording = [None]


def record_into(Route route):
    """Returns the route that was being recorded before."""
    before, recording[0] = recording[0], route
    return before


cdef class Call:
    """One call into the core: its threads, its deadline, and the Python error, if any, that stopped it."""

    cdef unique_ptr[core.Monitor] monitor
    cdef unique_ptr[core.ThreadPool] pool
    cdef object progress, error
    cdef Route route

    def __cinit__(self, int threads, double seconds=INFINITY, progress=None):
        self.progress = progress
        # Only the main thread gets signals.
        cdef core.Poll callback = NULL
        if progress is not None or threading.get_ident() == threading.main_thread().ident:
            callback = poll
        self.route = recording[0]
        cdef core.Route* route = NULL
        if self.route is not None:
            route = self.route.route.get()
        self.monitor.reset(new core.Monitor(callback, <void*>self, seconds, route))
        self.pool.reset(new core.ThreadPool(threads, deref(self.monitor)))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.pool.reset()
        if self.error is not None:
            error, self.error = self.error, None
            raise error from None


# Once Python has shut down, a callback must neither ask for the GIL nor fail, since raising the error would ask for it.
cdef cbool poll(void* context, double violation, Index finished) noexcept nogil:
    return not Py_IsInitialized() or poll_python(context, violation, finished)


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
    return core.Indices(&values[0], values.shape[0])


cdef const Index* integers(const Index[::1] values) except? NULL:
    if values is None:
        return NULL
    return &values[0]


cdef double* writable(array) except? NULL:
    cdef double[::1] values = array.reshape(-1)
    return &values[0]


cdef object to_array(const vector[double]& values):
    array = np.empty(values.size())
    cdef double[::1] view = array
    memcpy(&view[0], values.data(), values.size() * sizeof(double))
    return array


cdef class View:
    """A dense or CSR matrix as the core sees it. It keeps the arrays alive."""

    cdef core.Matrix matrix
    cdef object arrays

    def __cinit__(self, X, cbool is_for_linear=False):
        """The linear methods read float32 values and 64-bit indices in place. The kernels need them converted."""
        cdef const unsigned char[:, :] u8
        cdef const float[:, :] f32
        cdef const double[:, :] f64
        cdef const Index[::1] starts
        cdef const int32_t[::1] columns
        self.matrix.rows, self.matrix.columns = X.shape
        if isinstance(X, np.ndarray):
            values = self.arrays = X
            self.matrix.row_stride = X.strides[0] // X.itemsize
            self.matrix.column_stride = X.strides[1] // X.itemsize
        else:
            self.matrix.column_step = 2 if is_for_linear and X.indices.dtype == "<i8" else 1
            values, columns, starts = self.arrays = (
                np.require(X.data, None if is_for_linear else np.float64, ["C", "A"])[None],
                np.require(X.indices, None if self.matrix.column_step == 2 else np.int32, ["C", "A"]).view(np.int32),
                np.require(X.indptr, np.int64, ["C", "A"]),
            )
            self.matrix.column_of = &columns[0]
            self.matrix.row_starts = &starts[0]
        self.matrix.is_f32 = values.itemsize == 4
        self.matrix.is_u8 = values.itemsize == 1
        if self.matrix.is_f32:
            f32 = values
            self.matrix.values = &f32[0, 0]
        elif self.matrix.is_u8:
            u8 = X
            self.matrix.values = &u8[0, 0]
        else:
            f64 = values
            self.matrix.values = &f64[0, 0]


cdef vector[core.Term] formula_of(terms) except *:
    cdef vector[core.Term] formula = vector[core.Term](len(terms))
    cdef size_t t
    for t in range(formula.size()):
        formula[t].weight, factors = terms[t]
        for family, gamma, coef0, degree in factors:
            formula[t].multiply(family.encode(), gamma, coef0, degree)
    return formula


cdef class TrainingData:
    """Rows with their kernel, on which models can be trained. The core may call `source` back."""

    cdef core.Tuning tuning
    cdef object source
    cdef Call call
    cdef cbool made_at_exit  # and so by the thread that is shutting Python down

    def __cinit__(self):
        self.made_at_exit = not Py_IsInitialized()
        for name in os.environ.get("WIDEMARGIN_SWITCH_OFF", "").split():
            self.tuning.switch_off(name.encode())

    cdef core.Settings settings_of(self, options) except *:
        cdef core.Settings settings
        settings.max_steps = min(options.max_iter, 2**62)
        settings.shrinking = options.shrinking
        settings.exact_gradient = options.exact_gradient
        settings.will_resume = options.will_resume
        settings.cache_bytes = options.cache_size * 2.0**20
        settings.tuning = self.tuning
        return settings

    cdef core.Report train_natively(self, core.TrainingSet& data, core.Formulation& formulation,
                                    core.Settings& settings, core.Fit& fit, core.ThreadPool& pool) except *:
        raise NotImplementedError

    def train(self, options, int threads, progress, targets, given, start, cbool may_reduce_C):
        cdef core.TrainingSet data = training_set_of(targets, start)
        cdef core.Formulation formulation
        formulation.type = <core.SvmType><int>given.svm_type
        formulation.C, formulation.nu, formulation.epsilon = given.C, given.nu, given.epsilon
        formulation.tol, formulation.may_reduce_C = options.tol, may_reduce_C
        cdef core.Settings settings = self.settings_of(options)

        cdef Index outputs = data.outputs(), lines = max(data.classes - 1, 1)
        support, sizes = np.empty(data.rows, np.int64), np.zeros(data.classes, np.int64)
        steps, statuses = np.zeros(outputs, np.int64), np.zeros(outputs, np.uint8)
        coefficients, intercepts, norms = np.zeros(lines * data.rows), np.zeros(outputs), np.zeros(outputs)
        sigmoids = np.zeros((2, outputs)) if data.folds else None
        cdef core.Fit fit
        fit.support, fit.class_sizes = <Index*>integers(support), <Index*>integers(sizes)
        fit.coefficients, fit.intercepts = <double*>doubles(coefficients), <double*>doubles(intercepts)
        fit.steps, fit.statuses = <Index*>integers(steps), bytes_of(statuses)
        fit.squared_norms = <double*>doubles(norms)
        fit.sigmoids = writable(sigmoids) if data.folds else NULL
        cdef core.Report report
        cdef Call call = Call(threads, options.seconds_left(), progress)
        self.call = call
        with call:
            report = self.train_natively(data, formulation, settings, fit, deref(call.pool))
        cdef Index count = 0, c
        for c in range(data.classes):
            count += fit.class_sizes[c]
        coefficients.resize((lines, count), refcheck=False)
        cdef dict certificate = report
        return {
            "support": support[:count],
            "class_sizes": sizes,
            "coefficients": coefficients,
            "intercepts": intercepts,
            "squared_norms": norms,
            "sigmoids": sigmoids,
            "steps": steps,
            "statuses": statuses,
            "uncertified": certificate.pop("uncertified"),
            "certificate": certificate,
        }


cdef class Kernel(TrainingData):
    """A kernel on one data set in this process, prepared for any number of problems."""

    cdef unique_ptr[core.Kernel] kernel

    @staticmethod
    def from_formula(X, terms, cbool balanced, int threads, cbool has_pairs=False):
        cdef Kernel self = Kernel()
        if has_pairs:
            self.tuning.expect_pairs()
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
    def from_callback(block, Index rows, double cache_bytes):
        cdef Kernel self = Kernel()
        self.source = block
        self.kernel = move(core.callback_kernel(fill_block, <void*>self, rows, cache_bytes))
        return self

    def solve(self, options, int threads, progress, rows, p, lower, upper, epsilon, split, totals, start):
        cdef core.Problem problem = problem_of(lower, upper, epsilon)
        problem.rows = indices(rows)
        problem.p = doubles(p)
        problem.start = doubles(start)
        problem.tol = options.tol
        problem.split = split
        problem.may_share_rows = True
        problem.totals[0], problem.totals[1] = totals
        cdef core.Settings settings = self.settings_of(options)
        cdef core.Solution solution
        cdef Call call = Call(threads, options.seconds_left(), progress)
        self.call = call
        with call, nogil:
            solution = core.solve_alone(problem, deref(self.kernel), settings, deref(call.pool))
        return {
            "coefficients": to_array(solution.b),
            "gradient": to_array(solution.gradient),
            "gradient_error": to_array(solution.error),
            "status": STATUSES[<int>solution.status],
            "violation": solution.violation,
            "rounding": solution.rounding,
            "steps": solution.steps,
            "kernel_values": solution.kernel_values,
            "cache_hits": solution.cache_hits,
        }

    cdef core.Report train_natively(self, core.TrainingSet& data, core.Formulation& formulation,
                                    core.Settings& settings, core.Fit& fit, core.ThreadPool& pool) except *:
        with nogil:
            return core.train(data, formulation, deref(self.kernel), settings, fit, pool)


cdef uint8_t* bytes_of(uint8_t[::1] values) except NULL:
    return &values[0]


cdef core.TrainingSet training_set_of(targets, start) except *:
    cdef core.TrainingSet data
    data.rows, data.classes = len(targets.weights), targets.classes
    data.labels, data.y, data.weights = integers(targets.labels), doubles(targets.y), doubles(targets.weights)
    if start is not None:
        data.start, data.start_intercepts = doubles(start.coefficients.reshape(-1)), doubles(start.intercepts)
    if targets.wanted is not None:
        data.wanted = bytes_of(targets.wanted)
    if targets.calibration is not None:
        folds, weights, data.prior_rows = targets.calibration
        data.folds, data.prior_weights = integers(folds), doubles(weights)
    return data


cdef core.Problem problem_of(lower, upper, double epsilon) except *:
    cdef core.Problem problem
    problem.lower, problem.upper, problem.epsilon = doubles(lower), doubles(upper), epsilon
    return problem


def level(b, gradient, lower, upper, double epsilon):
    cdef core.Problem problem = problem_of(lower, upper, epsilon)
    problem.split = len(b)
    problem.rows = core.Indices(NULL, problem.split)
    return core.level_of(problem, doubles(b), doubles(gradient))


cdef cbool may_call(void* context) noexcept nogil:
    """A thread that has outlived Python waits here for the process to end."""
    if not Py_IsInitialized() and not (<TrainingData>context).made_at_exit:
        sleep_for_ever()
    return Py_IsInitialized()


cdef cbool fill_block(void* context, const Index* rows, Index row_count, const Index* columns, Index column_count,
                      double* out) noexcept nogil:
    return may_call(context) and call_kernel(context, rows, row_count, columns, column_count, out)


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


def variance(X, int threads=1):
    cdef View view = View(X)
    cdef Call call = Call(threads)
    cdef double result = 0
    with call, nogil:
        result = core.variance(view.matrix, deref(call.pool))
    return result


def is_far_from_origin(X):
    return core.is_far_from_origin(View(X).matrix)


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

    def __cinit__(self, vectors, columns, terms, class_sizes, coefficients, int threads):
        cdef vector[core.Term] formula = formula_of(terms)
        cdef core.Support support
        cdef View view = None
        if vectors is not None:
            view = View(vectors)
            support.vectors = view.matrix
        support.count = len(columns) if view is None else view.matrix.rows
        support.columns = integers(columns)
        support.class_sizes = class_sizes
        support.coefficients = doubles(coefficients)
        self.arrays = view, columns, coefficients
        cdef Call call = Call(threads)
        with call, nogil:
            self.predictor.reset(new core.Predictor(support, formula, deref(call.pool)))

    def run(self, X, str output, intercepts, A, B, rank, out, int threads):
        cdef View view = View(X)
        cdef core.Readout readout
        readout.intercepts, readout.rank = doubles(intercepts), integers(rank)
        readout.A, readout.B = doubles(A), doubles(B)
        cdef Call call = Call(threads)
        cdef Index* decisions
        if output == "decisions":
            decisions = <Index*>integers(out)
            with call, nogil:
                self.predictor.get().decisions(view.matrix, readout, decisions, deref(call.pool))
            return
        cdef double* values = writable(out)
        cdef core.Output kind = <core.Output><int>OUTPUTS.index(output)
        with call, nogil:
            self.predictor.get().evaluate(view.matrix, kind, readout, values, deref(call.pool))


def project_rows(X):
    cdef View view = View(X)
    out = np.empty((view.matrix.rows, core.kProjections))
    cdef double* projections = writable(out)
    with nogil:
        core.project_rows(view.matrix, projections)
    return out


def assign_folds(projections, features, labels, weights, Index seed):
    cdef View view = None if features is None else View(features)
    cdef const core.Matrix* matrix = NULL
    if view is not None:
        matrix = &view.matrix
    folds, merged = np.empty(len(labels), np.int64), np.empty(len(labels))
    cdef Index[::1] fold_of = folds
    prior_rows = core.assign_folds(doubles(projections.reshape(-1)), matrix, indices(labels), doubles(weights), seed,
                                   &fold_of[0], writable(merged))
    return folds, merged, prior_rows


def couple_as_libsvm(const double[:, ::1] scores, A, B, Index classes):
    out = np.empty((scores.shape[0], classes))
    core.couple_as_libsvm(&scores[0, 0], scores.shape[0], doubles(A), doubles(B), classes, writable(out))
    return out


def winners(const double[:, ::1] scores, Index classes):
    out = np.empty(scores.shape[0], np.int64)
    cdef Index[::1] places = out
    core.winners(&scores[0, 0], scores.shape[0], classes, &places[0])
    return out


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


def fit_linear_model(X, problem, objective, weights, int threads, double seconds, progress, *, tol, is_warm, max_steps):
    cdef Cluster remote = X if isinstance(X, Cluster) else None
    cdef View view = View(X, True) if remote is None else None
    cdef core.LinearTask task
    rows = np.arange(len(problem.p), dtype=np.int64)
    task.problem.rows = indices(rows)
    task.problem.split = len(rows)
    task.problem.p, task.problem.epsilon = doubles(problem.p), problem.epsilon
    task.problem.lower, task.problem.upper = doubles(problem.lower), doubles(problem.upper)
    task.problem.squared, task.problem.constant, task.problem.gap_tol = objective.squared, objective.constant, tol
    task.l1, task.crammer_singer = objective.l1, objective.crammer_singer and problem.labels is not None
    task.is_warm, task.max_steps = is_warm, max_steps
    task.labels, task.class_weights = indices(problem.labels).begin(), doubles(problem.class_weights)
    task.weights, task.models = writable(weights), weights.shape[1]
    cdef vector[core.LinearSolution] found
    cdef Call call = Call(threads, seconds, progress)
    if remote is None:
        with call, nogil:
            found = core.fit_linear_model(view.matrix, task, deref(call.pool))
    else:
        remote.call = call
        with call, nogil:
            found = core.fit_sharded_linear_model(deref(remote.cluster), task, deref(call.pool))
    return [
        (STATUSES[<int>found[k].status], found[k].steps, found[k].primal, found[k].dual, found[k].error)
        for k in range(found.size())
    ]


def linear_scores(X, weights, intercepts, cbool wants_best, int threads):
    cdef View view = View(X, True)
    cdef core.LinearWeights model
    model.weights, model.intercepts = doubles(weights.ravel("K")), doubles(intercepts)
    model.models, model.by_feature = weights.shape[0], weights.flags.f_contiguous
    result = np.empty(X.shape[0], np.int64) if wants_best else np.empty((X.shape[0], model.models))
    cdef double* scores = <double*>NULL if wants_best else writable(result)
    cdef Index* best = <Index*>indices(result if wants_best else None).begin()
    cdef cbool is_finite = True
    cdef Call call = Call(threads)
    with call, nogil:
        is_finite = core.linear_scores(view.matrix, model, scores, best, deref(call.pool))
    return result, is_finite


cdef cbool call_channel(void* context, const char* method, core.Messages* messages) noexcept nogil:
    return may_call(context) and call_method(context, method, messages)


cdef cbool call_method(void* context, const char* method, core.Messages* messages) noexcept with gil:
    cdef Cluster cluster = <Cluster>context
    try:
        messages[0] = getattr(cluster.source, method.decode())(messages[0]) or ()
    except BaseException as error:
        cluster.call.error = error
    return cluster.call.error is None


cdef class Cluster(TrainingData):
    """Rows in shards on workers, which `channel` reaches. `X` is all of them if this process has them, or None."""

    cdef unique_ptr[core.Cluster] cluster
    cdef object arrays

    def __init__(self, channel, Index shards, shard_of, Index features, terms, X):
        cdef View view = None if X is None else View(X)
        cdef const core.Matrix* matrix = NULL
        if view is not None:
            matrix = &view.matrix
        self.source = channel
        self.arrays = shard_of, view
        self.cluster.reset(new core.Cluster(core.Channel(call_channel, <void*>self), shards,
                                            core.Bytes(bytes_of(shard_of), len(shard_of)), features, formula_of(terms),
                                            matrix))

    cdef core.Report train_natively(self, core.TrainingSet& data, core.Formulation& formulation,
                                    core.Settings& settings, core.Fit& fit, core.ThreadPool& pool) except *:
        with nogil:
            return core.train_on_cluster(data, formulation, deref(self.cluster), settings, fit, pool)


def shards_by_position(sample, terms, Index shards, X):
    """A shard for each row of X, or None unless the kernel is narrow on the sample."""
    cdef View sample_view = View(sample), view = View(X)
    cdef vector[core.Term] formula = formula_of(terms)
    shard_of = np.empty(len(X), np.uint8)
    cdef uint8_t* out = bytes_of(shard_of)
    cdef cbool is_narrow = False
    cdef Call call = Call(1)
    with call, nogil:
        is_narrow = core.shards_by_position(sample_view.matrix, formula, shards, view.matrix, out, deref(call.pool))
    return shard_of if is_narrow else None


cdef class Host:
    """A worker's shards, which one thread serves. An exception from `poll` stops them for good."""

    cdef unique_ptr[core.Host] host
    cdef Call call
    cdef list views

    def __cinit__(self, shards, Index first, terms, int threads, poll):
        cdef vector[core.Matrix] matrices
        cdef View view
        self.views = [View(X) for X in shards]
        for view in self.views:
            matrices.push_back(view.matrix)
        self.call = Call(threads, INFINITY, poll)
        self.host.reset(new core.Host(matrices, first, formula_of(terms), deref(self.call.pool)))

    def handle(self, core.Messages request):
        with nogil:
            request = self.host.get().handle(request)
        return request
