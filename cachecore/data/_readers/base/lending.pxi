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
        if type(value) is NUMPY_MEMMAP:
            return value
        if not cnp.PyArray_ISWRITEABLE(value):
            base = <object>(cnp.PyArray_BASE(<cnp.ndarray>value) or <PyObject*>None)
            return value if base is None or type(base) is bytes else detached(value, snapshot)
    elif depth > MAX_TREE_DEPTH:
        raise _TooDeep
    elif type(value) is dict:
        return {key: kept_tree(item, depth + 1) for key, item in (<dict>value).items()}
    elif type(value) is list or is_tuple(value):
        items = [kept_tree(item, depth + 1) for item in value]
        return items if type(value) is list else with_children(value, items)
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
        return items if type(value) is list else with_children(value, items)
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
    cdef dict watched  # early in the pass, the objects in the last element that were not copied

    cdef object pull(self):
        cdef bint failed = True
        cdef dict before = None
        if self.watched:
            before = {key: fingerprint(each) for key, each in self.watched.items()}
        element = self.input.next()
        if element is END or is_unshared(<PyObject*>element, 0):
            self.watched = None
            return element
        try:
            result = secured(<PyObject*>element, 0) if self.copies else element
            if self.position < FIRST_CHECKED or before is not None:
                self.check_objects(result, before or {})
            failed = False
        finally:
            if failed:
                self.put_back_if_interrupted(element)
        return result

    cdef int check_objects(self, element, dict before) except -1:
        # An object that can't be copied is reused from the start, if at all.
        cdef dict objects = {}
        shares_objects(element, element, 0, objects)
        for key, was in before.items():
            if key in objects and fingerprint(objects[key]) != was:
                raise as_ending_pass(FailedPreconditionError(
                    f"{self.stage.label} gives one object again and again, and changes it while a "
                    "later stage holds it: make a new one, or see register_type(copy=...)"
                ))
        self.watched = objects if self.position < FIRST_CHECKED else None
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
