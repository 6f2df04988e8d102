# A call that returns a new generator or coroutine has its work still to do. The caller gets a proxy
# for it, which keeps the function's instance pinned until it ends, and resumes it in its own step.


cdef inline bint is_suspended_call(object result) noexcept:
    # One that somebody else refers to, such as an argument, was only passed on.
    return not pf_likely(
        not (PyGen_CheckExact(result) or PyCoro_CheckExact(result) or PyAsyncGen_CheckExact(result))
    ) and Py_REFCNT(<PyObject*>result) == 1


cdef object proxy_for(object body, object step, FunctionLibraryRuntime lib, void** pin):
    # It takes over the pin, if there is one. `step` is new, or None.
    cdef SuspendedCall call = SuspendedCall.__new__(SuspendedCall)
    if PyAsyncGen_CheckExact(body):
        kind, call.prefix = AsyncGeneratorProxy, "ag"
    elif PyCoro_CheckExact(body):
        kind, call.prefix = CoroutineProxy, "cr"
    elif inspect.isawaitable(body):
        kind, call.prefix = AwaitableGeneratorProxy, "gi"
    else:
        kind, call.prefix = GeneratorProxy, "gi"
    call.body, call.step, call.lib = body, step, lib
    call.pin, pin[0] = pin[0], NULL
    if step is not None:
        link_manager(step.cancellation_manager, step._scope)
    return kind(body, call)


@cython.final
@cython.internal
cdef class SuspendedCall:
    cdef object body  # The generator or coroutine.
    cdef str prefix   # Of its attributes, such as `gi_frame`.
    cdef object step  # None if it has none, or has ended.
    cdef FunctionLibraryRuntime lib
    cdef void* pin    # Atomic.

    def __del__(self):
        if self.body is None:
            return
        try:
            # Only an event loop can close an async generator.
            if not PyAsyncGen_CheckExact(self.body) and self.ask("suspended"):
                self.resume(self.body.close, ())
        finally:
            self.finish()

    cdef object ask(self, str attribute):
        return getattr(self.body, f"{self.prefix}_{attribute}")

    cdef object resume(self, object method, tuple args):
        with cython.critical_section(self):
            step = self.step
        try:
            return method(*args) if step is None else resume_in_step(method, args, step)
        except BaseException:
            self.finish_if_ended()
            raise

    cdef int finish_if_ended(self) except -1:
        return self.finish() if self.ask("frame") is None else 0

    cdef int finish(self) except -1:
        cdef void* pin = pf_exchange(&self.pin, NULL)
        with cython.critical_section(self):
            step, self.step = self.step, None
        try:
            if step is not None:
                finish_step(step)
        finally:
            if pin != NULL:
                self.lib.unpin(pin)
        return 0


@cython.internal
cdef class Proxy:
    # `isinstance` and `inspect` take it for its target.
    cdef object target
    cdef SuspendedCall call
    cdef object __weakref__

    def __cinit__(self, target, SuspendedCall call not None):
        self.target, self.call = target, call

    @property
    def __class__(self):
        return type(self.target)

    def __getattr__(self, name):
        return getattr(self.target, name)

    def __repr__(self):
        return repr(self.target)


@cython.internal
cdef class ResumableProxy(Proxy):
    def send(self, value, /):
        return self.call.resume(self.target.send, (value,))

    def throw(self, *error):
        return self.call.resume(self.target.throw, error)

    def close(self):
        result = self.call.resume(self.target.close, ())
        self.call.finish_if_ended()
        return result


@cython.internal
cdef class GeneratorProxy(ResumableProxy):
    def __iter__(self):
        return self

    def __next__(self):
        return self.call.resume(self.target.__next__, ())


@cython.internal
cdef class AwaitableGeneratorProxy(GeneratorProxy):
    # For what `types.coroutine` makes.
    def __await__(self):
        return self


@cython.internal
cdef class CoroutineProxy(ResumableProxy):
    def __await__(self):
        return GeneratorProxy(self.target.__await__(), self.call)


@cython.internal
cdef class AsyncGeneratorProxy(Proxy):
    def __aiter__(self):
        return self

    def __anext__(self):
        return CoroutineProxy(self.target.__anext__(), self.call)

    def asend(self, value, /):
        return CoroutineProxy(self.target.asend(value), self.call)

    def athrow(self, *error):
        return CoroutineProxy(self.target.athrow(*error), self.call)

    def aclose(self):
        return CoroutineProxy(self.target.aclose(), self.call)
