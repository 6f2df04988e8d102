# The wait-for graph, one across all tables: each waiter waits for a builder, which may be waiting
# in turn. It can't see a thread or task that is held up by anything else.
#
# A builder is a thread, or a *detached* build: one that runs apart from the tasks that asked for
# it, in a task or on a worker thread of its own. Both have a 32-bit id. A server may have many
# thousands of tasks waiting, so whatever is looked for is a node in one small hash index.

cdef enum:
    INDEX_BITS = 10
    INDEX_SIZE = 1024

cdef uint32_t DETACHED = <uint32_t>1 << 31  # Set in the id of a detached build.

# What a node is filed under, beside an address or an id.
cdef enum Role:
    WAITS_ON  # The waiters for this entry.
    HOLDS_UP  # The waiters that block this thread, or are a part of this detached build.
    RUNS_ON   # The tasks that wait on this thread's loop.
    IS_BUILD  # The detached build with this id.
    WOKEN_BY  # The tasks that this table has woken.

cdef struct Node:
    Node* next
    Node** back  # What points to it, or NULL if it is not in the index.
    uint64_t name
    void* item

cdef struct Waiter:
    Node cause       # WAITS_ON or WOKEN_BY.
    Node of_thread
    Node of_build
    Entry* held      # For a blocked thread: the entry that it holds meanwhile.
    uint32_t thread
    uint32_t build   # The detached build that it is a part of, or 0.
    uint32_t target  # The builder that it waits for, or 0.
    uint32_t generation
    bint listed
    uint64_t search  # The last search for a cycle that came this way.
    Waiter* next_to_search
    PyThread_type_lock signal  # For a thread: locked, until whoever wakes it releases it.
    pf_event* event            # In its place, for a thread that waits in a native table.
    PyObject* wakeup           # For a task: a weak reference to what is called to wake it.

cdef struct BuildNode:
    Node node
    uint32_t host     # The thread that it runs on, be it a worker or a loop's, or 0.
    uint32_t generation
    PyObject* driver  # A weak reference to the DetachedBuild, once it has begun.

cdef struct Graph:
    uint32_t lock
    uint32_t last_build
    uint64_t searches
    Py_ssize_t waiters
    Node* index[INDEX_SIZE]

cdef Graph graph


cdef inline bint is_detached(uint32_t builder) noexcept nogil:
    return builder & DETACHED != 0


cdef inline bint is_thread(Waiter* waiter) noexcept nogil:
    return waiter.signal != NULL or waiter.event != NULL


cdef inline uint64_t name_of(Role role, size_t subject) noexcept nogil:
    return <uint64_t>subject << 3 | role


cdef inline Node** nodes_like(uint64_t name) noexcept nogil:
    return &graph.index[scrambled(name) >> (64 - INDEX_BITS)]


cdef inline Node* from_node_locked(Node* node, uint64_t name) noexcept nogil:
    while node != NULL and node.name != name:
        node = node.next
    return node


cdef inline Node* first_node_locked(Role role, size_t subject) noexcept nogil:
    return from_node_locked(nodes_like(name_of(role, subject))[0], name_of(role, subject))


cdef void add_node_locked(Node* node, Role role, size_t subject, void* item) noexcept nogil:
    cdef Node** head = nodes_like(name_of(role, subject))
    node[0] = Node(head[0], head, name_of(role, subject), item)
    if node.next != NULL:
        node.next.back = &node.next
    pf_store(<void**>head, node)


cdef void remove_node_locked(Node* node) noexcept nogil:
    if node.back != NULL:
        node.back[0] = node.next
        if node.next != NULL:
            node.next.back = node.back
        node.back = NULL


cdef void forget_waiters() noexcept nogil:
    # Runs in a new child. The waiters' holds would otherwise count as leases for ever.
    cdef Node* node
    cdef Waiter* waiter
    cdef int i
    for i in range(INDEX_SIZE):
        node = graph.index[i]
        graph.index[i] = NULL
        while node != NULL:
            waiter = <Waiter*>node.item
            if node.name & 7 == WAITS_ON and pf_thread_was_left_in_parent(waiter.thread):
                if waiter.held != NULL and waiter.held.holds > 1:
                    waiter.held.holds -= 1
            node = node.next
    graph.waiters = 0


if pf_watch_forks(forget_waiters) != 0:
    raise MemoryError


cdef void list_waiter_locked(Waiter* waiter, void* cause, uint32_t target) noexcept nogil:
    # Without a cause, it is only an edge of the graph, and nothing wakes it.
    unlist_waiter_locked(waiter)
    waiter.target = target
    waiter.listed = True
    if cause != NULL:
        add_node_locked(&waiter.cause, WAITS_ON, <size_t>cause, waiter)
        graph.waiters += 1
    add_node_locked(
        &waiter.of_thread, HOLDS_UP if is_thread(waiter) else RUNS_ON, waiter.thread, waiter
    )
    if waiter.build != 0:
        add_node_locked(&waiter.of_build, HOLDS_UP, waiter.build, waiter)


cdef void unlist_waiter_locked(Waiter* waiter) noexcept nogil:
    if waiter.generation != pf_generation:  # The index that it was in stayed in the parent.
        waiter.cause.back = waiter.of_thread.back = waiter.of_build.back = NULL
        waiter.generation = pf_generation
    graph.waiters -= waiter.listed and waiter.cause.back != NULL
    waiter.listed = False
    remove_node_locked(&waiter.cause)
    remove_node_locked(&waiter.of_thread)
    remove_node_locked(&waiter.of_build)


cdef void unlist_waiter(Waiter* waiter) noexcept nogil:
    pf_lock(&graph.lock)
    unlist_waiter_locked(waiter)
    pf_unlock(&graph.lock)


cdef bint would_deadlock_locked(Waiter* waiter, uint32_t builder) noexcept nogil:
    # A loop, because a chain of detached builds can be longer than the stack is deep.
    cdef Waiter* to_search = NULL
    cdef Node* build
    cdef uint32_t host
    graph.searches += 1
    while True:
        if builder != 0 and (builder == waiter.thread or builder == waiter.build):
            return True
        # A thread can wait twice over: in a call, and in a signal handler that interrupted it.
        push_unsearched_locked(HOLDS_UP, builder, &to_search)
        if not is_detached(builder):
            # A thread that runs a loop inside its build waits for what the loop's tasks wait for.
            push_unsearched_locked(RUNS_ON, builder, &to_search)
        else:
            build = first_node_locked(IS_BUILD, builder)
            host = 0 if build == NULL else (<BuildNode*>build.item).host
            if host == waiter.thread and is_thread(waiter):
                return True
            push_unsearched_locked(HOLDS_UP, host, &to_search)
        if to_search == NULL:
            return False
        builder, to_search = to_search.target, to_search.next_to_search


cdef void push_unsearched_locked(Role role, uint32_t builder, Waiter** stack) noexcept nogil:
    cdef Node* node = first_node_locked(role, builder)
    cdef Waiter* waiter
    while node != NULL:
        waiter = <Waiter*>node.item
        if waiter.search != graph.searches:
            waiter.search = graph.searches
            waiter.next_to_search = stack[0]
            stack[0] = waiter
        node = from_node_locked(node.next, node.name)


cdef bint builder_is_gone(uint32_t builder) noexcept nogil:
    if not is_detached(builder):
        return pf_thread_was_left_in_parent(builder)
    pf_lock(&graph.lock)
    cdef bint gone = first_node_locked(IS_BUILD, builder) == NULL
    pf_unlock(&graph.lock)
    return gone


cdef object build_with_id(uint32_t builder):
    # The DetachedBuild, or None for a thread and for a build that has ended.
    cdef PyObject* driver = NULL
    pf_lock(&graph.lock)
    cdef Node* node = first_node_locked(IS_BUILD, builder)
    if node != NULL:
        driver = (<BuildNode*>node.item).driver
    if driver != NULL:
        incref(driver)
    pf_unlock(&graph.lock)
    return None if driver == NULL else py_steal(driver)()
