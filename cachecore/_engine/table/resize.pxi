# Changing the bounds of a LIRS table that is in use.

cdef int table_resize(Table* table, object max_count, object max_bytes, bint weighs) except -1:
    # Either may be `...`, which leaves it as it is.
    cdef int64_t count = -1, weight = -1
    if max_count is not ...:
        count = bound_or_max(as_bound(max_count, "maxsize"))
    if max_bytes is not ... and weighs:  # Under INT64_MAX, so that it goes on weighing.
        weight = min(bound_or_max(as_bound(max_bytes, "max_bytes")), INT64_MAX - 1)
    elif max_bytes is not ... and max_bytes is not None:
        raise FailedPreconditionError(
            "this cache has not weighed its entries: to resize max_bytes, make it with one"
        )
    write_lock_open(table)
    set_bounds_locked(
        table, table.max_count if count < 0 else count, table.max_bytes if weight < 0 else weight
    )
    make_room_locked(table)
    return write_unlock(table, INTENDED)
