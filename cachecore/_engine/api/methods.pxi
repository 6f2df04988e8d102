# Speeds up calls to a facade class's hot methods.
#
# The interpreter calls a C method directly, but only on an instance of the very class that the
# method belongs to, and a facade is a subclass. So each facade gets the same C function as a method
# of its own. A user's subclass of the facade pays for that with a slower call.
#
# The shortest hits cost less than Cython's unpacking of their arguments, so those methods get a
# *shortcut* in front, which answers a positional hit and passes all else on.

ctypedef object (*FastMethod)(object, PyObject**, Py_ssize_t, PyObject*)

cdef FastMethod full_find_or_create = <FastMethod>py_fast_function(OpSegment.find_or_create)
cdef FastMethod full_lookup = <FastMethod>py_fast_function(TensorHandleCache.lookup)
cdef FastMethod full_get_tensor = <FastMethod>py_fast_function(SessionState.get_tensor)
cdef list method_texts = []  # A method's definition points into these for as long as we are loaded.


cdef object short_find_or_create(OpSegment self, PyObject** args, Py_ssize_t count,
                                 PyObject* keywords):
    cdef PyObject* found
    if pf_likely(count == 3 and keywords == NULL):
        found = try_kernel_hit(self, <object>args[0], <object>args[1], <object>args[2])
        if pf_likely(found != NULL):
            return py_steal(found)
        self.notice_lapses()
        return create_kernel(self.table, <object>args[0], <object>args[1], <object>args[2])
    return full_find_or_create(self, args, count, keywords)


cdef object short_lookup(CacheBase self, PyObject** args, Py_ssize_t count, PyObject* keywords):
    cdef PyObject* found
    if pf_likely(count == 4 and keywords == NULL):
        found = try_constant_hit(
            self.table, <object>args[0], <object>args[1], <object>args[2], <object>args[3]
        )
        if pf_likely(found != NULL):
            return py_steal(found)
    return full_lookup(self, args, count, keywords)


cdef object short_get_tensor(CacheBase self, PyObject** args, Py_ssize_t count, PyObject* keywords):
    cdef PyObject* found
    if pf_likely(count == 1 and keywords == NULL and type_of(args[0]) == &PyUnicode_Type):
        found = try_short_hit(
            self.table, hash_step(0, py_cached_hash(args[0])), 1, args[0], NULL, NULL, NULL
        )
        if pf_likely(found != NULL):
            return py_steal(found)
    return full_get_tensor(self, args, count, keywords)


cdef void* shortcut_for(FastMethod full) noexcept:
    if full == NULL:
        return NULL
    if full == full_find_or_create:
        return <void*>short_find_or_create
    if full == full_lookup:
        return <void*>short_lookup
    return <void*>short_get_tensor if full == full_get_tensor else NULL


def adopt_methods(*names):
    """A class decorator that makes these inherited Cython methods the class's own."""
    return functools.partial(_adopt_methods, names)


def _adopt_methods(names, facade):
    for name in names:
        method = getattr(facade, name)
        if type(method) is not type(adopt_methods):
            raise TypeError(f"{name} is not a method of the core")
        signature = str(inspect.signature(method)).replace("(self", "($self", 1)
        signature = signature.replace("=Ellipsis", "=...")
        text = f"{name}{signature}\n--\n\n{method.__doc__}".encode()
        method_texts.append(text)
        shortcut = shortcut_for(<FastMethod>py_fast_function(method))
        setattr(facade, name, py_new_method(facade, method, text, shortcut))
    return facade
