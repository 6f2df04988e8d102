# The rest of a pool's miss: starting a load in the room that was granted, and putting its kernel
# in.


@cython.final
@cython.internal
cdef class PoolMiss(Miss):
    # Its values stay None: a kernel that we still referred to would outlast its room.
    def __cinit__(self, KernelPool pool not None):
        self.function, self.refusal = pool.loader, ("load", "alease")
        self.stores_slowly = pool.weigher is not None

    cdef object creator(self, list claims):
        return functools.partial(self.function, (<PoolClaim>claims[0]).item)

    cdef object estimator(self):
        return self.claims[0].estimate

    cdef KeyClaim take(self, KeyClaim claim):
        return None

    cdef object outcome(self):
        cdef PoolClaim claim = self.claims[0]
        return None if claim.place.reloads else claim.lease()


cdef PoolClaim claim_in_pool(KernelPool pool, key, double seconds, bint blocks, bint reloads):
    cdef PoolClaim claim = PoolClaim.__new__(PoolClaim)
    claim.prepare(pool, key, blocks, reloads)
    claim.gives_up_at = FOREVER if seconds == FOREVER else py_monotonic() + seconds
    return claim


@cython.final
@cython.internal
cdef class PoolClaim(QueuedClaim):
    cdef Charge charge     # From the start of its load until the kernel is published.
    cdef Charge replaced   # For a reload: the kernel that it keeps from eviction.
    cdef object home       # As its Charge's.
    cdef object estimated  # What `estimate` has found, until the queue is told.

    def estimate(self):
        try:
            self.estimated = checked_weight(self.pool.estimator(self.item), "estimate")
        except Exception as error:  # To those who wait for the figure, it is a load that failed.
            failure = (error, error.__traceback__)
            lock_budget(self.budget)
            if self.place.estimating:
                share_failure_locked(
                    self.budget, &self.place, <PyObject*>failure, self.table.shares_errors
                )
            write_unlock(self.table)
            failure = None
            raise

    cdef int advance(self, uint32_t builder) except -1:
        cdef int step = AGAIN
        if self.budget == NULL and not self.place.reloads:
            if (step := KeyClaim.advance(self, builder)) == BUILD:
                self.charge = self.new_charge()
        elif self.estimated is not None:
            self.set_estimate(self.estimated)
            self.estimated = None
        while step == AGAIN:
            if self.claim.entry != NULL:
                step = self.follow_load()
            elif self.budget == NULL or (step := self.queue_up()) == BUILD:
                step = self.start_load(builder)
        return step

    cdef int start_load(self, uint32_t builder) except -1:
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
        return BUILD if starts else AGAIN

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

    cdef KeyClaim detach(self):
        cdef PoolClaim twin = PoolClaim.__new__(PoolClaim)
        twin.pool, twin.budget = self.pool, self.budget
        twin.parts, twin.hash = self.parts, self.hash
        twin.view(&twin.place.key)
        twin.place.reloads = self.place.reloads
        twin.charge, twin.replaced = self.charge, self.replaced
        self.charge = self.replaced = None
        self.hand_duty_to(twin)
        return twin

    cdef int note_loop(self, object loop) except -1:
        self.home = weakref.ref(loop)
        return 0

    cdef object publish(self, object kernel, int64_t weight):
        cdef Charge charge = self.charge
        cdef Entry* entry = self.claim.entry
        weight = charge.usage.bytes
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

    cdef int fail(self, object error) except -1:
        if self.budget != NULL and self.claim.owns:
            failure = (error, error.__traceback__)
            lock_all(self.table)
            if self.claim.entry.state == BUILDING:
                share_failure_locked(
                    self.budget, &self.place, <PyObject*>failure,
                    self.table.shares_errors or self.claim.entry.failures,
                )
            unlock_all(self.table)
        return KeyClaim.fail(self, error)

    cdef int release_room(self) except -1:
        cdef Charge charge
        with cython.critical_section(self):
            charge = self.charge
        return 0 if charge is None else charge.uncount()

    cdef Lease lease(self):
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

    cdef int drop(self) except -1:
        cdef Charge replaced, charge = self.take_charge()
        cdef PyObject* failure
        cdef void* outer
        if self.budget == NULL:
            return KeyClaim.drop(self)
        with cython.critical_section(self):
            replaced, self.replaced = self.replaced, None
        outer = begin_awaited(NULL if self.blocks else self.table)
        lock_budget(self.budget)
        self.budget.unchanged = self.place.standing <= JOINED or self.place.standing == BEHIND
        self.budget.unchanged &= charge is None and replaced is None
        leave_queue_of_locked(self.budget, &self.place)
        if charge is not None:
            uncount_locked(self.budget, &charge.usage)
        if replaced is not None and replaced.usage.reloads > 0:
            replaced.usage.reloads -= 1
        # Its traceback leads back to this claim, in a cycle that the collector can't see.
        failure, self.place.failure = self.place.failure, NULL
        try:
            write_unlock(self.table)
        finally:
            end_awaited(outer)
            decref(failure)
            KeyClaim.drop(self)
        return 0
