# Training, prediction and model files in LIBSVM's terms: see csrc/libsvm/. Included by _widemargin.pyx.
# A model goes in and out as a dict of the fields of csrc/libsvm/model.h, with None for an array that it lacks.


cdef formats.KernelParameters kernel_parameters_of(kernel_type, degree, gamma, coef0) except *:
    cdef formats.KernelParameters kernel
    kernel.type = <formats.KernelType><int>kernel_type
    kernel.degree = degree
    kernel.gamma = gamma
    kernel.coef0 = coef0
    return kernel


cdef formats.Parameters parameters_of(given) except *:
    cdef formats.Parameters parameters
    parameters.formulation.type = <core.SvmType><int>given.svm_type
    parameters.formulation.C = given.C
    parameters.formulation.nu = given.nu
    parameters.formulation.epsilon = given.p
    parameters.formulation.tol = given.eps
    parameters.kernel = kernel_parameters_of(given.kernel_type, given.degree, given.gamma, given.coef0)
    parameters.cache_size = given.cache_size
    parameters.shrinking = given.shrinking
    parameters.probability = given.probability
    for label, weight in given.weights:
        parameters.weights.push_back(formats.ClassWeight(label, weight))
    parameters.tuning = tuning_of_process()
    return parameters


def bad_value_in(parameters):
    """The first flag whose value cannot be used, what it must be, and what it is. None if there is none."""
    cdef optional[formats.BadValue] bad = formats.bad_value_in(parameters_of(parameters))
    if not bad.has_value():
        return None
    return bad.value().flag.decode(), bad.value().wanted.decode(), bad.value().value


def is_mostly_full(pairs, Index width):
    return formats.is_mostly_full(View(pairs).matrix, width)


cdef class LibsvmRows:
    """Without `line_numbers`, an error names a row by its place."""

    cdef formats.Rows rows
    cdef object arrays

    def __cinit__(self, pairs, y, source, line_numbers):
        cdef View view = View(pairs)
        self.arrays = view, y, line_numbers
        self.rows.X = view.matrix
        self.rows.y = doubles(y)
        self.rows.source = message_text(source)
        self.rows.line_numbers = integers(line_numbers)

    def __len__(self):
        return self.rows.X.rows

    def require_feasible_nu(self, parameters):
        formats.require_feasible_nu(self.rows, parameters_of(parameters))


cdef object array_or_none(const vector[double]& values, cbool is_there):
    return to_array(values) if is_there else None


cdef dict fields_of_model(formats.Model& model):
    cdef formats.KernelParameters kernel = model.sums.kernel
    cdef double degree = kernel.degree if kernel.has_degree() else 3
    cdef cbool has_classes = not model.labels.empty()
    labels = copied(model.labels.data(), model.labels.size(), np.intc).astype(INDEX)
    lines = core.line_count(model.sums.class_sizes.size())
    return {
        "svm_type": <int>model.sums.type,
        "kernel": (<int>kernel.type, degree, kernel.gamma if kernel.has_gamma() else None, kernel.coef0),
        "vectors": to_matrix(model.sums.vectors),
        "class_sizes": to_indices(model.sums.class_sizes),
        "coefficients": to_array(model.sums.coefficients).reshape(lines, model.sums.vectors.rows),
        "rho": to_array(model.rho),
        "labels": labels if has_classes else None,
        "probA": array_or_none(model.probA, model.has_probabilities and model.density_marks.empty()),
        "probB": array_or_none(model.probB, model.has_probabilities and has_classes),
        "density_marks": array_or_none(model.density_marks, not model.density_marks.empty()),
    }


cdef set_model(formats.Model* model, dict fields):
    model.sums.type = <core.SvmType><int>fields["svm_type"]
    kernel_type, degree, gamma, coef0 = fields["kernel"]
    model.sums.kernel = kernel_parameters_of(kernel_type, degree, gamma or 0, coef0)
    model.sums.vectors = own_matrix(fields["vectors"])
    model.sums.class_sizes = index_vector(fields["class_sizes"])
    model.sums.coefficients = double_vector(fields["coefficients"])
    model.rho = double_vector(fields["rho"])
    if fields["labels"] is not None:
        model.labels = fields["labels"].tolist()
    model.has_probabilities = fields["probA"] is not None or fields["density_marks"] is not None
    model.probA = double_vector(fields["probA"])
    model.probB = double_vector(fields["probB"])
    model.density_marks = double_vector(fields["density_marks"])


def read_model(path, blocks):
    """From the pieces of a file."""
    cdef unique_ptr[formats.ModelReader] reader
    reader.reset(new formats.ModelReader(message_text(path)))
    cdef bytes block
    for block in blocks:
        reader.get().read(block, len(block))
    cdef formats.Model model = reader.get().finish()
    return fields_of_model(model)


def model_blocks(dict fields):
    """The pieces of a model's file."""
    cdef formats.Model model
    set_model(&model, fields)
    cdef unique_ptr[formats.ModelWriter] writer
    writer.reset(new formats.ModelWriter(model))
    while True:
        block = writer.get().next()
        if block.empty():
            return
        yield block


cdef class LibsvmTrainer:
    """As in svm-train, a gamma of 0 stands for the default. Its folds are the same in every run."""

    cdef unique_ptr[formats.Trainer] trainer
    cdef LibsvmRows rows
    cdef double default_gamma

    def __cinit__(self, LibsvmRows rows, parameters):
        self.rows = rows
        self.default_gamma = rows.rows.default_gamma()
        cdef formats.Parameters converted = self.with_gamma(parameters)
        with nogil:
            self.trainer.reset(new formats.Trainer(rows.rows, converted))

    cdef formats.Parameters with_gamma(self, given) except *:
        cdef formats.Parameters parameters = parameters_of(given)
        if parameters.kernel.gamma == 0:
            parameters.kernel.gamma = self.default_gamma
        return parameters

    @property
    def labels(self):
        return self.trainer.get().classes().labels

    @property
    def warnings(self):
        return [warning.decode() for warning in list(self.trainer.get().classes().warnings)]

    def train(self, int threads, progress):
        """The model, its vectors' places among the rows, the summary and the warning."""
        cdef formats.Trained trained
        cdef Call call = Call(threads, INFINITY, progress)
        with call, nogil:
            trained = self.trainer.get().train(0, deref(call.pool))
        texts = trained.summary.decode(), trained.warning.decode()
        return fields_of_model(trained.model), to_indices(trained.support), *texts

    def cross_validate(self, Index folds, path, cbool wants_scores, int threads, progress):
        """A line of predictions and a warning for each of the parameters."""
        cdef vector[formats.Parameters] converted
        for given in path:
            converted.push_back(self.with_gamma(given))
        cdef formats.HeldOut found
        cdef Call call = Call(threads, INFINITY, progress)
        with call, nogil:
            found = self.trainer.get().cross_validate(folds, converted, wants_scores, 0, deref(call.pool))
        warnings = [warning.decode() for warning in list(found.warnings)]
        return to_array(found.predictions).reshape(len(path), -1), warnings


cdef class LibsvmPredictor:
    cdef unique_ptr[formats.Predictor] predictor
    cdef formats.Model model  # whose sums have gone into the predictor
    cdef Index outputs

    def __cinit__(self, dict fields):
        set_model(&self.model, fields)
        self.outputs = self.model.sums.outputs()
        cdef Call call = Call(1)
        with call, nogil:
            self.predictor.reset(new formats.Predictor(move(self.model.sums), deref(call.pool)))

    def run(self, LibsvmRows rows, str output, int threads):
        """Each row's prediction, and a table of its "scores", of its "probabilities", or of "nothing" more."""
        cdef formats.Predictor* predictor = self.predictor.get()
        cdef cbool wants_scores = output == "scores", wants_probabilities = output == "probabilities"
        cdef vector[Index] which = core.first_indices(rows.rows.X.rows)
        width = wants_scores * self.outputs + wants_probabilities * predictor.probability_count()
        predictions = np.empty(which.size())
        table = np.empty((which.size(), width))
        cdef double* first = writable(predictions)
        cdef double* values = writable(table)
        cdef formats.Constants constants = self.model.constants()
        cdef Call call = Call(threads)
        with call, nogil:
            if wants_scores:
                predictor.score(rows.rows, which, constants, first, values, deref(call.pool))
            elif wants_probabilities:
                predictor.estimate(rows.rows, which, constants, first, values, deref(call.pool))
            else:
                predictor.predict(rows.rows, which, constants, first, deref(call.pool))
        return predictions, table
