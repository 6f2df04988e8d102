# Calling a user's function. Each call is a step, which closing the iterator cancels.


@cython.internal
cdef class Call:
    """A user's function, bound to a scope. Any thread may call it."""

    cdef Scope scope
    cdef object function
    cdef object bound

    def __cinit__(self, function, Scope scope):
        self.scope = scope
        if function is None:  # for a subclass with a `transform` of its own
            return
        if not isinstance(function, CapturedFunction):
            function = CapturedFunction(function)
        self.function = function
        self.bound = function._bind(scope.context, scope.cancellation)

    @cython.final
    cdef inline object run(self, PyObject** args, size_t count, bint may_end):
        if self.scope.stopped:
            raise Stopped
        # Entering a `try` costs a good part of a call, so only a failure does.
        cdef PyObject* result = PyObject_Vectorcall(self.bound, args, count, NULL)
        return result_of(result) if result != NULL else after_failure(may_end)

    @cython.final
    cdef inline object on_element(self, element, bint may_end=False):
        # With `may_end`, here and below, an OutOfRangeError gives END.
        cdef PyObject* args[2]
        if type(element) is tuple:
            return self.run(tuple_items(element), len(<tuple>element), may_end)
        args[1] = <PyObject*>element
        return self.run(&args[1], 1 | PY_VECTORCALL_ARGUMENTS_OFFSET, may_end)

    @cython.final
    cdef object on_pair(self, first, second, bint may_end=False):
        cdef PyObject* args[3]
        args[1] = <PyObject*>first
        args[2] = <PyObject*>second
        return self.run(&args[1], 2 | PY_VECTORCALL_ARGUMENTS_OFFSET, may_end)

    cdef object transform(self, element):
        # One step of a map.
        return self.on_element(element, True)


cdef object after_failure(bint may_end):
    try:
        result_of(NULL)
    except StopIteration as error:
        raise RuntimeError("a function of the pipeline raised StopIteration") from error
    except OutOfRangeError:
        if not may_end:
            raise
    return END


@cython.final
@cython.internal
cdef class RandomCall(Call):
    cdef object transform(self, element):
        return self.on_element(with_generator(element), True)


cdef Call new_map_call(StageBase stage, Scope scope):
    if (<StageBase>stage.inputs[0]).reader_class is SeedingReader:
        return RandomCall(stage.keyword("function"), scope)
    return Call(stage.keyword("function"), scope)
