# The methods on a weight vector. Included by _widemargin.pyx.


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


def fit_linear_model(X, problem, objective, weights, int threads, double seconds, progress, *, tol, is_warm, max_steps,
                     duals):
    cdef Cluster remote = X if isinstance(X, Cluster) else None
    cdef View view = View(X, True) if remote is None else None
    cdef core.LinearTask task
    rows = np.arange(len(problem.p), dtype=np.int64)
    task.problem.rows = indices(rows)
    task.problem.split = len(rows)
    task.problem.p = doubles(problem.p)
    task.problem.epsilon = problem.epsilon
    task.problem.lower = doubles(problem.lower)
    task.problem.upper = doubles(problem.upper)
    task.problem.squared = objective.squared
    task.problem.constant = objective.constant
    task.problem.gap_tol = tol
    task.l1 = objective.l1
    task.crammer_singer = objective.crammer_singer and problem.labels is not None
    task.is_warm = is_warm
    task.max_steps = max_steps
    task.targets.labels = integers(problem.labels)
    if problem.targets is not None:
        task.targets.values = doubles(problem.targets.reshape(-1))
    task.targets.own_weights = doubles(problem.class_weights)
    task.targets.rest_weights = doubles(problem.rest_weights)
    if duals is not None:
        task.duals = writable(duals)
    task.weights = writable(weights)
    task.models = weights.shape[1]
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
