# Kernels, and training on them. Included by _widemargin.pyx.


cdef class TrainingData:
    """Rows with their kernel, on which models can be trained. The core may call `source` back."""

    cdef core.Tuning tuning
    cdef object source
    cdef Call call
    cdef cbool made_at_exit  # and so by the thread that is shutting Python down

    def __cinit__(self):
        self.made_at_exit = not Py_IsInitialized()
        self.tuning = tuning_of_process()

    cdef core.Settings settings_of(self, options) except *:
        cdef core.Settings settings
        settings.max_steps = min(options.max_iter, 2**62)
        settings.shrinking = options.shrinking
        settings.exact_gradient = options.exact_gradient
        settings.will_resume = options.will_resume
        settings.cache_bytes = options.cache_size * 2.0**20
        settings.tuning = self.tuning
        return settings

    cdef Call begin(self, options, int threads, progress):
        self.call = Call(threads, options.seconds_left(), progress)
        return self.call


cdef core.Tuning tuning_of_process() except *:
    cdef core.Tuning tuning
    for name in os.environ.get("WIDEMARGIN_SWITCH_OFF", "").split():
        tuning.switch_off(name.encode())
    return tuning


cdef core.Formulation formulation_of(given) except *:
    cdef core.Formulation formulation
    formulation.type = <core.SvmType><int>given.svm_type
    formulation.C = given.C
    formulation.nu = given.nu
    formulation.epsilon = given.epsilon
    formulation.needs_margin = given.needs_margin
    return formulation


cdef vector[core.Job] jobs_of(jobs, double tol) except *:
    cdef vector[core.Job] posed = vector[core.Job](len(jobs))
    cdef size_t k
    for k in range(posed.size()):
        given = jobs[k]
        posed[k].data = training_set_of(given.targets, given.start)
        posed[k].formulation = formulation_of(given.formulation)
        posed[k].formulation.tol = tol
        posed[k].formulation.may_reduce_C = given.may_reduce_C
    return posed


cdef dict fields_of(core.Fit& fit):
    """It takes the fit's coefficients."""
    sigmoids = None if fit.sigmoids.empty() else to_array(fit.sigmoids).reshape(2, -1)
    return {
        "support": to_indices(fit.support),
        "class_sizes": to_indices(fit.class_sizes),
        "coefficients": taken(fit.coefficients).reshape(core.line_count(fit.class_sizes.size()), fit.support.size()),
        "intercepts": to_array(fit.intercepts),
        "squared_norms": to_array(fit.squared_norms),
        "sigmoids": sigmoids,
        "steps": to_indices(fit.steps),
        "statuses": copied(fit.statuses.data(), fit.statuses.size(), np.uint8),
        "certificate": fit.report,
    }


cdef class Path:
    """See csrc/train/path.h."""

    cdef core.Path path

    def begin_fold(self, rows, Index count):
        self.path.begin_fold(index_vector(rows), count)

    def repeats(self, formulation):
        return self.path.repeats(formulation_of(formulation))


cdef class TrainingRows(TrainingData):
    """See csrc/train/training_rows.h."""

    cdef unique_ptr[core.TrainingRows] rows

    def fit(self, options, int threads, progress, jobs, Index fits_left, Path path):
        """Finished models. On a path there is one job."""
        cdef vector[core.Job] posed = jobs_of(jobs, options.tol)
        cdef core.Settings settings = self.settings_of(options)
        cdef vector[core.Fit] fits
        cdef Call call = self.begin(options, threads, progress)
        with call, nogil:
            if path is None:
                fits = core.fit_models(deref(self.rows), posed, fits_left, settings, deref(call.pool))
            else:
                fits.resize(1)
                fits[0] = move(path.path.fit(deref(self.rows), posed[0], fits_left, settings, deref(call.pool)))
        results = []
        for k in range(fits.size()):
            found = fields_of(fits[k])
            found["status"] = STATUSES[<int>fits[k].status()]
            found["warning"] = core.warning_of(fits[k], posed[k].formulation, settings, options.max_time or 0).decode()
            found["weights"] = None if fits[k].rescaled_columns.empty() else to_matrix(fits[k].weights)
            results.append(found)
        return results


cdef class LocalRows(TrainingRows):
    """Rows in this process, whose kernel is prepared once for any number of problems."""

    @staticmethod
    def from_formula(X, terms, cbool balanced, cbool has_pairs=False):
        cdef LocalRows self = LocalRows()
        if has_pairs:
            self.tuning.expect_pairs()
        cdef View view = View(X)
        self.source = view
        self.rows.reset(new core.LocalRows(view.matrix, formula_of(terms), balanced))
        return self

    @staticmethod
    def from_matrix(K):
        cdef LocalRows self = LocalRows()
        cdef View view = View(K)
        self.source = view
        self.rows.reset(new core.LocalRows(move(core.precomputed_kernel(view.matrix))))
        return self

    @staticmethod
    def from_callback(block, Index rows, double cache_bytes):
        cdef LocalRows self = LocalRows()
        self.source = block
        self.rows.reset(new core.LocalRows(move(core.callback_kernel(fill_block, <void*>self, rows, cache_bytes))))
        return self

    cdef core.LocalRows* local(self) noexcept nogil:
        return <core.LocalRows*>self.rows.get()

    @property
    def values_per_fit(self):
        return self.local().values_per_fit

    @values_per_fit.setter
    def values_per_fit(self, Index count):
        self.local().values_per_fit = count

    def stored_values(self, options, int threads, progress, rows, Index count):
        """Between some of the `count` rows and all of them. None unless the fits so far have stored them in float64."""
        if not self.local().has_stored_f64():
            return None
        values = np.empty((len(rows), count))
        cdef core.Indices wanted = indices(rows)
        cdef double* out = writable(values)
        cdef Call call = self.begin(options, threads, progress)
        with call, nogil:
            self.local().read_stored(wanted, out, deref(call.pool))
        return values

    def train(self, options, int threads, progress, jobs):
        """The jobs' problems, solved as they stand."""
        cdef vector[core.Job] posed = jobs_of(jobs, options.tol)
        cdef core.Settings settings = self.settings_of(options)
        cdef vector[core.Fit] fits
        cdef Call call = self.begin(options, threads, progress)
        cdef const core.Kernel* kernel
        with call, nogil:
            kernel = &self.local().kernel(self.tuning, deref(call.pool))
            fits = core.train(posed, deref(kernel), settings, deref(call.pool))
        return [fields_of(fits[k]) for k in range(fits.size())]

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
        cdef Call call = self.begin(options, threads, progress)
        cdef const core.Kernel* kernel
        with call, nogil:
            kernel = &self.local().kernel(self.tuning, deref(call.pool))
            solution = core.solve_alone(problem, deref(kernel), settings, deref(call.pool))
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
    cdef LocalRows kernel = <LocalRows>context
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


def project_rows(X, cbool is_kernel=False):
    cdef View view = View(X)
    out = np.empty((view.matrix.rows, core.kProjections))
    cdef double* projections = writable(out)
    with nogil:
        if is_kernel:
            core.project_kernel(view.matrix, projections)
        else:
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
