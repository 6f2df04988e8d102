# The object that users hold.

cdef enum:
    # A function or a source may read another iterator. Those this deep count towards one limit.
    # Python's own limit on recursion keeps the others within bounds.
    MIN_COUNTED_DEPTH = 32
    MAX_NESTED_DEPTH = 2 * MAX_DEPTH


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
    epoch : int, optional
        Decides every seeded choice, whatever was iterated before. See `Dataset.make_iterator`.
    profile : bool, default False
        Whether to time every stage, for `profile()`.

    Raises
    ------
    TypeError
        If `dataset` is not a Dataset, or `ctx` not an IteratorContext.
    InvalidArgumentError
        If `epoch` is negative.
    NotFoundError
        If a CapturedFunction names a function that the context does not have.

    Examples
    --------
    >>> with iter(Dataset.range(10).prefetch(2)) as iterator:
    ...     next(iterator), next(iterator)
    (0, 1)
    """

    # Only the thread whose turn it is may touch these:
    cdef Reader root
    cdef Reader halted  # None, or the root that a Halt has ended, which is kept for its state
    cdef StageBase stage  # None once it is closed
    cdef SeedLedger ledger
    cdef Tally tally  # that of `ledger`, until the pass ends
    cdef list unfinished  # the earlier passes that it is held against
    cdef uint64_t limit  # of its elements, until it has to be held against them again
    cdef object epoch
    cdef bint had_own_error  # one that other ranks have not had: see `_state/elastic.py`

    cdef Scope scope
    cdef dict records  # by stage; None unless it is profiled
    cdef list profiled  # the stages, in order
    cdef bint is_deep
    cdef Turn turn
    cdef object __weakref__

    def __cinit__(self, dataset, ctx=None, *, epoch=None, profile=False):
        if ctx is None:
            ctx = IteratorContext()
        elif not isinstance(ctx, IteratorContext):
            raise TypeError(f"ctx must be an IteratorContext, not {type(ctx).__name__}")
        self.turn = Turn()
        self.stage = stage_of(dataset)
        self.is_deep = self.stage.depth >= MIN_COUNTED_DEPTH
        self.epoch = None if epoch is None else checked_epoch(epoch)
        if profile is not False and checked_flag(profile, "profile"):
            self.records, self.profiled = {}, in_order(self.stage)
        cdef RamBudget budget = RamBudget.__new__(RamBudget)
        budget.limit = self.stage.ram_budget or DEFAULT_RAM_BUDGET
        self.scope = Scope(ctx, type(dataset), budget)
        self.ledger = new_ledger(self.stage, self.epoch or 0)
        if epoch is None:
            self.ledger.go_live()
            self.unfinished = start_tally(self.ledger)
        self.tally = self.ledger.origins.tally
        self.root = self.open_root(self.ledger)
        if epoch is not None:
            self.stage.announce_epoch(self.epoch)

    def __dealloc__(self):
        self.leave_tally(None)

    cdef void leave_tally(self, Tally following) noexcept:
        if self.tally is not None:
            self.tally.is_open = False
        self.tally, self.limit = following, 0

    cdef Reader open_root(self, SeedLedger ledger):
        cdef Reader place = Reader.__new__(Reader)
        place.scope, place.ledger, place.depth = self.scope, ledger, -1
        if self.records is not None:
            place.record = record_in(self.records, self.stage, None)
        return place.open(self.stage)

    def __iter__(self):
        return self

    def __next__(self):
        cdef bint failed = True
        self.begin_turn()
        try:
            if self.tally is not None and self.tally.is_shared and self.tally.given > self.limit:
                self.limit = self.tally.limit_after(self.unfinished, False)
            element = self.next_of_deep() if self.is_deep else self.root.next()
            if element is END and self.tally is not None and self.tally.is_shared:
                self.tally.limit_after(self.unfinished, True)
            failed = False
        finally:
            if failed:
                self.end_failed_turn(True)
        if element is not END:
            if self.tally is not None:
                self.tally.given += 1
            self.end_turn()
            return element
        if self.tally is not None:
            self.tally.has_ended = True
        self.leave_tally(None)
        self.root = ENDED
        self.end_turn()
        raise StopIteration

    cdef inline int begin_turn(self) except -1:
        if self.scope.generation != fork_generation and not self.survives_fork():
            return self.refuse()
        if not self.turn.take(self.scope):
            return refuse_own_function()
        return self.end_closed_turn() if self.scope.stopped else 0

    cdef inline int end_turn(self) except -1:
        # What was made while the iterator was being closed may have been cut short.
        if self.scope.stopped:
            return self.end_closed_turn()
        self.turn.give_back()
        return 0

    # These raise out of line, so that the two above are short enough to be inlined.
    cdef int refuse(self) except -1:
        raise self.refusal()

    cdef int end_closed_turn(self) except -1:
        self.let_go()
        raise self.refusal()

    cdef int end_failed_turn(self, bint is_reading=False) except -1:
        error = sys.exception()
        if type(error) is Halt and is_reading:
            if error.args[0].__dict__.get(ENDS_PASS) is not BY_SIGNAL:
                self.root, self.halted = ENDED, self.root
                self.leave_tally(None)
        elif is_reading and isinstance(error, Exception) and OF_ALL_RANKS not in error.__dict__:
            self.had_own_error = True
        if self.scope.stopped:
            self.let_go()
        else:
            self.turn.give_back()
        if type(error) is Halt:
            halt, error = error, error.args[0]
            halt.args = ()  # It becomes the error's context, which would make a cycle.
            raise error from error.__cause__
        if isinstance(error, Stopped):
            raise self.refusal() from None
        if isinstance(error, StopIteration):
            # Elements have methods too, and batching calls some.
            raise RuntimeError("an element of the pipeline raised StopIteration") from error
        return 0

    cdef void let_go(self) noexcept:
        # Ends the turn of an iterator that was closed.
        self.root, self.halted, self.stage, self.ledger = ENDED, None, None, None
        self.leave_tally(None)
        self.turn.give_back()

    cdef Reader last_root(self):
        return self.root if self.halted is None else self.halted

    cdef object next_of_deep(self):
        cdef int outer = THIS_THREAD.depth, depth = outer + self.stage.depth
        if depth > MAX_NESTED_DEPTH:
            check_depth(depth)
        THIS_THREAD.depth = depth
        try:
            return self.root.next()
        finally:
            THIS_THREAD.depth = outer

    def next(self):
        """Returns the next element, as `next(iterator)` does.

        An exception from the pipeline takes its element's place, and the next call goes on. A
        failure that is no element's fault, such as a dead worker, ends the pass instead, and its
        state stays just before that.

        Raises
        ------
        StopIteration
            At the end of the pass.
        FailedPreconditionError
            If the iterator is closed, is read by one of its own functions, or left its threads
            in the parent of a fork.
        """
        return next(self)

    def get_next(self):
        """Returns the next element, as `next` does, but raises as TensorFlow does at the end.

        Raises
        ------
        OutOfRangeError
            At the end of the pass.
        """
        element = next(self, END)
        if element is END:
            raise OutOfRangeError("End of sequence")
        return element

    def state_dict(self):
        """Returns where this pass stands: just after the last element that `next` gave.

        Taking a state changes nothing. It is plain JSON, unless a stage holds objects other than
        numbers, text, bytes and NumPy's, in built-in containers. Then it needs pickle.

        Returns
        -------
        dict
            What `load_state_dict` takes, in this release and in later ones.

        Raises
        ------
        FailedPreconditionError
            If the iterator is closed, or a stage cannot save its state.

        Examples
        --------
        >>> dataset = Dataset.range(5).prefetch(2)
        >>> iterator, resumed = iter(dataset), iter(dataset)
        >>> next(iterator), next(iterator)
        (0, 1)
        >>> resumed.load_state_dict(iterator.state_dict())
        >>> list(resumed)
        [2, 3, 4]
        """
        cdef Saved saved
        self.begin_turn()
        try:
            fields = {"began_in_version": 1} if self.ledger.origins.began_in_version_1 else {}
            if not self.ledger.keeps_order and (unordered := unordered_places(self.stage)):
                fields["unordered"] = unordered
                fields["as_ready"] = places_as_ready(self.stage, self.stage.ordered)
            if self.had_own_error and has_even_shard(self.stage):
                fields["had_own_error"] = True
            saved = new_saved(self.stage, 0, [self.last_root().save(False)], fields, False)
            saved.pipeline, saved.variables = self.stage, self.ledger.save(self.stage)
            epoch = self.epoch
        except BaseException:
            self.end_failed_turn()
            raise
        self.end_turn()
        return to_dict(saved, epoch)

    def load_state_dict(self, state_dict):
        """Goes to where the pass stood whose state this is, and takes on its epoch.

        The pipeline has to be the same, but for its threads, its executors and its read-ahead.
        Without an epoch, the Dataset's later passes follow on as they would have there. After a
        `shard` with `drop_remainder` it may be that of another rank, or another number of them.

        Parameters
        ----------
        state_dict : dict
            From `state_dict()`. It is not changed.

        Raises
        ------
        InvalidArgumentError
            If the state is damaged, or is of other stages, other arguments that decide the order or
            other arrays. The iterator then stays where it was.
        FailedPreconditionError
            If the iterator is closed.
        """
        self.begin_turn()
        try:
            self.load(state_dict)
        except BaseException:
            self.end_failed_turn()
            raise
        self.end_turn()

    cdef int load(self, state) except -1:
        cdef Saved saved
        cdef SeedLedger ledger, each
        if not isinstance(state, Mapping):
            raise wrong_type("state", "a dict from state_dict()", state)
        try:
            saved, epoch = from_dict(state, Saved, self.stage)
            fit_state(saved, self.stage)
            ledger, later = new_ledger(self.stage, 0 if epoch is None else checked_epoch(epoch)), []
            version = saved.fields.get("began_in_version", state["version"])
            ledger.origins.began_in_version_1 = version == 1
            # What a state skips is right only in the order that it was saved with.
            unordered = set(unordered_places(self.stage))
            ledger.keeps_order = not unordered.issubset(saved.fields.get("unordered", ()))
            if saved.variables is not None:
                ledger.origins.loaded = dict(saved.variables[1])
                later.append((ledger, self.stage, saved.variables))
            root = resume(self.open_root(ledger), saved.inputs[0], later)
            for each, stage, variables in later:
                each.restore(stage, variables)
        except Exception as error:
            blame_state(error, self.stage)
            raise
        # No new thread has started yet. The old ones must be out of the sources before one does.
        root, self.root, self.halted = self.last_root(), root, None
        self.ledger, self.epoch = ledger, epoch
        self.had_own_error = "had_own_error" in saved.fields
        if epoch is None:
            ledger.go_live()
            self.unfinished = start_tally(ledger, saved)
        self.leave_tally(ledger.origins.tally)
        (<Reader>root).release()
        if self.scope.threads is not None:
            self.scope.threads.wait()
        if ledger.epoch_for_sources() is not None:
            self.stage.announce_epoch(epoch)
        return 0

    @property
    def _shares_inner_order(self):
        self.begin_turn()
        shares = self.ledger.origins.shares_inner_order
        self.end_turn()
        return shares

    def profile(self):
        """Returns where the time has gone so far. Any thread may ask, also after `close`.

        Returns
        -------
        Profile
            The figures of each stage, and the bottleneck. It prints as a table.

        Raises
        ------
        FailedPreconditionError
            If the iterator was not made with `profile=True`.
        """
        if self.records is None:
            raise FailedPreconditionError("profile() needs make_iterator(profile=True)")
        records = [self.records.get(stage) for stage in self.profiled]
        rows = [(<Record>record).report(1) for record in records if record is not None]
        return Profile(tuple([row for some in rows for row in some]))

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
        if not wait or not self.turn.take(self.scope):
            return 0
        # With the turn once had, nobody is left to start a producer.
        root = self.last_root()
        self.let_go()
        if self.scope.threads is not None:
            self.scope.threads.wait()
        # Kept until now, so that each source was finalized by the thread that ran it.
        return (<Reader>root).release()

    cdef bint survives_fork(self) except -1:
        # Threads don't, and nor does a read that one of them was in the middle of.
        cdef Scope scope = self.scope
        with cython.critical_section(self):  # Several of the child's threads may ask at once.
            if scope.generation != fork_generation:
                if scope.threads is not None or self.turn.was_lost_in_fork(scope.generation):
                    return False
                self.turn.over.reset()
                scope.generation = fork_generation
        return True

    cdef object refusal(self):
        if self.scope.generation != fork_generation:
            return FailedPreconditionError(
                "this iterator's threads stayed in the parent process: iterate the Dataset anew"
            )
        if self.scope.threads is not None and self.scope.threads.is_outlived_by_caller():
            return SystemExit()
        return FailedPreconditionError("the iterator is closed")


cdef int refuse_own_function() except -1:
    raise FailedPreconditionError("a function of the pipeline read its own iterator")


cdef object checked_epoch(epoch):
    if isinstance(epoch, (bool, np.bool_)) or not hasattr(type(epoch), "__index__"):
        raise wrong_type("epoch", "an integer", epoch)
    if not 0 <= epoch.__index__() < 2**63:
        raise InvalidArgumentError(f"epoch must be from 0 to 2**63 - 1, not {epoch}")
    return epoch.__index__()


cdef bint checked_flag(value, str argument) except -1:
    if not isinstance(value, (bool, np.bool_)):
        raise wrong_type(argument, "a bool", value)
    return value
