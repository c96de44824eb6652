# Prediction. Included by _widemargin.pyx.


cdef class Predictor:
    """Support vectors and their coefficients, packed for prediction."""

    cdef unique_ptr[core.Predictor] predictor
    cdef object arrays

    def __cinit__(self, vectors, columns, terms, class_sizes, coefficients, cbool balanced, int threads):
        cdef vector[core.Term] formula = formula_of(terms)
        cdef core.Support support
        cdef View view = None
        if vectors is not None:
            view = View(vectors)
            support.vectors = view.matrix
        support.count = len(columns) if view is None else view.matrix.rows
        support.columns = integers(columns)
        support.class_sizes = class_sizes
        support.balanced = balanced
        cdef View functions = None
        if coefficients is None or isinstance(coefficients, np.ndarray):
            support.coefficients = doubles(coefficients)
        else:
            functions = View(coefficients)
            support.functions = functions.matrix
        self.arrays = view, columns, coefficients, functions
        cdef Call call = Call(threads)
        with call, nogil:
            self.predictor.reset(new core.Predictor(support, formula, deref(call.pool)))

    @property
    def takes_sparse_rows(self):
        return self.predictor.get().takes_sparse_rows()

    def run(self, X, str output, intercepts, A, B, rank, out, int threads):
        cdef View view = View(X)
        cdef core.Readout readout
        readout.intercepts = doubles(intercepts)
        readout.rank = integers(rank)
        readout.A = doubles(A)
        readout.B = doubles(B)
        cdef Call call = Call(threads)
        cdef Index* decisions
        if output == "decisions":
            decisions = <Index*>integers(out)
            with call, nogil:
                self.predictor.get().decisions(view.matrix, readout, decisions, deref(call.pool))
            return
        cdef double* values = writable(out)
        cdef core.Output kind = <core.Output><int>OUTPUTS.index(output)
        with call, nogil:
            self.predictor.get().evaluate(view.matrix, kind, readout, values, deref(call.pool))


def winners(const double[:, ::1] scores, Index classes):
    out = np.empty(scores.shape[0], np.int64)
    cdef Index[::1] places = out
    core.winners(&scores[0, 0], scores.shape[0], classes, &places[0])
    return out


def linear_scores(X, weights, intercepts, cbool wants_best, int threads):
    cdef View view = View(X, True)
    cdef core.LinearWeights model
    model.weights = doubles(weights.ravel("K"))
    model.intercepts = doubles(intercepts)
    model.models = weights.shape[0]
    model.by_feature = weights.flags.f_contiguous
    result = np.empty(X.shape[0], np.int64) if wants_best else np.empty((X.shape[0], model.models))
    cdef double* scores = <double*>NULL if wants_best else writable(result)
    cdef Index* best = <Index*>integers(result if wants_best else None)
    cdef cbool is_finite = True
    cdef Call call = Call(threads)
    with call, nogil:
        is_finite = core.linear_scores(view.matrix, model, scores, best, deref(call.pool))
    return result, is_finite
