# The Python object that owns a table, and shows its references to the collector.


@cython.final
@cython.internal
@cython.trashcan(True)
cdef class TableOwner:
    cdef Table table
    cdef object unused  # Cython supports the collector only in a class with an object field.
    cdef object __weakref__

    def __cinit__(self):
        table_init(&self.table)
        self.table.owner = <PyObject*>self

    def __del__(self):
        # In a cycle, this is the last moment at which the values and the disposer are intact.
        if disposes(&self.table):
            self.close()
        elif self.table.is_native and py_is_finalizing():
            # Native threads and static destructors outlive the interpreter, so the table stays.
            incref(<PyObject*>self)
            table_close(&self.table, False)

    def close(self):
        cdef pf_thread_state* thread = pf_thread()
        if thread.releases >= MAX_NESTED_RELEASES:
            return defer(self.close)
        thread.releases += 1
        try:
            table_close(&self.table, False)
        finally:
            end_release(thread)

    def __dealloc__(self):
        clear_table(self)
        table_free(&self.table)

    def notice_expiry(self):
        # The background thread calls it when the alarm is due. Unlocking sets the next one.
        write_lock(&self.table)
        if self.table.expiry.is_behind:
            expire_locked(&self.table, EXPIRED_IN_A_STEP)
        self.table.alarm = INFINITY
        write_unlock(&self.table, INTENDED)


cdef int traverse_table(TableOwner owner, visitproc visit, void* context) noexcept:
    cdef Table* table = &owner.table
    cdef int stop = 0
    if table.is_native or table.buckets == NULL:
        return 0
    cdef Link* link = table.retired.next
    if table.has_containers:
        stop = traverse_buckets(table, table.buckets, table.shift, visit, context)
        if table.old_buckets != NULL and not stop:
            stop = traverse_buckets(table, table.old_buckets, table.old_shift, visit, context)
    while link != &table.retired and not stop:
        stop = entry_traverse(table, <Entry*>link, visit, context)
        link = link.next
    if table.dispose != NULL and not stop:
        stop = visit(table.dispose, context)
    return stop


cdef int traverse_buckets(Table* table, Entry** buckets, int shift, visitproc visit,
                          void* context) noexcept:
    # It loads ahead: first an entry, then what that refers to.
    cdef int64_t count = <int64_t>1 << (64 - shift), i
    cdef Entry* entry
    cdef int stop = 0
    for i in range(count):
        if i + 2 * BUCKETS_AHEAD < count:
            entry = buckets[i + 2 * BUCKETS_AHEAD]
            if entry != NULL:
                pf_prefetch(&entry.size)
                pf_prefetch(parts_of(entry))
            entry = buckets[i + BUCKETS_AHEAD]
            if entry != NULL:
                pf_prefetch(entry.next_in_bucket)
                pf_prefetch(entry.value)
                pf_prefetch(parts_of(entry)[0] if entry.size > 0 else NULL)
        entry = buckets[i]
        while entry != NULL:
            stop = entry_traverse(table, entry, visit, context)
            if stop:
                return stop
            entry = entry.next_in_bucket
    return 0


cdef int clear_table(TableOwner owner) noexcept:
    cdef Table* table = &owner.table
    cdef PyObject* dispose = table.dispose
    table.dispose = NULL
    table.disposer_attached = table.background = False
    table.after_write = NULL
    table_close(table, False)
    decref(dispose)
    return 0


py_set_collector_slots(TableOwner, <traverseproc>traverse_table, <inquiry>clear_table)
