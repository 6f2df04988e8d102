# Waiting for somebody else's build, unless that would deadlock. A thread sleeps on a lock, and a
# task on its loop; both are waiters in the one graph, and are woken in the same way.

# Signals can't interrupt a wait on every platform, so we also look for them this often, in seconds.
cdef double SIGNAL_INTERVAL = 0.05

# Nothing announces that a loop has stopped, so a waiting thread polls about this often.
# Tasks take turns at that: see _builds/loops.py.
cdef double POLL_INTERVAL = 0.25


cdef double poll_interval() noexcept nogil:
    # Longer in a crowd, so that polling takes a bounded share of the time.
    pf_lock(&graph.lock)
    cdef double seconds = POLL_INTERVAL * max(1.0, graph.waiters * 0.002)
    pf_unlock(&graph.lock)
    return seconds


cdef inline void wake_locked(Table* table, Entry* entry) noexcept nogil:
    # Call it before a placeholder changes its builder or state.
    if entry.value == NULL and entry.awaited:
        wake_waiters_locked(table, entry)


cdef inline void wake_successor_locked(Table* table, Entry* entry) noexcept nogil:
    # For a placeholder that is left without a builder. One task is enough to take over, and waking
    # a whole crowd for each failure would take quadratic time.
    if entry.awaited:
        wake_waiters_locked(table, entry, False)


cdef void wake_waiters_locked(Table* table, void* cause, bint all_tasks=True) noexcept nogil:
    cdef Waiter* waiter
    pf_lock(&graph.lock)
    cdef Node* node = first_node_locked(WAITS_ON, <size_t>cause)
    while node != NULL:
        waiter = <Waiter*>node.item
        # Its other nodes may be next in the chain, but this one's successor is another waiter's.
        node = from_node_locked(node.next, node.name)
        if not all_tasks and not is_thread(waiter) and node != NULL:  # The oldest comes last.
            waiter.target = 0  # It learns of the next builder when it polls.
            continue
        unlist_waiter_locked(waiter)
        if waiter.signal != NULL:
            PyThread_release_lock(waiter.signal)
        elif waiter.event != NULL:
            pf_event_signal(waiter.event)
        else:
            # Telling its loop runs Python, so that is left until the table is unlocked.
            add_node_locked(&waiter.cause, WOKEN_BY, <size_t>table, waiter)
            table.has_woken = table.has_follow_up = True
    pf_unlock(&graph.lock)


cdef int notify_woken(Table* table) except -1:
    # A task that this misses, because of an interrupt, finds out when it next polls.
    cdef Node* node
    cdef PyObject* reference
    while True:
        pf_lock(&graph.lock)
        node = first_node_locked(WOKEN_BY, <size_t>table)
        if node != NULL:
            remove_node_locked(node)
            reference = (<Waiter*>node.item).wakeup
            incref(reference)
        pf_unlock(&graph.lock)
        if node == NULL:
            return 0
        wakeup = py_steal(reference)()
        if wakeup is not None:
            wakeup()


cdef bint start_waiting_locked(Waiter* waiter, Entry* entry) noexcept nogil:
    pf_lock(&graph.lock)
    unlist_waiter_locked(waiter)
    # Once the interpreter is finalizing, no other thread will finish anything.
    cdef bint waits = not (py_is_finalizing() or would_deadlock_locked(waiter, entry.builder))
    if waits:
        list_waiter_locked(waiter, entry, entry.builder)
        entry.awaited = True
    pf_unlock(&graph.lock)
    return waits


cdef bint settle_or_wait_locked(Table* table, Claim* claim, Waiter* waiter) noexcept nogil:
    # Returns False if the thread is now listed, and is to sleep.
    if settle_locked(table, claim, waiter.thread):
        return True
    if start_waiting_locked(waiter, claim.entry):
        return False
    start_build_locked(table, claim)
    return True


cdef Waiter* waiter_new(bint blocks) except NULL:
    # On the heap: a daemon thread can be ended at exit while it is in the graph.
    cdef Builder inside = enclosing_build.get()
    cdef uint32_t caller = caller_id()
    cdef Waiter* waiter = <Waiter*>calloc(1, sizeof(Waiter))
    if waiter == NULL:
        raise MemoryError
    waiter.thread = caller
    waiter.build = 0 if inside is None else inside.id
    if blocks:
        waiter.signal = PyThread_allocate_lock()
        if waiter.signal == NULL:
            free(waiter)
            raise MemoryError
        PyThread_acquire_lock_timed(waiter.signal, 0, False)
    return waiter


cdef void waiter_free(Waiter* waiter) noexcept:
    unlist_waiter(waiter)
    if waiter.signal != NULL:
        PyThread_free_lock(waiter.signal)
    decref(waiter.wakeup)
    free(waiter)


cdef int await_build(Table* table, Claim* claim) except -1:
    # Returns once the claim is settled.
    cdef Waiter* waiter = waiter_new(True)
    cdef bint settled
    waiter.held = claim.entry
    try:
        while True:
            write_lock(table)
            settled = settle_or_wait_locked(table, claim, waiter)
            write_unlock(table)
            if settled:
                return 0
            build = build_with_id(waiter.target)
            if build is None or not build.give_up_if_stalled():
                sleep_until_woken(waiter, FOREVER)
    finally:
        waiter_free(waiter)


cdef bint sleep_until_woken(Waiter* waiter, double deadline) except -1:
    # Or until it is time to poll. Returns False if the deadline came first.
    cdef uint32_t generation = pf_generation
    cdef double until = min(deadline, py_monotonic() + poll_interval()), left
    cdef long long microseconds
    cdef int outcome = 0
    cdef double nap = LONGEST_NAP / 32
    gevent = gevent_in_use()
    # A signal handler may fork, and the child's graph is empty.
    while generation == pf_generation:
        left = until - py_monotonic()
        microseconds = <long long>(1e6 * max(0.0, min(left, SIGNAL_INTERVAL)))
        if gevent is not None:
            gevent.sleep(max(0.0, min(left, nap)))
            nap, microseconds = min(2 * nap, LONGEST_NAP), 0
        with nogil:
            outcome = PyThread_acquire_lock_timed(waiter.signal, microseconds, True)
        PyErr_CheckSignals()
        if outcome == PY_LOCK_ACQUIRED or left <= 0:
            break
    unlist_waiter(waiter)
    # It may have been woken just as it gave up, and a lock must not be released twice.
    if PyThread_acquire_lock_timed(waiter.signal, 0, False) == PY_LOCK_ACQUIRED:
        return True
    return outcome == PY_LOCK_ACQUIRED or until < deadline or generation != pf_generation
