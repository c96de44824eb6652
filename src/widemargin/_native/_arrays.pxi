# Between NumPy's arrays and the core's. Included by _widemargin.pyx.


cdef const double* doubles(const double[::1] values) except? NULL:
    if values is None:
        return NULL
    return &values[0]


cdef core.Indices indices(const Index[::1] values) except *:
    return core.Indices(&values[0], values.shape[0])


cdef const Index* integers(const Index[::1] values) except? NULL:
    if values is None:
        return NULL
    return &values[0]


cdef double* writable(array) except? NULL:
    cdef double[::1] values = array.reshape(-1)
    return &values[0]


cdef uint8_t* bytes_of(uint8_t[::1] values) except NULL:
    return &values[0]


cdef object copied(const void* items, size_t count, dtype):
    array = np.empty(count, dtype)
    cdef Py_buffer raw
    if count:
        PyObject_GetBuffer(array, &raw, PyBUF_WRITABLE)
        memcpy(raw.buf, items, raw.len)
        PyBuffer_Release(&raw)
    return array


cdef object FLOAT = np.dtype(np.float64), INDEX = np.dtype(np.int64)


cdef object to_array(const vector[double]& values):
    return copied(values.const_data(), values.size(), FLOAT)


cdef object to_indices(const vector[Index]& values):
    return copied(values.const_data(), values.size(), INDEX)


cdef vector[double] double_vector(values) except *:
    """Empty for None."""
    cdef vector[double] copy
    if values is None:
        return copy
    flat = np.ascontiguousarray(values, FLOAT).reshape(-1)
    cdef const double* first = doubles(flat)
    copy.assign(first, first + <Index>len(flat))
    return copy


cdef vector[Index] index_vector(values) except *:
    cdef vector[Index] copy
    flat = np.ascontiguousarray(values, INDEX)
    cdef const Index* first = integers(flat)
    copy.assign(first, first + <Index>len(flat))
    return copy


cdef class Memory:
    """Numbers that the core has made, which NumPy can use where they are."""

    cdef core.ZeroedArray items

    def __getbuffer__(self, Py_buffer* buffer, int flags):
        PyBuffer_FillInfo(buffer, self, self.items.data(), self.items.size() * sizeof(double), False, flags)


cdef object taken(core.ZeroedArray& items):
    cdef Memory memory = Memory()
    memory.items = move(items)
    return np.frombuffer(memory, FLOAT)


cdef class View:
    """A dense or CSR matrix as the core sees it. It keeps the arrays alive."""

    cdef core.Matrix matrix
    cdef object arrays

    def __cinit__(self, X, cbool is_for_linear=False):
        """The linear methods read float32 values and 64-bit indices in place. The kernels need them converted."""
        cdef const unsigned char[:, :] u8
        cdef const float[:, :] f32
        cdef const double[:, :] f64
        cdef const Index[::1] starts
        cdef const int32_t[::1] columns
        self.matrix.rows, self.matrix.columns = X.shape
        if isinstance(X, np.ndarray):
            self.arrays = X
            values = X
            self.matrix.row_stride = X.strides[0] // X.itemsize
            self.matrix.column_stride = X.strides[1] // X.itemsize
        else:
            self.matrix.column_step = 2 if is_for_linear and X.indices.dtype == "<i8" else 1
            self.arrays = (
                np.require(X.data, None if is_for_linear else np.float64, ["C", "A"])[None],
                np.require(X.indices, None if self.matrix.column_step == 2 else np.int32, ["C", "A"]).view(np.int32),
                np.require(X.indptr, np.int64, ["C", "A"]),
            )
            values, columns, starts = self.arrays
            self.matrix.column_of = &columns[0]
            self.matrix.row_starts = &starts[0]
        self.matrix.is_f32 = values.itemsize == 4
        self.matrix.is_u8 = values.itemsize == 1
        if self.matrix.is_f32:
            f32 = values
            self.matrix.values = &f32[0, 0]
        elif self.matrix.is_u8:
            u8 = X
            self.matrix.values = &u8[0, 0]
        else:
            f64 = values
            self.matrix.values = &f64[0, 0]


cdef object to_matrix(const core.OwnMatrix& X):
    if X.row_starts.empty():
        return to_array(X.values).reshape(X.rows, X.columns)
    columns = copied(X.column_of.const_data(), X.column_of.size(), np.int32)
    return Csr(to_indices(X.row_starts), columns, to_array(X.values), X.columns)


cdef core.OwnMatrix own_matrix(X) except *:
    cdef View view = View(X)
    return core.OwnMatrix.rows_of(view.matrix, core.first_indices(view.matrix.rows))
