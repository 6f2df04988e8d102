# Elements that their maker may write to again, as a function does that fills one buffer. A reader
# that holds elements while more are made takes copies of what is not its alone.

cdef enum:
    DLPACK_CPU = 1


cdef object kept_copy(value):
    # A snapshot, but for arrays that can't be written to, which may be larger than memory.
    try:
        return kept_tree(value, 0)
    except _TooDeep:
        pass
    return snapshot(value)


cdef object kept_tree(value, int depth):
    if is_scalar(value):
        return value
    if cnp.PyArray_Check(value):
        if type(value) is NUMPY_MEMMAP or not cnp.PyArray_ISWRITEABLE(value):
            return value
    elif depth > MAX_TREE_DEPTH:
        raise _TooDeep
    elif type(value) is dict:
        return {key: kept_tree(item, depth + 1) for key, item in (<dict>value).items()}
    elif type(value) is list or is_tuple(value):
        items = [kept_tree(item, depth + 1) for item in value]
        return items if type(value) is list else rebuild(value, items)
    return snapshot(value)


cdef object secured(PyObject* pointer, int depth):
    # The value, of which the caller has one reference, with copies of all that others can reach.
    cdef Py_ssize_t index = 0
    cdef PyObject* key
    cdef PyObject* item
    if is_unshared(pointer, depth):
        return <object>pointer
    if reference_count(pointer) != 1 or depth > MAX_TREE_DEPTH:
        return kept_copy(<object>pointer)
    value = <object>pointer
    if is_tuple(value) or type(value) is list:
        items = [secured(tuple_items(value)[index], depth + 1) for index in range(len(value))]
        return items if type(value) is list else rebuild(value, items)
    if type(value) is dict:
        result = {}
        while PyDict_Next(value, &index, &key, &item):
            result[<object>key] = secured(item, depth + 1)
        return result
    rules = rules_of(value)
    is_of_library = (rules.copy or rules.unshare) is not None and not cnp.PyArray_Check(value)
    return value if is_of_library and not may_be_view(value) else kept_copy(value)


cdef bint may_be_view(value) except -1:
    # A new tensor may look into a NumPy array. One in pinned memory or on a device is left there.
    try:
        return value.__dlpack_device__()[0] == DLPACK_CPU
    except Exception:
        return False


def secured_item(list box not None):
    """The one item of a list that has the only reference to it, safe from its maker's writes."""
    return secured(tuple_items(box)[0], 0) if len(box) == 1 else None


@cython.final
@cython.internal
cdef class SecuringReader(Reader):
    """A state does not show it."""

    cdef bint copies
    cdef tuple last  # early in the pass, the last element and its fingerprint, if that may change

    cdef object pull(self):
        cdef bint failed = True
        element = self.input.next()
        if element is END or is_unshared(<PyObject*>element, 0):
            return element
        try:
            result = secured(<PyObject*>element, 0) if self.copies else element
            if self.position < FIRST_CHECKED or self.last is not None:
                self.check_objects(result)
            failed = False
        finally:
            if failed:
                self.put_back_if_interrupted(element)
        return result

    cdef int check_objects(self, element) except -1:
        # An object that can't be copied is reused from the start, if at all.
        if self.last is not None and shares_objects(self.last[0], element, 0):
            if fingerprint(self.last[0]) != self.last[1]:
                raise as_spoiling_all(FailedPreconditionError(
                    f"{self.stage.label} gives one object again and again, and changes it while a "
                    "later stage holds it: make a new one, or see register_type(copy=...)"
                ))
        is_watched = self.position < FIRST_CHECKED and shares_objects(element, element, 0)
        self.last = (element, fingerprint(element)) if is_watched else None
        return 0

    cdef Saved save(self, bint brief):
        return self.input.save(brief)

    cdef int restore(self, Saved saved, list later) except -1:
        self.input = resume(self.input, saved, later)
        return 0


cdef Reader securing(Reader source):
    # What to read in the place of a reader that has just been opened, to hold its elements.
    if not source.stage.is_lent:
        return source
    cdef SecuringReader reader = source.helper(SecuringReader)
    reader.input, reader.copies = source, type(source) is not GeneratorReader
    return reader
