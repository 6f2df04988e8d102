# One caller's way to a kernel that it did not find, step by step: _leasing.py takes the steps, and
# its protocol describes them. Only a blocking lease from a pool without a budget goes another way.

@cython.final
@cython.internal
cdef class Request(KeyClaim):
    cdef KernelPool pool
    cdef Budget* budget
    cdef Place place
    cdef Charge charge    # From the start of its load until the kernel is published.
    cdef Charge replaced  # For a reload: the kernel that it keeps from eviction.
    cdef object home      # As its Charge's.
    cdef readonly bint makes_own_room  # It waits only for the disposal of what it evicted.

    def __cinit__(self):
        list_init(&self.place.link)
        list_init(&self.place.same_hash)
        list_init(&self.place.behind)
        self.place.claim = &self.claim

    def __dealloc__(self):
        decref(self.place.failure)

    cdef int prepare(self, KernelPool pool, object key, bint blocks, bint reloads) except -1:
        cdef Key wanted
        key_init(&wanted)
        key_add_hashable(&wanted, key)
        self.aim(pool.table, &wanted)
        self.pool, self.budget, self.item, self.blocks = pool, pool.budget, key, blocks
        self.view(&self.place.key)
        self.place.blocks, self.place.reloads = blocks, reloads
        if self.budget != NULL:
            self.place.bytes = 0 if pool.estimator is None else -1
            self.place.thread, self.place.task = caller_id(), current_task_id()
            inside = enclosing_build.get()
            self.place.build = 0 if inside is None else (<Builder>inside).id
            self.place.holds = is_user(self.budget, &self.place)
            self.adopt_queued_key()
        return 0

    cdef int adopt_queued_key(self) except -1:
        # The pass can't run `==`, so callers with equal keys have to share the very same parts.
        cdef Key theirs
        cdef Place* head = NULL
        key_init(&theirs)
        key_own(&theirs)
        lock_all(self.table)
        while theirs.size < INLINE_PARTS and (
            head := next_head_locked(self.budget, self.hash, head)
        ) != NULL:
            incref(head.key.parts[0])
            theirs.parts[theirs.size] = head.key.parts[0]
            theirs.size += 1
        unlock_all(self.table)
        others = key_parts(&theirs)
        key_free(&theirs)
        for other in others:
            if other is self.item or other == self.item:
                return self.adopt((other,))
        return 0

    cdef int adopt(self, tuple parts) except -1:
        lock_all(self.table)
        key_view(&self.place.key, py_tuple_items(<PyObject*>parts), 1, self.hash)
        unlock_all(self.table)
        self.parts = parts
        return 0

    cdef int lock_and_find(self, uint64_t flipped, Entry** found) except -1:
        # Afterwards its parts match those of the entry, if there is one, without `==`.
        cdef Key key
        while True:
            self.view(&key)
            key.hash ^= flipped
            try:
                lock_and_find(self.table, &key, found)
                if not key.owns:
                    break
                write_unlock(self.table)
                self.adopt(tuple(key_parts(&key)))
            finally:
                key_free(&key)
        if flipped == 0:
            self.place.key.compared, self.place.key.compared_to = key.compared, key.compared_to
        if self.budget != NULL:
            adopt_budget_locked(self.budget)
        return 0

    def advance(self, Builder builder):
        cdef void* outer
        if self.budget == NULL and not self.place.reloads:
            return self.settle(builder)
        outer = self.begin()
        try:
            step = None
            while step is None:
                if self.claim.entry != NULL:
                    step = self.follow_load()
                elif self.budget == NULL or (step := self.queue_up()) == "build":
                    step = self.start_load(caller_id() if builder is None else builder.id)
            return step
        finally:
            end_awaited(outer)

    cdef str follow_load(self):
        write_lock(self.table)
        cdef bint settled = settle_locked(self.table, &self.claim, 0, FOREVER)
        if settled and not self.claim.found:
            self.place.saw_failure |= self.claim.entry.failures != 0
            leave_queue_of_locked(self.budget, &self.place)
        self.budget.unchanged = not settled
        write_unlock(self.table)
        if not settled or self.claim.found:
            return "take" if settled else "wait"
        claim_retry(self.table, &self.claim)
        return None

    cdef str queue_up(self):
        # Nothing here may raise while the lock is held.
        cdef Entry* first
        cdef Entry* entry
        cdef Budget* budget = self.budget
        cdef Place* place = &self.place
        cdef bint estimates = False, refused = False, has_room
        self.lock_and_find(0, &first)
        cdef uint64_t evictions = self.table.totals.evictions
        cdef PyObject* failure = place.failure
        entry = entry_to_join_locked(budget, place, first)
        if entry != NULL and is_held_back(budget, place, entry):
            entry = NULL
        place.invited &= entry != NULL
        if failure == NULL and entry == NULL and not place.has_room and place.copy == NULL:
            look_at_queue_locked(budget, place)
            if place.stage == TOLD and not place.has_room and place.copy == NULL:
                if place.bytes < 0:
                    estimates, place.has_news = must_estimate_locked(budget, place), False
                else:
                    refused = never_fits(budget, place, kept_for_locked(budget, place))
        self.makes_own_room = place.covered and (
            self.makes_own_room or self.table.totals.evictions != evictions
        )
        budget.unchanged = entry == NULL
        if failure == NULL and place.copy != NULL:
            entry, place.copy = place.copy, NULL
            self.join_locked(entry)
        elif failure == NULL and entry != NULL:
            hold_locked(self.table, entry)
            self.join_locked(entry)
        has_room = place.has_room
        write_unlock(self.table)
        if failure != NULL:
            raise_shared(<tuple>failure)
        if entry != NULL:
            return None
        if has_room:
            return "build"
        if refused:
            raise self.too_large()
        return "estimate" if estimates else "wait"

    cdef void join_locked(self, Entry* entry) noexcept nogil:
        self.claim.entry = entry
        self.claim.failures = 0
        if self.place.saw_failure and entry.state == BUILDING:
            entry.failures = 1
        if self.budget != NULL:
            leave_queue_of_locked(self.budget, &self.place)
            move_to_locked(&self.budget.joined, &self.place, JOINED)

    cdef object too_large(self):
        cdef Amount limit = self.budget.limit
        bound = (
            f"max_kernels is {limit.count}" if limit.count < 1 + self.place.reloads
            else f"its estimate is {self.place.bytes} bytes, and max_bytes is {limit.bytes}"
        )
        beside = " beside the kernel that it would replace" if self.place.reloads else ""
        return ResourceExhaustedError(f"{self.item!r} can never fit{beside}: {bound}")

    cdef str start_load(self, uint32_t builder):
        cdef Key key
        cdef Entry* entry
        cdef Entry* fresh = NULL
        cdef PyObject* replaced = NULL
        cdef Budget* budget = self.budget
        cdef uint64_t flipped = RELOADING if self.place.reloads else 0
        cdef Charge charge = self.new_charge()
        cdef bint starts
        # The entry is made from the parts that the lookup settles on, and outside the lock.
        while True:
            parts = self.parts
            key_view(&key, self.place.key.parts, self.place.key.size, self.hash ^ flipped)
            fresh = entry_new(self.table, &key, BUILDING)
            try:
                self.lock_and_find(flipped, &entry)
            except BaseException:
                entry_free(self.table, fresh)
                raise
            if <PyObject*>parts == <PyObject*>self.parts:
                break
            push_unlinked(&self.table.garbage, fresh)
            write_unlock(self.table)
        starts = budget == NULL or self.may_load_locked(entry)
        if starts and (entry == NULL or flipped or budget.copies):
            link_locked(self.table, fresh)
            entry = fresh
        else:
            push_unlinked(&self.table.garbage, fresh)
        if starts:
            hold_locked(self.table, entry)
            self.join_locked(entry)
            self.claim.owns = entry.builder == 0
            if self.claim.owns:
                entry.builder = builder
            start_build_locked(self.table, &self.claim)
        if starts and budget != NULL:
            charge.usage.bytes = self.place.bytes
            charge.holder.entry = entry
            count_locked(budget, &charge.usage)
            replaced = self.keep_replaced_locked() if flipped else NULL
            serve_key_locked(budget, &self.place.key)
        elif budget != NULL:
            take_back_locked(budget, &self.place)
        try:
            write_unlock(self.table)
        finally:
            if starts:
                self.charge = charge
                self.replaced = None if replaced == NULL else py_steal(replaced)
                charge.start_work(self.place.thread, 0, builder if is_detached(builder) else 0)
        return "build" if starts else None

    cdef bint may_load_locked(self, Entry* first) noexcept nogil:
        if not self.place.has_room or self.place.reloads:
            return self.place.has_room
        if self.budget.copies:
            return count_copies_locked(self.table, first, &self.place.key) < self.budget.copies
        return entry_to_join_locked(self.budget, &self.place, first) == NULL

    cdef PyObject* keep_replaced_locked(self) noexcept nogil:
        cdef Entry* old = probe_locked(self.table, &self.place.key)
        old = ready_copy_locked(self.table, old, &self.place.key)
        if old == NULL:
            return NULL
        usage_of(old).reloads += 1
        incref(extra_of(old).attachment)
        return extra_of(old).attachment

    cdef Charge new_charge(self):
        cdef Charge charge = Charge.__new__(Charge)
        charge.key, charge.budget, charge.usage.hidden = self.item, self.budget, self.place.reloads
        if disposes(self.table):
            charge.note_loop()
        return charge

    def set_estimate(self, estimate):
        cdef int64_t figure = checked_weight(estimate, "estimate")
        cdef void* outer = self.begin()
        lock_budget(self.budget)
        if self.place.bytes < 0:
            self.place.bytes = figure
        share_estimate_locked(self.budget, &self.place)
        self.budget.unchanged = True
        try:
            write_unlock(self.table)
        finally:
            end_awaited(outer)

    def overtake(self):
        lock_all(self.table)
        if is_waiting(&self.place) and not self.place.overtakes:
            self.place.has_news = self.place.overtakes = True
            self.budget.overtakers += 1
            if self.place.stage == BEHIND:
                move_to_locked(NULL, &self.place, ASIDE)
        unlock_all(self.table)

    @property
    def crowd(self):
        # Those that may be part of a deadlock don't take turns with all the others.
        return <size_t>self.table + self.place.holds

    def listen(self, wakeup):
        cdef bint waits = False
        cdef void* outer
        if self.budget == NULL:
            return KeyClaim.listen(self, wakeup)
        self.prepare_to_wait(wakeup)
        outer = self.begin()
        lock_budget(self.budget)
        if is_waiting(&self.place) and not self.place.has_news:
            waits = True
            pf_lock(&graph.lock)
            list_waiter_locked(self.waiter, &self.place, 0)
            pf_unlock(&graph.lock)
            if not self.makes_own_room:
                count_wait_locked(self.table, &self.claim)
        elif self.place.stage == JOINED and self.claim.entry.state == BUILDING:
            if self.claim.entry.builder != 0:
                waits = start_waiting_locked(self.waiter, self.claim.entry)
                self.place.alone = not waits
        self.budget.unchanged = True
        try:
            write_unlock(self.table)
        finally:
            end_awaited(outer)
        if self.place.alone and self.claim.entry != NULL:
            self.let_go()
        elif waits and py_is_finalizing():
            raise ResourceExhaustedError("the pool has no room, and the program is ending")
        return waits

    def sleep(self, double deadline):
        if not sleep_until_woken(self.waiter, deadline):
            raise self.timed_out()

    def timed_out(self):
        if is_waiting(&self.place):
            return DeadlineExceededError(f"timeout: no room or copy came free for {self.item!r}")
        return timed_out()

    def loads_under_way(self):
        if not is_waiting(&self.place):
            return []
        found = [build_with_id(builder) for builder in list_loads(self.budget)]
        return [build for build in found if build is not None]

    def wait_state(self):
        if not (is_waiting(&self.place) and self.place.holds and is_time_to_judge(self.budget)):
            return None
        return describe_waits(self.budget, &self.place)

    def skip_judging(self, double seconds):
        lock_all(self.table)
        self.budget.next_judging = py_monotonic() + seconds
        unlock_all(self.table)

    def detach(self):
        cdef Request twin = Request.__new__(Request)
        twin.pool, twin.budget = self.pool, self.budget
        twin.parts, twin.hash = self.parts, self.hash
        twin.view(&twin.place.key)
        twin.place.reloads = self.place.reloads
        twin.charge = self.new_charge() if self.charge is None else self.charge
        twin.replaced, self.replaced, self.charge = self.replaced, None, None
        self.hand_duty_to(twin)
        return twin

    def note_loop(self, loop):
        self.home = weakref.ref(loop)

    def load_here(self):
        try:
            self.store_kernel(refuse_coroutine(self.pool.loader(self.item), "load", "alease"))
        except Exception as error:
            self.share(error)
            claim_fail(self.table, &self.claim, error)
            raise

    def publish(self, kernel):
        cdef void* outer = self.begin()
        try:
            self.store_kernel(kernel)
        finally:
            end_awaited(outer)

    cdef int store_kernel(self, object kernel) except -1:
        cdef Charge charge = self.charge
        cdef Entry* entry = self.claim.entry
        cdef int64_t weight = charge.usage.bytes
        if self.pool.weigher is not None:
            try:
                weight = checked_weight(self.pool.weigher(kernel), "weigh")
            except BaseException:
                if entry.value != <PyObject*>kernel:  # An overlapping build may have stored it.
                    self.take_charge()
                    dispose_unstored(self.table, kernel, charge)
                raise
        self.take_charge()
        charge.home = self.home
        if self.budget != NULL:
            lock_all(self.table)
            adopt_budget_locked(self.budget)
            uncount_locked(self.budget, &charge.usage)
            charge.usage.bytes = weight
            count_locked(self.budget, &charge.usage)
            unlock_all(self.table)
        try:
            publish(self.table, &self.claim, kernel, charge, weight)
        finally:
            if entry.value == <PyObject*>kernel and extra_of(entry).attachment != <PyObject*>charge:
                charge.disposed()
            if self.place.reloads:
                self.put_in(entry, charge)
            if self.home is not None:
                self.pool.watch_loop(self.home)
        return 0

    cdef Charge take_charge(self):
        cdef Charge charge
        with cython.critical_section(self):
            charge, self.charge = self.charge, None
        if charge is not None:
            charge.end_work()
        return charge

    cdef int put_in(self, Entry* entry, Charge charge) except -1:
        # Replaces the key's kernels and loads by a reload's, unless it was invalidated meanwhile.
        cdef Key reloading
        cdef Entry* other
        cdef Entry* following
        key_view(&reloading, parts_of(entry), entry.size, self.hash ^ RELOADING)
        try:
            self.lock_and_find(0, &other)
        except FailedPreconditionError:
            if self.table.status == CLOSED:
                return 0
            raise
        if entry.state >= READY:
            unlink_copies_locked(self.table, other, &self.place.key)
            other = probe_locked(self.table, &reloading)
            while other != NULL:  # Those that began earlier have an older version.
                following = next_copy_locked(self.table, other, &reloading)
                if age(self.table.serial, other.serial) > age(self.table.serial, entry.serial):
                    unlink_locked(self.table, other)
                other = following
            remove_from_bucket_locked(self.table, entry)
            entry.hash = self.hash
            add_to_bucket_locked(self.table, entry)
            self.table.serial += 1  # Lookups that are comparing keys have to see it as new.
            entry.serial = self.table.serial
            charge.usage.hidden = False
            self.table.removals += 1
            if self.budget != NULL:
                forget_estimates_locked(self.budget, bucket_in(self.budget.heads, self.hash))
                serve_key_locked(self.budget, &self.place.key)
        return write_unlock(self.table, INTENDED if self.blocks else INCIDENTAL)

    cdef int share(self, object error) except -1:
        if self.budget != NULL and self.claim.owns:
            failure = (error, error.__traceback__)
            lock_all(self.table)
            if self.claim.entry.state == BUILDING:
                share_failure_locked(
                    self.budget, &self.place, <PyObject*>failure,
                    self.table.shares_errors or self.claim.entry.failures,
                )
            unlock_all(self.table)
        return 0

    def end_build(self, error, bint is_shared):
        if is_shared and isinstance(error, Exception):
            self.share(error)
        KeyClaim.end_build(self, error, is_shared)

    def write_off(self):
        cdef Charge charge
        cdef void* outer = self.begin()
        with cython.critical_section(self):
            charge = self.charge
        try:
            if charge is not None:
                charge.uncount()
        finally:
            end_awaited(outer)

    def lease(self):
        cdef Lease lease = Lease.__new__(Lease)
        lease.pool, lease.holder.thread = self.pool, self.place.thread
        lock_all(self.table)
        lease.entry = self.claim.entry
        claim_init(&self.claim)
        move_to_locked(NULL, &self.place, OUTSIDE)
        if lease.entry != NULL:
            count_lease_locked(self.table, self.budget, &lease.holder, lease.entry)
        unlock_all(self.table)
        return lease

    cdef int let_go(self) except -1:
        cdef Charge replaced, charge = self.take_charge()
        cdef PyObject* failure
        cdef void* outer
        if self.budget == NULL:
            return KeyClaim.let_go(self)
        with cython.critical_section(self):
            replaced, self.replaced = self.replaced, None
        outer = self.begin()
        lock_budget(self.budget)
        self.budget.unchanged = self.place.stage <= JOINED or self.place.stage == BEHIND
        self.budget.unchanged &= charge is None and replaced is None
        leave_queue_of_locked(self.budget, &self.place)
        if charge is not None:
            uncount_locked(self.budget, &charge.usage)
        if replaced is not None and replaced.usage.reloads > 0:
            replaced.usage.reloads -= 1
        # Its traceback leads back to this request, in a cycle that the collector can't see.
        failure, self.place.failure = self.place.failure, NULL
        try:
            write_unlock(self.table)
        finally:
            end_awaited(outer)
            decref(failure)
            KeyClaim.let_go(self)
        return 0
