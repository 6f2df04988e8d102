# The object that users hold.


@cython.final
@cython.trashcan(True)
cdef class Iterator:
    """One pass over a Dataset, from `iter(dataset)` or `dataset.make_iterator(ctx)`.

    Threads may share it: they take turns. Leaving a `with` block closes it. Dropping it stops its
    threads too, but does not wait for them.

    Parameters
    ----------
    dataset : Dataset
        The pipeline to run.
    ctx : IteratorContext, optional
        Where the pipeline's functions are instantiated. By default, a new context.

    Raises
    ------
    TypeError
        If `dataset` is not a Dataset, or `ctx` not an IteratorContext.
    NotFoundError
        If a CapturedFunction names a function that the context does not have.

    Examples
    --------
    >>> with iter(Dataset.range(10).prefetch(2)) as iterator:
    ...     next(iterator), next(iterator)
    (0, 1)
    """

    cdef Reader root  # only the thread whose turn it is may touch it
    cdef Scope scope
    cdef Wakeup turn_over
    # Guarded by the critical section:
    cdef unsigned long owner  # the thread whose turn it is, or 0
    cdef Py_ssize_t waiters
    cdef object __weakref__

    def __cinit__(self, dataset, ctx=None):
        if ctx is None:
            ctx = IteratorContext()
        elif not isinstance(ctx, IteratorContext):
            raise TypeError(f"ctx must be an IteratorContext, not {type(ctx).__name__}")
        self.turn_over = Wakeup()
        self.scope = Scope(ctx, type(dataset))
        self.root = open_reader(stage_of(dataset), self.scope, 0)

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
        """Returns the next element, as `next(iterator)` does.

        An exception from the pipeline takes its element's place, and the next call goes on.

        Raises
        ------
        StopIteration
            At the end of the pass.
        FailedPreconditionError
            If the iterator is closed, is read by one of its own functions, or left its threads
            in the parent of a fork.
        """
        return next(self)

    def close(self):
        """Stops the pass: cancels its steps, starts no new call, and waits for running calls.

        Any thread may close the iterator, any number of times. From then on, `next` raises
        `FailedPreconditionError`.
        """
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
        # With the turn once had, nobody is left to start a producer.
        root, self.root = self.root, ENDED
        self.end_turn()
        if self.scope.threads is not None:
            self.scope.threads.wait()
        # Kept until now, so that each source was finalized by the thread that ran it.
        return (<Reader>root).release()

    cdef inline bint take_turn(self) except -1:
        # Returns False if the caller would wait for itself: it has the turn, or works for us.
        cdef unsigned long caller = PyThread_get_thread_ident()
        if self.scope.threads is not None and self.scope.threads in <frozenset>THIS_THREAD.groups:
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
            # The notification that this thread may have used up was meant for any waiter.
            self.turn_over.notify()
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
            self.turn_over.notify()

    cdef bint survives_fork(self) except -1:
        # Threads don't, and nor does a read that one of them was in the middle of.
        if self.scope.threads is not None or self.owner not in (0, PyThread_get_thread_ident()):
            return False
        self.scope.generation = fork_generation
        return True

    cdef object refusal(self):
        if self.scope.generation != fork_generation:
            return FailedPreconditionError(
                "this iterator's threads stayed in the parent process: iterate the Dataset anew"
            )
        if self.scope.threads is not None and self.scope.threads.is_outlived_by_caller():
            return SystemExit()
        return FailedPreconditionError("the iterator is closed")
