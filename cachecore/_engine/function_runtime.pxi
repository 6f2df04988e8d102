# An instance is an entry with the key (overlay, state handle, name, *attrs), its body as the value
# and (dispose, handle) as the label. A live handle is an anchor with the key (None, handle): it
# counts the references, and has one hold on the instance for all of them.

import copy
from collections.abc import Mapping

from cachecore.errors import AlreadyExistsError


cdef class InstantiateOptions:
    cdef readonly str state_handle
    cdef readonly object overlay_lib

    def __cinit__(self, *, state_handle="", overlay_lib=None):
        if overlay_lib is not None and not isinstance(overlay_lib, Mapping):
            raise wrong_type("overlay_lib", "a mapping from names to definitions", overlay_lib)
        self.state_handle = as_text(state_handle, "state_handle")
        self.overlay_lib = overlay_lib


cdef InstantiateOptions NO_OPTIONS = InstantiateOptions()


cdef inline InstantiateOptions as_options(object options):
    if options is None:
        return NO_OPTIONS
    if not isinstance(options, InstantiateOptions):
        raise wrong_type("options", "an InstantiateOptions", options)
    return <InstantiateOptions>options


cdef inline int key_add_instance(Key* key, object name, object attrs, object options) except -1:
    cdef InstantiateOptions chosen = as_options(options)
    key_own(key)
    key_push_identity(key, chosen.overlay_lib)
    key_push_text(key, chosen.state_handle)
    key_push_text(key, as_text(name, "name"))
    if attrs is None:
        return 0
    if type(attrs) is not dict:
        if not isinstance(attrs, Mapping):
            raise wrong_type("attrs", "a mapping", attrs)
        attrs = dict(attrs)
    return key_add_attrs(key, <dict>attrs)


cdef int by_attr_name(const void* a, const void* b) noexcept:
    return PyUnicode_Compare((<PyObject**>a)[0], (<PyObject**>b)[0])


cdef int key_add_attrs(Key* key, dict attrs) except -1:
    cdef Key pairs
    cdef Py_ssize_t i
    key_init(&pairs)
    key_own(&pairs)
    try:
        for name, value in attrs.items():
            if type(name) is not str:
                name = as_text(name, "each name in attrs")
            key_append(&pairs, <PyObject*>name)
            key_append(&pairs, <PyObject*>value)
        sort_pairs(pairs.parts, pairs.size)
        for i in range(0, pairs.size, 2):
            key_push_text(key, <object>pairs.parts[i])
            key_add(key, <object>pairs.parts[i + 1], ATTR, "attrs", 0)
    finally:
        key_free(&pairs)
    return 0


cdef inline void sort_pairs(PyObject** items, Py_ssize_t size) noexcept:
    cdef Py_ssize_t i, j
    if size > INLINE_PARTS:
        qsort(items, size >> 1, 2 * sizeof(PyObject*), <Comparison><void*>by_attr_name)
        return
    # For the usual handful, a call to qsort would cost as much as the rest of the lookup.
    for i in range(2, size, 2):
        j = i
        while j > 0 and PyUnicode_Compare(items[j - 2], items[j]) > 0:
            items[j - 2], items[j] = items[j], items[j - 2]
            items[j - 1], items[j + 1] = items[j + 1], items[j - 1]
            j -= 2


def instance_key(name, attrs, options):
    """An instance's key as (overlay, state handle, name, *attrs), with containers as lists."""
    cdef Key key
    key_init(&key)
    try:
        key_add_instance(&key, name, attrs, options)
        parts = key_parts(&key)
    finally:
        key_free(&key)
    open_lists = [[]]
    for part in parts:
        if part is OPEN:
            open_lists.append([])
        else:
            item = open_lists.pop() if part is CLOSE else part
            open_lists[-1].append(item)
    return open_lists[0]


cdef inline int key_of_handle(Key* key, object handle) except -1:
    key_init(key)
    key_push_identity(key, None)
    return key_push(key, handle, int_hash(<PyObject*>handle))


cdef inline object as_handle(object handle):
    if type(handle) is int:
        return handle
    if type(handle) is bool or not py_type_defines(handle, "__index__"):
        raise wrong_type("handle", "an int", handle)
    return operator.index(handle)


cdef inline tuple as_arguments(object args):
    # A copy, because the function may change the list while it runs.
    if type(args) is list:
        return tuple(<list>args)
    if not isinstance(args, (list, tuple)):
        raise wrong_type("args", "a list or a tuple", args)
    return tuple(args)


cdef class FunctionLibraryRuntime(Cache):
    cdef dict definitions
    cdef object handles

    def __cinit__(self):
        self.table.policy = COUNTED
        self.table.identity_first = True
        self.table.has_extras = True
        self.table.disposes_by_label = True
        self.definitions = {}
        self.handles = itertools.count()

    def register(self, name, definition, *, dispose=None):
        """Name a function. `definition(**attrs)` builds its body, and `dispose(body)` ends it."""
        name = as_text(name, "name")
        if not py_is_callable(definition):
            raise wrong_type("definition", "callable", definition)
        if dispose is not None and not py_is_callable(dispose):
            raise wrong_type("dispose", "callable", dispose)
        check_open(self.table)
        record = (definition, dispose)
        if self.definitions.setdefault(name, record) is not record:
            raise AlreadyExistsError(f"a function with the name {name!r} is registered already")

    def instantiate(self, name, attrs=None, options=None):
        """The handle of the function's instance for these attrs, with one more reference."""
        cdef Key key
        cdef Claim claim
        key_init(&key)
        claim_init(&claim)
        try:
            key_add_instance(&key, name, attrs, options)
            claim_key(self.table, &key, &claim, NULL, FOREVER)
            if claim.builds:
                self.build(&claim, as_text(name, "name"), attrs, as_options(options).overlay_lib)
            return self.add_reference(claim.entry)
        finally:
            key_free(&key)
            claim_drop(self.table, &claim)

    cdef int build(self, Claim* claim, str name, object attrs, object overlay) except -1:
        if overlay is not None and name in overlay:
            definition, dispose = overlay[name], None
        elif name in self.definitions:
            definition, dispose = self.definitions[name]
        else:
            raise NotFoundError(f"no function has the name {name!r}")
        # The body may keep its attrs, and has to go on matching its key.
        body = definition(**copy.deepcopy({} if attrs is None else dict(attrs)))
        if not py_is_callable(body):
            dispose_unstored(self.table, body, (dispose,))
            raise wrong_type(f"what the definition of {name!r} returns", "callable", body)
        return publish(self.table, claim, body, (dispose, next(self.handles)), 0)

    cdef object add_reference(self, Entry* instance):
        cdef Key key
        cdef Entry* anchor
        handle = (<tuple>extra_of(instance).label)[1]
        key_of_handle(&key, handle)
        if lock_and_link(self.table, &key, ANCHOR, &anchor):
            target_of(anchor)[0] = instance
            hold_locked(self.table, instance)
        hold_locked(self.table, anchor)
        write_unlock(self.table)
        return handle

    def release_handle(self, handle):
        """Drop one reference, if there is any. The last one ends the instance."""
        self.release(as_handle(handle), False)

    cdef int release(self, object handle, bint raising) except -1:
        cdef Key key
        key_of_handle(&key, handle)
        return drop_anchor_hold(self.table, &key, raising)

    def run(self, handle, args):
        """Call the instance's body with `*args`. It is not disposed before the call ends."""
        cdef tuple arguments = as_arguments(args)
        cdef void* pin = self.pin(as_handle(handle))
        try:
            return (<object>pinned_entry(pin).value)(*arguments)
        finally:
            self.unpin(pin)

    def get_function_body(self, handle):
        """What the definition returned for this instance."""
        cdef void* pin = self.pin(as_handle(handle))
        body = <object>pinned_entry(pin).value
        self.unpin(pin)
        return body

    cdef void* pin(self, object handle) except NULL:
        cdef Key key
        cdef void* pin = NULL
        key_of_handle(&key, handle)
        cdef Stripe* stripe = read_lock_attached(self.table)
        cdef Entry* anchor = probe_locked(self.table, &key)
        if anchor != NULL:
            pin = pin_locked(stripe, target_of(anchor)[0])
        pf_unlock(&stripe.lock)
        if pin == NULL:
            check_open(self.table)
            raise NotFoundError(f"no live instance has the handle {handle}")
        return pin

    cdef int unpin(self, void* pin) except -1:
        return drain(self.table) if unpin(self.table, pin) else 0

    def close(self):
        """End every instance. Raises the first error from a `dispose`."""
        table_close(self.table, True)


cdef object plain_release_handle = FunctionLibraryRuntime.release_handle


def _release_reference(FunctionLibraryRuntime lib not None, tuple reference not None):
    # The runtime's own release_handle would log a failed dispose, which clear() has to raise.
    release = lib.release_handle
    if getattr(release, "__func__", None) is plain_release_handle:
        lib.release(as_handle(reference[0]), True)
    else:
        release(reference[0])


# Each value is a new tuple (handle,) that stands for one reference. Were it the bare handle, the
# loser of two overlapping builds would be the same object as the winner, and never be released.
cdef class FunctionHandleCache(Cache):
    cdef readonly FunctionLibraryRuntime lib
    cdef readonly str state_handle

    def __cinit__(self):
        self.table.identity_first = True
        self.state_handle = new_state_handle()

    def _attach(self, lib, name):
        if not isinstance(lib, FunctionLibraryRuntime):
            raise wrong_type("lib", "a FunctionLibraryRuntime", lib)
        self._open(name, dispose=functools.partial(_release_reference, lib))
        self.lib = lib

    def instantiate(self, name, attrs=None, options=None):
        """The handle of this cache's own instance. The cache releases it; callers must not."""
        cdef Key key
        cdef PyObject* reference
        key_init(&key)
        try:
            key_add_instance(&key, name, attrs, options)
            reference = try_hit(self.table, &key)
            if pf_likely(reference != NULL):
                return (<tuple>py_steal(reference))[0]
            return self.ask_runtime(&key, name, attrs, as_options(options))
        finally:
            key_free(&key)

    cdef object ask_runtime(self, Key* key, object name, object attrs, InstantiateOptions options):
        cdef Claim claim
        own = InstantiateOptions(state_handle=self.state_handle, overlay_lib=options.overlay_lib)
        claim_init(&claim)
        while True:
            try:
                claim_key(self.table, key, &claim, NULL, FOREVER)
                if claim.builds:
                    publish(self.table, &claim, (self.lib.instantiate(name, attrs, own),), None, 0)
                if claim.stored:
                    return (<tuple>claim.entry.value)[0]
            finally:
                claim_drop(self.table, &claim)

    def clear(self):
        """Release every handle, then raise the first error that this gave."""
        table_clear(self.table)

    def close(self):
        """Clear the cache for good."""
        table_close(self.table, True)


cdef str new_state_handle():
    return str(int.from_bytes(os.urandom(8), signed=True))
