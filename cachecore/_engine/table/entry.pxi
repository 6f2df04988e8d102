# The structs, and the life of one entry. The states are described in _core.pyx.

cdef enum State:
    BUILDING
    ANCHOR
    DOOMED
    ENDED
    VOID
    FAILED
    READY  # From here on, a lookup hits.
    COLD
    HOT

cdef enum Policy:
    KEEP     # Entries stay until they are removed.
    LRU      # Least recently used out first.
    LIRS     # Resists scans and loops.
    IDLE     # Held entries stay; the others are within the bounds, longest idle out first.
    COUNTED  # An entry goes with its last hold.

# Why a value left its table. From 1 on, they are the numbers of RemovalCause.
cdef enum Cause:
    UNREPORTED  # The very same object took its place.
    EVICTED
    EXPIRED
    REPLACED
    REMOVED

cdef enum:
    STRIPES = 16
    PIN_SLOTS = 4
    CACHE_LINE = 64
    SMALLEST_BITS = 3  # A table has at least 2**SMALLEST_BITS buckets.
    SMALLEST = 8
    RANKS = 64

cdef extern from "entry.h" nogil:  # It describes the fields.
    cdef struct Link:
        Link* prev
        Link* next

    cdef struct Entry:
        Link link
        uint32_t holds, pins, builder, queued_at, serial, cause, found, size
        uint16_t generation
        uint8_t state, awaited, failures, merit
        uint64_t hash
        Entry* next_in_bucket
        Entry* next_unlinked
        PyObject* value

# Stands before each entry of a table that `has_extras`.
cdef struct Extra:
    Link expiring  # Its place in the expiry queue: see expiry.pxi.
    double deadline
    int64_t weight
    PyObject* attachment  # Owned, or NULL. What the cache's class wants kept beside the value.

# Stands before the Extra, in a table whose entries expire when they go unused.
cdef struct Idleness:
    double latest       # When it expires however much it is used.
    uint64_t last_use   # Atomic: the bits of a time.

# Stands before each entry of a native table.
cdef struct NativeExtra:
    void (*destroy)(void*) noexcept nogil
    int64_t weight

cdef struct HeapSlot:
    double deadline
    Extra* extra

cdef struct ExpiryQueue:
    double next_deadline  # INFINITY if it is empty.
    bint is_behind        # The last write has left expired entries to later ones.
    Link in_order
    HeapSlot* heap
    size_t size
    size_t room

# Padded on both sides, so that readers on different stripes write no line in common.
cdef struct Stripe:
    char before[CACHE_LINE]
    uint32_t lock
    uint64_t hits
    uint64_t misses
    Stripe* next
    void* slots[PIN_SLOTS]
    PyObject* last_cache  # In a memoized method's table: see memoize/borrowing.pxi.
    Entry* dead  # In a native table: entries whose memory is still to be freed.
    size_t dead_bytes
    char after[CACHE_LINE]

cdef struct Queue:
    Link head
    int64_t count
    int64_t bytes

cdef struct Ghost:
    uint32_t queued_at
    uint32_t departure  # The count of evictions from its queue, at its own.
    uint32_t tag        # Its key's fingerprint, its USES, and WAS_HOT.

cdef struct Ranks:
    uint64_t in_use  # A bit for each list that may have entries.
    Link lists[RANKS]

cdef struct Witness:
    uint32_t fingerprint
    int cost

cdef struct Costs:
    bint are_trusted
    int plain     # The cost that leaves an entry's rank as it was before they were trusted.
    int samples   # How many recent builds `usual` is the mean of.
    double usual
    int confirmations
    double evidence
    Witness* witnesses

cdef struct Totals:
    uint64_t evictions
    uint64_t expirations
    uint64_t waits
    uint64_t build_failures
    uint64_t uncached
    double build_seconds
    # Only memoize has these.
    uint64_t store_hits
    uint64_t store_failures
    uint64_t refreshes
    uint64_t stale_hits
    double seconds_saved

cdef struct Table:
    Link among_native  # First, so that it leads to the table. Guarded by `native_tables.lock`.

    # Changed under the write lock, read under any stripe.
    Entry** buckets
    int shift
    Status status
    uint32_t used_without_gil  # Set by an attached thread, before any such use.
    Entry** old_buckets  # During a resize they have the hashes from `unmoved` on. Otherwise NULL.
    uint64_t unmoved
    int old_shift

    # Fixed once the table is open.
    Policy policy
    bint loose              # Keys match by Python's `==`.
    bint identity_first     # The first part of a key matches by identity.
    bint has_extras
    bint is_native          # Keys are bytes and values are pointers: see native.pxi.
    bint has_parents        # Each value belongs to a parent anchor.
    bint disposer_attached  # Each attachment is a tuple that starts with the value's disposer.
    bint disposes_inherited  # Also in a forked child: the values are only counted references.
    bint reports_removals   # `dispose` takes the attachment, the value and the cause.
    double ttl              # INFINITY for none.
    double idle_ttl         # The same. Only a Cache has one: a pool's idle entries use `ttl`.
    int64_t max_count       # But `table_resize` changes these two, under the write lock.
    int64_t max_bytes
    PyObject* dispose       # Owned, or NULL.
    PyObject* owner         # The TableOwner that it is a part of.
    bint shares_errors      # Those who waited for a failed build get its exception.
    bint background         # The shared thread notices expiry, and disposes for bystanders.
    void (*after_write)(void*) noexcept nogil  # If set, the last step under the write lock.
    void* after_write_context                  # From malloc, and freed with the table.

    Stripe* stripes[STRIPES]  # Atomic. Each is set once, under the home stripe.
    Stripe home
    Entry* released           # Atomic: a stack of entries whose last pin went outside the lock.

    # Guarded by the write lock.
    Entry* doomed             # A stack of parents to unlink.
    Entry* garbage
    Link retired
    ExpiryQueue expiry
    Queue cold
    Queue hot
    double cold_share
    int64_t max_hot_count     # These two follow from that and the bounds.
    int64_t max_hot_bytes
    Ranks* ranks              # NULL while all hot entries have had the plain rank.
    Costs costs
    uint32_t departures[2]    # How many entries were evicted while cold, and while hot.
    Ghost* ghosts
    int64_t ghost_count
    uint32_t clock
    uint32_t serial
    int64_t fewest_linked     # The buckets suit from this many to `most_linked`.
    int64_t most_linked
    int64_t linked            # Placeholders and anchors too.
    int64_t entries
    int64_t bytes
    int64_t leases
    bint has_containers       # A linked entry may refer to something that the collector tracks.
    Totals totals
    uint64_t removals         # Calls that removed on purpose, which workers have to follow.
    uint32_t quick_builds     # How many of the latest builds took next to no time.
    bint has_follow_up        # The write ends with more than disposal: see write.pxi.
    bint has_woken            # Tasks have been woken, and their loops don't know yet.
    double alarm              # When the background thread will look next.
    uint32_t generation       # The fork generation that `alarm` and `disposing` are about.
    uint32_t disposing        # Atomic: how many batches of values are being disposed.
    Entry* first_buckets[SMALLEST]


cdef inline void list_init(Link* link) noexcept nogil:
    link.prev = link
    link.next = link


cdef inline bint list_is_empty(Link* head) noexcept nogil:
    return head.next == head


cdef inline void list_append(Link* head, Link* link) noexcept nogil:
    cdef Link* last = head.prev
    link.prev = last
    link.next = head
    last.next = link
    head.prev = link


cdef inline void list_remove(Link* link) noexcept nogil:
    # Harmless on a link that is on no list.
    link.prev.next = link.next
    link.next.prev = link.prev
    list_init(link)


cdef Py_ssize_t length_of(Link* head) noexcept nogil:
    cdef Py_ssize_t count = 0
    cdef Link* link = head.next
    while link != head:
        count, link = count + 1, link.next
    return count


cdef inline void push_unlinked(Entry** stack, Entry* entry) noexcept nogil:
    entry.next_unlinked = stack[0]
    stack[0] = entry


cdef inline bint is_retired(Entry* entry) noexcept nogil:
    return ENDED <= entry.state <= FAILED


cdef inline bint has_value(Entry* entry) noexcept nogil:
    return entry.value != NULL and entry.state != FAILED


cdef inline PyObject** parts_of(Entry* entry) noexcept nogil:
    return <PyObject**>(entry + 1)


cdef inline Extra* extra_of(Entry* entry) noexcept nogil:
    return <Extra*>entry - 1


cdef inline PyObject* attachment_of(Table* table, Entry* entry) noexcept nogil:
    return extra_of(entry).attachment if table.has_extras else NULL


cdef inline int64_t weight_of(Table* table, Entry* entry) noexcept nogil:
    if table.has_extras:
        return extra_of(entry).weight
    return native_extra_of(entry).weight if table.is_native else 0


cdef inline NativeExtra* native_extra_of(Entry* entry) noexcept nogil:
    return <NativeExtra*>entry - 1


cdef inline Idleness* idleness_of(Entry* entry) noexcept nogil:
    return <Idleness*>extra_of(entry) - 1


cdef inline size_t bytes_before_entry(Table* table) noexcept nogil:
    if not table.has_extras:
        return 0
    return sizeof(Extra) + (sizeof(Idleness) if table.idle_ttl < INFINITY else 0)


cdef inline size_t entry_bytes(Table* table, Py_ssize_t parts) noexcept nogil:
    return bytes_before_entry(table) + sizeof(Entry) + parts * sizeof(PyObject*)


cdef inline void entry_init(Entry* entry, uint64_t hash_, size_t size, State state) noexcept nogil:
    # All but the key, which is to follow it.
    memset(entry, 0, sizeof(Entry))
    list_init(&entry.link)
    entry.pins = 1
    entry.size = <uint32_t>size
    entry.generation = <uint16_t>pf_generation
    entry.state = state
    entry.hash = hash_


cdef inline Entry* entry_new(Table* table, Key* key, State state) except NULL:
    cdef Py_ssize_t i
    cdef Entry* entry = <Entry*>PyMem_Malloc(entry_bytes(table, key.size + (state == ANCHOR)))
    if entry == NULL:
        raise MemoryError
    if table.has_extras:
        entry = <Entry*>(<char*>entry + bytes_before_entry(table))
        memset(extra_of(entry), 0, sizeof(Extra))
        list_init(&extra_of(entry).expiring)
    entry_init(entry, key.hash, key.size, state)
    for i in range(key.size):
        incref(key.parts[i])
        parts_of(entry)[i] = key.parts[i]
    if state == ANCHOR:
        target_of(entry)[0] = NULL
    return entry


cdef void entry_free(Table* table, Entry* entry) noexcept:
    # Runs finalizers, so no lock may be held.
    cdef uint32_t i
    for i in range(entry.size):
        decref(parts_of(entry)[i])
    decref(entry.value)
    if table.has_extras:
        decref(extra_of(entry).attachment)
    PyMem_Free(<char*>entry - bytes_before_entry(table))


cdef int entry_traverse(Table* table, Entry* entry, visitproc visit, void* context) noexcept:
    cdef int stop = 0
    cdef uint32_t i
    for i in range(entry.size):
        stop = stop or visit(parts_of(entry)[i], context)
    if entry.value != NULL:
        stop = stop or visit(entry.value, context)
    if table.has_extras and extra_of(entry).attachment != NULL:
        stop = stop or visit(extra_of(entry).attachment, context)
    return stop
