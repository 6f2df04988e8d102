# Turns what a memoized function returned into what is stored: something that no caller can change
# by writing to its own arrays or arguments.

# These work only once, or look into something that may change. So do iterators.
cdef tuple UNSHAREABLE = (types.CoroutineType, types.AsyncGeneratorType, memoryview, *DICT_VIEWS)


cdef bint is_unshareable(object value) except -1:
    return (
        PyIter_Check(value)
        or issubclass(type(value), UNSHAREABLE)
        or is_uncopyable_array(value) and rules_of(value).copy is None
        or rules_of(value).is_transient
    )


cdef object protected(object result, list arguments, object instance, bint copies):
    # What to store, sealed if it is large, or else ABSENT. With `copies`, callers will get copies
    # of it, so it shares nothing writable with what the function returned either.
    cdef Reach reach = WRAPPERS if copies else BUILT_IN
    cdef Exposure exposure = None
    cdef Structure structure = structure_of(result, reach, instance, not copies)
    if arguments and may_be_exposed(structure):
        exposure = exposure_of(arguments, instance)
        if structure.distrusted is not None:
            structure.distrusted.update(exposure.values)
            structure.explore(list(structure.sealed.values()), reach)
    for value in structure.closed.values():
        if is_unshareable(value):
            return ABSENT
    cdef set arrays = {
        identity for identity, value in structure.values.items()
        if is_array(value) and identity not in structure.sealed
        and not (copies and rules_of(value).copy is not None)
    }
    cdef list replaced = writable_values(structure) if copies else list(arrays)
    if exposure is not None and exposure.values:
        # Records are shared as they are, unless an argument reaches into them.
        structure.distrusted = {id(result): result} | exposure.values
        structure.explore(list(structure.closed.values()), RECORDS)
        for identity, value in structure.values.items():
            if identity in arrays or identity in structure.sealed:
                continue
            if exposure.reaches(value):
                if identity in structure.closed and not can_be_copied(value):
                    return ABSENT
                replaced.append(identity)
    if replaced:
        result = rebuild(result, structure, replaced, arrays)
    if structure.links > 0 or structure.size >= WORTH_SEALING:
        return seal(result, structure.links)
    return result


cdef bint may_be_exposed(Structure structure) except -1:
    # Saves going through the arguments for the commonest results. Arrays are copied in any case.
    for value in structure.values.values():
        if type(value) is not tuple and not is_array(value) and (
            rules_of(value) is not NO_RULES or container_base(value) is not None
        ):
            return True
    return False


cdef bint can_be_copied(object value) except -1:
    rules = rules_of(value)
    return rules.copy is not None or rules.unshare is not None or is_array(value)


cdef object add_weight(object stored, list key_parts, object instance, type cache_class,
                       int64_t* weight):
    # Adds what an entry keeps alive to `weight`, and returns what to store, which it may seal.
    # The instance owns the cache, so it doesn't count.
    cdef dict ours = {id(part): 0 for part in (instance, OPEN, CLOSE, OMITTED, IGNORED, KEYWORDS)}
    cdef tuple left_out = (*SHARED_BY_ALL, cache_class)
    cdef Tally tally = new_tally(ours, True), of_key
    result = unsealed(stored)
    tally.add([result], left_out)
    of_key = new_tally(tally.sizes)
    of_key.add([part for part in key_parts if id(part) not in ours], left_out)
    weight[0] = min(weight[0] + tally.total + of_key.total, MAX_WEIGHT)
    if stored is result and (tally.links > 0 or len(tally.sizes) >= WORTH_SEALING):
        stored = seal(result, tally.links)
    if tally.links >= LINKS_OF_A_CHAIN:
        (<Sealed>stored).tallies.append(tally)
    return stored
