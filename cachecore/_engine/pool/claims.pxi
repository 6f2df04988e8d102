# A caller's way through a pool's queue: to room for a load, a copy, or another's load to wait for.
# Without a budget there is no queue, and it is an ordinary claim.

# Looking for a deadlock takes time for each waiter. So in a crowd one looks for all, and if it
# finds none, nobody looks again for about twenty times as long as that took.
cdef Py_ssize_t CROWD = 32
cdef double PAUSE_PER_WAITER = 2e-4


@cython.internal
cdef class QueuedClaim(KeyClaim):
    cdef KernelPool pool
    cdef Budget* budget
    cdef Place place
    cdef double gives_up_at
    cdef bint makes_own_room  # It waits only for the disposal of what it evicted.
    cdef bint is_overdue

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

    cdef int follow_load(self) except -1:
        write_lock(self.table)
        cdef bint settled = settle_locked(self.table, &self.claim, 0)
        if settled and not self.claim.found:
            self.place.saw_failure |= self.claim.entry.failures != 0
            leave_queue_of_locked(self.budget, &self.place)
        self.budget.unchanged = not settled
        write_unlock(self.table)
        if not settled or self.claim.found:
            return TAKE if settled else WAIT
        claim_retry(self.table, &self.claim)
        return AGAIN

    cdef int queue_up(self) except -1:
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
            if place.standing == TOLD and not place.has_room and place.copy == NULL:
                if place.bytes < 0:
                    estimates, place.is_notified = must_estimate_locked(budget, place), False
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
            return AGAIN
        if has_room:
            return BUILD
        if refused:
            raise self.too_large()
        return ESTIMATE if estimates else WAIT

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

    cdef int set_estimate(self, int64_t estimate) except -1:
        lock_budget(self.budget)
        if self.place.bytes < 0:
            self.place.bytes = estimate
        share_estimate_locked(self.budget, &self.place)
        self.budget.unchanged = True
        return write_unlock(self.table)

    cdef bint listen(self, object wakeup) except -1:
        cdef bint waits = False
        if self.budget == NULL:
            return KeyClaim.listen(self, wakeup)
        if is_waiting(&self.place):
            self.see_that_room_can_come()
        self.prepare_to_wait(wakeup)
        lock_budget(self.budget)
        if is_waiting(&self.place) and not self.place.is_notified:
            waits = True
            pf_lock(&graph.lock)
            list_waiter_locked(self.waiter, &self.place, 0)
            pf_unlock(&graph.lock)
            if not self.makes_own_room:
                count_wait_locked(self.table, &self.claim)
        elif self.place.standing == JOINED and self.claim.entry.state == BUILDING:
            if self.claim.entry.builder != 0:
                waits = start_waiting_locked(self.waiter, self.claim.entry)
                self.place.alone = not waits
        self.budget.unchanged = True
        write_unlock(self.table)
        if self.place.alone and self.claim.entry != NULL:
            self.drop()
        elif waits and py_is_finalizing():
            raise ResourceExhaustedError("the pool has no room, and the program is ending")
        return waits

    cdef int see_that_room_can_come(self) except -1:
        for builder in list_loads(self.budget):
            if (build := build_with_id(builder)) is not None:
                build.give_up_if_stalled()
        if not (self.place.holds and is_time_to_judge(self.budget)):
            return 0
        state = describe_waits(self.budget, &self.place)
        verdict = judge(state)
        cdef Py_ssize_t waiters = len(state["waiters"])
        if verdict is Verdict.ALL_WAIT and waiters > CROWD:
            lock_all(self.table)
            self.budget.next_judging = py_monotonic() + waiters * PAUSE_PER_WAITER
            unlock_all(self.table)
        elif verdict is Verdict.OVERTAKE:
            self.overtake()
        elif verdict is Verdict.REFUSE:
            raise ResourceExhaustedError(
                f"waiting for {self.item!r} would never end: all that could make room for it is in "
                f"use by this caller, or by others that are waiting too"
            )
        elif verdict is Verdict.BLOCKS_LOOP:
            raise FailedPreconditionError(
                f"waiting for {self.item!r} would block the event loop whose tasks have to make "
                f"room for it: use alease"
            )
        return 0

    cdef void overtake(self) noexcept:
        lock_all(self.table)
        if is_waiting(&self.place) and not self.place.overtakes:
            self.place.is_notified = self.place.overtakes = True
            self.budget.overtakers += 1
            if self.place.standing == BEHIND:
                move_to_locked(NULL, &self.place, ASIDE)
        unlock_all(self.table)

    cdef size_t crowd(self) noexcept:
        # Those that may be part of a deadlock don't take turns with all the others.
        return <size_t>self.table + self.place.holds

    cdef double deadline(self) noexcept:
        return FOREVER if self.makes_own_room else self.gives_up_at

    cdef int time_out(self) except -1:
        if not is_waiting(&self.place):
            return KeyClaim.time_out(self)
        if self.is_overdue:
            raise DeadlineExceededError(f"timeout: no room or copy came free for {self.item!r}")
        lock_all(self.table)
        self.is_overdue = self.place.invited = True  # It may only have been held back.
        unlock_all(self.table)
        return 0
