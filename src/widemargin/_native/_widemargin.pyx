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
    before = recording[0]
    recording[0] = route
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
            error = self.error
            self.error = None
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
            self.arrays = X
            values = X
            self.matrix.row_stride = X.strides[0] // X.itemsize
            self.matrix.column_stride = X.strides[1] // X.itemsize
        else:
            self.matrix.column_step = 2 if is_for_linear and X.indices.dtype == "<i8" else 1
            self.arrays = (
                np.require(X.data, None if is_for_linear else np.float64, ["C", "A"])[None],
                np.require(X.indices, None if self.matrix.column_step == 2 else np.int32, ["C", "A"]).view(np.int32),
                np.require(X.indptr, np.int64, ["C", "A"]),
            )
            values, columns, starts = self.arrays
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


cdef uint8_t* bytes_of(uint8_t[::1] values) except NULL:
    return &values[0]


include "_training.pxi"
include "_remote.pxi"
include "_linear.pxi"
include "_prediction.pxi"
