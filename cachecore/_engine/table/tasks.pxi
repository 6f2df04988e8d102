# Build once for tasks. A task's claim has to outlive a C frame, so it is an object, which
# _builds.py takes through the same steps as claim_key. A cache's awaitable lookup is:
#
#     value = try_hit(table, &key)  # And if that misses:
#     claim = new_claim(table, &key)
#     value = await builds().build_one(claim, create_fn, store)
#
# `store(claim, result)` calls `claim.publish` and returns what the caller that built is to get.
# `build_many` does the same for a list of claims, with one build for all that are missing.

cdef object enclosing_build = contextvars.ContextVar("cachecore.build", default=None)
cdef object builds_module = None, get_running_loop = None, task_of_loop = None
cdef dict current_tasks = None
cdef uint8_t asyncio_loaded = False
cdef uint32_t asyncio_loading_lock = 0


cdef inline bint asyncio_in_use() except -1:
    # We never import asyncio first: until somebody else has, no loop is running.
    return pf_load8(&asyncio_loaded) or (
        "asyncio.tasks" in loaded_modules and not py_is_finalizing() and load_asyncio()
    )


cdef bint load_asyncio() except -1:
    global builds_module, get_running_loop, task_of_loop, current_tasks
    import cachecore._builds as module
    loop_getter, task_getter = module.get_running_loop, module.task_of_loop
    cdef dict tasks = module.current_tasks
    pf_lock(&asyncio_loading_lock)
    if not asyncio_loaded:  # These only drop references to None.
        builds_module, get_running_loop, task_of_loop = module, loop_getter, task_getter
        current_tasks = tasks
        pf_store8(&asyncio_loaded, True)
    pf_unlock(&asyncio_loading_lock)
    return True


cdef object builds():
    if not pf_load8(&asyncio_loaded):
        load_asyncio()
    return builds_module


cdef inline object running_loop():
    return get_running_loop() if asyncio_in_use() else None


cdef inline size_t current_task_id(bint awaited=False) except? 0:
    # Its address, or 0. `awaited` says that this thread is running a task, if any thread is.
    cdef Py_ssize_t position = 0
    cdef PyObject* only = NULL
    if not asyncio_in_use():
        return 0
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
    # A detached build's place in the wait-for graph.

    cdef readonly uint32_t id
    cdef DetachedBuild record
    cdef Waiter* starter  # The edge from the caller that started it.
    cdef Builder outer    # The unfinished build that this one was started in, if any.
    cdef size_t task      # The task that started it, while that still waits for it.
    cdef readonly int depth
    cdef bint ended

    cdef int begin(self, object driver) except -1:
        cdef Builder outer = enclosing_build.get()
        if outer is not None and not outer.ended:
            self.outer, self.depth = outer, outer.depth + 1
            # Each level has a task of its own, so the interpreter can't count them.
            if self.depth > sys.getrecursionlimit():
                raise RecursionError("maximum recursion depth exceeded in awaited builds")
        self.task = current_task_id()
        self.starter = waiter_new(False)
        reference = weakref.ref(driver)
        incref(<PyObject*>reference)
        self.record.driver = <PyObject*>reference
        self.record.generation = pf_generation
        pf_lock(&graph.lock)
        graph.last_build += 1
        self.id = graph.last_build | DETACHED
        add_node_locked(&self.record.node, IS_BUILD, self.id, &self.record)
        list_waiter_locked(self.starter, NULL, self.id)
        pf_unlock(&graph.lock)
        return 0

    def context(self):
        context = contextvars.copy_context()
        context.run(enclosing_build.set, self)
        return context

    def runs_on_loop(self, bint runs):
        pf_lock(&graph.lock)
        self.record.host = self.starter.thread if runs else 0
        pf_unlock(&graph.lock)

    def runs_on_this_thread(self):
        # A wait in a native table can't read `enclosing_build`, and is known by its thread alone.
        pf_lock(&graph.lock)
        self.record.host = pf_thread_serial()
        pf_unlock(&graph.lock)

    def starter_left(self):
        self.task = 0
        unlist_waiter(self.starter)

    def end(self):
        self.leave_graph()
        with cython.critical_section(self):
            self.outer = None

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


@cython.internal
cdef class KeyClaim:
    # One caller's claim on one key. The protocols in _builds.py describe the methods of both.

    cdef TableOwner owner
    cdef Table* table
    cdef tuple parts
    cdef uint64_t hash
    cdef object parent        # The text that is its parent anchor's key, or None.
    cdef Claim claim
    cdef Waiter* waiter
    cdef bint blocks          # It is a blocking call's.
    cdef Origin origin
    cdef public object item   # What build_many passes on for this key.
    cdef readonly bint stored  # Once it is dropped: its value was still in the table.

    def __del__(self):
        self.drop()

    def __dealloc__(self):
        if self.waiter != NULL:
            waiter_free(self.waiter)

    cdef int aim(self, Table* table, Key* key) except -1:
        self.owner = <TableOwner>table.owner
        self.table = table
        self.parts = tuple(key_parts(key))
        self.hash = key.hash
        return 0

    cdef inline void view(self, Key* key) noexcept:
        cdef PyObject* parts = <PyObject*>self.parts
        key_view(key, py_tuple_items(parts), size_of(parts), self.hash)

    cdef inline void* begin(self) noexcept:
        return begin_awaited(NULL if self.blocks else self.table)

    def new_builder(self, driver):
        cdef Builder builder = Builder.__new__(Builder)
        builder.begin(driver)
        return builder

    def settle(self, Builder builder not None):
        return self.settle_as(builder.id)

    cdef str settle_as(self, uint32_t builder):
        cdef Key key, parent
        cdef bint settled
        cdef void* outer = self.begin()
        self.view(&key)
        try:
            if self.parent is not None:
                key_of_text(&parent, self.parent)
            while not (self.claim.builds or self.claim.found):
                if self.claim.entry != NULL:
                    write_lock(self.table)
                elif not lock_and_hold(
                    self.table, &key, &self.claim, NULL if self.parent is None else &parent
                ):
                    return "orphan"
                settled = settle_locked(self.table, &self.claim, builder, FOREVER)
                write_unlock(self.table)
                if not settled:
                    return "wait"
                if not (self.claim.builds or self.claim.found):
                    claim_retry(self.table, &self.claim)
            return "build" if self.claim.builds else "take"
        finally:
            end_awaited(outer)
            key_free(&key)

    def join_build(self):
        self.claim.started = 0

    def label_batch(self, list claims not None):
        label_batch(claims)

    def drop_beaten(self, list own not None, list pending not None):
        return drop_beaten(own, pending)

    def break_deadlock_together(self, list waiting not None):
        break_deadlock_together(self, waiting)

    def listen(self, wakeup):
        cdef bint waits = False
        cdef void* outer
        self.prepare_to_wait(wakeup)
        outer = self.begin()
        write_lock(self.table)
        if self.claim.entry.state == BUILDING and self.claim.entry.builder != 0:
            waits = start_waiting_locked(self.waiter, self.claim.entry)
            if not waits:
                start_build_locked(self.table, &self.claim)
        try:
            write_unlock(self.table)
        finally:
            end_awaited(outer)
        return waits

    cdef int prepare_to_wait(self, object wakeup) except -1:
        if self.waiter == NULL:
            self.waiter = waiter_new(self.blocks)
        if not self.blocks:
            reference = weakref.ref(wakeup)
            incref(<PyObject*>reference)
            unlist_waiter(self.waiter)
            decref(<PyObject*>pf_exchange(<void**>&self.waiter.wakeup, <PyObject*>reference))
        return 0

    def awaited_build(self):
        return None if self.waiter == NULL else build_with_id(self.waiter.target)

    def detach(self):
        cdef KeyClaim twin = KeyClaim.__new__(KeyClaim)
        self.hand_duty_to(twin)
        if disposes(self.table) and self.table.has_extras:
            twin.origin = Origin.__new__(Origin)
            twin.origin.note_loop()
        return twin

    cdef void hand_duty_to(self, KeyClaim twin) noexcept:
        twin.owner, twin.table, twin.item = self.owner, self.table, self.item
        lock_all(self.table)
        hold_locked(self.table, self.claim.entry)
        twin.claim = self.claim
        self.claim.builds = self.claim.owns = False
        self.claim.started = 0
        unlock_all(self.table)

    def publish(self, value, int64_t weight=0):
        return self.store(value, self.origin, weight)

    cdef object store(self, object value, object attachment, int64_t weight):
        cdef void* outer = self.begin()
        try:
            publish(self.table, &self.claim, value, attachment, weight)
        finally:
            end_awaited(outer)
        return <object>self.claim.entry.value

    def value(self):
        return <object>self.claim.entry.value

    def end_build(self, error, bint is_shared):
        cdef void* outer = self.begin()
        try:
            end_build(self.table, &self.claim, isinstance(error, Exception))
            if is_shared:
                claim_fail(self.table, &self.claim, error)
        finally:
            end_awaited(outer)
            self.drop()

    def call_off(self, list claims, bint if_unwanted):
        cdef KeyClaim each
        cdef bint wanted = False
        cdef void* outer = self.begin()
        write_lock(self.table)
        for each in claims:
            wanted |= if_unwanted and each.claim.owns and each.claim.entry.holds > 1
        for each in claims:
            if not wanted and each.claim.owns:
                call_off_locked(self.table, each.claim.entry)
        try:
            write_unlock(self.table)
        finally:
            end_awaited(outer)
        return not wanted

    def write_off(self):
        pass

    def note_loop(self, _loop):
        pass

    @property
    def crowd(self):
        return <size_t>self.table

    def drop(self):
        self.let_go()

    cdef int let_go(self) except -1:
        cdef Claim claim
        cdef void* outer
        if self.table == NULL:
            return 0
        if self.waiter != NULL:
            unlist_waiter(self.waiter)
        lock_all(self.table)
        claim = self.claim
        claim_init(&self.claim)
        self.claim.waited, self.claim.batch = claim.waited, claim.batch
        if claim.entry != NULL:
            self.stored = claim.entry.state >= READY
        unlock_all(self.table)
        outer = self.begin()
        try:
            return claim_drop(self.table, &claim)
        finally:
            end_awaited(outer)


cdef KeyClaim new_claim(Table* table, Key* key):
    # It copies the key, and holds nothing yet.
    cdef KeyClaim claim = KeyClaim.__new__(KeyClaim)
    claim.aim(table, key)
    return claim
