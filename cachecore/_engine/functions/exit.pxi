# Disposing what is still stored when the program ends. _process/exit.py says when.

def disposes_values(cache):
    """Whether the cache has more to do with its values than to drop them."""
    if not isinstance(cache, CacheBase):
        return False
    return disposes((<CacheBase>cache).table) or (<CacheBase>cache).table.is_native


def dispose_remaining(caches):
    """Empty those of the caches that dispose. They stay open, for finalizers that run later."""
    cdef Table* table
    for cache in filter(disposes_values, caches):
        table = (<CacheBase>cache).table
        write_lock(table)
        clear_locked(table)
        try:
            write_unlock(table, INTENDED)
        except BaseException as error:  # Even an exit has no caller left to reach.
            logger.error("dispose failed", exc_info=error)


def unfinished_calls():
    """The generators and coroutines that keep something from being disposed, oldest first."""
    return [call for call in still_alive(live_calls) if (<SuspendedCall>call).delays_disposal()]


def end_calls(calls, other_threads):
    """Close those of the calls that none of these threads is working through."""
    cdef SuspendedCall call
    for call in calls:
        try:
            if call.thread not in other_threads:
                call.end()
        except BaseException as error:
            logger.error("closing a generator or coroutine failed", exc_info=error)
