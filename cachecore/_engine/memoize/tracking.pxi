# What a memoized call has to know of its context. Nearly always there is nothing, which one word
# tells. cachecore/_store/recorder.py and cachecore/testing.py are the other side.

cdef uint32_t diversions = 0  # Atomic: tracked builds under way, and `testing.disabled()` blocks.
cdef uint32_t disablings = 0  # Atomic: the latter.
cdef uint8_t has_audit_hook = False

cdef object recorder_variable = contextvars.ContextVar("cachecore.recorder", default=None)
cdef object refreshing_variable = contextvars.ContextVar("cachecore.refreshing", default=0)
# The Recorder of the build that this is in, and the `_table_id` of the cache that it refreshes.
current_recorder, refreshing = recorder_variable, refreshing_variable


def divert(int change, bint disables=False):
    """Counts a tracked build in or out, or with `disables` a block in which nothing is cached."""
    pf_add32(&diversions, change)
    pf_add32(&disablings, change if disables else 0)


cpdef bint is_disabled() noexcept:
    return pf_load32(&disablings) != 0


cdef inline bint is_diverted() noexcept:
    return not pf_likely(pf_load32(&diversions) == 0)


cpdef object tracking_recorder():
    """The Recorder of the tracked build that this is in, or None."""
    recorder = value_of(recorder_variable) if is_diverted() else None
    return recorder if recorder is not None and recorder.tracks else None


def leave_build():
    """Makes the current context one that no build waits for."""
    for variable in enclosing_build, recorder_variable:
        variable.set(None)


def hear_file_events():
    """From now on, the `saw(event, args)` of a tracking Recorder hears of the files in use."""
    if not pf_load8(&has_audit_hook):
        PySys_AddAuditHook(audit, NULL)  # Racing threads may add two, which does no harm.
        pf_store8(&has_audit_hook, True)


cdef const char** FILE_EVENTS = [
    "open", "os.listdir", "os.scandir", "os.mkdir", "os.remove", "os.rename", "glob.glob/2",
    "pathlib.Path.glob", "pathlib.Path.rglob", "shutil.rmtree", "sqlite3.connect",
    "tempfile.mkdtemp", NULL,
]
cdef void* own_interpreter = PyInterpreterState_Get()


cdef int audit(const char* event, PyObject* args, void* _data) except -1:
    # Every audit event of the process comes here, as often as `id` is called.
    return hear(event, args) if is_diverted() and event[0] != c"b" else 0


cdef int hear(const char* event, PyObject* args) except -1:
    cdef const char** known = FILE_EVENTS
    while known[0] != NULL and strcmp(known[0], event) != 0:
        known += 1
    if known[0] != NULL and PyInterpreterState_Get() == own_interpreter:
        if (recorder := tracking_recorder()) is not None:
            recorder.saw(event.decode(), <object>args)
    return 0
