# Making one batch of the elements that were gathered for it.


cdef bint same_node(first, other) except -1:
    if is_tuple(first):
        return type(other) is type(first) and len(other) == len(first)
    if isinstance(first, dict):
        return isinstance(other, dict) and other.keys() == first.keys()
    return is_scalar(other) or not (is_tuple(other) or isinstance(other, dict))


cdef list mappings_as_dicts(list rows):
    # None unless all are mappings with the same keys, and not all of them dicts.
    for row in rows:
        if type(row) is HeldMapping:
            break
        if not isinstance(row, dict):
            return None
    else:
        return None
    dicts = [(<HeldMapping>row).items if type(row) is HeldMapping else row for row in rows]
    for row in dicts:
        if not isinstance(row, dict) or row.keys() != dicts[0].keys():
            return None
    dicts[0] = dict(dicts[0])
    return dicts


@cython.final
@cython.internal
cdef class Joiner:
    """Makes one structure of many alike, for one pass of a batching stage."""

    cdef object padder  # None for no padding
    # By path: the last batch's dtype and rank, and the empty text that suits it or None.
    cdef dict precedents

    def __cinit__(self, padder):
        self.padder = padder
        self.precedents = {}

    cdef object merge(self, list rows, tuple path):
        cdef Py_ssize_t index
        cdef list dicts = mappings_as_dicts(rows)
        if dicts is not None:
            try:
                return self.merge(dicts, path)
            except InvalidArgumentError:
                # Unless padding was asked for, they make an array as any other objects do.
                if self.padder is not None or any([type(row) is not HeldMapping for row in rows]):
                    raise
        first = rows[0]
        for index in range(1, len(rows)):
            if not same_node(first, rows[index]):
                place = "".join([f"[{key!r}]" for key in path])
                raise InvalidArgumentError(
                    f"cannot batch: element {index}{place} is {describe_row(rows[index])}, "
                    f"but element 0{place} is {describe_row(first)}"
                )
        if is_tuple(first):
            keys = range(len(first))
        elif isinstance(first, dict):
            keys = first
        else:
            return self.join(rows, path)
        return with_children(
            first, [self.merge([row[key] for row in rows], (*path, key)) for key in keys]
        )

    cdef object join(self, list leaves, tuple path):
        batch = stored_batch(leaves)
        if batch is None and self.padder is None:
            batch = scalars_as_array(leaves)
        if batch is None:
            leaves = [unstored(leaf) for leaf in leaves]
            if may_be_blank(leaves[0]) and path in self.precedents and all(map(is_blank, leaves)):
                return self.join_blanks(leaves, path)
            batch = stack(leaves, path) if self.padder is None else self.padder(leaves, path)
        if cnp.PyArray_Check(batch):
            text = text_of(batch) if cnp.PyArray_TYPE(batch) == cnp.NPY_OBJECT else None
            self.precedents[path] = (<cnp.ndarray>batch).descr, cnp.PyArray_NDIM(batch) - 1, text
        return batch

    cdef object join_blanks(self, list leaves, tuple path):
        dtype, rank, text = self.precedents[path]
        if self.padder is not None:
            leaves = [np.empty((0,) * (rank or 1), dtype) if is_empty(x) else x for x in leaves]
        leaves = [typed_blank(leaf, dtype, text is not None) for leaf in leaves]
        return stack(leaves, path) if self.padder is None else self.padder(leaves, path, text)


cdef object scalars_as_array(list leaves):
    # A short way for the usual leaves, which are integers or strings. Otherwise None.
    cdef Py_ssize_t index
    cdef cnp.npy_intp count = len(leaves)
    cdef int overflow = 0
    kind = type(leaves[0])
    if kind is not int and kind is not str and kind is not NUMPY_INT64:
        return None
    for leaf in leaves:
        if type(leaf) is not kind:
            return None
    if kind is not int:
        return np.array(leaves, object if kind is str else kind)
    cdef cnp.ndarray array = cnp.PyArray_EMPTY(1, &count, cnp.NPY_INT64, 0)
    cdef int64_t* items = <int64_t*>cnp.PyArray_DATA(array)
    for index in range(count):
        items[index] = PyLong_AsLongLongAndOverflow(leaves[index], &overflow)
        if overflow:
            return None
    return array


cdef inline bint is_empty(leaf) except -1:
    return type(leaf) is list and not leaf


cdef inline bint may_be_blank(leaf) except -1:
    # Spares the usual batch a call of `is_blank`.
    if type(leaf) is float:
        return leaf != leaf
    return type(leaf) is list or leaf is MASKED


cdef object text_of(cnp.ndarray batch):
    first = batch.item(0) if cnp.PyArray_SIZE(batch) else None
    return first[:0] if type(first) is str or type(first) is bytes else empty_text([batch])


cdef str describe_row(row):
    if type(row) is HeldMapping and (<HeldMapping>row).items is not None:
        return f"a mapping with keys {list((<HeldMapping>row).items)}"
    return describe_node(row)


cdef object NUMPY_INT64 = np.int64
