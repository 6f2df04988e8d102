# What entries took to build, and whether eviction is to believe it. A *cost* is the number of times
# that LEAST_SECONDS has to be doubled to exceed a build's time.
#
# Any build may be slow by chance: its thread lost the processor, or the collector ran. So costs
# count only once the table has seen that they belong to the keys. It keeps a sample of the slow
# keys that it has evicted, the *witnesses*, and looks whether those are slow again. Until then,
# what it keeps depends on no time but one that is too long for chance.

cdef enum:
    UNTIMED = -1  # Of a value that was set, or built in a batch. It passes for usual.
    MOST_COST = 31
    COST_BEYOND_CHANCE = 13  # An eighth of a second or more, which needs no witness.
    WITNESSES = 256
    CONFIRMATIONS = 3

cdef double LEAST_SECONDS = 2.0 ** -15


@cython.cdivision(True)
cdef inline int cost_of(double seconds) noexcept nogil:
    if pf_likely(seconds < LEAST_SECONDS):
        return 0
    return min(pf_bit_length(<uint64_t>(seconds / LEAST_SECONDS)), MOST_COST)


cdef inline bint is_slow(Costs* costs, int cost) noexcept nogil:
    return cost >= costs.usual + 1.5


cdef inline int excess_cost(Costs* costs, int cost) noexcept nogil:
    # What it adds to an entry's rank. A single step may be jitter across the border of two costs.
    if costs.are_trusted:
        return 0 if -1 <= cost - costs.plain <= 1 else cost - costs.plain
    if pf_likely(cost < COST_BEYOND_CHANCE) or not is_slow(costs, cost):
        return 0
    return cost - <int>(costs.usual + 0.5)


cdef inline int note_cost_locked(Costs* costs, uint64_t hash_, int cost) noexcept nogil:
    # Returns the cost that the entry is to have.
    if pf_likely(cost <= 0 and costs.usual < 0.25 and costs.witnesses == NULL):  # Nothing to learn.
        costs.samples += cost == 0 and costs.samples < 64
        return 0
    return <int>(costs.usual + 0.5) if cost == UNTIMED else learn_cost_locked(costs, hash_, cost)


@cython.cdivision(True)
cdef int learn_cost_locked(Costs* costs, uint64_t hash_, int cost) noexcept nogil:
    costs.samples += costs.samples < 64
    costs.usual += (cost - costs.usual) / costs.samples
    if costs.are_trusted:
        return cost
    if costs.witnesses != NULL and witness_of(costs, hash_).fingerprint == <uint32_t>(hash_ >> 16):
        hear_witness_locked(costs, witness_of(costs, hash_), cost)
    if costs.confirmations >= CONFIRMATIONS and costs.evidence > 0:
        costs.are_trusted, costs.plain = True, <int>(costs.usual + 0.5)
    return cost


cdef inline void hear_witness_locked(Costs* costs, Witness* witness, int cost) noexcept nogil:
    # The evidence is in units of time, so that many short hiccups don't outvote a few long builds.
    # Chance has to strike three builds in four to make it grow.
    if cost + 1 >= witness.cost and is_slow(costs, cost):
        costs.confirmations += 1
        costs.evidence += <uint64_t>1 << min(cost, witness.cost)
    elif witness.cost > 0:
        costs.evidence -= 3.0 * (<uint64_t>1 << witness.cost)
    witness[0] = Witness(0, 0)


cdef inline void note_evicted_cost_locked(Costs* costs, uint64_t hash_, int cost) noexcept nogil:
    if pf_likely(cost == 0) or costs.are_trusted or not is_slow(costs, cost):
        return
    if costs.witnesses == NULL:
        costs.witnesses = <Witness*>calloc(WITNESSES, sizeof(Witness))
    if costs.witnesses != NULL:
        witness_of(costs, hash_)[0] = Witness(<uint32_t>(hash_ >> 16), cost)


cdef inline Witness* witness_of(Costs* costs, uint64_t hash_) noexcept nogil:
    return &costs.witnesses[(hash_ >> 48) % <uint64_t>WITNESSES]


cdef void forget_costs_locked(Costs* costs) noexcept nogil:
    free(costs.witnesses)
    memset(costs, 0, sizeof(Costs))
