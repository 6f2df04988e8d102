# Keeps a memoized result from changing once it is stored.

cdef tuple CONTAINERS = (tuple, list, dict, set, frozenset, collections.deque)
# These work only once, or look into something that may change. So do iterators.
cdef tuple UNSHAREABLE = (types.CoroutineType, types.AsyncGeneratorType, memoryview, *DICT_VIEWS)


cdef inline bint is_atom(object value) noexcept:
    kind = type(value)
    return kind is int or kind is float or kind is str or kind is bytes or kind is bool or (
        value is None
    )


cdef bint is_array(object value) except -1:
    # A structured scalar is a view of its array. The masked constant can't change.
    if not numpy_in_use():
        return False
    if np_is_array(value):
        return np_is_plain_array(value) or value is not numpy.ma.masked
    return isinstance(value, numpy.void)


cdef bint is_object_array(object value) except -1:
    return numpy_in_use() and np_is_plain_array(value) and value.dtype == object


cdef bint is_unshareable(object value) except -1:
    if PyIter_Check(value) or isinstance(value, UNSHAREABLE):
        return True
    if not is_array(value) or is_object_array(value):
        return False
    # We can't copy objects in fields or under a mask, nor one row of a masked array.
    return (value.dtype.hasobject and value.dtype.kind != "T") or (
        not np_is_plain_array(value) and isinstance(value, numpy.ma.mvoid)
    )


cdef dict reachable(object root, object instance):
    # By id, the root and all that is inside it by way of containers, but for atoms and `instance`.
    cdef dict found = {}
    cdef list pending = [root]
    while pending:
        value = pending.pop()
        if is_atom(value) or value is instance or id(value) in found:
            continue
        found[id(value)] = value
        if isinstance(value, CONTAINERS):
            pending.extend(value)
            if isinstance(value, dict):
                pending.extend(value.values())
            if has_attributes(value):
                pending.extend(vars(value).values())
        elif is_object_array(value):
            pending.extend(value.flat)
    return found


cdef object rebuild(object result, dict inside, object instance, bint freeze):
    # New containers and arrays around the same other objects. deepcopy keeps what its memo has.
    cdef dict memo = {id(instance): instance}
    cdef list unfilled = []
    for identity, value in inside.items():
        if is_object_array(value):
            owner = numpy.empty_like(value)
            memo[identity] = owner.view()
            unfilled.append((value, owner, memo[identity]))
        elif is_array(value):
            memo[identity] = frozen_copy(value) if freeze else value.copy(order="K")
        elif not isinstance(value, CONTAINERS) and not isinstance(value, bytearray):
            memo[identity] = value
    # Only now, with all of them in the memo: they may contain each other.
    for value, owner, view in unfilled:
        for index in numpy.ndindex(value.shape):
            owner[index] = copy.deepcopy(value[index], memo)
        if freeze:
            owner.flags.writeable = view.flags.writeable = False
    return copy.deepcopy(result, memo)


cdef object frozen_copy(object array):
    # Always a copy: the function may have returned its argument, a view of it, or a global.
    if not np_is_array(array):
        return frozen_copy(numpy.asarray(array))[()]
    if type(array) is numpy.memmap and array.mode == "r":
        return array
    if np_is_plain_array(array) and 0 in array.strides and array.size > 0:
        # Copy what was broadcast, not its repetitions.
        once = array[tuple([slice(None if stride else 1) for stride in array.strides])]
        if once.size < array.size:
            return numpy.broadcast_to(frozen_copy(once), array.shape)
    owner = array.copy(order="K")
    parts = [owner.base, owner]
    if not np_is_plain_array(owner) and isinstance(owner, numpy.ma.MaskedArray):
        owner._mask = numpy.ma.getmaskarray(owner)  # Else a caller could add one.
        parts += [owner._mask.base, owner._mask]
    for part in parts:
        if np_is_array(part):
            part.setflags(write=False)
    return owner.view()  # Unlike the owner, a view refuses to be made writable again.


cdef object protected(object result, list arguments, object instance):
    # What to store, with no array or container that the caller can reach, or else ABSENT.
    cdef dict inside = reachable(result, instance), given = reachable(arguments, instance)
    cdef bint exposed = False
    for identity, value in inside.items():
        if is_unshareable(value):
            return ABSENT
        if is_array(value) or identity in given and isinstance(value, (list, dict, set, bytearray)):
            exposed = True
    return rebuild(result, inside, instance, True) if exposed else result


cdef object writable(object result, object instance):
    if is_atom(result):
        return result
    if is_array(result) and not is_object_array(result):
        return result.copy(order="K")
    return rebuild(result, reachable(result, instance), instance, False)
