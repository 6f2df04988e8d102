# How much memory a memoized entry keeps alive, as far as that can be seen.

cdef tuple SHARED_BY_ALL = (type, types.ModuleType, types.BuiltinFunctionType, types.FrameType)


cdef int64_t bytes_kept_alive(list level, object instance, type cache_class) except -1:
    # Follows what the collector can see, short of code and globals, which live on anyway, and of
    # the instance, which owns the cache. It goes level by level, because each call to get_referents
    # stops all threads where there is no GIL.
    cdef dict seen = {id(part): part for part in (instance, OPEN, CLOSE, OMITTED, KEYWORDS)}
    cdef tuple left_out = (*SHARED_BY_ALL, cache_class)
    cdef list following, opaque
    total = 0
    while level:
        following, opaque = [], []
        for value in level:
            if id(value) in seen or isinstance(value, left_out):
                continue
            seen[id(value)] = value
            total += sys.getsizeof(value)
            if not is_atom(value):
                total += look_inside(value, following, opaque, seen)
        level = following + gc.get_referents(*opaque) if opaque else following
    return min(total, MAX_WEIGHT)


cdef object look_inside(object value, list contents, list opaque, dict seen):
    # Adds what the value refers to, or the value itself if only the collector can tell. Returns the
    # bytes that it owns beyond its size as an object.
    kind = type(value)
    if kind is dict:
        contents += value.keys()
        contents += value.values()
    elif kind is list or kind is tuple or kind is set or kind is frozenset:
        contents += value
    elif kind is types.FunctionType:
        contents += (value.__closure__, value.__defaults__)
    elif is_array(value):
        contents.append(value.base)
        if is_object_array(value):
            contents += value.flat
        elif not np_is_plain_array(value):
            opaque.append(value)
    else:
        owned = None if kind is memoryview else declared_bytes(value, seen)
        if owned is not None:
            return owned
        opaque.append(value)
    return 0


cdef object declared_bytes(object tensor, dict seen):
    try:
        if py_type_defines(tensor, "untyped_storage"):
            # A view of a torch tensor keeps its whole storage alive, and may share it with others.
            storage = tensor.untyped_storage()
            place = (storage.device, storage.data_ptr())
            is_new = seen.setdefault(place, tensor) is tensor
            return operator.index(storage.nbytes()) if is_new else 0
        return max(0, operator.index(tensor.nbytes)) if py_type_defines(tensor, "nbytes") else None
    except Exception:  # Sparse tensors raise, and elsewhere `nbytes` may mean something else.
        return None
