# Keeps a memoized result from changing once it is stored, and weighs it.

import gc

cdef tuple CONTAINERS = (tuple, list, dict, set, frozenset, collections.deque)
cdef tuple ONE_SHOT = (types.GeneratorType, types.CoroutineType, types.AsyncGeneratorType)
cdef tuple SHARED_BY_ALL = (type, types.ModuleType, types.FunctionType, types.BuiltinFunctionType)


cdef inline bint is_atom(object value) noexcept:
    kind = type(value)
    return kind is int or kind is float or kind is str or kind is bytes or kind is bool or (
        value is None
    )


cdef bint is_array(object value) except -1:
    # A structured scalar is a view of its array.
    return numpy_in_use() and (np_is_array(value) or isinstance(value, numpy.void))


cdef dict reachable(object root):
    # By id, the root and all that is inside it by way of built-in containers, atoms apart.
    cdef dict found = {}
    cdef list pending = [root]
    while pending:
        value = pending.pop()
        if not is_atom(value) and id(value) not in found:
            found[id(value)] = value
            if isinstance(value, CONTAINERS):
                pending.extend(value)
                if isinstance(value, dict):
                    pending.extend(value.values())
    return found


cdef object rebuild(object result, dict inside, object copy_array):
    # New containers and arrays around the same other objects. deepcopy keeps what its memo has.
    cdef dict memo = {}
    for identity, value in inside.items():
        if is_array(value):
            memo[identity] = copy_array(value)
        elif not isinstance(value, CONTAINERS) and not isinstance(value, bytearray):
            memo[identity] = value
    return copy.deepcopy(result, memo)


def _frozen_copy(array):
    # Always a copy: the function may have returned its argument, a view of it, or a global.
    if not np_is_array(array):
        return _frozen_copy(numpy.asarray(array))[()]
    if type(array) is numpy.memmap and array.mode == "r":
        return array
    owner = array.copy(order="K")
    mask = getattr(owner, "_mask", None)
    for part in (owner.base, owner, mask, getattr(mask, "base", None)):
        if np_is_array(part):
            part.setflags(write=False)
    return owner.view()  # Unlike the owner, a view refuses to be made writable again.


def _writable_copy(array):
    return array.copy(order="K")


cdef object protected(object result, list arguments):
    # What to store: nothing in it is an array or a container that the caller can reach.
    if is_atom(result):
        return result
    if isinstance(result, ONE_SHOT):
        raise TypeError(f"memoize can't store a {type(result).__name__}, which works only once")
    cdef dict inside = reachable(result), given = reachable(arguments)
    for identity, value in inside.items():
        if is_array(value) or identity in given and isinstance(value, (list, dict, set, bytearray)):
            return rebuild(result, inside, _frozen_copy)
    return result


cdef object writable(object result):
    if is_atom(result):
        return result
    if is_array(result):
        return _writable_copy(result)
    return rebuild(result, reachable(result), _writable_copy)


cdef int64_t bytes_kept_alive(list pending, object instance) except -1:
    # Follows what the collector can see, short of code, which lives on anyway, and of the
    # instance, which owns the cache. A tensor's memory counts if it has `nbytes`.
    cdef set seen = {id(instance), id(OPEN), id(CLOSE), id(OMITTED), id(KEYWORDS)}
    cdef list alive = []
    total = 0
    while pending:
        value = pending.pop()
        if id(value) in seen or isinstance(value, SHARED_BY_ALL) or isinstance(value, Cache):
            continue
        seen.add(id(value))
        alive.append(value)  # So that no id is reused during the walk.
        total += sys.getsizeof(value)
        if is_array(value):
            pending.append(value.base)
            if value.dtype == object:
                pending.extend(value.flat)
        elif py_type_defines(value, "nbytes") and not isinstance(value, memoryview):
            total += int(value.nbytes)
            continue
        elif isinstance(value, dict):
            pending.extend(dict.keys(value))  # The collector skips keys that are all strings.
        pending.extend(gc.get_referents(value))
    return min(total, MAX_WEIGHT)
