# The steps that all calls of a memoized function share, blocking, awaited or batched: making the
# key, building, and what is done to a result on its way in and out.


@cython.internal
cdef class CallSteps(CacheBase):
    cdef Vectorcall vectorcall
    cdef object function
    cdef CallSignature signature
    cdef object spec              # The facade's record of the function and its settings.
    cdef object key_function, weigher  # The user's, or None.
    cdef Copying copying
    cdef bint is_batched
    cdef bint has_job             # A Job runs its function: see outcome.pxi.
    cdef bint has_store           # Then even a method keeps its results itself.
    cdef bint takes_self          # It is such a method.
    cdef Overhead overhead
    cdef bint is_method           # Called through its class, it takes an instance first.
    cdef Memoized method          # For an instance's own: what it was made from.
    cdef dict instance_caches     # For a method: those, weakly.
    cdef PyObject* last_cache     # Borrowed: the one of those that was last used, or NULL.
    cdef object instance          # For an instance's own: a weak reference to that, or None.
    cdef bint may_be_borrowed     # It has that, and has not been recalled: see borrowing.pxi.
    cdef Reads reads              # For an instance's own, unless the method reads nothing.
    cdef dict filled              # Beside it: the values of the lazy attributes.
    cdef uint32_t refills         # How often one of those has changed.
    cdef uint64_t state           # Atomic: the hash of what the method last read.
    cdef bint reads_class         # It is a class method that reads attributes of its class.
    cdef object bound_to          # For `memoize(self.f)`: the instance that it reads, or None.
    cdef bint pins_models         # A result has kept a part of a model, which a twin must not get.

    @cython.final
    cdef inline int add_call(self, Key* key, PyObject** args, Py_ssize_t count,
                             PyObject* keywords) except -1:
        self.add_state(key, args, count)
        self.add_arguments(key, args, count, keywords)
        key_finish(key)
        return 0

    @cython.final
    cdef inline int add_state(self, Key* key, PyObject** args, Py_ssize_t count) except -1:
        key.hash = 1  # From 0, a run of zeros would have the same hash at any length.
        key.pins_models = self.pins_models
        if pf_likely(self.reads is None and not self.reads_class):
            return 0
        cdef PyObject* instance = <PyObject*>self.bound_to
        if pf_likely(self.bound_to is None):
            if count == 0:
                return 0
            instance = args[0]
        if self.reads is None:
            return self.add_class_state(key, <object>instance)
        self.reads.add(key, <object>instance)
        if pf_likely(pf_load64(&self.state) == key.hash and not self.reads.lazy):
            return 0
        return self.note_state(key, <object>instance)

    @cython.final
    cdef inline int add_arguments(self, Key* key, PyObject** args, Py_ssize_t count,
                                  PyObject* keywords) except -1:
        cdef Py_ssize_t skipped = self.method is not None
        if pf_likely(self.key_function is None):
            return self.signature.add_call(key, args + skipped, count - skipped, keywords)
        chosen = call_through(self.key_function, args, count, keywords, PF_STACK_FOR_BUILD)
        key_own(key)
        return self.signature.add_value(key, chosen, "what key= returned")

    @cython.final
    cdef int add_class_state(self, Key* key, object first) except -1:
        cdef Reads reads = self.spec.reads_of(first) if isinstance(first, type) else None
        if reads is not None:
            reads.add(key, first)
        return key_delimit(key, 0)

    @cython.final
    cdef int note_state(self, Key* key, object instance) except -1:
        if self.reads.lazy:
            if self.reads.refill(instance, self.filled):
                pf_add32(&self.refills, 1)
            key.hash = hash_step(key.hash, pf_load32(&self.refills))
        # A `key` function may mean to keep the results of several states.
        if pf_load64(&self.state) == key.hash or self.key_function is not None:
            return 0
        # No key of another state matches now. This only frees the entries, with what they hold.
        write_lock(self.table)
        if self.state != key.hash:
            pf_store64(&self.state, key.hash)
            clear_locked(self.table)
        return write_unlock(self.table)

    @cython.final
    cdef bint has_changed(self, Key* then, PyObject** args, Py_ssize_t count,
                          PyObject* keywords) except -1:
        # Whether the call has another key by now. `then` may have its caller's mode at the end.
        cdef Key now
        cdef double started = py_monotonic()
        key_init(&now)
        try:
            self.add_call(&now, args, count, keywords)
            return not key_starts_with(then, &now)
        except TypeError:  # It has become something that can't be a key.
            return True
        finally:
            key_free(&now)
            self.overhead.recheck_seconds += py_monotonic() - started

    @cython.final
    cdef inline int note_lookup(self, Key* key, object found, PyObject** args, Py_ssize_t count,
                                PyObject* keywords) except -1:
        # For a key that `has_state` or `is_due`. `found` may be ABSENT.
        if not pf_likely(not key.is_due) and outcome_of(found).take_turn():
            self.spec.refresh(self, [outcome_of(found)], *unpack_call(args, count, keywords))
        if not key.has_state:
            return 0
        return self.note_keying(key, found is not ABSENT, args, count, keywords)

    @cython.final
    cdef inline int note_keying(self, Key* key, bint hit, PyObject** args, Py_ssize_t count,
                                PyObject* keywords) except -1:
        # For a key that `has_state`.
        if pf_likely(hit and self.overhead.misses_in_a_row == 0 and key.seconds < SLOW_KEY_SECONDS):
            return 0
        return note_overhead(self, key.seconds, hit, args, count, keywords)

    @cython.final
    cdef inline bint needs_job(self) except -1:
        return self.has_job or is_diverted() and (is_disabled() or tracking_recorder() is not None)

    @cython.final
    cdef inline object build(self, PyObject** args, size_t count, PyObject* keywords):
        # The function's result or an Outcome, or a coroutine that gives one of those.
        if pf_likely(not self.needs_job()):
            return call_through(self.function, args, count, keywords, PF_STACK_FOR_BUILD)
        positional, named = unpack_call(args, count, keywords)
        return self.run_job(positional, named, None, None)

    @cython.final
    cdef object run_job(self, tuple args, dict kwargs, object place, object batch):
        run = self.spec.job_for(self, args, kwargs, place, batch)
        return call_through(run, NULL, 0, NULL, PF_STACK_FOR_BUILD)

    @cython.final
    cdef object settled(self, Claim* claim, object stored, object built):
        # What to keep of what was built and then protected. If that is an Unstored, its build ends.
        count_outcome(self.table, built)
        stored = with_terms(stored, built)
        reason = (<Outcome>built).reason if type(built) is Outcome else None
        if type(stored) is Unstored:
            end_unstored_build(self.table, claim)
            reason = (<Unstored>stored).reason
        if reason is not None:
            self.spec.advisor.note_unstored(reason, claim.entry.hash)
        return stored

    @cython.final
    cdef inline object protected(self, object result, PyObject** args, Py_ssize_t count,
                                 PyObject* keywords):
        return self.protected_from(
            result, self.arguments_in(args, count, keywords), self.instance_in(args),
            self.copying != SHARE,
        )

    @cython.final
    cdef inline object protected_from(self, object result, list arguments, object instance,
                                      bint copies):
        stored = protected(result, arguments, instance, self.copying, copies)
        if type(stored) is Stored and (<Stored>stored).borrows_model and not self.pins_models:
            self.pins_models = True
            return Unstored("its result keeps a part of a model, so models now go by identity")
        return stored

    @cython.final
    cdef inline list arguments_in(self, PyObject** args, Py_ssize_t count, PyObject* keywords):
        cdef Py_ssize_t skipped = self.method is not None
        return self.signature.arguments(args + skipped, count - skipped, keywords)

    @cython.final
    cdef inline object weighed(self, object result, object stored, object instance, Entry* entry,
                               int64_t* weight):
        # Sets the weight of the result's entry, and returns `stored`, which it may seal.
        cdef Py_ssize_t i, first = 0
        weight[0] = 0
        if self.weigher is not None:
            weight[0] = checked_weight(self.weigher(result), "weigh")
        elif self.table.max_bytes < INT64_MAX:
            weight[0] = entry_bytes(self.table, entry.size)
            if self.reads is not None:  # What the method reads is the instance's.
                first = self.reads.count_parts(parts_of(entry))
            parts = [<object>parts_of(entry)[i] for i in range(first, entry.size)]
            stored = add_weight(stored, parts, instance, CacheBase, weight)
        if not pf_likely(weight[0] <= self.table.max_bytes):
            self.spec.advisor.note_unstored("its result is larger than max_bytes", entry.hash)
        return stored

    @cython.final
    cdef inline object instance_in(self, PyObject** args):
        return ABSENT if self.method is None else <object>args[0]

    @cython.final
    cdef inline object for_caller(self, object stored, object instance):
        if type(stored) is not Stored:
            return stored
        if (<Stored>stored).recipe is None:
            return (<Stored>stored).result
        if (<Stored>stored).recipe.is_quick or self.copying != SAFE:
            return (<Stored>stored).recipe.make(instance)
        return timed_copy(self, (<Stored>stored).recipe, instance)
