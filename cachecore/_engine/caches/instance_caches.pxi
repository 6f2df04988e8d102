# Where an instance keeps the caches of its memoized methods: in its __dict__, so that the collector
# can follow a result back to the instance.


@cython.final
@cython.internal
cdef class InstanceCaches:
    # A copy of the instance inherits this object, so it has to know whose it is.
    cdef object owner
    cdef bint weakly
    cdef dict caches

    def __cinit__(self, instance):
        self.caches = {}
        self.weakly = type(instance).__weakrefoffset__ != 0
        self.owner = instance
        if self.weakly:
            self.owner = weakref.ref(instance, functools.partial(_empty_caches, self.caches))

    def __reduce__(self):
        return type(None), ()


def _empty_caches(caches, _owner):
    caches.clear()


cdef inline bint belongs_to(object holder, object instance) except -1:
    if type(holder) is not InstanceCaches:
        return False
    owner = (<InstanceCaches>holder).owner
    return (owner() if (<InstanceCaches>holder).weakly else owner) is instance


cdef dict caches_of_instance(object instance):
    if type_of(<PyObject*>instance).tp_dictoffset == 0 or isinstance(instance, type):
        raise TypeError(
            f"a memoized method keeps its cache in the instance's __dict__, and a "
            f"{type(instance).__name__} has no writable one"
        )
    cdef dict attributes = PyObject_GenericGetDict(instance, NULL)
    holder = attributes.get(INSTANCE_CACHES)
    if not belongs_to(holder, instance):
        fresh = InstanceCaches(instance)
        with cython.critical_section(attributes):
            holder = attributes.get(INSTANCE_CACHES)
            if not belongs_to(holder, instance):
                attributes[INSTANCE_CACHES] = fresh
                holder = fresh
    return (<InstanceCaches>holder).caches
