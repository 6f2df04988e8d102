# A memoized method with its instance. Python's own bound method won't do: it could only name one
# cache for good, and a deep copy of it would lead the copy of the instance to the original's.


@cython.final
@cython.freelist(8)
@cython.trashcan(True)
cdef class MemoizedMethod:
    cdef Vectorcall vectorcall
    cdef readonly Memoized __func__
    cdef readonly object __self__
    cdef object __weakref__

    def __init__(self, Memoized function not None, instance):
        # As weakref.WeakMethod calls it.
        if self.__func__ is not None:
            raise opened_twice()
        self.__func__, self.__self__ = function, instance
        self.vectorcall = <Vectorcall>call_bound

    cdef Memoized cache(self):
        if self.__func__ is None:
            raise not_open(UNOPENED)
        return self.__func__.cache_for(self.__self__)

    def __call__(self, *args, **kwargs):
        return self.cache()(self.__self__, *args, **kwargs)

    def __getattribute__(self, name):
        if name == "__class__":
            return types.MethodType  # For `inspect`.
        if name == "__doc__" or name == "__module__":
            return getattr(self.__func__, name)
        return PyObject_GenericGetAttr(self, name)

    def __getattr__(self, name):
        return getattr(self.cache() if name in INSTANCE_METHODS else self.__func__, name)

    def __dir__(self):
        return [*dir(self.__func__), "__func__", "__self__"]

    @property
    def invalidate(self):
        return PyMethod_New(self.cache().invalidate, self.__self__)

    @property
    def explain(self):
        return PyMethod_New(self.cache().explain, self.__self__)

    @property
    def invalidate_where(self):
        if self.cache() is not self.__func__:
            return self.cache().invalidate_where
        return functools.partial(self.__func__.invalidate_where, self=self.__self__)

    def __eq__(self, other):
        if type(other) is not MemoizedMethod:
            return NotImplemented
        return self.__func__ is other.__func__ and self.__self__ is other.__self__

    def __hash__(self):
        return hash((id(self.__func__), id(self.__self__)))

    def __repr__(self):
        return repr(PyMethod_New(self.__func__, self.__self__))

    def __reduce__(self):
        return getattr, (self.__self__, self.__func__.__name__)

    def __copy__(self):
        return self

    def __deepcopy__(self, memo):
        return bind(self.__func__, copy.deepcopy(self.__self__, memo))


cdef frozenset INSTANCE_METHODS = frozenset(
    ("stats", "cache_info", "cache_clear", "cache_parameters", "resize")
)


cdef inline MemoizedMethod bind(Memoized function, object instance):
    cdef MemoizedMethod bound = MemoizedMethod.__new__(MemoizedMethod)
    bound.__func__, bound.__self__ = function, instance
    bound.vectorcall = <Vectorcall>call_bound
    return bound


cdef object call_bound(MemoizedMethod self, PyObject** args, size_t count, PyObject* keywords):
    cdef PyObject* callee = <PyObject*>self.__func__
    cdef PyObject* lent
    if not (PY_FREE_THREADED and self.__func__.is_method):  # That one borrows the cache.
        cache = self.__func__.cache_for(self.__self__)
        callee = <PyObject*>cache
    if not count & PY_VECTORCALL_ARGUMENTS_OFFSET:
        bound = PyMethod_New(<object>callee, self.__self__)
        return PyObject_Vectorcall(bound, args, count, keywords)
    # The caller lends us the slot before the arguments.
    lent, args[-1] = args[-1], <PyObject*>self.__self__
    try:
        return (<Memoized>callee).vectorcall(
            <object>callee, args - 1, PyVectorcall_NARGS(count) + 1, keywords
        )
    finally:
        args[-1] = lent


cdef MemoizedMethod method_sample = MemoizedMethod.__new__(MemoizedMethod)
py_enable_vectorcall(method_sample, &method_sample.vectorcall, 0)
