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
            table_close(&self.table, False)
        elif self.table.is_native and py_is_finalizing():
            # Native threads and static destructors outlive the interpreter, so the table stays.
            incref(<PyObject*>self)
            table_close(&self.table, False)

    def __dealloc__(self):
        clear_table(self)
        table_free(&self.table)

    def notice_expiry(self):
        # The background thread calls it when the alarm is due. Unlocking sets the next one.
        write_lock(&self.table)
        self.table.alarm = INFINITY
        write_unlock(&self.table, INTENDED)


cdef int traverse_table(TableOwner owner, visitproc visit, void* context) noexcept:
    cdef Table* table = &owner.table
    cdef int stop = 0
    if table.is_native or table.buckets == NULL:
        return 0
    cdef Entry* entry = next_entry(table, NULL)
    cdef Link* link = table.retired.next
    while entry != NULL and not stop:
        stop = entry_traverse(table, entry, visit, context)
        entry = next_entry(table, entry)
    while link != &table.retired and not stop:
        stop = entry_traverse(table, <Entry*>link, visit, context)
        link = link.next
    if table.dispose != NULL and not stop:
        stop = visit(table.dispose, context)
    return stop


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
