# The declarations of csrc/text/ and csrc/libsvm/. Their contracts are in the headers.
from libc.stdint cimport int32_t, uint64_t
from libcpp cimport bool as cbool
from libcpp.optional cimport optional
from libcpp.string cimport string
from libcpp.vector cimport vector

from ._core cimport Formulation, Index, Matrix, OwnMatrix, SvmType, ThreadPool, Tuning

cdef extern from "text/rows.h" namespace "widemargin::text" nogil:
    cdef cppclass ParsedRows:
        vector[double] leading, values
        vector[Index] queries, line_numbers, starts
        vector[int32_t] indices
    cdef cppclass RowsView:
        Index count, leading_count
        const double* leading
        const Index* queries
        const Index* starts
        const int32_t* indices
        const double* values

cdef extern from "text/lines.h" namespace "widemargin::text" nogil:
    string refusal(const string&, Index, string, const string&) except +

cdef extern from "text/reader.h" namespace "widemargin::text" nogil:
    cdef enum class Leading:
        kLabel, kOptionalLabel
    cdef cppclass Reader:
        Reader(string, Leading, Index, Index, cbool) except +
        const ParsedRows& read(const char*, Index) except +

cdef extern from "text/writer.h" namespace "widemargin::text" nogil:
    string write_rows(const RowsView&, int) except +

cdef extern from "text/scaling.h" namespace "widemargin::text" nogil:
    cdef struct Range:
        double least, greatest
    cdef struct Feature:
        int32_t index
        Range range
    cdef cppclass RangeFinder:
        void add(const RowsView&) except +
        vector[Feature] features() except +
    double scaled(double, Range, Range)
    cdef cppclass Scaler:
        Scaler(const vector[Feature]&, Range) except +
        ParsedRows apply(const RowsView&) except +
        Index filled_count()

cdef extern from "libsvm/parameters.h" namespace "widemargin::libsvm" nogil:
    cdef enum class KernelType:
        pass
    cdef cppclass KernelParameters:
        KernelType type
        double degree, gamma, coef0
        cbool has_degree()
        cbool has_gamma()
    cdef struct ClassWeight:
        double label, weight
    cdef cppclass Parameters:
        Formulation formulation
        KernelParameters kernel
        double cache_size
        int shrinking, probability
        vector[ClassWeight] weights
        Tuning tuning
    cdef cppclass BadValue:
        const char* flag
        const char* wanted
        double value
    optional[BadValue] bad_value_in(const Parameters&)

cdef extern from "libsvm/rows.h" namespace "widemargin::libsvm" nogil:
    cbool is_mostly_full(const Matrix&, Index)
    cdef cppclass Rows:
        Matrix X
        const double* y
        string source
        const Index* line_numbers
        double default_gamma()

cdef extern from "libsvm/model_file.h" namespace "widemargin::libsvm" nogil:
    cdef cppclass Sums:
        SvmType type
        KernelParameters kernel
        OwnMatrix vectors
        vector[Index] class_sizes
        vector[double] coefficients
        Index outputs()
    cdef cppclass Constants:
        pass
    cdef cppclass Model:
        Sums sums
        vector[double] rho, probA, probB, density_marks
        vector[int] labels
        cbool has_probabilities
        Constants constants()
    cdef cppclass ModelReader:
        ModelReader(string) except +
        void read(const char*, Index) except +
        Model finish() except +
    cdef cppclass ModelWriter:
        ModelWriter(const Model&)
        string next() except +

cdef extern from "libsvm/trainer.h" namespace "widemargin::libsvm" nogil:
    cdef cppclass Classes:
        vector[int] labels
        vector[string] warnings
    void require_feasible_nu(const Rows&, const Parameters&) except +
    cdef cppclass Trained:
        Model model
        vector[Index] support
        string summary, warning
    cdef cppclass HeldOut:
        vector[double] predictions
        vector[string] warnings
    cdef cppclass Trainer:
        Trainer(const Rows&, const Parameters&) except +
        Classes& classes()
        Trained train(uint64_t, ThreadPool&) except +
        HeldOut cross_validate(Index, const vector[Parameters]&, cbool, uint64_t, ThreadPool&) except +

cdef extern from "libsvm/predictor.h" namespace "widemargin::libsvm" nogil:
    cdef cppclass Predictor:
        Predictor(Sums, ThreadPool&) except +
        Index probability_count()
        void predict(const Rows&, vector[Index], const Constants&, double*, ThreadPool&) except +
        void score(const Rows&, vector[Index], const Constants&, double*, double*, ThreadPool&) except +
        void estimate(const Rows&, vector[Index], const Constants&, double*, double*, ThreadPool&) except +
