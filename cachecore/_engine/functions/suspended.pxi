# A call that returns a new generator or coroutine has its work still to do. The caller gets a proxy
# for it, which keeps the function's instance pinned until it ends, and resumes it in its own step.

cdef dict live_calls = {}


cdef inline bint is_suspended_call(object result) noexcept:
    # One that somebody else refers to, such as an argument, was only passed on.
    return not pf_likely(
        not (PyGen_CheckExact(result) or PyCoro_CheckExact(result) or PyAsyncGen_CheckExact(result))
        and not is_proxy(result)
    ) and Py_REFCNT(<PyObject*>result) == 1 and not advances_another(result)


cdef inline bint is_proxy(object result) noexcept:
    # They all inherit this slot. `isinstance` would walk the bases of every call's result.
    return type_of(<PyObject*>result).tp_repr == (<PyTypeObject*>Proxy).tp_repr


cdef bint advances_another(object result) noexcept:
    # As what `anext` returns does.
    return is_proxy(result) and (<Proxy>result).target is not (<Proxy>result).call.body


cdef object proxy_for(object body, object step, FunctionLibraryRuntime lib, void** pin):
    # It takes over the pin, if there is one. `step` is new, or None.
    cdef SuspendedCall call = SuspendedCall.__new__(SuspendedCall)
    if is_proxy(body):  # From a call that this one made.
        kind, call.prefix = type(body), (<Proxy>body).call.prefix
    elif PyAsyncGen_CheckExact(body):
        kind, call.prefix = AsyncGeneratorProxy, "ag"
    elif PyCoro_CheckExact(body):
        kind, call.prefix = CoroutineProxy, "cr"
    elif body.gi_code.co_flags & CO_ITERABLE_COROUTINE:
        kind, call.prefix = AwaitableGeneratorProxy, "gi"
    else:
        kind, call.prefix = GeneratorProxy, "gi"
    call.body, call.step, call.lib = body, step, lib
    call.pin, pin[0] = pin[0], NULL
    call.thread, call.generation = PyThread_get_thread_ident(), pf_generation
    remember(live_calls, id(call), call)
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
    # Where it was made, or resumed last.
    cdef unsigned long thread
    cdef uint32_t generation
    cdef object __weakref__

    def __del__(self):
        if self.body is not None:
            self.end()

    cdef bint delays_disposal(self) except -1:
        # Of an instance or a resource of this process.
        with cython.critical_section(self):
            step = self.step
        return self.generation == pf_generation and (
            pf_load(&self.pin) != NULL or step is not None and step.container.stats().entries > 0
        )

    cdef int end(self) except -1:
        try:
            # Only an event loop can close an async generator.
            if self.prefix != "ag" and self.ask("suspended"):
                self.resume(self.body.close, ())
        finally:
            self.finish()
        return 0

    cdef object ask(self, str attribute):
        return getattr(self.body, f"{self.prefix}_{attribute}")

    cdef object resume(self, object method, tuple args):
        with cython.critical_section(self):
            step = self.step
            self.thread, self.generation = PyThread_get_thread_ident(), pf_generation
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
    cdef object source  # The proxy of the async generator that its target advances, or None.
    cdef object __weakref__

    def __cinit__(self, target, SuspendedCall call not None, source=None):
        self.target, self.call, self.source = target, call, source

    @property
    def __class__(self):
        return type(self.target)

    def __getattr__(self, name):
        return getattr(self.target, name)

    def __setattr__(self, name, value):
        setattr(self.target, name, value)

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
        return GeneratorProxy(self.target.__await__(), self.call, self.source)


@cython.internal
cdef class AsyncGeneratorProxy(Proxy):
    # An event loop closes the async generators that are dropped or left over. It is told of the
    # proxy in place of the target, so that their clean-up runs in the step, and before disposal.
    cdef bint has_begun
    cdef object finalizer  # The loop's hook, or None.

    def __del__(self):
        if self.finalizer is not None and self.target.ag_frame is not None:
            self.finalizer(self)

    cdef object advance(self, object method, tuple args):
        awaitable = method(*args) if self.has_begun else self.begin(method, args)
        return CoroutineProxy(awaitable, self.call, self)

    cdef object begin(self, object method, tuple args):
        # An async generator takes the thread's hooks when the first of its methods is called.
        on_first_use, finalizer = sys.get_asyncgen_hooks()
        sys.set_asyncgen_hooks(None, None if finalizer is None else _leave_to_proxy)
        try:
            awaitable = method(*args)
        finally:
            sys.set_asyncgen_hooks(on_first_use, finalizer)
        self.has_begun, self.finalizer = True, finalizer
        if on_first_use is not None:
            on_first_use(self)
        return awaitable

    def __aiter__(self):
        return self

    def __anext__(self):
        return self.advance(self.target.__anext__, ())

    def asend(self, value, /):
        return self.advance(self.target.asend, (value,))

    def athrow(self, *error):
        return self.advance(self.target.athrow, error)

    def aclose(self):
        return self.advance(self.target.aclose, ())


def _leave_to_proxy(_async_generator):
    pass
