# The C++ core's declarations. Their contracts are in the headers.
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libcpp cimport bool as cbool
from libcpp.map cimport map as cmap
from libcpp.memory cimport unique_ptr
from libcpp.string cimport string
from libcpp.vector cimport vector

ctypedef int64_t Index

cdef extern from "common/span.h" namespace "widemargin" nogil:
    cdef cppclass Indices:
        Indices()
        Indices(const Index*, Index)
        const Index* begin()
        Index size()
    vector[Index] first_indices(Index) except +

cdef extern from "common/pairs.h" namespace "widemargin" nogil:
    cdef struct Pair:
        Index i, j
    Index line_against(Index, Index)
    Index line_count(Index)
    vector[Pair] pairs_of(Index) except +
    cdef cppclass PairLayout:
        PairLayout(Indices) except +

cdef extern from "common/zeroed_array.h" namespace "widemargin" nogil:
    cdef cppclass ZeroedArray:
        ZeroedArray()
        ZeroedArray(Index) except +
        Index size()
        double* data()

cdef extern from "common/tuning.h" namespace "widemargin" nogil:
    cdef cppclass Tuning:
        void expect_pairs()
        void switch_off(const string&) except +

        @staticmethod
        vector[string] heuristics() except +

cdef extern from "simd/dispatch.h" namespace "widemargin" nogil:
    cdef struct InstructionSet:
        const char* name
    vector[string] supported_instruction_sets() except +
    void use_instruction_set(const string&) except +
    const InstructionSet& instruction_set()

cdef extern from "parallel/thread_pool.h" namespace "widemargin" nogil:
    ctypedef cbool (*Poll "widemargin::Monitor::Poll")(void*, double, Index) noexcept nogil
    cdef enum class TaskEventKind "widemargin::TaskEvent::Kind":
        pass
    cdef cppclass TaskEvent:
        TaskEventKind kind
        double seconds
        int threads
    cdef cppclass Route:
        Route(cbool)
        cmap[string, Index] counts() except +
        cmap[string, double] seconds() except +
        vector[TaskEvent] events() except +
    cdef cppclass Monitor:
        Monitor(Poll, void*, double, Route*) except +
    cdef cppclass ThreadPool:
        ThreadPool(int, Monitor&) except +

cdef extern from "parallel/cores.h" namespace "widemargin" nogil:
    int cgroup_cores() except +
    int cgroup_cores(const string&) except +

cdef extern from "kernel/kernel.h" namespace "widemargin" nogil:
    cdef cppclass Matrix:
        Index rows, columns, row_stride, column_stride
        const void* values
        cbool is_f32
        cbool is_u8
        const Index* row_starts
        const int32_t* column_of
        Index column_step
    cdef cppclass Factor:
        pass
    cdef cppclass Term:
        double weight
        vector[Factor] factors
        void multiply(const string&, double, double, int) except +
    cdef cppclass Kernel:
        pass
    ctypedef cbool (*BlockCallback)(void*, const Index*, Index, const Index*, Index, double*) noexcept nogil
    double variance(const Matrix&, ThreadPool&) except +
    cbool is_far_from_origin(const Matrix&) except +
    cbool is_always_valid(const vector[Term]&)
    unique_ptr[Kernel] precomputed_kernel(const Matrix&) except +
    unique_ptr[Kernel] callback_kernel(BlockCallback, void*, Index, double) except +

cdef extern from "kernel/own_matrix.h" namespace "widemargin" nogil:
    cdef cppclass OwnMatrix:
        Index rows, columns
        vector[double] values
        vector[Index] row_starts
        vector[int32_t] column_of
        cbool sparse()

        @staticmethod
        OwnMatrix rows_of(const Matrix&, vector[Index]) except +

cdef extern from "qp/problem.h" namespace "widemargin" nogil:
    cdef cppclass Problem:
        Indices rows
        const double* p
        const double* lower
        const double* upper
        const double* start
        double epsilon, tol
        Index split
        double totals[2]
        cbool may_share_rows
    cdef cppclass Settings:
        Index max_steps
        cbool shrinking, exact_gradient, will_resume
        double cache_bytes
        Tuning tuning
    cdef enum class Status(uint8_t):
        pass
    cdef cppclass Solution:
        vector[double] b, gradient, error
        Status status
        double violation, rounding, tolerance
        Index steps, kernel_values, cache_hits

cdef extern from "qp/optimality.h" namespace "widemargin" nogil:
    double level_of(const Problem&, const double*, const double*)

ctypedef vector[string] Messages

cdef extern from "remote/host.h" namespace "widemargin::remote" nogil:
    cdef cppclass Bytes "widemargin::Span<std::uint8_t>":
        Bytes(const uint8_t*, Index)
    cdef cppclass Channel:
        Channel(cbool (*)(void*, const char*, Messages*) noexcept nogil, void*)
    cdef cppclass Cluster:
        Cluster(const Channel&, Index, Bytes, Index, const vector[Term]&, const Matrix*) except +
    cdef cppclass Host:
        Host(const vector[Matrix]&, Index, const vector[Term]&, ThreadPool&) except +
        Messages handle(const Messages&) except +
    const char* build_digest()
    cbool shards_by_position(const Matrix&, const vector[Term]&, Index, const Matrix&, uint8_t*, ThreadPool&) except +

cdef extern from "train/training.h" namespace "widemargin" nogil:
    cdef enum class SvmType:
        pass
    cdef cppclass Formulation:
        SvmType type
        double C, nu, epsilon, tol
        cbool may_reduce_C, needs_margin
    cdef cppclass TrainingSet:
        Index rows, classes
        const Index* labels
        const Index* folds
        const double* y
        const double* weights
        const double* start
        const double* start_intercepts
        const double* prior_weights
        double prior_rows
        const uint8_t* wanted
    cdef struct Report:
        double violation, rounding, tolerance, gap, epsilon
        Index kernel_values
    cdef cppclass Fit:
        vector[Index] support, class_sizes, steps, rescaled_columns
        ZeroedArray coefficients
        vector[double] intercepts, squared_norms, sigmoids
        vector[Status] statuses
        Report report
        OwnMatrix weights
        Status status()
    const double kCertain
    cdef cppclass Job:
        TrainingSet data
        Formulation formulation
    vector[Fit] train(const vector[Job]&, const Kernel&, const Settings&, ThreadPool&) except +
    vector[Fit] train_on_cluster "widemargin::train"(const vector[Job]&, Cluster&, Settings, ThreadPool&) except +
    Solution solve_alone(const Problem&, const Kernel&, const Settings&, ThreadPool&) except +

cdef extern from "train/path.h" namespace "widemargin" nogil:
    cdef cppclass Rescaling:
        vector[Index] columns
        vector[double] centres, factors
        OwnMatrix apply(const Matrix&) except +
    cdef cppclass TrainingRows:
        pass
    cdef cppclass LocalRows(TrainingRows):
        LocalRows(const Matrix&, vector[Term], cbool) except +
        LocalRows(unique_ptr[Kernel]) except +
        const Kernel& kernel(const Tuning&, ThreadPool&) except +
        cbool has_stored_f64()
        void read_stored(Indices, double*, ThreadPool&) except +
        Index values_per_fit
    cdef cppclass RemoteRows(TrainingRows):
        RemoteRows(vector[Term], cbool (*)(void*, const Rescaling*, cbool, Fit*) noexcept nogil,
                   cbool (*)(void*, const Indices*, OwnMatrix*) noexcept nogil, void*) except +
    vector[Fit] fit_models(TrainingRows&, const vector[Job]&, Index, const Settings&, ThreadPool&) except +
    string warning_of(const Fit&, const Formulation&, const Settings&, double) except +
    cdef cppclass Path:
        void begin_fold(vector[Index], Index) except +
        cbool repeats(const Formulation&)
        Fit fit(TrainingRows&, Job, Index, const Settings&, ThreadPool&) except +

cdef extern from "train/folds.h" namespace "widemargin" nogil:
    const int kProjections
    void project_rows(const Matrix&, double*) except +
    void project_kernel(const Matrix&, double*) except +
    double assign_folds(const double*, const Matrix*, Indices, const double*, Index, Index*, double*) except +

cdef extern from "model/predictor.h" namespace "widemargin" nogil:
    cdef cppclass Support:
        Index count
        Matrix vectors, functions
        const Index* columns
        vector[Index] class_sizes
        const double* coefficients
        cbool balanced
    cdef cppclass Readout:
        const double* intercepts
        const double* A
        const double* B
        const Index* rank
    cdef enum class Output:
        pass
    cdef cppclass Predictor:
        Predictor(Support, const vector[Term]&, ThreadPool&) except +
        cbool takes_sparse_rows()
        void evaluate(const Matrix&, Output, const Readout&, double*, ThreadPool&) except +
        void decisions(const Matrix&, const Readout&, Index*, ThreadPool&) except +

cdef extern from "model/one_vs_one.h" namespace "widemargin" nogil:
    void winners(const double*, Index, Index, Index*) except +

cdef extern from "model/weights.h" namespace "widemargin" nogil:
    const double kSolverDrift, kScoreRounding
    cdef cppclass OutputTerms:
        vector[Index] vectors
        vector[double] coefficients
    OutputTerms terms_of(const PairLayout&, const double*, Pair) except +
    cbool is_balanced(const PairLayout&, const double*, double) except +
    OwnMatrix weights_of(const Matrix&, const PairLayout&, const double*, cbool, ThreadPool&) except +
    cdef cppclass WeightsAsVectors:
        WeightsAsVectors(const Matrix&, Index) except +
        OwnMatrix vectors
        vector[Index] class_sizes
        vector[double] coefficients

cdef extern from "linear/subgradient.h" namespace "widemargin" nogil:
    cdef cppclass LabelledRows:
        Matrix X
        Indices rows
        const Index* labels
        const double* weights
    cdef struct SubgradientSettings:
        double C, learning_rate, tol
        Index batch_size, total_rows, max_epochs
        uint64_t seed
    cdef cppclass SubgradientState:
        Indices positive_labels
        double* totals
        double* means
        double* variances
        double* iterates
        double* averages
        double* clocks
    cdef cppclass LossCurve:
        vector[double] objectives
        double drift
    LossCurve subgradient_descent(const LabelledRows&, const SubgradientSettings&, const SubgradientState&,
                                  ThreadPool&) except +

cdef extern from "linear/linear_model.h" namespace "widemargin" nogil:
    cdef cppclass LinearProblem(Problem):
        cbool squared
        double constant, gap_tol
    cdef cppclass SeveralTargets:
        const Index* labels
        const double* values
        const double* own_weights
        const double* rest_weights
    cdef cppclass LinearTask:
        LinearProblem problem
        SeveralTargets targets
        cbool l1, crammer_singer, is_warm
        Index models, max_steps
        double* weights
        double* duals
    cdef cppclass LinearSolution:
        double primal, dual, error
        Status status
        Index steps
    vector[LinearSolution] fit_linear_model(const Matrix&, const LinearTask&, ThreadPool&) except +

cdef extern from "model/linear_scores.h" namespace "widemargin" nogil:
    cdef cppclass LinearWeights:
        const double* weights
        const double* intercepts
        Index models
        cbool by_feature
    cbool linear_scores(const Matrix&, LinearWeights, double*, Index*, ThreadPool&) except +

cdef extern from "remote/sharded_newton.h" namespace "widemargin::remote" nogil:
    vector[LinearSolution] fit_sharded_linear_model(Cluster&, const LinearTask&, ThreadPool&) except +
