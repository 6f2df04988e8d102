# Nested elements. Tuples, named tuples and dicts are structure; everything else is a leaf.

cdef enum:
    MAX_NESTING = 100


cdef inline bint is_scalar(value) noexcept:
    cdef type kind = type(value)
    return kind is int or kind is float or kind is str or kind is bytes or kind is bool


cpdef bint is_tuple(value) except -1:
    return type(value) is tuple or (isinstance(value, tuple) and hasattr(value, "_make"))


cpdef with_children(template, list children):
    """A tuple or dict of the template's type and keys that holds the children."""
    if type(template) is tuple:
        return tuple(children)
    if isinstance(template, tuple):
        if type(template).__dictoffset__:
            return rebuild_subclass(template, children)
        return tuple.__new__(type(template), children)
    if type(template) is dict:
        result = {}
    elif type(template) is defaultdict or (type(template) is OrderedDict and not vars(template)):
        result = template.copy()
    else:
        return rebuild_subclass(template, children)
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
            return with_children(value, [self.walk(child, depth + 1) for child in value])
        if isinstance(value, dict):
            return with_children(value, [self.walk(child, depth + 1) for child in value.values()])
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


cdef str describe_node(value):
    if is_tuple(value):
        return f"a {type(value).__name__} of {len(value)}"
    if isinstance(value, dict):
        return f"a dict with keys {list(value)}"
    return "a single value"
