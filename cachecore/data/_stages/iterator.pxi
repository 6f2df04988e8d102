# The object that users hold.


@cython.final
@cython.trashcan(True)
cdef class Iterator:
    """One pass over a Dataset, from `iter(dataset)` or `dataset.make_iterator(ctx)`.

    Threads may share it; they take turns. It is a context manager that closes it.
    """

    cdef Stage root  # only the thread whose turn it is may touch it
    cdef Scope scope
    cdef Bell turn_over
    # Guarded by the critical section:
    cdef unsigned long owner  # the thread whose turn it is, or 0
    cdef Py_ssize_t waiters
    cdef object __weakref__

    def __cinit__(self, dataset, ctx=None):
        if ctx is None:
            ctx = IteratorContext()
        elif not isinstance(ctx, IteratorContext):
            raise TypeError(f"ctx must be an IteratorContext, not {type(ctx).__name__}")
        self.turn_over = Bell()
        self.scope = Scope(ctx)
        self.root = open_stage(dataset, self.scope, 0)

    def __iter__(self):
        return self

    def __next__(self):
        if self.scope.generation != fork_generation and not self.survives_fork():
            raise self.refusal()
        if not self.take_turn():
            raise FailedPreconditionError("a function of the pipeline read its own iterator")
        try:
            element = END if self.scope.stopped else self.root.pull()
        except Stopped:
            raise self.refusal() from None
        except StopIteration as error:
            # Elements have methods too, and batching calls some.
            raise RuntimeError("an element of the pipeline raised StopIteration") from error
        else:
            if self.scope.stopped:
                raise self.refusal()
            if element is not END:
                return element
            self.root = ENDED
        finally:
            if self.scope.stopped:
                self.root = ENDED
            self.end_turn()
        raise StopIteration

    def next(self):
        """The same as `next(iterator)`."""
        return next(self)

    def close(self):
        """Cancels the steps, starts no new call, and waits for the calls that are running."""
        self.shut_down(True)

    def __enter__(self):
        return self

    def __exit__(self, kind, error, traceback):
        # Whoever pressed Ctrl-C should not have to press it again.
        self.shut_down(not isinstance(error, KeyboardInterrupt))

    def __reduce__(self):
        raise TypeError("an iterator cannot be pickled or copied: send its Dataset")

    cdef int shut_down(self, bint wait) except -1:
        if self.scope.generation != fork_generation and not self.survives_fork():
            return 0
        self.scope.cancel()
        if not wait or not self.take_turn():
            return 0
        # With the turn once had, nobody is left to start a feeder.
        root, self.root = self.root, ENDED
        self.end_turn()
        if self.scope.crew is not None:
            self.scope.crew.wait()
        # Kept until now, so that each source was finalized by the thread that ran it.
        return (<Stage>root).release()

    cdef inline bint take_turn(self) except -1:
        # Returns False if the caller would wait for itself: it has the turn, or works for us.
        cdef unsigned long caller = PyThread_get_thread_ident()
        if self.scope.crew is not None and self.scope.crew in <frozenset>SERVING.crews:
            return False
        with cython.critical_section(self):
            if self.owner == 0:
                self.owner = caller
                return True
            if self.owner == caller:
                return False
        return self.wait_for_turn(caller)

    cdef bint wait_for_turn(self, unsigned long caller) except -1:
        with cython.critical_section(self):
            self.waiters += 1
        try:
            while True:
                with cython.critical_section(self):
                    if self.owner == 0:
                        self.owner = caller
                        return True
                self.turn_over.wait()
        except BaseException:
            # The ring that this thread may have used up was meant for any waiter.
            self.turn_over.ring()
            raise
        finally:
            with cython.critical_section(self):
                self.waiters -= 1

    cdef inline void end_turn(self) noexcept:
        cdef bint awaited
        with cython.critical_section(self):
            self.owner = 0
            awaited = self.waiters > 0
        if awaited:
            self.turn_over.ring()

    cdef bint survives_fork(self) except -1:
        # Threads don't, and nor does a read that one of them was in the middle of.
        if self.scope.crew is not None or self.owner not in (0, PyThread_get_thread_ident()):
            return False
        self.scope.generation = fork_generation
        return True

    cdef object refusal(self):
        if self.scope.generation != fork_generation:
            return FailedPreconditionError(
                "this iterator's threads stayed in the parent process: iterate the Dataset anew"
            )
        if self.scope.crew is not None and self.scope.crew.is_outlived_by_caller():
            return SystemExit()
        return FailedPreconditionError("the iterator is closed")
