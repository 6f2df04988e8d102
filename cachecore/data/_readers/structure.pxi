# Nested elements. Tuples, named tuples and dicts are structure; everything else is a leaf.

cdef enum:
    MAX_NESTING = 100


cdef inline bint is_scalar(value) noexcept:
    cdef type kind = type(value)
    return kind is int or kind is float or kind is str or kind is bytes or kind is bool


cpdef bint is_tuple(value) except -1:
    return type(value) is tuple or (isinstance(value, tuple) and hasattr(value, "_make"))


cpdef rebuild(template, list children):
    """A tuple or dict of the template's type and keys that holds the children."""
    if type(template) is tuple:
        return tuple(children)
    if isinstance(template, tuple):
        return template._make(children)
    result = {} if type(template) is dict else copy.copy(template)
    for key, child in zip(template, children):
        result[key] = child
    return result


cdef int check_nesting(int depth) except -1:
    if depth > MAX_NESTING:
        raise InvalidArgumentError(f"an element may be nested at most {<int>MAX_NESTING} deep")
    return 0


@cython.internal
cdef class Visitor:
    """Makes a structure like the one it walks, with what `visit` gives for each leaf."""

    cdef object visit(self, leaf, int depth):
        return leaf

    @cython.final
    cdef object walk(self, value, int depth):
        check_nesting(depth)
        if is_tuple(value):
            return rebuild(value, [self.walk(child, depth + 1) for child in value])
        if isinstance(value, dict):
            return rebuild(value, [self.walk(child, depth + 1) for child in value.values()])
        return self.visit(value, depth)


@cython.final
@cython.internal
cdef class Applier(Visitor):
    cdef object function

    cdef object visit(self, leaf, int depth):
        return self.function(leaf)


def map_leaves(function, structure):
    cdef Applier applier = Applier()
    applier.function = function
    return applier.walk(structure, 0)


@cython.final
@cython.internal
cdef class Copier(Visitor):
    cdef object visit(self, leaf, int depth):
        if cnp.PyArray_Check(leaf):
            leaf = leaf.copy("K")
            if cnp.PyArray_TYPE(leaf) == cnp.NPY_OBJECT:
                items = np.asarray(leaf).ravel("K")  # a view, since the copy has no gaps
                for index, item in enumerate(items.tolist()):
                    if not is_scalar(item):
                        items[index] = self.walk(item, depth + 1)
            return leaf
        if type(leaf) is list:
            return [item if is_scalar(item) else self.walk(item, depth + 1) for item in <list>leaf]
        if type(leaf) is bytearray or type(leaf) is set or type(leaf) is NUMPY_RECORD:
            return leaf.copy()
        return leaf


cdef object NUMPY_RECORD = np.void  # a row of a structured array, and a view of it
cdef Copier COPIER = Copier()


cpdef snapshot(value):
    """The value with its arrays and built-in containers copied, so that writes don't reach it."""
    return value if is_scalar(value) else COPIER.walk(value, 0)


cdef bint same_node(first, other) except -1:
    if is_tuple(first):
        return type(other) is type(first) and len(other) == len(first)
    if isinstance(first, dict):
        return isinstance(other, dict) and other.keys() == first.keys()
    return is_scalar(other) or not (is_tuple(other) or isinstance(other, dict))


cdef str describe_node(value):
    if is_tuple(value):
        return f"a {type(value).__name__} of {len(value)}"
    if isinstance(value, dict):
        return f"a dict with keys {list(value)}"
    return "a single value"


cdef object merge(list rows, join, tuple path):
    # One structure from many alike, with `join(leaves, path)` in the place of each leaf.
    cdef Py_ssize_t index
    first = rows[0]
    for index in range(1, len(rows)):
        if not same_node(first, rows[index]):
            place = "".join([f"[{key!r}]" for key in path])
            raise InvalidArgumentError(
                f"cannot batch: element {index}{place} is {describe_node(rows[index])}, "
                f"but element 0{place} is {describe_node(first)}"
            )
    if is_tuple(first):
        keys = range(len(first))
    elif isinstance(first, dict):
        keys = first
    else:
        return join(rows, path)
    return rebuild(first, [merge([row[key] for row in rows], join, (*path, key)) for key in keys])
