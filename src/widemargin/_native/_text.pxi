# The reader, writer and scaler of LIBSVM's text. Pairs are (starts, indices, values), as in CSR. Included by
# _widemargin.pyx.


cdef string message_text(text) except *:
    """For a name or a line that an error may show."""
    return str(text).encode(errors="backslashreplace")


def refusal(path, Index number, line, cause):
    return formats.refusal(message_text(path), number, message_text(line), message_text(cause)).decode()


cdef tuple pairs_of(const formats.ParsedRows& rows):
    columns = copied(rows.indices.const_data(), rows.indices.size(), np.int32)
    return to_indices(rows.starts), columns, to_array(rows.values)


cdef formats.RowsView view_of(pairs) except *:
    cdef const Index[::1] starts = pairs.indptr
    cdef const int32_t[::1] columns = pairs.indices
    cdef const double[::1] values = pairs.data
    cdef formats.RowsView view
    view.count = starts.shape[0] - 1
    view.starts = &starts[0]
    view.indices = &columns[0]
    view.values = &values[0]
    return view


cdef class Reader:
    """Reads one file's blocks in turn."""

    cdef unique_ptr[formats.Reader] reader

    def __cinit__(self, path, *, needs_labels=True, needs_order=True):
        cdef formats.Leading kind = formats.Leading.kLabel if needs_labels else formats.Leading.kOptionalLabel
        self.reader.reset(new formats.Reader(message_text(path), kind, 0, 0, needs_order))

    def read(self, bytes block):
        """The labels, query ids, line numbers and pairs of some whole lines."""
        if not block.endswith(b"\n"):
            block += b"\n"
        cdef const char* text = block
        cdef Index size = len(block)
        cdef const formats.ParsedRows* rows
        with nogil:
            rows = &self.reader.get().read(text, size)
        return to_array(rows.leading), to_indices(rows.queries), to_indices(rows.line_numbers), pairs_of(rows[0])


def pairs_of_items(rows, bint keeps_zeros):
    """From each row's (index, value) items, by ascending index."""
    cdef formats.ParsedRows found
    cdef Index index, previous
    cdef double value
    for items in rows:
        previous = -1
        for index, value in items:
            if not (previous < index < INT32_MAX and isfinite(value)):
                raise ValueError(f"Row {found.starts.size() - 1} of x has {index}:{value}. Values must be finite, and "
                                 f"indices distinct, from 0 to {INT32_MAX - 1}.")
            if value != 0 or keeps_zeros:
                found.indices.push_back(<int32_t>index)
                found.values.push_back(value)
            previous = index
        found.starts.push_back(found.values.size())
    return pairs_of(found)


def format_rows(const double[:, ::1] leading, int digits, pairs=None, const Index[::1] queries=None):
    """A line for each row. Its first number has 17 digits, and the others have `digits`."""
    cdef formats.RowsView view
    cdef string text
    if pairs is not None:
        view = view_of(pairs)
    if queries is not None:
        view.queries = &queries[0]
    view.count = leading.shape[0]
    view.leading_count = leading.shape[1]
    view.leading = &leading[0, 0]
    with nogil:
        text = formats.write_rows(view, digits)
    return text


cdef class RangeFinder:
    cdef formats.RangeFinder finder

    def add(self, pairs):
        cdef formats.RowsView view = view_of(pairs)
        with nogil:
            self.finder.add(view)

    def features(self):
        """A row of index, least value and greatest value for each feature, by ascending index."""
        cdef vector[formats.Feature] found = self.finder.features()
        table = np.empty((found.size(), 3))
        cdef double[:, ::1] out = table
        for j in range(found.size()):
            out[j, 0], out[j, 1], out[j, 2] = found[j].index, found[j].range.least, found[j].range.greatest
        return table


def scale_values(const double[:] values, extremes, limits):
    cdef formats.Range source = formats.Range(extremes[0], extremes[1])
    cdef formats.Range target = formats.Range(limits[0], limits[1])
    result = np.empty(values.shape[0])
    cdef double[::1] out = result
    for i in range(values.shape[0]):
        out[i] = formats.scaled(values[i], source, target)
    return result


cdef class Scaler:
    """Takes a table like that of `RangeFinder.features`."""

    cdef unique_ptr[formats.Scaler] scaler

    def __cinit__(self, const double[:, :] table, limits):
        cdef vector[formats.Feature] features
        for j in range(table.shape[0]):
            features.push_back(formats.Feature(<int32_t>table[j, 0], formats.Range(table[j, 1], table[j, 2])))
        self.scaler.reset(new formats.Scaler(features, formats.Range(limits[0], limits[1])))

    @property
    def filled_count(self):
        """How many features have a zero that scales to another value."""
        return self.scaler.get().filled_count()

    def apply(self, pairs):
        cdef formats.RowsView view = view_of(pairs)
        cdef formats.ParsedRows rows
        with nogil:
            rows = self.scaler.get().apply(view)
        return pairs_of(rows)
