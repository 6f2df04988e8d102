# An op's arguments. Most are ready as they are, and `_converting.py` takes the others.

cdef enum:
    SMALL_BYTES = 1 << 15  # A copy of no more is over before another thread could use the GIL.


cdef bint holds_only_bytes(cnp.ndarray array) noexcept:
    if cnp.PyArray_TYPE(array) != cnp.NPY_OBJECT or not cnp.PyArray_ISCARRAY_RO(array):
        return False
    cdef PyObject** items = <PyObject**>cnp.PyArray_DATA(array)
    cdef Py_ssize_t index
    for index in range(cnp.PyArray_SIZE(array)):
        if items[index] == NULL or not isinstance(<object>items[index], bytes):
            return False
    return True


cpdef tensor(value, dtype=None):
    """The value as an array, which may be the value itself. Text is `bytes`, held as objects."""
    if cnp.PyArray_CheckExact(value) and (dtype is None or dtype is (<cnp.ndarray>value).descr):
        if cnp.PyArray_ISNUMBER(value) and cnp.PyArray_ISNOTSWAPPED(value):
            return value
        if holds_only_bytes(value):
            return value
    return converted_tensor(value, dtype)


def reshaped(value, list sizes not None):
    """A copy of the tensor in this shape, in which one size may be -1."""
    for size in sizes:
        if size < -1:
            raise InvalidArgumentError(f"shape has a negative size: {sizes}")
    cdef cnp.ndarray array = tensor(value), copy
    if not cnp.PyArray_ISCARRAY_RO(array):
        return cnp.PyArray_Reshape(array.copy(), sizes)
    array = cnp.PyArray_Reshape(array, sizes)
    if not cnp.PyArray_ISNUMBER(array) or cnp.PyArray_NBYTES(array) > SMALL_BYTES:
        return array.copy()
    # NumPy's own copy takes longer to prepare than to do.
    copy = cnp.PyArray_SimpleNew(array.ndim, array.shape, cnp.PyArray_TYPE(array))
    memcpy(cnp.PyArray_DATA(copy), cnp.PyArray_DATA(array), cnp.PyArray_NBYTES(array))
    return copy


def as_dtype(dtype, argument="dtype"):
    """NumPy's dtype for any of TensorFlow's spellings."""
    if isinstance(dtype, cnp.dtype) and cnp.PyTypeNum_ISNUMBER((<cnp.dtype>dtype).type_num):
        return dtype
    return converted_dtype(dtype, argument)


def integers(value, argument):
    """A shape, a size or a list of axes."""
    try:
        return [PyNumber_Index(each) for each in value]
    except TypeError:
        raise TypeError(f"{argument} must be a list of integers, not {value!r}") from None
