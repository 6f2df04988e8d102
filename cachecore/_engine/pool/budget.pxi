# A pool's budget: what counts towards `max_kernels`, `max_bytes` and `copies`, and the queue of
# callers that wait for room or for a copy. The table's write lock guards all of it.
#
# A caller that misses takes a Place in the queue: see lines.pxi. After each write that could help,
# one pass over the queue grants what it can, in order of arrival: see room.pxi. A placeholder is
# linked only once its load has room, so from there on it is an ordinary build. The copies of a key
# are entries with the same key.

cdef enum:
    BUCKET_BITS = 8
    BUCKETS = 256

# Until a reload is done, its entry has the key's hash with these bits flipped, so hits miss it.
cdef uint64_t RELOADING = 0x9E3779B97F4A7C15ULL

cdef enum Standing:
    OUTSIDE
    JOINED     # It holds an entry, and may be waiting for its load.
    # From here on, it waits for room or a copy.
    QUEUED
    BEHIND     # In the line of another that waits for the same.
    TOLD       # It has been notified, and has not looked yet.
    HELD_BACK  # From a kernel that has to go.
    ASIDE      # It is estimating, or its loop stands still. It comes back by itself.

# Who has the use of a kernel: a lease, or its load or its disposal.
cdef struct Holder:
    Link link
    Link of_user      # For a lease: among those of its task, or else of its thread.
    Entry* entry
    PyObject* charge  # Borrowed. NULL for a lease.
    uint32_t thread
    uint32_t build
    size_t task
    bint inside       # For a lease: its thread or task is inside the `with`.

cdef struct Place:
    Link link           # On the list for its standing, or in its line.
    Link same_hash      # In the budget's `heads`, if it heads a line.
    Link behind         # The rest of its line.
    Key key
    Claim* claim
    Standing standing
    uint64_t arrival
    double since        # When it began to wait for room.
    double due          # Once it is told: when it must have looked.
    int64_t bytes       # The estimate, or -1 while there is none.
    uint32_t thread
    uint32_t build      # The detached build that it is a part of, or 0.
    size_t task
    bint blocks
    bint reloads
    bint alone          # Waiting for another's load would deadlock, so it loads for itself.
    bint overtakes      # Those ahead of it wait for its own leases.
    bint holds          # Its caller has the use of one of the pool's kernels.
    bint invited        # It has waited for a kernel that is now loading or loaded.
    bint saw_failure    # A load that it waited for has failed.
    bint estimating
    bint is_notified
    bint covered        # Its room is only waiting for disposals to end.
    bint has_room       # Granted, and counted in the budget.
    Entry* copy         # Granted, and held for it.
    PyObject* failure   # Owned: the shared error of the load that it waited for.
    Place* next_covered

cdef struct Amount:
    int64_t count
    int64_t bytes

cdef struct Budget:
    Table* table
    Amount limit
    Amount used
    Amount leaving      # The part of `used` that is being disposed.
    int64_t copies      # 0 if a kernel may be shared.
    uint64_t arrivals
    double last_pass
    double next_judging  # Until then, no waiter looks for a deadlock.
    uint32_t generation
    bint unchanged      # The write under way can't have helped any waiter.
    int64_t overtakers
    int64_t granted     # How many places have room.
    Link queue          # Places, in order of arrival.
    Link told           # Places, in order of `due`.
    Link held_back      # Places.
    Link joined         # Places.
    Link leases         # Holders, oldest first.
    Link at_work        # Holders: loads and disposals.
    Link heads[BUCKETS]  # Places, by the hash of their key.
    Link users[BUCKETS]  # The holders of leases, by task or thread.

    # See fairness.pxi.
    Place* starving
    uint64_t turn       # A new number for each starving place.
    uint64_t searches
    double next_choice
    double holding_since  # When this turn first held a caller back, or INFINITY.
    double paused_until

cdef struct Usage:
    int64_t bytes
    uint32_t generation  # The budget's while it is counted there, and otherwise 0.
    uint32_t reloads     # How many are replacing it. It is not evicted for room meanwhile.
    uint64_t has_to_go   # The budget's `turn`, if it is to make room in that one.
    uint64_t search      # The last search for such a kernel that came this way.
    bint leaving
    bint hidden          # It is a reload's, and not in yet.


@cython.final
@cython.internal
@cython.no_gc_clear
cdef class Charge(Origin):
    # A kernel's attachment, from before its load until after its disposal.
    cdef object key
    cdef object home       # A weak reference to the loop whose coroutine loaded it, or None.
    cdef Budget* budget    # NULL in a pool that has none.
    cdef Usage usage
    cdef Holder holder
    cdef TableOwner owner  # Only while it is at work: the table must not own itself.

    def __cinit__(self):
        list_init(&self.holder.link)
        self.holder.charge = <PyObject*>self

    def __dealloc__(self):
        if self.owner is not None:
            lock_all(&self.owner.table)
            list_remove(&self.holder.link)
            unlock_all(&self.owner.table)

    cdef void start_work(self, uint32_t thread, size_t task, uint32_t build) noexcept:
        if self.budget != NULL:
            self.owner = <TableOwner>self.budget.table.owner
            lock_all(self.budget.table)
            self.holder.thread, self.holder.task, self.holder.build = thread, task, build
            list_remove(&self.holder.link)
            list_append(&self.budget.at_work, &self.holder.link)
            unlock_all(self.budget.table)

    cdef void end_work(self) noexcept:
        if self.budget != NULL:
            lock_all(self.budget.table)
            list_remove(&self.holder.link)
            self.holder.entry = NULL
            unlock_all(self.budget.table)
            self.owner = None

    cpdef note_disposer(self):
        self.start_work(caller_id(), current_task_id(), 0)

    cpdef handed_to_loop(self, bint is_running):
        # No task has an odd address, so this is one that belongs to no caller.
        if is_running:
            self.start_work(self.loop_thread or pf_thread_serial(), 1, 0)
        else:
            self.end_work()

    cpdef disposed(self):
        self.end_work()
        self.uncount()

    cdef int uncount(self) except -1:
        if self.budget == NULL:
            return 0
        lock_budget(self.budget)
        uncount_locked(self.budget, &self.usage)
        return write_unlock(self.budget.table)


cdef inline Usage* usage_of(Entry* entry) noexcept nogil:
    # For an entry with a value.
    return &(<Charge>extra_of(entry).attachment).usage


cdef Budget* budget_new(Table* table, object max_kernels, object max_bytes,
                        object copies) except NULL:
    cdef Amount limit = Amount(bound_or_max(max_kernels), bound_or_max(max_bytes))
    cdef int64_t most_copies = 0 if copies is None else bound_or_max(copies)
    cdef Budget* budget = <Budget*>calloc(1, sizeof(Budget))
    if budget == NULL:
        raise MemoryError
    budget.table, budget.limit, budget.copies = table, limit, most_copies
    budget.generation, budget.holding_since = pf_generation, INFINITY
    cdef int i
    for i in range(BUCKETS):
        list_init(&budget.heads[i])
        list_init(&budget.users[i])
    list_init(&budget.queue)
    list_init(&budget.told)
    list_init(&budget.held_back)
    list_init(&budget.joined)
    list_init(&budget.leases)
    list_init(&budget.at_work)
    lock_all(table)
    table.after_write_context, table.after_write = budget, after_pool_write
    table.has_follow_up = True
    unlock_all(table)
    return budget


cdef inline void lock_budget(Budget* budget) noexcept nogil:
    write_lock(budget.table)
    adopt_budget_locked(budget)


cdef inline void add_to(Amount* amount, int count, int64_t bytes_) noexcept nogil:
    amount.count += count
    amount.bytes += count * bytes_


cdef void count_locked(Budget* budget, Usage* usage) noexcept nogil:
    usage.generation = budget.generation
    add_to(&budget.used, 1, usage.bytes)


cdef void uncount_locked(Budget* budget, Usage* usage) noexcept nogil:
    if usage.generation == budget.generation:
        add_to(&budget.used, -1, usage.bytes)
        add_to(&budget.leaving, -usage.leaving, usage.bytes)
    usage.generation = 0


cdef void note_leaving_locked(Budget* budget, Usage* usage) noexcept nogil:
    if usage.generation == budget.generation and not usage.leaving:
        usage.leaving = True
        add_to(&budget.leaving, 1, usage.bytes)


cdef void note_garbage_locked(Budget* budget) noexcept nogil:
    cdef Entry* entry = budget.table.garbage
    while entry != NULL:
        if has_value(entry):
            note_leaving_locked(budget, usage_of(entry))
        entry = entry.next_unlinked


cdef inline bint has_waiters(Budget* budget) noexcept nogil:
    return not (list_is_empty(&budget.queue) and list_is_empty(&budget.held_back))


cdef inline Link* bucket_in(Link* buckets, uint64_t number) noexcept nogil:
    return &buckets[scrambled(number) >> (64 - BUCKET_BITS)]


cdef void after_pool_write(void* context) noexcept nogil:
    cdef Budget* budget = <Budget*>context
    adopt_budget_locked(budget)
    if has_waiters(budget) and not (budget.unchanged and budget.table.garbage == NULL):
        serve_queue_locked(budget)
    budget.unchanged = False
    note_garbage_locked(budget)


cdef inline void adopt_budget_locked(Budget* budget) noexcept nogil:
    if not pf_likely(budget.generation == pf_generation):
        recount_after_fork_locked(budget)


cdef void recount_after_fork_locked(Budget* budget) noexcept nogil:
    # A child counts only what can still leave: not what threads that are gone were using.
    cdef Table* table = budget.table
    cdef uint32_t inherited = budget.generation
    cdef Holder* holder
    cdef Place* place
    cdef Link* link
    cdef Entry* entry
    cdef Entry* following
    empty_queue_locked(budget)
    link = budget.joined.next
    while link != &budget.joined:
        place, link = <Place*>link, link.next
        entry = place.claim.entry
        if entry != NULL and (not place.blocks or pf_thread_was_left_in_parent(place.thread)):
            claim_init(place.claim)
            leave_queue_of_locked(budget, place)
            drop_hold_locked(table, entry)
    link = budget.leases.next
    while link != &budget.leases:
        if pf_thread_was_left_in_parent((<Holder*>link).thread):
            forget_lost_lease_locked(budget, (<Holder*>link).entry)
        link = link.next
    budget.generation = pf_generation
    budget.used = budget.leaving = Amount(0, 0)
    link = budget.at_work.next
    while link != &budget.at_work:
        holder, link = <Holder*>link, link.next
        if holder.entry != NULL and holder.build == 0 and not builder_is_gone(holder.thread):
            count_locked(budget, &(<Charge>holder.charge).usage)  # This thread forked in `load`.
        else:
            list_remove(&holder.link)
    entry = next_entry(table, NULL)
    while entry != NULL:
        following = next_entry(table, entry)
        if entry.state == BUILDING and builder_is_gone(entry.builder):
            call_off_locked(table, entry)
        elif has_value(entry) and usage_of(entry).generation == inherited:
            count_locked(budget, usage_of(entry))
            usage_of(entry).reloads = 0
        entry = following
    link = table.retired.next
    while link != &table.retired:
        if has_value(<Entry*>link) and usage_of(<Entry*>link).generation == inherited:
            count_locked(budget, usage_of(<Entry*>link))
        link = link.next


cdef void forget_lost_lease_locked(Budget* budget, Entry* entry) noexcept nogil:
    usage_of(entry).generation = 0
    if budget.copies and entry.state >= READY:
        unlink_locked(budget.table, entry)
