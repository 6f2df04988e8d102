# Waking and stopping.

cdef enum:
    # A signal that another thread received, or that Windows delivers, interrupts no wait.
    SIGNAL_CHECK_MICROSECONDS = 50_000

cdef unsigned long fork_generation = 0
cdef unsigned long main_thread = threading.main_thread().ident


def _note_fork():
    global fork_generation, main_thread
    main_thread = PyThread_get_thread_ident()
    fork_generation += 1


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


class Stopped(BaseException):
    """Unwinds the stages of a cancelled scope. The Iterator turns it into an error for the user."""


@cython.final
@cython.internal
cdef class Bell:
    """Lets one waiter through, now or later. Rings that nobody has answered count as one.

    A waiter checks its condition again, and rings for the next if it leaves something to do.
    """

    cdef PyThread_type_lock lock
    cdef bint rung

    def __cinit__(self):
        self.lock = PyThread_allocate_lock()
        if self.lock == NULL:
            raise MemoryError
        PyThread_acquire_lock(self.lock, WAIT_LOCK)

    def __dealloc__(self):
        if self.lock != NULL:
            PyThread_free_lock(self.lock)

    def __call__(self, future):
        self.ring()

    cdef void ring(self) noexcept:
        cdef bint silent
        with cython.critical_section(self):
            silent = not self.rung
            self.rung = True
        if silent:
            PyThread_release_lock(self.lock)

    cdef int wait(self) except -1:
        # May return unrung.
        cdef PyLockStatus status
        cdef long long microseconds = -1
        if PyThread_get_thread_ident() == main_thread:
            microseconds = SIGNAL_CHECK_MICROSECONDS
            PyErr_CheckSignals()
        with nogil:
            status = PyThread_acquire_lock_timed(self.lock, microseconds, 1)
        if status == PY_LOCK_ACQUIRED:
            with cython.critical_section(self):
                self.rung = False
        return 0


@cython.final
@cython.internal
cdef class Scope:
    """The stages that stop together: an iterator's, or those that feed one threaded stage."""

    cdef object context
    cdef object cancellation
    cdef object crew  # the iterator's threads; None while it has no threaded stage
    cdef Scope parent
    cdef set children
    cdef tuple bells
    cdef unsigned long generation
    cdef bint stopped, cancelled  # `cancel` has begun, and has got to its end
    cdef object __weakref__

    def __cinit__(self, context):
        self.context = context
        self.cancellation = CancellationManager()
        self.children = set()
        self.bells = ()
        self.generation = fork_generation

    cdef Scope branch(self, tuple bells):
        # The scope of a threaded stage, whose bells ring when it is cancelled.
        cdef Scope child = Scope(self.context)
        if self.crew is None:
            self.crew = Crew(self)
        child.crew = self.crew
        child.parent = self
        child.bells = bells
        self.children.add(child)
        if self.stopped:
            child.cancel()
        return child

    cdef inline bint left_behind(self) noexcept:
        # Whether the threads of this scope stayed in the parent of a fork.
        return self.generation != fork_generation and self.crew is not None

    cpdef cancel(self):
        cdef Scope scope
        cdef Bell bell
        cdef list scopes = [self]
        if self.left_behind() or self.cancelled:
            return
        # All are marked before any callback runs, because a callback may take its time.
        for scope in scopes:
            scope.stopped = True
            scopes.extend(scope.children.copy())
        for scope in scopes:
            if scope.parent is not None:
                scope.parent.children.discard(scope)
            for bell in scope.bells:
                bell.ring()
        for scope in scopes:
            scope.cancellation.start_cancel()
        for scope in scopes:
            scope.cancelled = True
