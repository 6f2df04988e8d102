# Waiting for another thread's build, unless that would deadlock. The wait-for graph is one list of
# waiters across all tables: each waits for an entry, whose owner may be waiting in turn. It can't
# see a thread that is blocked on anything else.

# Signals can't interrupt a wait on every platform, so we also look for them this often, in seconds.
cdef double SIGNAL_INTERVAL = 0.05

cdef struct Waiter:
    Waiter* next
    Entry* entry
    uint32_t thread
    uint64_t search  # The last search for a cycle that came this way.
    PyThread_type_lock signal  # Locked, until whoever takes the waiter off the list releases it.

cdef struct Graph:
    uint32_t lock
    uint64_t searches
    Waiter* waiters

cdef Graph graph


cdef void forget_waiters() noexcept nogil:
    # Runs in a new child. The waiters' holds would otherwise count as leases for ever.
    cdef Waiter* waiter = graph.waiters
    graph.waiters = NULL
    while waiter != NULL:
        if pf_thread_was_left_in_parent(waiter.thread) and waiter.entry.holds > 1:
            waiter.entry.holds -= 1
        waiter = waiter.next


if pf_watch_forks(forget_waiters) != 0:
    raise MemoryError


cdef inline void wake_locked(Entry* entry) noexcept nogil:
    # Call it before a placeholder changes its owner or state: `would_deadlock_locked` reads the
    # owners of awaited entries without their tables' locks.
    if entry.value == NULL and entry.awaited:
        take_off_waiters(entry, NULL)


cdef void take_off_waiters(Entry* entry, Waiter* only) noexcept nogil:
    cdef Waiter* waiter
    pf_lock(&graph.lock)
    cdef Waiter** place = &graph.waiters
    while place[0] != NULL:
        waiter = place[0]
        if waiter.entry == entry and (only == NULL or waiter == only):
            place[0] = waiter.next
            PyThread_release_lock(waiter.signal)
        else:
            place = &waiter.next
    pf_unlock(&graph.lock)


cdef bint would_deadlock_locked(Entry* entry, uint32_t thread) noexcept nogil:
    # A thread can wait twice over: in a call, and in a signal handler that interrupted it.
    cdef Waiter* waiter = graph.waiters
    if entry.builder == thread:
        return True
    while waiter != NULL:
        if waiter.thread == entry.builder and waiter.search != graph.searches:
            waiter.search = graph.searches
            if would_deadlock_locked(waiter.entry, thread):
                return True
        waiter = waiter.next
    return False


cdef bint start_waiting_locked(Waiter* waiter) noexcept nogil:
    pf_lock(&graph.lock)
    graph.searches += 1
    # Once the interpreter is finalizing, no other thread will finish anything.
    cdef bint waits = not (py_is_finalizing() or would_deadlock_locked(waiter.entry, waiter.thread))
    if waits:
        waiter.next = graph.waiters
        graph.waiters = waiter
        waiter.entry.awaited = True
    pf_unlock(&graph.lock)
    return waits


cdef Waiter* waiter_new(Entry* entry) except NULL:
    # On the heap: a daemon thread can be ended at exit while it is on the list.
    cdef Waiter* waiter = <Waiter*>malloc(sizeof(Waiter))
    if waiter != NULL:
        waiter[0] = Waiter(NULL, entry, pf_thread_serial(), 0, PyThread_allocate_lock())
        if waiter.signal != NULL:
            PyThread_acquire_lock_timed(waiter.signal, 0, False)
            return waiter
        free(waiter)
    raise MemoryError


cdef int await_build(Table* table, Claim* claim, double deadline) except -1:
    # Returns once the claim is settled.
    cdef Waiter* waiter = waiter_new(claim.entry)
    cdef bint settled, in_time = True
    try:
        while in_time:
            write_lock(table)
            settled = settle_locked(table, claim, deadline)
            if not settled and not start_waiting_locked(waiter):
                settled = claim.builds = True
                table.home.misses += 1
            write_unlock(table)
            if settled:
                return 0
            in_time = sleep_until_woken(waiter, deadline)
    finally:
        take_off_waiters(waiter.entry, waiter)
        PyThread_free_lock(waiter.signal)
        free(waiter)
    count_miss(table)
    raise DeadlineExceededError("timeout: another thread is still building this key")


cdef bint sleep_until_woken(Waiter* waiter, double deadline) except -1:
    cdef uint32_t generation = pf_generation
    cdef double left
    cdef long long microseconds
    cdef int outcome
    # A signal handler may fork, and the child's list of waiters is empty.
    while generation == pf_generation:
        left = deadline - py_monotonic()
        microseconds = <long long>(1e6 * max(0.0, min(left, SIGNAL_INTERVAL)))
        with nogil:
            outcome = PyThread_acquire_lock_timed(waiter.signal, microseconds, True)
        PyErr_CheckSignals()
        if outcome == PY_LOCK_ACQUIRED:
            break
        if left <= 0:
            return False
    return True
