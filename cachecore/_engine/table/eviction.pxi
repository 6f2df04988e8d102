# Which entry goes when a cache is full: LIRS, weighted by what each entry saves for its room.
#
# Most of the room is for *hot* entries, and newcomers pass through a *cold* queue. A hit only marks
# its entry. A key that is used again, while cold or soon after its eviction, becomes hot if it is
# less *stale* than the stalest unmarked hot entry, which is then the next to go. So a scan never
# displaces its equals, and a loop that is too long for the cache settles on a part of itself.
#
# Staleness is the time since an entry was queued, halved for each step of its *rank*. That goes up
# by one for twice the build time, for half the size, and for being in steady use. Each rank has a
# list of its own, so the stalest hot entry is at the head of one of them.
#
# Evicted keys leave a *ghost*, in one of two slots, where a later one may overwrite it. A lost or
# mistaken ghost can only cost a hit. The keys that come back also tell which part needs more room.

cdef enum:
    # An entry's `merit` has its mark, then two bits that count the times that it was found marked,
    # and then its cost.
    MARK = 1
    ONE_USE = 2
    USES = 6
    COST_SHIFT = 3
    WAS_HOT = 1  # In a ghost's tag.

    PLAIN_RANK = 44  # Its list is the head of the hot queue, which most caches need alone.
    MOST_CHANCES = 1024  # How many marked entries one search passes over, so that it is no stall.

# The part of the room that is cold.
cdef double FIRST_COLD_SHARE = 0.1, LEAST_COLD_SHARE = 0.01, MOST_COLD_SHARE = 0.2


cdef inline void admit_by_reuse_locked(Table* table, Entry* entry) noexcept nogil:
    cdef Ghost ghost = Ghost(0, 0, 0)
    cdef Ghost* found = NULL if table.ghosts == NULL else ghost_of(table, entry)
    if found != NULL:
        ghost = found[0]
        adapt_shares_locked(table, &ghost)
        pf_store8(&entry.merit, with_one_more_use(pf_load8(&entry.merit) | ghost.tag & USES))
    make_room_locked(table)
    cdef bint is_hot = has_hot_room(table, entry)
    if not is_hot and ghost.tag != 0:
        is_hot = is_fresher_locked(table, entry, age(table.clock, ghost.queued_at))
    elif not is_hot and (table.ranks != NULL or pf_load8(&entry.merit) >> COST_SHIFT):
        is_hot = outranks_locked(table, entry)
    enqueue_locked(table, entry, HOT if is_hot else COLD)
    start_expiry_locked(table, entry, table.ttl)


cdef inline void make_room_locked(Table* table) noexcept nogil:
    while table.entries > table.max_count or table.bytes > table.max_bytes:
        if table.expiry.is_behind:
            expire_locked(table, 1)
        else:
            leave_ghost_and_evict_locked(table, victim_locked(table))


cdef inline Entry* victim_locked(Table* table) noexcept nogil:
    cdef Entry* entry
    cdef int64_t chances = min(table.cold.count, MOST_CHANCES)
    cdef bint is_hot
    while table.cold.count > 0 and fits_hot_share(table, 0, 0):
        entry = <Entry*>table.cold.head.next
        if chances == 0 or not take_mark(entry):
            return entry
        chances -= 1
        is_hot = has_hot_room(table, entry) or is_fresher_locked(
            table, entry, age(table.clock, entry.queued_at)
        )
        requeue_locked(table, entry, HOT if is_hot else COLD)
    return stalest_unmarked_locked(table)


cdef inline bint take_mark(Entry* entry) noexcept nogil:
    # A native table's readers may mark it meanwhile, and one of the two changes is then lost.
    cdef uint8_t merit = pf_load8(&entry.merit)
    if merit & MARK:
        pf_store8(&entry.merit, with_one_more_use(merit - MARK))
    return merit & MARK


cdef inline uint8_t with_one_more_use(uint8_t merit) noexcept nogil:
    return merit if merit & USES == USES else merit + ONE_USE


cdef inline bint has_hot_room(Table* table, Entry* entry) noexcept nogil:
    return fits_hot_share(table, 1, weight_of(table, entry))


cdef inline bint fits_hot_share(Table* table, int64_t count, int64_t weight) noexcept nogil:
    # Whether the hot entries do, with that much more.
    return (
        table.hot.count + count <= table.max_hot_count
        and table.hot.bytes + weight <= table.max_hot_bytes
    )


cdef void set_bounds_locked(Table* table, int64_t count, int64_t weight) noexcept nogil:
    table.max_count, table.max_bytes = count, weight
    set_cold_share_locked(table, table.cold_share)


cdef void set_cold_share_locked(Table* table, double share) noexcept nogil:
    table.cold_share = min(max(share, LEAST_COLD_SHARE), MOST_COLD_SHARE)
    table.max_hot_count = hot_share(table, table.max_count)
    table.max_hot_bytes = hot_share(table, table.max_bytes)


cdef inline int64_t hot_share(Table* table, int64_t bound) noexcept nogil:
    return max(0, bound - max(1, <int64_t>(table.cold_share * bound)))


@cython.cdivision(True)
cdef void adapt_shares_locked(Table* table, Ghost* ghost) noexcept nogil:
    # A key that was evicted a moment ago would have hit, had its part been a little larger. One
    # that left the cold queue long ago is a sign of a loop, for which that queue is no use.
    cdef bint was_hot = ghost.tag & WAS_HOT
    cdef double since = age(table.departures[was_hot], ghost.departure), places = 0
    if since < 0.2 * table.entries:
        places = -1 if was_hot else 1
    elif since > 0.8 * table.entries and not was_hot:
        places = -0.5
    set_cold_share_locked(table, table.cold_share + places / table.entries)


# Ranks

cdef inline int worth_of(Table* table, Entry* entry) noexcept nogil:
    # Its rank, but for its use. Size counts as far as it takes more than its place does.
    cdef int rank = PLAIN_RANK + excess_cost(&table.costs, pf_load8(&entry.merit) >> COST_SHIFT)
    if table.max_bytes < INT64_MAX - 1:
        rank -= max(0, pf_bit_length(weight_of(table, entry)) - max(
            0, pf_bit_length(table.max_bytes) - pf_bit_length(table.max_count)
        ))
    return min(max(rank, 0), RANKS - 2)


cdef inline int rank_of(Table* table, Entry* entry) noexcept nogil:
    return worth_of(table, entry) + <int>(pf_load8(&entry.merit) & USES >= 2 * ONE_USE)


cdef inline double staleness(double waited, int rank) noexcept nogil:
    return (waited + 1) * <double>(<uint64_t>1 << (RANKS - 1 - rank))


cdef inline Link* list_of_rank(Table* table, int rank) noexcept nogil:
    return &table.hot.head if rank == PLAIN_RANK else &table.ranks.lists[rank]


cdef inline uint64_t ranks_in_use(Table* table) noexcept nogil:
    return <uint64_t>1 << PLAIN_RANK | (table.ranks.in_use if table.ranks else 0)


cdef inline Link* hot_list_locked(Table* table, Entry* entry) noexcept nogil:
    cdef int rank = rank_of(table, entry)
    if pf_likely(rank == PLAIN_RANK) or not add_ranks_locked(table):
        return &table.hot.head
    table.ranks.in_use |= <uint64_t>1 << rank
    return list_of_rank(table, rank)


cdef bint add_ranks_locked(Table* table) noexcept nogil:
    # Returns False for want of memory, and all entries then share one list.
    cdef int rank
    if table.ranks == NULL:
        table.ranks = <Ranks*>calloc(1, sizeof(Ranks))
        for rank in range(0 if table.ranks == NULL else RANKS):
            list_init(&table.ranks.lists[rank])
    return table.ranks != NULL


cdef Entry* stalest_locked(Table* table, int* its_rank) noexcept nogil:
    # There is a hot entry. The rank is that of its list.
    cdef uint64_t ranks = ranks_in_use(table)
    cdef Entry* stalest = NULL
    cdef Link* head
    cdef double most = 0, each
    cdef int rank
    while ranks != 0:
        rank = pf_bit_length(ranks) - 1
        ranks ^= <uint64_t>1 << rank
        head = list_of_rank(table, rank)
        if not list_is_empty(head):
            each = staleness(age(table.clock, (<Entry*>head.next).queued_at), rank)
            if each > most:
                most, stalest, its_rank[0] = each, <Entry*>head.next, rank
        elif rank != PLAIN_RANK:
            table.ranks.in_use ^= <uint64_t>1 << rank
    return stalest


cdef Entry* stalest_unmarked_locked(Table* table) noexcept nogil:
    # It also passes over an entry whose rank has risen, as when costs have come to be trusted.
    cdef int rank = PLAIN_RANK
    cdef int64_t chances = min(table.hot.count, MOST_CHANCES)
    cdef Entry* entry = stalest_locked(table, &rank)
    while chances > 0 and (take_mark(entry) or rank_of(table, entry) > rank):
        chances -= 1
        requeue_locked(table, entry, HOT)
        entry = stalest_locked(table, &rank)
    return entry


cdef bint is_fresher_locked(Table* table, Entry* entry, double waited) noexcept nogil:
    # Whether a key that is used at such intervals is to take the place of a hot one.
    return table.hot.count > 0 and is_fresher_than(
        table, worth_of(table, entry), waited, stalest_unmarked_locked(table)
    )


cdef inline bint is_fresher_than(Table* table, int worth, double waited,
                                 Entry* rival) noexcept nogil:
    return staleness(waited, worth) < staleness(
        age(table.clock, rival.queued_at), rank_of(table, rival)
    )


cdef inline bint outranks_locked(Table* table, Entry* entry) noexcept nogil:
    # The same for a new key, which is taken to return just after its ghost would be lost. It has to
    # be well above its rival in rank, so that a scan of its equals displaces none.
    cdef int worth = worth_of(table, entry)
    if worth < 2 or table.hot.count == 0 or ranks_in_use(table) << (RANKS + 1 - worth) == 0:
        return False  # No lower rank is in use.
    cdef Entry* rival = stalest_unmarked_locked(table)
    return worth >= rank_of(table, rival) + 2 and (
        is_fresher_than(table, worth, 3.0 * table.entries, rival)
    )


# Ghosts

cdef inline Ghost* ghost_slots(Table* table, Entry* entry) noexcept nogil:
    return &table.ghosts[2 * ((entry.hash >> 32) * <uint64_t>table.ghost_count >> 33)]


cdef inline Ghost* ghost_of(Table* table, Entry* entry) noexcept nogil:
    # NULL if it has none.
    cdef Ghost* slots = ghost_slots(table, entry)
    if slots[0].tag | USES | WAS_HOT == tag_of(entry):
        return slots
    return slots + 1 if slots[1].tag | USES | WAS_HOT == tag_of(entry) else NULL


cdef inline Ghost* slot_for_ghost(Table* table, Entry* entry) noexcept nogil:
    # The choice varies with the clock. With a fixed one, two keys of a loop would overwrite each
    # other's ghosts on every pass, and neither would ever become hot.
    cdef Ghost* own = ghost_of(table, entry)
    if own != NULL:
        return own
    return ghost_slots(table, entry) + (pf_folded_product(entry.hash, table.clock) >> 32 & 1)


cdef inline uint32_t tag_of(Entry* entry) noexcept nogil:
    # With all of USES and WAS_HOT set, and one more bit, so that no tag is 0.
    return <uint32_t>(entry.hash >> 8) | 15


cdef inline void leave_ghost_and_evict_locked(Table* table, Entry* entry) noexcept nogil:
    cdef uint8_t merit = pf_load8(&entry.merit)
    cdef bint was_hot = entry.state == HOT
    cdef uint32_t tag = tag_of(entry) - (USES | WAS_HOT) | merit & USES | was_hot
    if table.ghost_count < table.entries:
        free(table.ghosts)
        table.ghosts = <Ghost*>calloc(2 * table.entries, sizeof(Ghost))
        table.ghost_count = 0 if table.ghosts == NULL else 2 * table.entries
    table.departures[was_hot] += 1
    if table.ghosts != NULL:
        slot_for_ghost(table, entry)[0] = Ghost(entry.queued_at, table.departures[was_hot], tag)
    note_evicted_cost_locked(&table.costs, entry.hash, merit >> COST_SHIFT)
    evict_locked(table, entry)


cdef void forget_history_locked(Table* table) noexcept nogil:
    # The table is empty.
    free(table.ghosts)
    free(table.ranks)
    table.ghosts, table.ranks, table.ghost_count = NULL, NULL, 0
    set_cold_share_locked(table, FIRST_COLD_SHARE)
    forget_costs_locked(&table.costs)
