# Build once for several keys in one blocking call. _builds.build_many is the same for a task.


cdef list build_many_here(list claims, object create, object store):
    # The values of the claims, in order. `create(items)` builds those that nobody else is building,
    # and `store(claims, result)` publishes them and returns them. Of two claims on one key, the
    # second waits for the first, so `create` gets no key twice.
    cdef dict values = dict.fromkeys(claims)
    cdef list pending = claims, own, waiting
    cdef KeyClaim claim
    try:
        while pending:
            own, waiting = [], []
            for claim in pending:
                claim.blocks = True
                step = claim.settle_as(pf_thread_serial())
                if step == "take":
                    values[claim] = <object>claim.claim.entry.value
                else:
                    (own if step == "build" else waiting).append(claim)
            # Nobody waits while it owes a build, so overlapping batches can't deadlock.
            if own:
                values.update(zip(own, build_together(own, create, store)))
            elif waiting:
                claim = waiting[0]
                await_build(claim.table, &claim.claim, FOREVER)
            pending = waiting
        return list(values.values())
    finally:
        let_go_of_all(claims)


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
