"""The engine behind every cache. Private: import from `cachecore`, or cimport what the .pxd has.

Each cache is one `Table` of reference-counted entries, with a key scheme and a policy on top.

Entry states
    BUILDING           A placeholder that callers wait on. Its owner, if it has one, is building.
    READY, COLD, HOT   It has a value. COLD and HOT name the policy's queue that it is on.
    ANCHOR             No value, only a count of holds: a session, or a function handle.
    DOOMED             Its session's last hold went without the GIL. Lookups pass it over, and the
                       next writer unlinks it.
    ENDED, VOID        Unlinked, after or before it got a value. On the retired list while in use.

Who owns what
    An entry owns references to its key's parts, its value and its label. It is disposed and freed
    when its last *pin* goes. Being linked counts as one pin. *Holds* are taken under the write
    lock by leases, builders and waiters; an entry that is unlinked while held keeps that one pin
    until its last hold goes.

Locks, in order
    1. A table's home stripe.  2. Its other stripes.  3. The wait-for graph.
    A reader takes one stripe, a writer all of them. Nobody locks two tables. No Python runs under
    a lock and no holder blocks, so the locks spin and are safe to take with or without the GIL.
    Functions that need the lock end in `_locked` and are `noexcept nogil`. What they free goes on
    the table's garbage list, which `write_unlock` disposes after unlocking.

The collector
    Only threads attached to the interpreter link and unlink entries or change references, so
    `tp_traverse` walks the buckets and the retired list unlocked. A thread without the GIL only
    counts, sets flags and pushes on two stacks, which the next attached writer empties.

Fork
    The child starts a new generation. Locks of an older one read as free, values of an older one
    are never disposed, and builds by threads that stayed in the parent are unlinked when met.
"""

include "_digest.pxi"
include "_engine/include/externs.pxi"

# Keys
include "_engine/key.pxi"
include "_engine/exact_key.pxi"
include "_engine/numpy_key.pxi"

# The table
include "_engine/entry.pxi"
include "_engine/lock.pxi"
include "_engine/table.pxi"
include "_engine/lookup.pxi"
include "_engine/pin.pxi"
include "_engine/eviction.pxi"
include "_engine/dispose.pxi"
include "_engine/build.pxi"
include "_engine/wait.pxi"
include "_engine/cache.pxi"
include "_engine/invariants.pxi"

# The caches
include "_engine/op_segment.pxi"
include "_engine/tensor_handle_cache.pxi"
include "_engine/nogil_api.pxi"
include "_engine/eager_context.pxi"
include "_engine/session_state.pxi"
include "_engine/instance_key.pxi"
include "_engine/function_runtime.pxi"
include "_engine/function_handle_cache.pxi"
include "_engine/step.pxi"
include "_engine/captured_function.pxi"
include "_engine/kernel_pool.pxi"
include "_engine/lease.pxi"
include "_engine/lru_cache.pxi"
include "_engine/signature.pxi"
include "_engine/results.pxi"
include "_engine/weight.pxi"
include "_engine/instance_caches.pxi"
include "_engine/memoize.pxi"
include "_engine/methods.pxi"
