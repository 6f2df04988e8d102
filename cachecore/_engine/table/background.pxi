# The table's side of the shared background thread, which is in _process/threads.py.

cdef void use_background(Table* table) noexcept nogil:
    lock_all(table)
    table.background = table.has_follow_up = True
    unlock_all(table)


cdef inline void notice_fork_locked(Table* table) noexcept nogil:
    # The threads that were to ring the alarm and finish the disposals stayed in the parent.
    if not pf_likely(table.generation == pf_generation):
        table.generation = pf_generation
        table.alarm = INFINITY
        pf_store32(&table.disposing, 0)


cdef inline double earlier_alarm_locked(Table* table) noexcept nogil:
    # The time to set an alarm for, or INFINITY if the one that is set comes soon enough.
    notice_fork_locked(table)
    cdef double deadline = next_deadline_locked(table)
    if pf_likely(deadline >= table.alarm):
        return INFINITY
    table.alarm = deadline
    return deadline


cdef int set_alarm(Table* table, double when) except -1:
    try:
        background_thread().notice_expiry_at(when, weakref.ref(<object>table.owner))
    except BaseException as error:  # The next write tries again.
        lock_all(table)
        table.alarm = INFINITY
        unlock_all(table)
        if not isinstance(error, Exception):
            raise
    return 0


cdef inline int leave_expired_to_background(Table* table) except -1:
    # Before a call that disposes on purpose, so that it pays only for what it asked for.
    return drain(table) if table.background else 0
