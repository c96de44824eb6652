# cython: language_level=3, boundscheck=False, wraparound=False, auto_pickle=False, freethreading_compatible=True
"""The bridge to the C++ core: const views in, arrays out, the GIL released and signals polled.

Nothing here validates. Matrices come from `as_matrix`, and vectors are contiguous and of the right length.
Threads may share a predictor or a `LibsvmTrainer`, with or without a GIL. Each other object serves one call at a time.
"""

from cpython.buffer cimport PyBUF_WRITABLE, PyBuffer_FillInfo, PyBuffer_Release, PyObject_GetBuffer
from cpython.exc cimport PyErr_CheckSignals
from cython.operator cimport dereference as deref
from libc.math cimport INFINITY, isfinite
from libc.stdint cimport INT32_MAX, int32_t, uint8_t
from libc.string cimport memcpy
from libcpp cimport bool as cbool
from libcpp.memory cimport unique_ptr
from libcpp.optional cimport optional
from libcpp.string cimport string
from libcpp.utility cimport move
from libcpp.vector cimport vector

from . cimport _core as core
from . cimport _formats as formats
from ._core cimport Index

import functools
import os
import threading

import numpy as np

from .._util.csr import Csr

cdef extern from "Python.h":
    int Py_IsInitialized() nogil

cdef extern from "common/callback.h" namespace "widemargin":
    void sleep_for_ever() nogil

STATUSES = ("converged", "max_iter", "max_time", "stalled", "no_margin")
OUTPUTS = ("scores", "class_scores", "probabilities")
BUILD_DIGEST = core.build_digest().decode()
CERTAIN = core.kCertain
SOLVER_DRIFT = core.kSolverDrift
SCORE_ROUNDING = core.kScoreRounding

# The core has read this too, and passes over a name that it does not know. Here that is an error.
if os.environ.get("WIDEMARGIN_ISA"):
    core.use_instruction_set(os.environ["WIDEMARGIN_ISA"].encode())


def instruction_set():
    return core.instruction_set().name.decode()


def supported_instruction_sets():
    return [name.decode() for name in list(core.supported_instruction_sets())]


def cgroup_cores(folder=None):
    if folder is None:
        return core.cgroup_cores()
    return core.cgroup_cores(<string>os.fsencode(folder))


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
            raise error from error.__cause__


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


cdef vector[core.Term] formula_of(terms) except *:
    cdef vector[core.Term] formula = vector[core.Term](len(terms))
    cdef size_t t
    for t in range(formula.size()):
        formula[t].weight, factors = terms[t]
        for family, gamma, coef0, degree in factors:
            formula[t].multiply(family.encode(), gamma, coef0, degree)
    return formula


def is_always_valid(terms):
    return core.is_always_valid(formula_of(terms))


include "_arrays.pxi"
include "_training.pxi"
include "_remote.pxi"
include "_linear.pxi"
include "_layout.pxi"
include "_prediction.pxi"
include "_text.pxi"
include "_libsvm.pxi"
