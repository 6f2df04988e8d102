# The story of a miss. A blocking call for one key takes these steps in a straight line, on the C
# stack: see build.pxi. Any other makes a Miss, with a claim for each key that it lacks.
#
# advance  Each claim finds a value to take, or an entry to build, or another's build to wait for.
# begin    What is the caller's to build comes first, in one call for all its keys. So nobody waits
#          while it owes a build, and batches that overlap can't deadlock. A thread builds on the
#          spot. A task hands its duty to a Build, which runs *detached*, in a task or on a worker
#          thread of its own, so that cancelling the caller harms no other.
# publish  The result is stored, which wakes the waiters.
# fail     Or else the error goes to the caller, and to those who are to share it.
# listen   With nothing to build, the caller sleeps until it is woken, or it is time to poll. Then
#          it advances again.
# drop     However it ends, every claim is let go. A waiter takes over what is left unbuilt.


@cython.internal
cdef class Miss:
    # A subclass says how values are built and stored.

    cdef Table* table
    cdef list values   # The caller's, with a gap for each claim.
    cdef list claims
    cdef list pending  # Those of the claims that have no value yet, but for
    cdef list own      # those that it is to build now.
    cdef object awaited      # The detached build that it waits for: a loop keeps no task alive.
    cdef object function     # What builds.
    cdef tuple refusal       # Its name, and that of the call which could await its coroutine.
    cdef bint blocks
    cdef bint stores_slowly  # `store` calls the user's code, and has to be kept off the loop.

    cdef object creator(self, list claims):
        # What to call, with no arguments, to build these. It may return a coroutine.
        return self.function

    cdef bint starts_eagerly(self) except -1:
        # Whether a coroutine has to begin before another task can change its arguments.
        return False

    cdef list store(self, list claims, object result):
        # Publishes what was built, and returns a value for each claim.
        return [(<KeyClaim>claims[0]).publish(result, 0)]

    cdef KeyClaim take(self, KeyClaim claim):
        # Takes another's value. If that is of no use to this caller, it returns the next claim.
        if claim.claim.entry != NULL:
            self.values[claim.slot] = <object>claim.claim.entry.value

    cdef object estimator(self):
        # What to call, with no arguments, on ESTIMATE.
        raise NotImplementedError

    cdef object outcome(self):
        # What the caller gets. The claims are not dropped yet.
        return self.values

    cdef object run(self, list claims, list values):
        cdef KeyClaim claim
        cdef int step
        self.start(claims, values, True)
        try:
            while (step := self.advance(caller_id())) != TAKE:
                if step == BUILD:
                    self.build_here()
                elif step == ESTIMATE:
                    self.estimator()()
                elif (claim := self.listen(None)) is not None:
                    if not sleep_until_woken(claim.waiter, claim.deadline()):
                        claim.time_out()
            outcome = self.outcome()
        finally:
            drop_all(self.claims)
        return outcome  # Cython would leak it, if it were returned before the `finally` raised.

    async def arun(self, list claims not None, list values not None):
        cdef KeyClaim claim
        cdef Builder builder
        cdef int step
        self.start(claims, values, False)
        try:
            while True:
                builder = Builder()  # Beforehand, since it comes to own the entries.
                step = self.advance(builder.id)
                if step == BUILD:
                    self.fill_in(await DetachedBuild(Build(self, builder), self.drop).run())
                builder = None
                if step == TAKE:
                    break
                if step == ESTIMATE:
                    await on_thread(self.estimator())
                elif step == WAIT:
                    wakeup = Wakeup(self.drop)
                    if (claim := self.listen(wakeup)) is None:
                        continue
                    if claim.deadline() <= py_monotonic():
                        claim.time_out()
                    else:
                        await wakeup.wait_in(claim.crowd(), claim.deadline() - py_monotonic())
            outcome = self.outcome()
        finally:
            drop_all(self.claims)
        return outcome

    def drop(self):
        # For a task whose loop has closed.
        drop_all(self.claims)

    @cython.final
    cdef int start(self, list claims, list values, bint blocks) except -1:
        cdef KeyClaim claim
        self.claims, self.pending, self.values, self.blocks = claims, claims.copy(), values, blocks
        for claim in claims:
            self.table, claim.blocks = claim.table, blocks
        return label_batch(claims)

    @cython.final
    cdef int advance(self, uint32_t builder) except -1:
        # A Next for all the claims together. TAKE says that each has its value.
        cdef KeyClaim claim, following
        cdef list own = [], waiting = []
        cdef int step
        cdef void* outer = begin_awaited(NULL if self.blocks else self.table)
        try:
            self.awaited = None
            for claim in self.pending:
                step = claim.advance(builder)
                if step == ESTIMATE:
                    return ESTIMATE
                if step != TAKE:
                    (own if step == BUILD else waiting).append(claim)
                elif (following := self.take(claim)) is not None:
                    following.blocks, following.claim.batch = self.blocks, claim.claim.batch
                    self.claims.append(following)
                    self.pending.append(following)
                    claim.drop()
        finally:
            end_awaited(outer)
        self.pending = waiting
        if not own:
            return WAIT if waiting else TAKE
        self.own = own if len(own) == 1 else without_superseded(own, waiting)
        label_batch(self.own)
        for claim in self.own[1:]:
            claim.claim.started = 0  # The first one accounts for the time.
        (<KeyClaim>self.own[0]).claim.times_batch = len(self.own) > 1
        return BUILD

    @cython.final
    cdef int build_here(self) except -1:
        cdef KeyClaim claim
        try:
            result = self.creator(self.own)()
            if self.refusal is not None:
                refuse_coroutine(result, self.refusal[0], self.refusal[1])
            self.fill_in(self.store(self.own, result))
        except Exception as error:
            for claim in self.own:
                claim.fail(error)
            raise
        return drop_all(self.own) if self.pending else 0

    @cython.final
    cdef int fill_in(self, list built) except -1:
        # None says that a detached build was given up.
        cdef KeyClaim claim
        if built is None:
            self.pending += self.own
            return drop_all(self.own)
        for claim, value in zip(self.own, built):
            self.values[claim.slot] = value
        return 0

    @cython.final
    cdef KeyClaim listen(self, object wakeup):
        # The claim to wait on, or None to advance at once. Builds tend to end in order, so waiting
        # for the first would take a round for each.
        cdef KeyClaim claim = self.pending[-1]
        cdef void* outer = begin_awaited(NULL if self.blocks else self.table)
        try:
            if not claim.listen(wakeup):
                break_deadlock_together(claim, self.pending)
                return None
        finally:
            end_awaited(outer)
        self.awaited = build_with_id(claim.waiter.target)
        return None if self.awaited is not None and self.awaited.give_up_if_stalled() else claim


@cython.final
@cython.internal
cdef class Build:
    # A task's duty to build. _builds/detached.py runs it, and describes these methods.

    cdef Miss miss
    cdef Builder builder
    cdef list claims  # Its own, which outlast the caller's.
    cdef readonly object create, context
    cdef readonly int depth
    cdef readonly size_t cache_id
    cdef readonly bint starts_eagerly, stores_slowly

    def __cinit__(self, Miss miss not None, Builder builder not None):
        self.miss, self.builder, self.claims, self.depth = miss, builder, [], builder.depth
        self.cache_id = <size_t>miss.table
        self.create, self.context = miss.creator(miss.own), contextvars.copy_context()
        self.context.run(enclosing_build.set, builder)
        self.starts_eagerly, self.stores_slowly = miss.starts_eagerly(), miss.stores_slowly

    def begin(self, driver):
        reference = weakref.ref(driver)
        incref(<PyObject*>reference)
        pf_lock(&graph.lock)
        self.builder.record.driver = <PyObject*>reference
        pf_unlock(&graph.lock)
        for claim in self.miss.own:
            self.claims.append((<KeyClaim>claim).detach())

    def runs_on(self, loop):
        # A wait in a native table can't read `enclosing_build`, and is known by its thread alone.
        self.builder.run_on(pf_thread_serial() if loop is None else self.builder.starter.thread)
        for claim in () if loop is None else self.claims:
            (<KeyClaim>claim).note_loop(loop)

    def left_loop(self):
        self.builder.run_on(0)

    def starter_left(self):
        self.builder.task = 0
        unlist_waiter(self.builder.starter)

    def publish(self, result):
        cdef void* outer = begin_awaited(self.miss.table)
        try:
            return self.miss.store(self.claims, result)
        finally:
            end_awaited(outer)

    def end(self, error, bint is_shared):
        cdef KeyClaim claim
        cdef void* outer = begin_awaited(self.miss.table)
        try:
            for claim in self.claims:
                end_build(claim.table, &claim.claim, isinstance(error, Exception))
                if is_shared and isinstance(error, Exception):
                    claim.fail(error)
        finally:
            end_awaited(outer)
            drop_all(self.claims)
            self.builder.leave_graph()
            with cython.critical_section(self.builder):
                self.builder.outer = None

    def call_off(self, bint if_unwanted):
        cdef KeyClaim claim
        cdef bint wanted = False
        cdef void* outer = begin_awaited(self.miss.table)
        write_lock(self.miss.table)
        for claim in self.claims:
            wanted |= if_unwanted and claim.claim.owns and claim.claim.entry.holds > 1
        for claim in self.claims:
            if not wanted and claim.claim.owns:
                call_off_locked(claim.table, claim.claim.entry)
        try:
            write_unlock(self.miss.table)
            for claim in () if if_unwanted else self.claims:
                claim.release_room()
        finally:
            end_awaited(outer)
        return not wanted
