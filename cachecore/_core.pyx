"""The engine behind every cache. Private: import from `cachecore`, or cimport what the .pxd has.

Each cache is one `Table` of reference-counted entries, with a key scheme and a policy on top.
The folders of `_engine` are its layers, and each uses only those that are included before it.

Entry states
    BUILDING           A placeholder that callers wait on. Its owner, if it has one, is building.
    READY, COLD, HOT   It has a value. COLD and HOT name the policy's queue that it is on.
    ANCHOR             No value, only a count of holds: a session, or a function handle.
    DOOMED             Its parent's last hold went without the GIL. Lookups pass it over, and the
                       next writer unlinks it.
    ENDED, VOID        Unlinked, after or before it got a value. On the retired list while in use.
    FAILED             Like VOID, with its build's exception for a value, which the waiters share.

Who owns what
    An entry owns references to its key's parts, its value and its attachment. It is disposed and
    freed when its last *pin* goes. Being linked counts as one pin. *Holds* are taken under the
    write lock by leases, builders and waiters; an entry that is unlinked while held keeps that one
    pin until its last hold goes.

Locks, in order
    1. A table's home stripe.  2. Its other stripes.  3. The wait-for graph.
    A pool's budget and queue are under its table's write lock.
    A reader takes one stripe, a writer all of them. Only a fork locks two tables. No Python runs
    under a lock and no holder blocks, so the locks spin and are safe with or without the GIL.
    Where there is a GIL, it stands in for the stripes until a table is `used_without_gil`.
    Functions that need the lock end in `_locked` and are `noexcept nogil`. What they free goes on
    the table's garbage list, which `write_unlock` disposes after unlocking.

Tasks
    A task waits in the same graph as a thread. Its build is *detached*: it runs in a task or on a
    worker thread of its own, and has its own hold on the placeholder. What a task frees is disposed
    on a worker thread. table/miss.pxi tells the whole story.

The collector
    Only threads attached to the interpreter link and unlink entries or change references, so
    `tp_traverse` walks the buckets and the retired list unlocked. A thread without the GIL only
    counts, sets flags and pushes on two stacks, which the next attached writer empties.

Native tables
    They hold no objects, so any thread may link, unlink and free, and the collector passes them by.
    Their writers take only the home stripe: see table/native.pxi.

Fork
    The child starts a new generation. Locks of an older one read as free, values of an older one
    are never disposed, and builds by threads that stayed in the parent are unlinked when met.
"""

include "_digest.pxi"
include "_engine/include/externs.pxi"
include "_engine/common.pxi"

# Keys: from values to parts and a hash
include "_engine/keys/key.pxi"
include "_engine/keys/raw.pxi"
include "_engine/keys/rules.pxi"
include "_engine/keys/plans.pxi"
include "_engine/keys/digest.pxi"
include "_engine/keys/exact.pxi"
include "_engine/keys/numpy.pxi"
include "_engine/keys/tensor.pxi"
include "_engine/keys/objects.pxi"
include "_engine/keys/compact.pxi"
include "_engine/keys/by_rules.pxi"
include "_engine/keys/signature.pxi"
include "_engine/keys/instance.pxi"

# The table: one layer, whose parts call each other
include "_engine/table/entry.pxi"
include "_engine/table/lock.pxi"
include "_engine/table/registries.pxi"
include "_engine/table/buckets.pxi"
include "_engine/table/table.pxi"
include "_engine/table/write.pxi"
include "_engine/table/lookup.pxi"
include "_engine/table/anchor.pxi"
include "_engine/table/pin.pxi"
include "_engine/table/queues.pxi"
include "_engine/table/costs.pxi"
include "_engine/table/eviction.pxi"
include "_engine/table/expiry.pxi"
include "_engine/table/resize.pxi"
include "_engine/table/scan.pxi"
include "_engine/table/dispose.pxi"
include "_engine/table/deferred.pxi"
include "_engine/table/greenlets.pxi"
include "_engine/table/build.pxi"
include "_engine/table/graph.pxi"
include "_engine/table/wait.pxi"
include "_engine/table/tasks.pxi"
include "_engine/table/claims.pxi"
include "_engine/table/miss.pxi"
include "_engine/table/native.pxi"
include "_engine/table/native_build.pxi"
include "_engine/table/background.pxi"
include "_engine/table/counts.pxi"
include "_engine/table/owner.pxi"
include "_engine/table/invariants.pxi"

# Values: protecting and weighing what is stored
include "_engine/values/stored.pxi"
include "_engine/values/mapped.pxi"
include "_engine/values/arrays.pxi"
include "_engine/values/structure.pxi"
include "_engine/values/copies.pxi"
include "_engine/values/lending.pxi"
include "_engine/values/weight.pxi"
include "_engine/values/exposure.pxi"
include "_engine/values/results.pxi"
include "_engine/values/rows.pxi"

# The caches
include "_engine/caches/base.pxi"
include "_engine/caches/awaited_lookup.pxi"
include "_engine/caches/op_segment.pxi"
include "_engine/caches/session_hold.pxi"
include "_engine/caches/tensor_handle_cache.pxi"
include "_engine/caches/native_cache.pxi"
include "_engine/caches/eager_context.pxi"
include "_engine/caches/session_state.pxi"
include "_engine/caches/lru_cache.pxi"
include "_engine/caches/mapping_table.pxi"
include "_engine/caches/mapping_builds.pxi"
include "_engine/caches/mapping.pxi"

# KernelPool
include "_engine/pool/budget.pxi"
include "_engine/pool/lines.pxi"
include "_engine/pool/room.pxi"
include "_engine/pool/fairness.pxi"
include "_engine/pool/kernel_pool.pxi"
include "_engine/pool/lease.pxi"
include "_engine/pool/claims.pxi"
include "_engine/pool/loading.pxi"
include "_engine/pool/waits.pxi"

# memoize
include "_engine/memoize/instance_caches.pxi"
include "_engine/memoize/watched.pxi"
include "_engine/memoize/guards.pxi"
include "_engine/memoize/notices.pxi"
include "_engine/memoize/tracking.pxi"
include "_engine/memoize/outcome.pxi"
include "_engine/memoize/hits.pxi"
include "_engine/memoize/overhead.pxi"
include "_engine/memoize/call_steps.pxi"
include "_engine/memoize/memoized.pxi"
include "_engine/memoize/borrowing.pxi"
include "_engine/memoize/calls.pxi"
include "_engine/memoize/awaited.pxi"
include "_engine/memoize/batched.pxi"
include "_engine/memoize/gathered.pxi"
include "_engine/memoize/selection.pxi"
include "_engine/memoize/method.pxi"

# Functions: their instances, steps and calls
include "_engine/functions/runtime.pxi"
include "_engine/functions/cancellation.pxi"
include "_engine/functions/step.pxi"
include "_engine/functions/suspended.pxi"
include "_engine/functions/handle_cache.pxi"
include "_engine/functions/captured.pxi"
include "_engine/functions/exit.pxi"

# Ways in: without the GIL, and past argument unpacking
include "_engine/api/nogil.pxi"
include "_engine/api/native.pxi"
include "_engine/api/capsule.pxi"
include "_engine/api/methods.pxi"
