# The two forms of an element. Stages hold `bytes` and whatever numbers they made. The program is
# handed Text and NumPy's scalars, and what it hands back is converted as TensorFlow would.

cdef enum:
    MAX_NESTING = 100

cdef object TEXT = Text
cdef object NUMPY_SCALAR = np.generic
cdef object NUMPY_NUMBER = np.number
cdef object NUMPY_BOOL = np.bool_
cdef cnp.dtype INT32_DTYPE = np.dtype(np.int32)
cdef cnp.dtype INT64_DTYPE = np.dtype(np.int64)
cdef cnp.dtype FLOAT32_DTYPE = np.dtype(np.float32)
cdef cnp.dtype FLOAT64_DTYPE = np.dtype(np.float64)

cdef extern from "numpy/arrayobject.h":
    object PyArray_Scalar(void* data, cnp.dtype dtype, PyObject* base)

cdef extern from "Python.h":
    object PyType_GenericAlloc(PyTypeObject* kind, Py_ssize_t size)
    bint PyObject_GC_IsTracked(object value)
    void PyObject_GC_UnTrack(void* value)
    ctypedef struct PyVarObject:
        pass

ctypedef object (*Conversion)(value, dataset_class, int depth)


cdef inline int put_object(cnp.ndarray array, Py_ssize_t index, item) except -1:
    # The array is a new one of objects.
    cdef PyObject** place = <PyObject**>cnp.PyArray_DATA(array) + index
    Py_INCREF(item)
    Py_XDECREF(place[0])
    place[0] = <PyObject*>item
    return 0


cdef inline object as_text(bytes content):
    cdef Span span = span_of(content)
    if span.at < span.end and span.end[-1] == 0:
        return content
    # What `Text(content)` does, without the search for a constructor. The layout is that of
    # `bytes`: after the header come the hash and the content.
    text = PyType_GenericAlloc(<PyTypeObject*>TEXT, size_of(span))
    cdef const char* start = <const char*><PyObject*>content + sizeof(PyVarObject)
    memcpy(<char*><PyObject*>text + sizeof(PyVarObject), start, <const char*>span.end - start)
    if PyObject_GC_IsTracked(text):  # It can be in no cycle, and a batch has thousands.
        PyObject_GC_UnTrack(<PyObject*>text)
    return text


cdef inline bint is_numeric(value) noexcept:
    # An array with axes, or a scalar of NumPy's. Those are the same in both forms.
    if cnp.PyArray_CheckExact(value):
        return cnp.PyArray_ISNUMBER(value) and cnp.PyArray_NDIM(value) > 0
    return PyObject_TypeCheck(value, <PyTypeObject*>NUMPY_NUMBER)


cdef object converted_items(array, Conversion convert, dataset_class, int depth):
    cdef cnp.ndarray result = array.astype(object, order="C")
    cdef PyObject** items = <PyObject**>cnp.PyArray_DATA(result)
    cdef Py_ssize_t index
    for index in range(cnp.PyArray_SIZE(result)):
        item = <object>items[index]
        if isinstance(item, (bytes, str, cnp.ndarray)):
            put_object(result, index, convert(item, dataset_class, depth + 1))
    return result


cdef object converted_parts(value, Conversion convert, dataset_class, int depth):
    # For all but numbers, text and lists.
    if depth > MAX_NESTING:
        raise InvalidArgumentError(f"an element may be nested at most {<int>MAX_NESTING} deep")
    depth += 1
    if cnp.PyArray_CheckExact(value):
        if cnp.PyArray_ISNUMBER(value) or (<cnp.ndarray>value).descr.kind not in b"OSUT":
            return value
        return converted_items(value, convert, dataset_class, depth)
    if type(value) is tuple:
        return tuple([convert(part, dataset_class, depth) for part in <tuple>value])
    if type(value) is dict:
        return {key: convert(part, dataset_class, depth) for key, part in (<dict>value).items()}
    if isinstance(value, dict):
        parts = value.values()
    elif isinstance(value, tuple) and is_tuple(value):
        parts = value
    else:
        return value
    return with_children(value, [convert(part, dataset_class, depth) for part in parts])


cdef object for_program(value, dataset_class, int depth):
    # A number of Python's comes from a stage such as `range`, which in tf.data gives 64 bits.
    cdef int overflow = 0
    cdef int64_t integer
    cdef double number
    if type(value) is bytes:
        return as_text(value)
    if type(value) is TEXT or is_numeric(value):
        return value
    if type(value) is tuple:
        return converted_parts(value, for_program, dataset_class, depth)
    if type(value) is int:
        integer = PyLong_AsLongLongAndOverflow(value, &overflow)
        return value if overflow else PyArray_Scalar(&integer, INT64_DTYPE, NULL)
    if type(value) is float:
        number = value
        return PyArray_Scalar(&number, FLOAT64_DTYPE, NULL)
    if type(value) is bool:
        return NUMPY_BOOL(value)
    if isinstance(value, bytes):
        return as_text(bytes_of(span_of(<bytes>value)))
    if isinstance(value, str):
        return as_text(encoded(value))
    if cnp.PyArray_CheckExact(value):
        if cnp.PyArray_NDIM(value) == 0 and depth <= MAX_NESTING:
            return for_program(value[()], dataset_class, depth + 1)
    elif cnp.PyArray_IsAnyScalar(value):
        return value
    elif type(value) is list and depth <= MAX_NESTING:
        return [for_program(item, dataset_class, depth + 1) for item in <list>value]
    elif dataset_class is not None and isinstance(value, DatasetBase):  # a window
        return value if type(value) is dataset_class else dataset_class._from_stage(value._stage)
    return converted_parts(value, for_program, dataset_class, depth)


cdef object for_stages(value, unused, int depth):
    cdef int32_t integer
    cdef float number
    if isinstance(value, bytes):
        return value if type(value) is bytes else bytes_of(span_of(<bytes>value))
    if is_numeric(value):
        return value
    if type(value) is tuple:
        return converted_parts(value, for_stages, None, depth)
    if isinstance(value, str):
        return encoded(value)
    if type(value) is int and INT32_MIN <= value <= INT32_MAX:
        integer = value
        return PyArray_Scalar(&integer, INT32_DTYPE, NULL)
    if type(value) is float and -1e38 < <double>value < 1e38:
        number = <float><double>value
        return PyArray_Scalar(&number, FLOAT32_DTYPE, NULL)
    if isinstance(value, (list, range)) or cnp.PyArray_IsPythonNumber(value):
        return value if isinstance(value, NUMPY_SCALAR) else for_stages(tensor(value), None, depth)
    if cnp.PyArray_CheckExact(value) and cnp.PyArray_NDIM(value) == 0:
        return converted_parts(value, for_stages, None, depth)[()]
    return converted_parts(value, for_stages, None, depth)


def handed_out(value, dataset_class=None):
    """The value with Text for its text, and NumPy's scalars for its single numbers."""
    return for_program(value, dataset_class, 0)


def handed_in(value):
    """The value with `bytes` for its text, and tensors for its lists and Python's numbers."""
    return for_stages(value, None, 0)


@cython.final
cdef class Iterator:
    """One pass over a `tf.data.Dataset`, with the methods of `cachecore.data.Iterator`.

    Parameters
    ----------
    iterator : cachecore.data.Iterator
        Gives the elements as the stages hold them.
    dataset_class : type
        The class of a window among them.
    """

    cdef object iterator
    cdef object dataset_class

    def __cinit__(self, iterator, dataset_class):
        self.iterator, self.dataset_class = iterator, dataset_class

    def __iter__(self):
        return self

    def __next__(self):
        return for_program(next(self.iterator), self.dataset_class, 0)

    def get_next(self):
        """The next element, or `OutOfRangeError`."""
        return for_program(self.iterator.get_next(), self.dataset_class, 0)

    def next(self):
        """The same as `next(iterator)`."""
        return next(self)

    def __enter__(self):
        self.iterator.__enter__()
        return self

    def __exit__(self, *details):
        return self.iterator.__exit__(*details)

    def __getattr__(self, name):
        return getattr(self.iterator, name)
