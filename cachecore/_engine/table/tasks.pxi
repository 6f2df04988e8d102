# What the engine knows of asyncio's tasks, and of the detached builds that they start.

cdef object enclosing_build = contextvars.ContextVar("cachecore.build", default=None)
cdef object get_running_loop = running_loop_or_none, task_of_loop = asyncio.current_task
# Python 3.11 takes a frame to find the current task, and a system call to find the loop. So there
# we look in its dict of each loop's current task, if that is to be found.
cdef dict current_tasks = (
    vars(asyncio.tasks).get("_current_tasks") if sys.version_info < (3, 12) else None
)
if current_tasks is not None:
    task_of_loop = current_tasks.get


cdef inline size_t current_task_id(bint awaited=False) except? 0:
    # Its address, or 0. `awaited` says that this thread is running a task, if any thread is.
    cdef Py_ssize_t position = 0
    cdef PyObject* only = NULL
    if current_tasks is not None and len(current_tasks) <= awaited:
        PyDict_Next(current_tasks, &position, NULL, &only)
        return <size_t>only
    loop = get_running_loop()
    task = None if loop is None else task_of_loop(loop)
    return 0 if task is None else <size_t><PyObject*>task


cdef inline void* begin_awaited(Table* table) noexcept nogil:
    # Until end_awaited, what this thread frees in the table is disposed on a worker thread.
    cdef pf_thread_state* thread = pf_thread()
    cdef void* outer = thread.awaited
    thread.awaited = table
    return outer


cdef inline void end_awaited(void* outer) noexcept nogil:
    pf_thread().awaited = outer


cdef inline object refuse_coroutine(object result, str callback, str twin):
    # A blocking call starts no loop, and a coroutine is no value: it could be awaited only once.
    if is_coroutine(result):
        result.close()
        raise FailedPreconditionError(
            f"{callback} returned a coroutine, which a blocking call can't run: use {twin}"
        )
    return result


@cython.final
@cython.internal
cdef class Builder:
    # A detached build's place in the wait-for graph. Contexts that are copied inside the build keep
    # it alive, so it holds nothing else.

    cdef uint32_t id
    cdef BuildNode record
    cdef Waiter* starter  # The edge from the caller that started it.
    cdef Builder outer    # The unfinished build that this one was started in, if any.
    cdef size_t task      # The task that started it, while that still waits for it.
    cdef int depth
    cdef bint ended

    def __cinit__(self):
        cdef Builder outer = enclosing_build.get()
        if outer is not None and not outer.ended:
            self.outer, self.depth = outer, outer.depth + 1
            # Each level has a task of its own, so the interpreter can't count them.
            if self.depth > sys.getrecursionlimit():
                raise RecursionError("maximum recursion depth exceeded in awaited builds")
        self.task = current_task_id()
        self.starter = waiter_new(False)
        self.record.generation = pf_generation
        pf_lock(&graph.lock)
        graph.last_build += 1
        self.id = graph.last_build | DETACHED
        add_node_locked(&self.record.node, IS_BUILD, self.id, &self.record)
        list_waiter_locked(self.starter, NULL, self.id)
        pf_unlock(&graph.lock)

    cdef void run_on(self, uint32_t thread) noexcept:
        pf_lock(&graph.lock)
        self.record.host = thread
        pf_unlock(&graph.lock)

    cdef void leave_graph(self) noexcept:
        pf_lock(&graph.lock)
        self.ended = True
        if self.record.generation == pf_generation:
            remove_node_locked(&self.record.node)
        if self.starter != NULL:
            unlist_waiter_locked(self.starter)
        pf_unlock(&graph.lock)

    def __dealloc__(self):
        self.leave_graph()
        decref(self.record.driver)
        if self.starter != NULL:
            waiter_free(self.starter)
