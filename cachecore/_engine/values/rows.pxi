# Takes apart what a function of a batch has returned.


cdef bint is_tensor(object value) except -1:
    # An array of NumPy's, PyTorch's, JAX's or the like.
    return py_type_defines(value, "__dlpack__") and py_type_defines(value, "ndim")


cdef list split_batch(object batch, Py_ssize_t expected, str source):
    # An array's or a tensor's rows are views of it.
    if is_tensor(batch) and batch.ndim == 0:
        raise InvalidArgumentError(f"{source} returned a single value for {expected} items")
    cdef list rows = list(batch)
    if len(rows) != expected:
        raise InvalidArgumentError(
            f"{source} must return one value for each of the {expected} items that it was given, "
            f"and returned {len(rows)}"
        )
    return rows


cpdef list rows_of_batch(object batch, list items, object given):
    """What a batched function has returned for `given`, which had these items, as a list."""
    if not (isinstance(batch, list) or is_tensor(batch)):
        if is_coroutine(batch):
            batch.close()
        raise wrong_type("what a batched function returns", "a list, array or tensor", batch)
    check_order(items, given, "the batched function")
    return split_batch(batch, len(items), "the batched function")


cdef int check_order(list items, object given, str source) except -1:
    # `given` is the list or tensor of these items that the function had to itself. If it has moved
    # them, we can't tell whether its results follow the old order or the new.
    if type(given) is list:
        if not given or len(given) == len(items) and all(map(operator.is_, given, items)):
            return 0
    else:  # Other changes to a tensor's rows, such as scaling them in place, leave no doubt.
        before, after = list(map(held_hash, items)), list(map(held_hash, given))
        if before == after or sorted(before) != sorted(after):
            return 0
    raise InvalidArgumentError(
        f"{source} changed the {type(given).__name__} that it was given, so its results can't be "
        f"matched to the items: have it work on a copy, and return them in the original order"
    )
