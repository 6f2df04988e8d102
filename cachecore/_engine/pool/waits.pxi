# Who waits in a pool, and who has the use of its kernels: a snapshot for _builds/deadlocks.py.

cdef struct HolderView:
    size_t kernel  # Its Charge's address.
    size_t entry
    int64_t bytes
    uint64_t hash
    bint is_copy   # It counts towards its key's copies.
    bint is_load
    uint32_t thread
    uint32_t build
    size_t task

cdef struct WaiterView:
    uint64_t arrival
    size_t entry   # What it has joined, or 0 in the queue.
    int64_t bytes
    uint64_t hash
    int64_t copies
    size_t kept    # For a reload, the kernel that it would replace.
    int64_t kept_bytes
    bint reloads
    bint blocks
    uint32_t thread
    uint32_t build
    size_t task


cdef list list_loads(Budget* budget):
    # Some of the detached builds that hold room. When those have ended, it gives the next.
    cdef uint32_t builds_seen[32]
    cdef int count = 0, i
    lock_all(budget.table)
    cdef Link* link = budget.at_work.next
    while link != &budget.at_work and count < 32:
        builds_seen[count] = (<Holder*>link).build
        count += builds_seen[count] != 0 and (<Charge>(<Holder*>link).charge).usage.generation != 0
        link = link.next
    unlock_all(budget.table)
    return [builds_seen[i] for i in range(count)]


cdef bint is_time_to_judge(Budget* budget) noexcept nogil:
    lock_all(budget.table)
    cdef double next_judging = budget.next_judging
    unlock_all(budget.table)
    return py_monotonic() >= next_judging


cdef bint is_user(Budget* budget, Place* place) except -1:
    # Whether a kernel may stay in use for as long as this caller waits. Most have the use of none.
    cdef uint32_t build, thread
    cdef size_t task
    cdef bint found = place.blocks and get_running_loop() is not None  # Its tasks wait too.
    for build, thread, task in [(0, place.thread, place.task), *callers_of_build(place.build)]:
        lock_all(budget.table)
        found = (
            found
            or has_lease_locked(budget, thread, 0, place.blocks)
            or task != 0 and has_lease_locked(budget, thread, task, False)
            or is_at_work_locked(budget, build, thread, task, place.blocks)
        )
        unlock_all(budget.table)
    return found


cdef bint has_lease_locked(Budget* budget, uint32_t thread, size_t task,
                           bint even_outside) noexcept nogil:
    cdef Link* bucket = bucket_in(budget.users, task or thread)
    cdef Link* link = bucket.next
    cdef Holder* holder
    while link != bucket:
        holder, link = <Holder*>(link - 1), link.next
        if holder.thread == thread and holder.task == task and (holder.inside or even_outside):
            return True
    return False


cdef bint is_at_work_locked(Budget* budget, uint32_t build, uint32_t thread, size_t task,
                            bint blocks) noexcept nogil:
    cdef Link* link = budget.at_work.next
    cdef Holder* holder
    while link != &budget.at_work:
        holder, link = <Holder*>link, link.next
        if holder.build != 0 and holder.build == build:
            return True
        if holder.thread == thread and (
            blocks or holder.build == 0 and (holder.task == 0 or holder.task == task)
        ):
            return True
    return False


cdef dict describe_waits(Budget* budget, Place* own):
    cdef HolderView* holders
    cdef WaiterView* waiters
    cdef Py_ssize_t held = 0, waiting = 0, i
    lock_all(budget.table)
    holders = <HolderView*>calloc(
        1 + length_of(&budget.leases) + length_of(&budget.at_work) + length_of(&budget.joined),
        sizeof(HolderView),
    )
    waiters = <WaiterView*>calloc(
        1 + view_waiters_locked(budget, &budget.queue, NULL) + length_of(&budget.joined),
        sizeof(WaiterView),
    )
    if holders != NULL and waiters != NULL:
        held = view_holders_locked(budget, &budget.leases, holders)
        held += view_holders_locked(budget, &budget.at_work, holders + held)
        held += view_joined_locked(budget, holders + held)
        waiting = view_waiters_locked(budget, &budget.queue, waiters)
        waiting += view_waiters_locked(budget, &budget.joined, waiters + waiting)
    unlock_all(budget.table)
    try:
        if holders == NULL or waiters == NULL:
            raise MemoryError
        return {
            "own": own.arrival,
            "max_kernels": budget.limit.count,
            "max_bytes": budget.limit.bytes,
            "max_copies": budget.copies,
            "holders": [holders[i] for i in range(held)],
            "waiters": [
                dict(<dict>waiters[i], within=callers_of_build(waiters[i].build))
                for i in range(waiting)
            ],
        }
    finally:
        free(holders)
        free(waiters)


cdef list callers_of_build(uint32_t id_):
    # It and the builds around it, each with the thread and task that are waiting for it.
    cdef Builder builder
    build = None if id_ == 0 else build_with_id(id_)
    callers = []
    builder = None if build is None else (<Build?>build.build).builder
    while builder is not None and not builder.ended:
        callers.append((builder.id, builder.starter.thread if builder.task else 0, builder.task))
        with cython.critical_section(builder):
            outer = builder.outer
        builder = outer
    return callers


cdef bint view_holder_locked(Budget* budget, Holder* holder, HolderView* view) noexcept nogil:
    cdef Entry* entry = holder.entry
    cdef PyObject* charge = holder.charge
    if charge == NULL:
        if not (holder.inside and has_value(entry)):
            return False
        charge = extra_of(entry).attachment
    if (<Charge>charge).usage.generation != budget.generation:
        return False
    view[0] = HolderView(
        <size_t>charge, <size_t>entry, (<Charge>charge).usage.bytes,
        0 if entry == NULL else entry.hash, entry != NULL and not is_retired(entry),
        holder.charge != NULL and entry != NULL, holder.thread, holder.build, holder.task,
    )
    return True


cdef Py_ssize_t view_holders_locked(Budget* budget, Link* head, HolderView* views) noexcept nogil:
    cdef Py_ssize_t count = 0
    cdef Link* link = head.next
    while link != head:
        count += view_holder_locked(budget, <Holder*>link, views + count)
        link = link.next
    return count


cdef Py_ssize_t view_joined_locked(Budget* budget, HolderView* views) noexcept nogil:
    # A task whose kernel has been loaded holds it until its loop runs again.
    cdef Py_ssize_t count = 0
    cdef Link* link = budget.joined.next
    cdef Holder holder
    memset(&holder, 0, sizeof(Holder))
    while link != &budget.joined:
        holder.entry, holder.thread = (<Place*>link).claim.entry, (<Place*>link).thread
        holder.task, holder.inside = 1, holder.entry != NULL and not (<Place*>link).blocks
        count += view_holder_locked(budget, &holder, views + count)
        link = link.next
    return count


cdef Py_ssize_t view_waiters_locked(Budget* budget, Link* places, WaiterView* views) noexcept nogil:
    # Those on a list, with their lines. Without `views` it only counts them.
    cdef Py_ssize_t count = 0
    cdef Link* link = places.next
    cdef Link* in_line
    cdef Place* head
    while link != places:
        head, link = <Place*>link, link.next
        count = view_waiter_locked(budget, head, head.bytes, views, count)
        in_line = head.behind.next
        while in_line != &head.behind:
            count = view_waiter_locked(budget, <Place*>in_line, head.bytes, views, count)
            in_line = in_line.next
    return count


cdef Py_ssize_t view_waiter_locked(Budget* budget, Place* place, int64_t bytes_, WaiterView* views,
                                   Py_ssize_t count) noexcept nogil:
    cdef Entry* first
    cdef Entry* kept
    if is_waiting(place) and place.is_notified:
        return count
    if views != NULL:
        first, kept = probe_locked(budget.table, &place.key), kept_for_locked(budget, place)
        views[count] = WaiterView(
            place.arrival, <size_t>place.claim.entry, max(0, bytes_), place.key.hash,
            count_copies_locked(budget.table, first, &place.key),
            0 if kept == NULL else <size_t>extra_of(kept).attachment,
            0 if kept == NULL else usage_of(kept).bytes,
            place.reloads, place.blocks, place.thread, place.build, place.task,
        )
    return count + 1
