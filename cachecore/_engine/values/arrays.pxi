# Copies of NumPy arrays that keep their class and attributes.


cdef bint is_array(object value) except -1:
    # A structured scalar is a view of its array. The masked constant can't change.
    if not numpy_in_use():
        return False
    if np_is_array(value):
        return np_is_plain_array(value) or value is not numpy.ma.masked
    return np_is_scalar(value) and isinstance(value, numpy.void)


cdef bint is_object_array(object value) except -1:
    return numpy_in_use() and np_is_plain_array(value) and value.dtype == object


cdef bint is_uncopyable_array(object value) except -1:
    # We can't copy objects in fields or under a mask, nor one row of a masked array.
    if not is_array(value) or is_object_array(value):
        return False
    return (value.dtype.hasobject and value.dtype.kind != "T") or (
        not np_is_plain_array(value) and isinstance(value, numpy.ma.mvoid)
    )


cdef object array_copy(object array):
    if np_is_plain_array(array):
        return np_copy(array)
    twin = array.copy(order="K")
    # NumPy shares this little array between copies, and writes into it to set `fill_value`.
    if np_is_array(getattr(twin, "_fill_value", None)):
        twin._fill_value = twin._fill_value.copy()
    return with_attributes_of(array, twin)


cdef object with_attributes_of(object array, object twin):
    # NumPy passes on only those that the class's __array_finalize__ knows of.
    cdef dict passed_on
    if np_is_array(array) and not np_is_plain_array(array):
        passed_on = attributes_of(twin)
        for name, attribute in attributes_of(array).items():
            if name not in passed_on:
                set_attribute(twin, name, attribute)
    return twin


cdef int set_attribute(object value, object name, object attribute) except -1:
    # Past the class's __setattr__ and its properties.
    for base in type(value).__mro__:
        if type(vars(base).get(name)) is types.MemberDescriptorType:
            vars(base)[name].__set__(value, attribute)
            return 0
    (<dict>PyObject_GenericGetDict(value, NULL))[name] = attribute
    return 0


cdef object frozen_copy(object array):
    # Always a copy: the function may have returned its argument, a view of it, or a global.
    if not np_is_array(array):
        return frozen_copy(numpy.asarray(array))[()]
    if type(array) is numpy.memmap and array.mode == "r":
        return array
    if np_is_plain_array(array) and np_is_contiguous(array):
        if not np_owns_data(array) and is_mapped(array):
            return frozen_view(array)
    elif np_is_plain_array(array):
        compact = frozen_without_repeats(array)
        if compact is not None:
            return compact
    owner = array_copy(array)
    parts = [owner.base, owner]
    if not np_is_plain_array(owner) and isinstance(owner, numpy.ma.MaskedArray):
        owner._mask = numpy.ma.getmaskarray(owner)  # Else a caller could add one.
        parts += [owner._mask.base, owner._mask]
    for part in parts:
        if np_is_array(part):
            part.setflags(write=False)
    # Unlike the owner, a view refuses to be made writable again.
    return with_attributes_of(array, owner.view())


cdef object frozen_without_repeats(object array):
    # For a broadcast or sliding windows, whose plain copy could be vastly larger. Otherwise None.
    cdef Py_ssize_t below, span = np_span(array, &below)
    once = array[tuple([slice(None if stride else 1) for stride in array.strides])]
    if once.size < array.size:
        return numpy.broadcast_to(frozen_copy(once), array.shape)
    if span >= np_nbytes(array) or array.dtype.hasobject:
        return None
    memory = <object>(np_data(array) - below)[:span]
    return numpy.ndarray(array.shape, array.dtype, memory, below, array.strides)
