# The two ends of a fit on a cluster: see csrc/remote/. Included by _widemargin.pyx.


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

    def train(self, options, int threads, progress, jobs):
        """As `LocalRows.train`."""
        cdef vector[core.Job] posed = jobs_of(jobs, options.tol)
        cdef core.Settings settings = self.settings_of(options)
        cdef vector[core.Fit] fits
        cdef Call call = self.begin(options, threads, progress)
        with call, nogil:
            fits = core.train_on_cluster(posed, deref(self.cluster), settings, deref(call.pool))
        return [fields_of(fits[k]) for k in range(fits.size())]


cdef class RemoteRows(TrainingRows):
    """Rows that `source` reaches, with its methods `solve`, `sample` and `fetch`."""

    def __init__(self, source, terms):
        self.source = source
        self.rows.reset(new core.RemoteRows(formula_of(terms), solve_remote, fetch_remote, <void*>self))


cdef cbool solve_remote(void* context, const core.Rescaling* rescaling, cbool may_reduce_C,
                        core.Fit* fit) noexcept nogil:
    return may_call(context) and call_solve(context, rescaling, may_reduce_C, fit)


cdef cbool call_solve(void* context, const core.Rescaling* rescaling, cbool may_reduce_C,
                      core.Fit* fit) noexcept with gil:
    cdef RemoteRows rows = <RemoteRows>context
    try:
        rescale = None
        if rescaling:
            rescale = functools.partial(rescaled, rescaling.columns, rescaling.centres, rescaling.factors)
        set_fields(fit, rows.source.solve(rescale, may_reduce_C))
    except BaseException as error:
        rows.call.error = error
    return rows.call.error is None


cdef set_fields(core.Fit* fit, dict found):
    """The reverse of `fields_of`."""
    fit.support = index_vector(found["support"])
    fit.class_sizes = index_vector(found["class_sizes"])
    coefficients = found["coefficients"].ravel()
    fit.coefficients = core.ZeroedArray(len(coefficients))
    memcpy(fit.coefficients.data(), doubles(coefficients), coefficients.nbytes)
    fit.intercepts = double_vector(found["intercepts"])
    fit.squared_norms = double_vector(found["squared_norms"])
    fit.sigmoids = double_vector(found["sigmoids"])
    fit.steps = index_vector(found["steps"])
    for status in found["statuses"].tolist():
        fit.statuses.push_back(<core.Status><int>status)
    fit.report = found["certificate"]


cdef cbool fetch_remote(void* context, const core.Indices* which, core.OwnMatrix* copy) noexcept nogil:
    return may_call(context) and call_fetch(context, <core.Indices*>which, copy)


cdef cbool call_fetch(void* context, core.Indices* which, core.OwnMatrix* copy) noexcept with gil:
    cdef RemoteRows rows = <RemoteRows>context
    try:
        X = rows.source.fetch(copied(which.begin(), which.size(), INDEX)) if which else rows.source.sample()
        copy[0] = own_matrix(X)
    except BaseException as error:
        rows.call.error = error
    return rows.call.error is None


def rescaled(columns, centres, factors, X):
    """See csrc/train/rescaling.h."""
    cdef core.Rescaling rescaling
    rescaling.columns = columns
    rescaling.centres = centres
    rescaling.factors = factors
    return to_matrix(rescaling.apply(View(X).matrix))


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
