# The nogil side of the stress test.
#
# The ledger is plain memory on purpose. A disposal writes it and a pinner reads it, so only the
# cache's own synchronisation orders the two, and ThreadSanitizer reports it if that falls short.

import threading

cdef enum:
    MOST_TOKENS = 1 << 20
    MOST_KEYS = 64
    MOST_PINS = 24  # Well past what a thread's own pin slots take.
    MOST_STEPS = 200_000_000

cdef struct Record:
    int slot  # Which key the token was made for.
    int disposed
    int freed

cdef Record records[MOST_TOKENS]
cdef int tokens_made = 0
cdef object numbering = threading.Lock()


@cython.final
cdef class Token:
    """A cached value whose record outlives it. It refers to its cache, which makes a cycle."""

    cdef readonly int number
    cdef readonly int slot
    cdef object cache

    def __cinit__(self, int slot, cache not None):
        global tokens_made
        with numbering:
            assert tokens_made < MOST_TOKENS
            self.number = tokens_made
            tokens_made += 1
        self.slot = records[self.number].slot = slot
        self.cache = cache

    def dispose(self):
        records[self.number].disposed += 1

    def __dealloc__(self):
        records[self.number].freed += 1


def ledger():
    """(slot, times disposed, times freed) of every token so far."""
    return [(records[i].slot, records[i].disposed, records[i].freed) for i in range(tokens_made)]


cdef PyThread_type_lock taken_lock() except NULL:
    cdef PyThread_type_lock lock = PyThread_allocate_lock()
    if lock == NULL:
        raise MemoryError
    PyThread_acquire_lock(lock, WAIT_LOCK)
    return lock


cdef struct Target:
    cc_cache* cache
    const cc_key* key
    const cc_key* session  # NULL for a constant.

cdef struct Held:
    cc_pin* pin  # NULL where nothing is held.
    int slot
    int number

cdef struct Tally:
    long long pins
    long long holds
    long long handed_over
    long long outlived  # Pins that were released after their value had left the cache.

cdef struct Worker:
    unsigned long long seed
    const char* fault
    Tally tally


cdef inline unsigned int draw(Worker* me, unsigned int bound) noexcept nogil:
    me.seed = me.seed * 6364136223846793005ULL + 1442695040888963407ULL
    return <unsigned int>(me.seed >> 33) % bound


cdef void check(Worker* me, const Held* held) noexcept nogil:
    cdef PyObject* token = cc_value(held.pin)
    if records[held.number].disposed:
        me.fault = "a pinned value was disposed"
    elif (<Token>token).number != held.number or records[held.number].freed:
        me.fault = "a pinned value was freed"
    elif <PyObject*>(<Token>token).cache == <PyObject*>None:
        me.fault = "the collector cleared a pinned value"
    elif records[held.number].slot != held.slot:
        me.fault = "a key gave another key's value"


@cython.final
cdef class Crew:
    """Threads that pin and hold at random. A target is (cache, key, session key or None)."""

    cdef object keep_alive
    cdef Target targets[MOST_KEYS]
    cdef int size
    cdef PyThread_type_lock running
    cdef PyThread_type_lock mailbox_lock
    cdef Held mailbox

    def __cinit__(self, list targets):
        cdef Key key, session
        self.running = taken_lock()
        self.mailbox_lock = taken_lock()
        PyThread_release_lock(self.mailbox_lock)
        assert 0 < len(targets) <= MOST_KEYS
        self.keep_alive = targets
        for cache, key, session in targets:
            self.targets[self.size] = Target(cc_cache_of(cache), key.key, NULL)
            if session is not None:
                self.targets[self.size].session = session.key
            self.size += 1

    def __dealloc__(self):
        PyThread_free_lock(self.running)
        PyThread_free_lock(self.mailbox_lock)

    cdef Held pin(self, Worker* me, int slot) noexcept nogil:
        cdef Held held
        cdef PyObject* token
        held.pin = cc_acquire(self.targets[slot].cache, self.targets[slot].key)
        held.slot = slot
        held.number = -1
        if held.pin != NULL:
            token = cc_value(held.pin)
            held.number = (<Token>token).number
            me.tally.pins += 1
            check(me, &held)
        return held

    cdef void unpin(self, Worker* me, Held* held) noexcept nogil:
        if held.pin != NULL:
            check(me, held)
            cc_release(self.targets[held.slot].cache, held.pin)
            held.pin = NULL

    cdef int peek(self, Worker* me, int slot) noexcept nogil:
        cdef Held held = self.pin(me, slot)
        self.unpin(me, &held)
        return held.number

    cdef void replace(self, Worker* me, Held* held) noexcept nogil:
        if held.pin != NULL and self.peek(me, held.slot) != held.number:
            me.tally.outlived += 1
        self.unpin(me, held)
        held[0] = self.pin(me, draw(me, self.size))

    cdef void hand_over(self, Worker* me, Held* held) noexcept nogil:
        if PyThread_acquire_lock(self.mailbox_lock, NOWAIT_LOCK):
            held[0], self.mailbox = self.mailbox, held[0]
            PyThread_release_lock(self.mailbox_lock)
            me.tally.handed_over += held.pin != NULL

    cdef void hold(self, Worker* me, int slot) noexcept nogil:
        cdef Target* target = &self.targets[slot]
        if target.session == NULL or not cc_add_hold(target.cache, target.session):
            return
        me.tally.holds += 1
        cdef int before = self.peek(me, slot)
        cdef int _
        for _ in range(draw(me, 8)):
            self.peek(me, draw(me, self.size))
        cdef int after = self.peek(me, slot)
        # The removal fails only after close(), which alone may take a held session's kernels.
        if cc_remove_hold(target.cache, target.session) and before >= 0 and after != before:
            me.fault = "a held session lost a kernel"

    cdef bint stopped(self) noexcept nogil:
        if not PyThread_acquire_lock(self.running, NOWAIT_LOCK):
            return False
        PyThread_release_lock(self.running)
        return True

    def work(self, unsigned long long seed, int most_pins):
        """Works without the GIL until stop(), with up to `most_pins` out. Returns its tally."""
        assert 0 < most_pins <= MOST_PINS
        cdef Worker me = Worker(seed, NULL, Tally(0, 0, 0, 0))
        cdef Held pins[MOST_PINS]
        cdef int i, step, choice
        with nogil:
            for i in range(most_pins):
                pins[i].pin = NULL
            for step in range(MOST_STEPS):
                if me.fault != NULL or (step % 64 == 0 and self.stopped()):
                    break
                choice = draw(&me, 64)
                if choice == 0:
                    self.hand_over(&me, &pins[draw(&me, most_pins)])
                elif choice < 9:
                    self.hold(&me, draw(&me, self.size))
                elif choice < 17:
                    self.replace(&me, &pins[draw(&me, most_pins)])
                else:
                    self.peek(&me, draw(&me, self.size))
            for i in range(most_pins):
                self.unpin(&me, &pins[i])
            PyThread_acquire_lock(self.mailbox_lock, WAIT_LOCK)
            self.unpin(&me, &self.mailbox)
            PyThread_release_lock(self.mailbox_lock)
        if me.fault != NULL:
            raise AssertionError(me.fault.decode())
        return me.tally

    def stop(self):
        PyThread_release_lock(self.running)
