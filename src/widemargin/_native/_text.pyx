# cython: language_level=3, boundscheck=False, wraparound=False, auto_pickle=False, freethreading_compatible=True
"""The bridge to the C++ reader, writer and scaler of LIBSVM's text. Pairs are (starts, indices, values), as in CSR."""

from cpython.buffer cimport PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from libc.math cimport isfinite
from libc.stdint cimport INT32_MAX, int32_t, int64_t
from libc.string cimport memcpy
from libcpp cimport bool as cbool
from libcpp.memory cimport unique_ptr
from libcpp.string cimport string
from libcpp.vector cimport vector

import numpy as np


cdef extern from "text/rows.h" namespace "widemargin::text" nogil:
    cdef cppclass ParsedRows:
        vector[double] leading, values
        vector[int64_t] queries, line_numbers, starts
        vector[int32_t] indices

    cdef cppclass RowsView:
        int64_t count, leading_count
        const double* leading
        const int64_t* queries
        const int64_t* starts
        const int32_t* indices
        const double* values


cdef extern from "text/reader.h" namespace "widemargin::text" nogil:
    cdef enum class Leading:
        kLabel, kOptionalLabel, kCoefficients

    cdef cppclass CoreFault "widemargin::text::Fault":
        string cause, word, line

    cdef cppclass CoreReader "widemargin::text::Reader":
        CoreReader(Leading, int64_t, int64_t, cbool)
        cbool read(const char*, int64_t) except +
        const ParsedRows& rows()
        const CoreFault& fault()
        int64_t line_number()


cdef extern from "text/folding.h" namespace "widemargin::text" nogil:
    ParsedRows folded(const RowsView&, int64_t) except +
    void fill_folded(const RowsView&, int64_t, double*)


cdef extern from "text/writer.h" namespace "widemargin::text" nogil:
    string write_rows(const RowsView&, int) except +


cdef extern from "text/scaling.h" namespace "widemargin::text" nogil:
    cdef struct Range:
        double least, greatest

    cdef struct Feature:
        int32_t index
        Range range

    cdef cppclass CoreRangeFinder "widemargin::text::RangeFinder":
        void add(const RowsView&) except +
        vector[Feature] features() except +

    double scaled(double, Range, Range)

    cdef cppclass CoreScaler "widemargin::text::Scaler":
        CoreScaler(const vector[Feature]&, Range) except +
        ParsedRows apply(const RowsView&) except +
        int64_t filled_count()


class Fault(Exception):
    """A refused line: its number, the cause with "{}" for the word, the word, and the line."""


cdef object to_array(const void* items, size_t count, dtype):
    array = np.empty(count, dtype)
    cdef Py_buffer raw
    if count:
        PyObject_GetBuffer(array, &raw, PyBUF_WRITABLE)
        memcpy(raw.buf, items, raw.len)
        PyBuffer_Release(&raw)
    return array


cdef tuple pairs_of(const ParsedRows& rows):
    return (
        to_array(rows.starts.const_data(), rows.starts.size(), np.int64),
        to_array(rows.indices.const_data(), rows.indices.size(), np.int32),
        to_array(rows.values.const_data(), rows.values.size(), np.float64),
    )


cdef RowsView view_of(pairs) except *:
    cdef const int64_t[::1] starts = pairs.indptr
    cdef const int32_t[::1] indices = pairs.indices
    cdef const double[::1] values = pairs.data
    cdef RowsView view
    view.count, view.starts, view.indices, view.values = starts.shape[0] - 1, &starts[0], &indices[0], &values[0]
    return view


cdef class Reader:
    """Reads one file's blocks in turn. A row begins with a label, or else with so many `coefficients`."""

    cdef unique_ptr[CoreReader] core

    def __cinit__(self, *, needs_labels=True, needs_order=True, int64_t coefficients=0, int64_t lines_before=0):
        cdef Leading kind = Leading.kLabel if needs_labels else Leading.kOptionalLabel
        kind = Leading.kCoefficients if coefficients else kind
        self.core.reset(new CoreReader(kind, coefficients, lines_before, needs_order))

    def read(self, bytes block):
        """The leading numbers, query ids, line numbers and pairs of some whole lines."""
        if not block.endswith(b"\n"):
            block += b"\n"
        cdef CoreReader* core = self.core.get()
        cdef const char* text = block
        cdef int64_t size = len(block)
        cdef cbool is_read
        with nogil:
            is_read = core.read(text, size)
        if not is_read:
            words = core.fault().cause, core.fault().word, core.fault().line
            raise Fault(core.line_number(), *[word.decode(errors="replace") for word in words])
        cdef const ParsedRows* rows = &core.rows()
        return (
            to_array(rows.leading.const_data(), rows.leading.size(), np.float64),
            to_array(rows.queries.const_data(), rows.queries.size(), np.int64),
            to_array(rows.line_numbers.const_data(), rows.line_numbers.size(), np.int64),
            pairs_of(rows[0]),
        )


def pairs_of_items(rows, bint keeps_zeros):
    """From each row's (index, value) items, by ascending index."""
    cdef ParsedRows found
    cdef int64_t index, previous
    cdef double value
    for items in rows:
        previous = -1
        for index, value in items:
            if not (previous < index < INT32_MAX and isfinite(value)):
                raise ValueError(f"Row {found.starts.size() - 1} of x has {index}:{value}. Values must be finite, and "
                                 f"indices distinct, from 0 to {INT32_MAX - 1}.")
            if value != 0 or keeps_zeros:
                found.indices.push_back(<int32_t>index)
                found.values.push_back(value)
            previous = index
        found.starts.push_back(found.values.size())
    return pairs_of(found)


def folded_pairs(pairs, int64_t width):
    """With each row's values from index `width` on replaced by their norm, at that index."""
    return pairs_of(folded(view_of(pairs), width))


def folded_array(pairs, int64_t width):
    """`folded_pairs`, as dense rows of `width` + 1 columns."""
    cdef RowsView view = view_of(pairs)
    array = np.zeros((view.count, width + 1))
    cdef Py_buffer raw
    PyObject_GetBuffer(array, &raw, PyBUF_WRITABLE)
    fill_folded(view, width, <double*>raw.buf)
    PyBuffer_Release(&raw)
    return array


def format_rows(const double[:, ::1] leading, int digits, pairs=None, const int64_t[::1] queries=None):
    """A line for each row. Its first number has 17 digits, and the others have `digits`."""
    cdef RowsView view
    cdef string text
    if pairs is not None:
        view = view_of(pairs)
    if queries is not None:
        view.queries = &queries[0]
    view.count, view.leading_count, view.leading = leading.shape[0], leading.shape[1], &leading[0, 0]
    with nogil:
        text = write_rows(view, digits)
    return text


cdef class RangeFinder:
    cdef CoreRangeFinder core

    def add(self, pairs):
        cdef RowsView view = view_of(pairs)
        with nogil:
            self.core.add(view)

    def features(self):
        """A row of index, least value and greatest value for each feature, by ascending index."""
        cdef vector[Feature] found = self.core.features()
        table = np.empty((found.size(), 3))
        cdef double[:, ::1] out = table
        for j in range(found.size()):
            out[j, 0], out[j, 1], out[j, 2] = found[j].index, found[j].range.least, found[j].range.greatest
        return table


def scale_values(const double[:] values, extremes, limits):
    cdef Range source = Range(extremes[0], extremes[1]), target = Range(limits[0], limits[1])
    result = np.empty(values.shape[0])
    cdef double[::1] out = result
    for i in range(values.shape[0]):
        out[i] = scaled(values[i], source, target)
    return result


cdef class Scaler:
    """Takes a table like that of `RangeFinder.features`."""

    cdef unique_ptr[CoreScaler] core

    def __cinit__(self, const double[:, :] table, limits):
        cdef vector[Feature] features
        for j in range(table.shape[0]):
            features.push_back(Feature(<int32_t>table[j, 0], Range(table[j, 1], table[j, 2])))
        self.core.reset(new CoreScaler(features, Range(limits[0], limits[1])))

    @property
    def filled_count(self):
        """How many features have a zero that scales to another value."""
        return self.core.get().filled_count()

    def apply(self, pairs):
        cdef RowsView view = view_of(pairs)
        cdef ParsedRows rows
        with nogil:
            rows = self.core.get().apply(view)
        return pairs_of(rows)
