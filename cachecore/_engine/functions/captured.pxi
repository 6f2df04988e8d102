# The call path of CapturedFunction, and its binding to a runtime.


cdef class IteratorContext:
    cdef readonly FunctionLibraryRuntime lib
    """The FunctionLibraryRuntime that instantiates named functions."""
    cdef readonly object _overlay

    def _attach(self, lib, overlay):
        if not isinstance(lib, FunctionLibraryRuntime):
            raise wrong_type("lib", "a FunctionLibraryRuntime", lib)
        with cython.critical_section(self):
            first = self.lib is None
            if first:
                self._overlay = overlay
                self.lib = lib
        if not first:
            raise opened_twice()


# One reference to an instance, or only the choice of a runtime if the function is a callable.
@cython.final
@cython.internal
cdef class Binding:
    cdef FunctionLibraryRuntime lib
    cdef object handle
    cdef object overlay
    cdef object definition
    cdef void* unreleased

    def __del__(self):
        self.release(False)

    cdef int release(self, bint raising) except -1:
        if pf_exchange(&self.unreleased, NULL) == NULL:
            return 0
        return self.lib.release(self.handle, raising)


cdef class CapturedFunction:
    cdef readonly tuple captured_inputs
    """The tuple of inputs that each call gets after its own arguments."""
    cdef object target  # A callable, or the name of a function.
    cdef dict attrs
    cdef object check_results
    cdef tuple scope
    cdef object make_step
    cdef str state_handle
    cdef bint is_plain    # It is a callable, with no inputs to add and no results to check.
    cdef Binding binding  # Set once.
    cdef uint8_t status   # Atomic. The fields above are fixed before it becomes OPENED.
    cdef object __weakref__

    def _capture(self, target, tuple captured_inputs not None, dict attrs, check_results, manager,
                 make_step):
        scope = (manager,)
        state_handle = new_state_handle() if type(target) is str else None
        with cython.critical_section(self):
            first = self.status == UNOPENED
            if first:
                self.target = target
                self.captured_inputs = captured_inputs
                self.attrs = attrs
                self.check_results = check_results
                self.scope = scope
                self.make_step = make_step
                self.state_handle = state_handle
                self.is_plain = (
                    state_handle is None and check_results is None and not captured_inputs
                )
                pf_store8(&self.status, OPENED)
        if not first:
            raise opened_twice()

    def run(self, ctx, args):
        """Call the function with `*args, *captured_inputs`, and take over the list of arguments.

        Parameters
        ----------
        ctx : IteratorContext
            Where the function runs. All calls must give contexts with the same `lib`.
        args : list
            The call's arguments. The list is emptied just before the function runs, so that it does
            not keep them alive afterwards. `run_with_borrowed_args` leaves it alone.

        Raises
        ------
        NotFoundError
            If `func` is a name that the context has no definition for.
        InvalidArgumentError
            If the results don't match `ret_types`.
        InternalError
            If an earlier call bound the function to another runtime, or to another definition.
        FailedPreconditionError
            If the function is closed.

        Examples
        --------
        >>> args = [7]
        >>> CapturedFunction(pow, [2]).run(IteratorContext(), args), args
        (49, [])
        """
        return self.run_in(ctx, args, isinstance(args, list))

    def run_with_borrowed_args(self, ctx, args):
        """Call the function with `*args, *captured_inputs`, and leave the list of arguments alone.

        It raises the same errors as `run`.

        Parameters
        ----------
        ctx : IteratorContext
            Where the function runs. All calls must give contexts with the same `lib`.
        args : list or tuple
            The call's arguments.
        """
        return self.run_in(ctx, args, False)

    def _bind(self, ctx, manager):
        """A fast callable that runs the function, in steps that `manager` can cancel.

        It returns a generator as it is: the pipeline that reads one makes a step of each yield.
        """
        self.bind(ctx)
        return BoundFunction(self, (*self.scope, manager))

    def _check_context(self, IteratorContext ctx not None):
        """Raise what a call would, as far as that is known without instantiating the function."""
        self.check_open()
        if self.binding is not None:
            self.bind(ctx)
        if self.state_handle is not None and ctx.lib is not None:
            check_open(ctx.lib.table)

    def _close(self):
        with cython.critical_section(self):
            pf_store8(&self.status, CLOSED)
            binding = self.binding
        try:
            if binding is not None:
                binding.release(True)
        finally:
            cancel_all(self.scope or ())

    @cython.final
    cdef inline int check_open(self) except -1:
        cdef Status status = <Status>pf_load8(&self.status)
        if not pf_likely(status == OPENED):
            raise not_open(status)
        return 0

    @cython.final
    cdef inline int bind(self, object ctx) except -1:
        if not isinstance(ctx, IteratorContext):
            raise wrong_type("ctx", "an IteratorContext", ctx)
        self.check_open()
        if not pf_likely(self.binding is not None):
            self.bind_first(<IteratorContext>ctx)
        if not pf_likely(self.binding.lib is (<IteratorContext>ctx).lib):
            raise InternalError("ctx has another runtime than the one this function is bound to")
        if self.state_handle is not None:
            self.check_definition(<IteratorContext>ctx)
        return 0

    @cython.final
    cdef int bind_first(self, IteratorContext ctx) except -1:
        # Threads that race here share one build, since they share the state handle.
        cdef Binding binding = Binding.__new__(Binding)
        binding.lib = ctx.lib
        if binding.lib is None:
            raise not_open(UNOPENED)
        if self.state_handle is not None:
            options = InstantiateOptions(state_handle=self.state_handle, overlay_lib=ctx._overlay)
            binding.handle = as_handle(binding.lib.instantiate(self.target, self.attrs, options))
            binding.unreleased = <void*>binding
            binding.overlay = ctx._overlay
            binding.definition = binding.lib.look_up(self.target, ctx._overlay)[0]
        with cython.critical_section(self):
            if self.binding is None and self.status == OPENED:
                self.binding = binding
        return self.check_open()

    @cython.final
    cdef inline int check_definition(self, IteratorContext ctx) except -1:
        if ctx._overlay is self.binding.overlay:
            return 0
        definition = ctx.lib.look_up(self.target, ctx._overlay)[0]
        if definition is not ABSENT and definition != self.binding.definition:
            raise InternalError(
                f"ctx gives {self.target!r} another definition than this function is bound to"
            )
        return 0

    @cython.final
    cdef inline object run_in(self, object ctx, object args, bint empties_args):
        cdef Key arguments
        cdef void* pin = NULL
        key_init(&arguments)
        try:
            copy_arguments(&arguments, args)
            self.bind(ctx)
            body = self.prepare(&arguments, &pin)
            if empties_args:  # Only now that nothing can keep the function from running.
                del args[:]
            result = self.call_body(body, &arguments, self.scope)
            if is_suspended_call(result):
                result = proxy_for(result, self.make_step(self.scope), self.binding.lib, &pin)
        finally:
            key_free(&arguments)
            if pin != NULL:
                self.binding.lib.unpin(pin)
        return result

    @cython.final
    cdef inline object call(self, PyObject** args, size_t count, tuple scope):
        if pf_likely(self.is_plain):
            return call_in_step(self.target, args, count, scope)
        return self.call_in_full(args, PyVectorcall_NARGS(count), scope)

    @cython.final
    cdef object call_in_full(self, PyObject** args, Py_ssize_t count, tuple scope):
        cdef Key arguments
        cdef Py_ssize_t i
        cdef void* pin = NULL
        key_init(&arguments)
        try:
            for i in range(count):
                key_append(&arguments, args[i])
            body = self.prepare(&arguments, &pin)
            result = self.call_body(body, &arguments, scope)
        finally:
            key_free(&arguments)
            if pin != NULL:
                self.binding.lib.unpin(pin)
        return result

    @cython.final
    cdef inline object prepare(self, Key* arguments, void** pin):
        # Adds the captured inputs, and returns the body. That of a named function is then pinned.
        for captured in self.captured_inputs:
            key_append(arguments, <PyObject*>captured)
        if self.state_handle is None:
            return self.target
        pin[0] = self.pin_instance()
        return <object>pinned_entry(pin[0]).value

    @cython.final
    cdef inline object call_body(self, object body, Key* arguments, tuple scope):
        result = call_in_step(body, arguments.parts, arguments.size, scope)
        if self.check_results is not None:
            self.check_results(result)
        return result

    @cython.final
    cdef void* pin_instance(self) except NULL:
        try:
            return self.binding.lib.pin(self.binding.handle)
        except NotFoundError:
            self.check_open()  # Another thread has just closed it.
            raise


@cython.final
@cython.internal
cdef class BoundFunction:
    cdef Vectorcall vectorcall
    cdef CapturedFunction function
    cdef tuple scope

    def __cinit__(self, CapturedFunction function not None, tuple scope not None):
        self.vectorcall = <Vectorcall>call_bound_function
        self.function = function
        self.scope = scope

    def __call__(self, *args, **kwargs):
        return PyVectorcall_Call(self, args, kwargs)


cdef object call_bound_function(BoundFunction self, PyObject** args, size_t count,
                                PyObject* keywords):
    if keywords != NULL and size_of(keywords) > 0:
        raise TypeError("a captured function takes no keyword arguments")
    self.function.check_open()
    if self.function.binding is None:
        raise not_open(UNOPENED)
    if pf_stack_is_below(PF_STACK_FOR_BUILD):  # Iterators that read each other recurse in C.
        raise RecursionError("the C stack is nearly used up")
    return self.function.call(args, count, self.scope)


cdef BoundFunction bound_sample = BoundFunction(CapturedFunction(), ())
py_enable_vectorcall(bound_sample, &bound_sample.vectorcall, 0)
