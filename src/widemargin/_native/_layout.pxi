# The one-vs-one layout of csrc/common/pairs.h, and a linear kernel's weights. Included by _widemargin.pyx.


def pair_classes(Index classes):
    """The first class of each pair, and the second."""
    cdef vector[core.Pair] pairs
    if classes > 1:
        pairs = core.pairs_of(classes)
    return tuple(copied(pairs.data(), 2 * pairs.size(), INDEX).reshape(-1, 2).T)


def line_against(own, other):
    """The line in which a vector of class `own` has its coefficient against class `other`. Both may be arrays."""
    own, other = np.broadcast_arrays(own, other)
    cdef vector[Index] owns = index_vector(own.ravel()), lines = index_vector(other.ravel())
    cdef size_t k
    for k in range(lines.size()):
        lines[k] = core.line_against(owns[k], lines[k])
    return to_indices(lines).reshape(own.shape)


def outputs_of_classes(Index classes):
    """table[c, line] is the output that this line of class c's coefficients belongs to."""
    table = np.zeros((classes, core.line_count(classes)), INDEX)
    cdef Index[:, ::1] outputs = table
    cdef vector[core.Pair] pairs = core.pairs_of(classes)
    cdef size_t output
    cdef core.Pair pair
    for output in range(pairs.size()):
        pair = pairs[output]
        outputs[pair.i, core.line_against(pair.i, pair.j)] = output
        outputs[pair.j, core.line_against(pair.j, pair.i)] = output
    return table


cdef class Coefficients:
    """A model's coefficients, and the classes of their support vectors."""

    cdef unique_ptr[core.PairLayout] layout
    cdef Index classes
    cdef object values
    cdef const double* first

    def __cinit__(self, class_sizes, coefficients):
        sizes = np.ascontiguousarray(class_sizes, INDEX)
        self.layout.reset(new core.PairLayout(indices(sizes)))
        self.classes = len(class_sizes)
        self.values = np.require(coefficients, FLOAT, ["C", "A"]).reshape(-1)
        self.first = doubles(self.values)

    def terms(self):
        """For each output, the positions of its support vectors and their coefficients, none of them zero."""
        cdef vector[core.Pair] pairs = core.pairs_of(self.classes)
        cdef core.OutputTerms terms
        cdef size_t output
        for output in range(pairs.size()):
            terms = core.terms_of(deref(self.layout), self.first, pairs[output])
            yield to_indices(terms.vectors), to_array(terms.coefficients)

    def are_balanced(self, double share):
        return core.is_balanced(deref(self.layout), self.first, share)

    def weights(self, vectors, cbool balanced):
        cdef View view = View(vectors)
        cdef core.OwnMatrix weights
        cdef Call call = Call(1)
        with call, nogil:
            weights = core.weights_of(view.matrix, deref(self.layout), self.first, balanced, deref(call.pool))
        return to_matrix(weights)


def weights_as_vectors(weights, Index classes):
    """The vectors, class sizes and coefficients of the same functions."""
    cdef View view = View(weights)
    cdef unique_ptr[core.WeightsAsVectors] found
    found.reset(new core.WeightsAsVectors(view.matrix, classes))
    coefficients = to_array(found.get().coefficients).reshape(core.line_count(classes), -1)
    return to_matrix(found.get().vectors), to_indices(found.get().class_sizes), coefficients
