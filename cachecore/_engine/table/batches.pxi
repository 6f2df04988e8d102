# Build once for several keys in one blocking call. _builds.build_many is the same for a task.


cdef list build_many_here(list claims, object create, object store):
    # The values of the claims, in order. `create(items)` builds those that nobody else is building,
    # and `store(claims, result)` publishes them and returns them. Of two claims on one key, the
    # second waits for the first, so `create` gets no key twice.
    cdef dict values = dict.fromkeys(claims)
    cdef list pending = claims, own, waiting
    cdef KeyClaim claim
    label_batch(claims)
    try:
        while pending:
            own, waiting = [], []
            for claim in pending:
                claim.blocks = True
                step = claim.settle_as(caller_id())
                if step == "take":
                    values[claim] = <object>claim.claim.entry.value
                else:
                    (own if step == "build" else waiting).append(claim)
            # Nobody waits while it owes a build, so overlapping batches can't deadlock.
            if own:
                own = drop_beaten(own, waiting)
                label_batch(own)
                values.update(zip(own, build_together(own, create, store)))
            elif waiting:
                # Builds tend to end in order, so waiting for the first would take a round for each.
                claim = waiting[-1]
                await_build(claim.table, &claim.claim, FOREVER)
                break_deadlock_together(claim, waiting)
            pending = waiting
    finally:
        let_go_of_all(claims)
    # Out here, because Cython leaks what is being returned if the `finally` raises.
    return list(values.values())


cdef int label_batch(list claims) except -1:
    # So that an error, which may quote any key of its batch, reaches only callers with those keys.
    cdef KeyClaim claim
    cdef uint64_t label = 0, hash_
    if claims and (<KeyClaim>claims[0]).table.shares_errors:
        hashes = {claim.hash for claim in claims}
        for hash_ in hashes if len(hashes) > 1 else ():
            label += raw_key(&hash_, sizeof(hash_)).hash
        for claim in claims:
            claim.claim.batch = label
    return 0


cdef list drop_beaten(list own, list pending):
    # A write or a delete may have unlinked an entry since it was claimed, and then a repeat of its
    # key has claimed a new one. After two failures, repeats all claim to build. Moves such claims
    # to `pending`, to start again, and returns the rest. One is always left, so that every round
    # builds something.
    cdef KeyClaim claim
    cdef dict by_entry = {}
    for claim in own:
        if is_being_built(claim):
            by_entry.setdefault(<size_t>claim.claim.entry, claim)
    cdef list linked = list(by_entry.values()) or own[:1]
    if len(linked) < len(own):
        kept = set(linked)
        for claim in own:
            if claim not in kept:
                claim.claim.started = 0  # Its build has not failed.
                claim.let_go()
                pending.append(claim)
    return linked


cdef bint is_being_built(KeyClaim claim) noexcept:
    lock_all(claim.table)
    cdef uint32_t builder = builder_of_locked(claim.claim.entry)
    unlock_all(claim.table)
    return builder != 0


cdef int break_deadlock_together(KeyClaim first, list waiting) except -1:
    # If waiting would deadlock `first`, it builds for itself. Then so do all that wait for the same
    # builder, one for each key, or else each key would be a batch of its own.
    cdef KeyClaim claim
    cdef Entry* entry
    if not first.claim.builds or first.claim.owns:
        return 0
    cdef dict by_entry = {<size_t>claim.claim.entry: claim for claim in (*waiting, first)}
    cdef list distinct = list(by_entry.values())
    lock_all(first.table)
    cdef uint32_t builder = builder_of_locked(first.claim.entry)
    for claim in distinct:
        entry = claim.claim.entry
        if builder != 0 and builder_of_locked(entry) == builder and not claim.claim.builds:
            start_build_locked(first.table, &claim.claim)
    unlock_all(first.table)
    return 0


cdef inline uint32_t builder_of_locked(Entry* entry) noexcept nogil:
    return entry.builder if entry != NULL and entry.state == BUILDING else 0


cdef list build_together(list claims, object create, object store):
    cdef KeyClaim claim
    for claim in claims[1:]:
        claim.claim.started = 0  # The first one accounts for the time.
    try:
        built = store(claims, create([claim.item for claim in claims]))
    except Exception as error:
        for claim in claims:
            claim_fail(claim.table, &claim.claim, error)
        raise
    let_go_of_all(claims)
    return built


cdef int let_go_of_all(list claims) except -1:
    # An interrupt from one disposal must not leave the others' waiters waiting.
    cdef list interrupts = []
    for claim in claims:
        try:
            (<KeyClaim>claim).let_go()
        except BaseException as error:
            interrupts.append(error)
    return report(interrupts, True) if interrupts else 0
