# Takes apart what a function of a batch has returned.


cdef bint is_tensor(object value) except -1:
    # An array of NumPy's, PyTorch's, JAX's or the like.
    return py_type_defines(value, "__dlpack__") and py_type_defines(value, "ndim")


cdef list rows_of(object batch, Py_ssize_t expected, str source):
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
