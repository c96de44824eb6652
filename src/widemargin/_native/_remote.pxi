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

    cdef vector[core.Report] train_natively(self, vector[core.Job]& jobs, core.Settings& settings,
                                            core.ThreadPool& pool) except *:
        with nogil:
            return core.train_on_cluster(jobs, deref(self.cluster), settings, pool)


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
