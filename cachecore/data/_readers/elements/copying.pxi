# Copies of elements, so that writing to one changes no other. Tuples, lists, dicts and plain arrays
# take a quick path. The rest goes to the engine's `writable_copy` and the libraries' rules, but for
# a few kinds of array and view that those would leave shared.

cdef enum:
    # Walking as a tree repeats what is shared, and never gets out of a cycle.
    MAX_TREE_DEPTH = 16


cdef type NUMPY_SCALAR = np.generic
cdef type NUMPY_RECORD = np.void  # a row of a structured array, and a view of it
cdef object MASKED = np.ma.masked


class _TooDeep(Exception):
    """The value is left to `writable_copy`, which takes any depth and keeps its shape."""


cpdef snapshot(value):
    """A copy that writes to the value don't reach. Objects of unknown classes stay shared."""
    try:
        return copy_tree(value, 0)
    except _TooDeep:
        pass
    return writable_copy(value)


cdef inline bint is_numpy_scalar(value) noexcept:
    return PyObject_TypeCheck(value, <PyTypeObject*>NUMPY_SCALAR) and not PyObject_TypeCheck(
        value, <PyTypeObject*>NUMPY_RECORD
    )


cdef inline bint is_flat_array(value) noexcept:
    # A plain array that refers to no object.
    return cnp.PyArray_CheckExact(value) and not holds_references((<cnp.ndarray>value).descr)


cdef object copy_tree(value, int depth):
    # An array that occurs twice is copied twice, so that a function may write to one of the two.
    if is_scalar(value) or value is None:
        return value
    if is_flat_array(value):
        return cnp.PyArray_NewCopy(value, cnp.NPY_KEEPORDER)
    if is_numpy_scalar(value):
        return value
    if depth > MAX_TREE_DEPTH:
        raise _TooDeep
    depth += 1
    if type(value) is tuple:
        return tuple([copy_tree(item, depth) for item in <tuple>value])
    if type(value) is list:
        return [item if is_scalar(item) else copy_tree(item, depth) for item in <list>value]
    if type(value) is dict:
        return {key: copy_tree(item, depth) for key, item in (<dict>value).items()}
    if cnp.PyArray_CheckExact(value):
        value = cnp.PyArray_NewCopy(value, cnp.NPY_KEEPORDER)
        return value if holds_only_scalars(value) else copy_objects_within(value, depth)
    return copy_other(value, depth)


cdef bint holds_only_scalars(cnp.ndarray dense) noexcept:
    # For a new array, which has no gaps between its items. Text is the usual case.
    cdef PyObject** items = <PyObject**>cnp.PyArray_DATA(dense)
    cdef Py_ssize_t index
    if cnp.PyArray_TYPE(dense) != cnp.NPY_OBJECT:
        return False
    for index in range(cnp.PyArray_SIZE(dense)):
        if items[index] != NULL and not is_scalar(<object>items[index]):
            return False
    return True


cdef inline object rules_of(value):
    # A look into the registry's table, as the engine takes, costs a fraction of the call.
    rules = (<dict>_rules_by_type_id).get(<size_t>Py_TYPE(value))
    return rules_for(type(value)) if rules is None else rules


cdef object copy_other(value, int depth):
    rules = rules_of(value)
    # Arrow's and JAX's arrays can't be written to, but may look into a buffer that is reused.
    copier = rules.copy or rules.unshare
    if copier is not None:
        return copier(value)
    if isinstance(value, dict):
        return with_children(value, [copy_tree(item, depth) for item in value.values()])
    if is_tuple(value):
        return with_children(value, [copy_tree(item, depth) for item in value])
    if cnp.PyArray_Check(value):
        value = masked_row_copy(value) if type(value) is np.ma.mvoid else writable_copy(value)
        return copy_objects_within(value, depth)
    if PyObject_TypeCheck(value, <PyTypeObject*>NUMPY_RECORD):
        return copy_tree(np.asarray(value), depth)[()] if value.dtype.hasobject else value.copy()
    if type(value) is memoryview:
        return value if type(value.obj) is bytes else view_of_copy(value)
    return writable_copy(value)


cdef object masked_row_copy(row):
    # Its own `copy` shares the mask.
    data, mask, fill = [np.array(part) for part in (row.data, row.mask, row.fill_value)]
    return np.ma.mvoid(data, mask, fill_value=fill, hardmask=row.hardmask)


cdef object view_of_copy(view):
    try:
        twin = memoryview(bytearray(view)).cast(view.format, view.shape)
    except (TypeError, ValueError):  # `cast` takes no empty shape, and only native formats.
        twin = memoryview(np.array(view))
    return twin.toreadonly() if view.readonly else twin


cdef object copy_objects_within(new_array, int depth):
    array = np.asarray(new_array)
    if cnp.PyArray_TYPE(array) == cnp.NPY_OBJECT:
        items = array.flatten()
        for index, item in enumerate(items.tolist()):
            if not is_scalar(item):
                items[index] = copy_tree(item, depth)
        array[...] = items.reshape(array.shape)
    elif array.dtype.hasobject:
        for name in array.dtype.names or ():
            copy_objects_within(array[name], depth)
    return new_array


cdef bint is_unshared(PyObject* value, int depth) except -1:
    # Whether the caller's one reference is the only way to all that could change in the value.
    cdef Py_ssize_t index = 0
    cdef PyObject* item
    if is_scalar(<object>value) or value == <PyObject*>None or is_numpy_scalar(<object>value):
        return True
    if reference_count(value) != 1 or depth > MAX_TREE_DEPTH:
        return False
    if type(<object>value) is tuple or type(<object>value) is list:
        for index in range(len(<object>value)):
            if not is_unshared(tuple_items(<object>value)[index], depth + 1):
                return False
        return True
    if type(<object>value) is dict:
        while PyDict_Next(<object>value, &index, NULL, &item):
            if not is_unshared(item, depth + 1):
                return False
        return True
    if not is_flat_array(<object>value):
        return False
    item = cnp.PyArray_BASE(<cnp.ndarray>value)
    if item != NULL and type(<object>item) is PooledBuffer:
        return reference_count(item) == 1
    if item != NULL:
        return cnp.PyArray_CheckExact(<object>item) and is_unshared(item, depth + 1)
    return cnp.PyArray_CHKFLAGS(<cnp.ndarray>value, cnp.NPY_ARRAY_OWNDATA)
