# Kernels, and training on them. Included by _widemargin.pyx.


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

    cdef vector[core.Report] train_natively(self, vector[core.Job]& jobs, core.Settings& settings,
                                            core.ThreadPool& pool) except *:
        raise NotImplementedError

    def train(self, options, int threads, progress, jobs):
        cdef vector[core.Job] posed = vector[core.Job](len(jobs))
        cdef size_t k
        results = [pose(jobs[k], options.tol, &posed[k]) for k in range(posed.size())]
        cdef core.Settings settings = self.settings_of(options)
        cdef vector[core.Report] reports
        cdef Call call = Call(threads, options.seconds_left(), progress)
        self.call = call
        with call:
            reports = self.train_natively(posed, settings, deref(call.pool))
        for k in range(posed.size()):
            complete(results[k], posed[k], reports[k])
        return results


cdef dict pose(given, double tol, core.Job* job):
    """Returns the arrays that the job's result goes into."""
    job.data = training_set_of(given.targets, given.start)
    job.formulation.type = <core.SvmType><int>given.formulation.svm_type
    job.formulation.C = given.formulation.C
    job.formulation.nu = given.formulation.nu
    job.formulation.epsilon = given.formulation.epsilon
    job.formulation.tol = tol
    job.formulation.may_reduce_C = given.may_reduce_C
    cdef Index outputs = job.data.outputs(), lines = max(job.data.classes - 1, 1)
    cdef dict found = {
        "support": np.empty(job.data.rows, np.int64),
        "class_sizes": np.zeros(job.data.classes, np.int64),
        "coefficients": np.zeros(lines * job.data.rows),
        "intercepts": np.zeros(outputs),
        "squared_norms": np.zeros(outputs),
        "sigmoids": np.zeros((2, outputs)) if job.data.folds else None,
        "steps": np.zeros(outputs, np.int64),
        "statuses": np.zeros(outputs, np.uint8),
    }
    job.fit.support = <Index*>integers(found["support"])
    job.fit.class_sizes = <Index*>integers(found["class_sizes"])
    job.fit.coefficients = <double*>doubles(found["coefficients"])
    job.fit.intercepts = <double*>doubles(found["intercepts"])
    job.fit.squared_norms = <double*>doubles(found["squared_norms"])
    job.fit.sigmoids = writable(found["sigmoids"]) if job.data.folds else NULL
    job.fit.steps = <Index*>integers(found["steps"])
    job.fit.statuses = bytes_of(found["statuses"])
    return found


cdef complete(dict found, core.Job& job, dict certificate):
    cdef Index count = 0, c
    for c in range(job.data.classes):
        count += job.fit.class_sizes[c]
    found["support"] = found["support"][:count]
    found["coefficients"].resize((max(job.data.classes - 1, 1), count), refcheck=False)
    found["uncertified"] = certificate.pop("uncertified")
    found["certificate"] = certificate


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

    def stored(self, options, int threads, progress, Index rows, double values_to_come):
        """This kernel with its whole matrix stored, or None if that does not fit or would not pay."""
        cdef Kernel stored = Kernel()
        stored.tuning = self.tuning
        stored.source = self
        cdef double cache_bytes = options.cache_size * 2.0**20
        cdef Call call = Call(threads, INFINITY, progress)
        with call, nogil:
            stored.kernel = move(core.stored_kernel(deref(self.kernel), rows, values_to_come, cache_bytes, self.tuning,
                                                    deref(call.pool)))
        return stored if stored.kernel else None

    def solve(self, options, int threads, progress, rows, p, lower, upper, epsilon, split, totals, start):
        cdef core.Problem problem = problem_of(lower, upper, epsilon)
        problem.rows = indices(rows)
        problem.p = doubles(p)
        problem.start = doubles(start)
        problem.tol = options.tol
        problem.split = split
        problem.may_share_rows = np.bincount(rows).max() > 1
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

    cdef vector[core.Report] train_natively(self, vector[core.Job]& jobs, core.Settings& settings,
                                            core.ThreadPool& pool) except *:
        with nogil:
            return core.train(jobs, deref(self.kernel), settings, pool)


cdef core.TrainingSet training_set_of(targets, start) except *:
    cdef core.TrainingSet data
    data.rows = len(targets.weights)
    data.classes = targets.classes
    data.labels = integers(targets.labels)
    data.y = doubles(targets.y)
    data.weights = doubles(targets.weights)
    if start is not None:
        data.start = doubles(start.coefficients.reshape(-1))
        data.start_intercepts = doubles(start.intercepts)
    if targets.wanted is not None:
        data.wanted = bytes_of(targets.wanted)
    if targets.calibration is not None:
        folds, weights, data.prior_rows = targets.calibration
        data.folds = integers(folds)
        data.prior_weights = doubles(weights)
    return data


cdef core.Problem problem_of(lower, upper, double epsilon) except *:
    cdef core.Problem problem
    problem.lower = doubles(lower)
    problem.upper = doubles(upper)
    problem.epsilon = epsilon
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
    folds = np.empty(len(labels), np.int64)
    merged = np.empty(len(labels))
    cdef Index[::1] fold_of = folds
    prior_rows = core.assign_folds(doubles(projections.reshape(-1)), matrix, indices(labels), doubles(weights), seed,
                                   &fold_of[0], writable(merged))
    return folds, merged, prior_rows
