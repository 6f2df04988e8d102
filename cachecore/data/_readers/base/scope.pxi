# Waking and stopping.

cdef enum:
    # A signal that another thread received, or that Windows delivers, interrupts no wait.
    SIGNAL_CHECK_MICROSECONDS = 50_000

cdef object CANCEL_ALL = cancel_all  # At exit, a finalizer may run after the globals were cleared.
cdef unsigned long fork_generation = 0
cdef unsigned long main_thread = threading.main_thread().ident
cdef size_t forker = 0  # the `thread_id` of the thread that made every fork since `forker_since`
cdef unsigned long forker_since = 0


@in_forked_child
def _note_fork():
    global fork_generation, main_thread, forker, forker_since
    main_thread = PyThread_get_thread_ident()
    if forker != thread_id():
        forker, forker_since = thread_id(), fork_generation
    fork_generation += 1


class Stopped(BaseException):
    """Unwinds the readers of a cancelled scope. The Iterator turns it into the user's error."""


@cython.final
@cython.internal
cdef class ThreadWakeup:
    """Lets one waiter through, now or later. Unanswered notifications count as one.

    A waiter checks its condition again, and notifies the next if it leaves something to do.
    """

    cdef PyThread_type_lock lock
    cdef bint notified

    def __cinit__(self):
        self.lock = PyThread_allocate_lock()
        if self.lock == NULL:
            raise MemoryError
        PyThread_acquire_lock(self.lock, WAIT_LOCK)

    def __dealloc__(self):
        if self.lock != NULL:
            PyThread_free_lock(self.lock)

    def __call__(self, future):
        self.notify()

    cdef inline bint mark_notified(self) noexcept:
        # Returns whether the caller has to release the lock.
        cdef bint is_first
        with cython.critical_section(self):
            is_first = not self.notified
            self.notified = True
        return is_first

    cdef void notify(self) noexcept:
        if self.mark_notified():
            PyThread_release_lock(self.lock)

    cdef void reset(self) noexcept:
        # For a forked child. The parent's waiter may have had the lock, and not yet have said so.
        PyThread_acquire_lock(self.lock, NOWAIT_LOCK)
        self.notified = False

    cdef bint wait(self, long long microseconds=-1, ThreadWakeup other=None) except -1:
        # Returns whether it was notified, and may return early if not. `other` is notified once the
        # GIL is free, so that its waiter does not wake only to sleep on that.
        cdef PyLockStatus status
        if PyThread_get_thread_ident() == main_thread:
            microseconds = SIGNAL_CHECK_MICROSECONDS if microseconds < 0 else microseconds
            PyErr_CheckSignals()
        cdef bint releases = other is not None and other.mark_notified()
        with nogil:
            if releases:
                PyThread_release_lock(other.lock)
            status = PyThread_acquire_lock_timed(self.lock, microseconds, 1)
        if status == PY_LOCK_ACQUIRED:
            with cython.critical_section(self):
                self.notified = False
        return status == PY_LOCK_ACQUIRED


@cython.final
@cython.internal
cdef class Scope:
    """The readers that stop together: an iterator's, or those that feed one threaded reader."""

    cdef object context
    cdef type dataset_class  # of the Datasets that readers hand to the user's functions
    cdef object cancellation
    cdef object threads  # the iterator's ThreadGroup; None while it has no threaded reader
    cdef RamBudget budget
    cdef Scope parent
    cdef set children
    cdef tuple wakeups
    cdef unsigned long generation
    cdef bint stopped, cancelled  # `cancel` has begun, and has got to its end
    cdef object __weakref__

    def __cinit__(self, context, type dataset_class, RamBudget budget):
        self.budget = budget
        self.context = context
        self.dataset_class = dataset_class
        self.cancellation = CancellationManager()
        self.children = set()
        self.wakeups = ()
        self.generation = fork_generation

    cdef Scope branch(self, tuple wakeups):
        # The scope of a threaded reader, whose wakeups are notified when it is cancelled.
        self.need_threads()
        return self.child(self.context, wakeups)

    cdef int need_threads(self) except -1:
        if self.threads is None and self.parent is None:
            self.threads = ThreadGroup(self)
        elif self.threads is None:
            self.parent.need_threads()
            self.threads = self.parent.threads
        return 0

    cdef Scope child(self, context, tuple wakeups):
        cdef Scope child = Scope(context, self.dataset_class, self.budget)
        child.threads = self.threads
        child.parent = self
        child.wakeups = wakeups
        self.children.add(child)
        if self.stopped:
            child.cancel()
        return child

    cdef inline bint lost_in_fork(self) noexcept:
        # Whether the threads of this scope stayed in the parent of a fork.
        return self.generation != fork_generation and self.threads is not None

    cpdef cancel(self):
        cdef Scope scope
        cdef ThreadWakeup wakeup
        cdef list scopes = [self]
        if self.lost_in_fork() or self.cancelled:
            return
        # All are marked before any callback runs, because a callback may take its time.
        for scope in scopes:
            scope.stopped = True
            scopes.extend(scope.children.copy())
        for scope in scopes:
            if scope.parent is not None:
                scope.parent.children.discard(scope)
            for wakeup in scope.wakeups:
                wakeup.notify()
        CANCEL_ALL([scope.cancellation for scope in scopes])
        for scope in scopes:
            scope.cancelled = True
