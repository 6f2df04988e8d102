# Tables from a name to an object that is never evicted.


cdef object find_named(Table* table, str name, object default):
    cdef Key key
    key_of_text(&key, name)
    return table_get(table, &key, default)


cdef int add_named(Table* table, str name, object value, str argument) except -1:
    cdef Key key
    key_of_text(&key, name)
    if table_insert(table, &key, value, ABSENT) is not ABSENT:
        raise InvalidArgumentError(f"there is a tensor with the {argument} {name!r} already")
    return 0


cdef object no_such_tensor(object handle):
    return InvalidArgumentError(f"there is no tensor with the handle {handle!r}")


cdef PyObject* name_of_entry(Entry* entry) noexcept nogil:
    return parts_of(entry)[0] if entry.state >= READY else NULL


cdef class SessionState(CacheBase):
    cdef object ids

    def __cinit__(self):
        self.ids = itertools.count()

    def add_tensor(self, handle, tensor):
        """Keep a tensor until `delete_tensor` drops it.

        Parameters
        ----------
        handle : str
            The name to keep it under.
        tensor : object
            Any object. It is not copied.

        Raises
        ------
        InvalidArgumentError
            If the handle is taken.
        """
        add_named(self.table, as_text(handle, "handle"), tensor, "handle")

    def get_tensor(self, handle):
        """The tensor that is kept under a handle: the object itself, not a copy.

        Parameters
        ----------
        handle : str
            As given to `add_tensor`.

        Raises
        ------
        InvalidArgumentError
            If no tensor has that handle.
        """
        tensor = find_named(self.table, as_text(handle, "handle"), ABSENT)
        if tensor is ABSENT:
            raise no_such_tensor(handle)
        return tensor

    def delete_tensor(self, handle):
        """Drop a tensor, which frees its handle for another.

        Parameters
        ----------
        handle : str
            As given to `add_tensor`.

        Raises
        ------
        InvalidArgumentError
            If no tensor has that handle.
        """
        cdef Key key
        text = as_text(handle, "handle")
        key_of_text(&key, text)
        if not table_remove(self.table, &key):
            raise no_such_tensor(handle)

    def keys(self):
        """A list of the handles that have a tensor, oldest first."""
        return list_entries(self.table, name_of_entry)

    def clear(self):
        """Drop every tensor. `get_new_id` counts on, so no old handle comes to mean a new one."""
        table_clear(self.table)

    def get_new_id(self):
        """A number for a new `TensorAndKey`: 0 on the first call, then 1, and so on."""
        return next(self.ids)

    def __len__(self):
        return count_entries(self.table)

    def __contains__(self, handle):
        cdef Key key
        cdef Entry* entry
        text = as_text(handle, "handle")
        key_of_text(&key, text)
        lock_and_find(self.table, &key, &entry)
        write_unlock(self.table)
        return entry != NULL


cdef class TensorStore(CacheBase):
    cdef void* own_layout

    def empty(self):
        """Whether no tensor has been added yet. `save_tensors` removes none."""
        return count_entries(self.table) == 0

    def _add(self, name, item):
        add_named(self.table, as_text(name, "name"), item, "name")

    def _find(self, name):
        return find_named(self.table, as_text(name, "name"), None)
