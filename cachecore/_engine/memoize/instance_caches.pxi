# Where an instance keeps the caches of its memoized methods: in its __dict__, so that the collector
# can follow a result back to the instance.


@cython.final
@cython.internal
cdef class InstanceCaches(dict):
    # To whatever writes down or compares the instance's attributes, it is an empty dict. A copy of
    # the instance inherits this object, so it has to know whose it is.
    cdef object owner
    cdef bint weakly
    cdef dict caches
    # The first item of `caches`, borrowed, which spares most classes a lookup. That dict is emptied
    # only when the owner has died, and then nothing leads here. Atomic: the method is set last.
    cdef PyObject* first_method
    cdef PyObject* first_cache

    cdef InstanceCaches start(self, object instance):
        self.caches = {}
        self.weakly = type(instance).__weakrefoffset__ != 0
        self.owner = instance
        if self.weakly:
            self.owner = weakref.ref(instance, functools.partial(_empty_caches, self.caches))
        return self

    cdef object add(self, object method, object fresh):
        # Returns the method's cache: this one, or one that came first.
        cache = self.caches.setdefault(method, fresh)
        if pf_cas(<void**>&self.first_cache, NULL, <void*>cache):
            pf_store(<void**>&self.first_method, <void*>method)
        return cache

    def __del__(self):
        for cache in list((self.caches or {}).values()):
            recall(cache)

    def __reduce__(self):
        return dict, ()


def _empty_caches(caches, _owner):
    caches.clear()


cdef inline bint belongs_to(object holder, object instance) except -1:
    if type(holder) is not InstanceCaches:
        return False
    if (<InstanceCaches>holder).weakly:
        return py_refers_to((<InstanceCaches>holder).owner, instance)
    return (<InstanceCaches>holder).owner is instance


cdef inline InstanceCaches caches_of_instance(object instance):
    if type_of(<PyObject*>instance).tp_dictoffset == 0 or isinstance(instance, type):
        raise no_writable_dict(type(instance))
    attributes = PyObject_GenericGetDict(instance, NULL)
    holder = (<dict>attributes).get(INSTANCE_CACHES)
    if pf_likely(belongs_to(holder, instance)):
        return <InstanceCaches>holder
    return add_instance_caches(instance, attributes)


cdef InstanceCaches add_instance_caches(object instance, dict attributes):
    fresh = InstanceCaches().start(instance)
    with cython.critical_section(attributes):
        holder = attributes.get(INSTANCE_CACHES)
        if not belongs_to(holder, instance):
            attributes[INSTANCE_CACHES] = fresh
            holder = fresh
    return holder


cdef object no_writable_dict(object kind):
    return TypeError(
        f"a memoized method keeps its cache in the instance's __dict__, and a "
        f"{kind.__name__} has no writable one: list '__dict__' in its __slots__, or memoize a "
        f"function that takes it as an argument"
    )
