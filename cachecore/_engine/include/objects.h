/* What Cython can't say about CPython: the layout of immutable objects, and type slots.
 * The accessors only read memory that never changes, so they need no GIL. */
#ifndef CACHECORE_OBJECTS_H
#define CACHECORE_OBJECTS_H

#include <string.h>
#include <time.h>

#ifdef Py_GIL_DISABLED
#define PY_FREE_THREADED 1
#define py_cached_hash(text) _Py_atomic_load_ssize_relaxed(&((PyASCIIObject *)(text))->hash)
#else
#define PY_FREE_THREADED 0
#define py_cached_hash(text) (((PyASCIIObject *)(text))->hash)
#endif

#if PY_VERSION_HEX >= 0x030D0000
#define py_is_finalizing Py_IsFinalizing
static inline double py_monotonic(void) {
    PyTime_t now = 0;
    (void)PyTime_MonotonicRaw(&now);
    return (double)now * 1e-9;
}
#else
#define py_is_finalizing _Py_IsFinalizing
#define py_monotonic() ((double)_PyTime_GetMonotonicClock() * 1e-9)
#endif

/* A clock that is several times cheaper to read, and moves in steps of a few milliseconds. */
#ifdef CLOCK_MONOTONIC_COARSE
static inline double py_coarse_monotonic(void) {
    struct timespec now = {0, 0};
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}
#else
#define py_coarse_monotonic py_monotonic
#endif

/* The number of digits, with the sign of the value. */
static inline Py_ssize_t py_int_size(PyObject *number) {
#if PY_VERSION_HEX >= 0x030C0000
    uintptr_t tag = ((PyLongObject *)number)->long_value.lv_tag;
    return (1 - (Py_ssize_t)(tag & _PyLong_SIGN_MASK)) * (Py_ssize_t)(tag >> _PyLong_NON_SIZE_BITS);
#else
    return Py_SIZE(number);
#endif
}

#if PY_VERSION_HEX >= 0x030C0000
#define py_int_digits(number) (((PyLongObject *)(number))->long_value.ob_digit)
#else
#define py_int_digits(number) (((PyLongObject *)(number))->ob_digit)
#endif

#define py_float_value(number) (&((PyFloatObject *)(number))->ob_fval)
#define py_complex_value(number) (&((PyComplexObject *)(number))->cval.real)
#define py_tuple_items(tuple) (((PyTupleObject *)(tuple))->ob_item)
#define py_is_callable(object) (Py_TYPE(object)->tp_call != NULL)
#define py_is_awaitable(object) \
    (Py_TYPE(object)->tp_as_async != NULL && Py_TYPE(object)->tp_as_async->am_await != NULL)
/* Quicker than isinstance to say no, since it looks at one base only. */
#define py_is_type_or_child(object, type) \
    ((PyObject *)Py_TYPE(object) == (type) || (PyObject *)Py_TYPE(object)->tp_base == (type))
#define py_type_defines(object, name) (_PyType_Lookup(Py_TYPE(object), name) != NULL)
#define py_compares_like(object, base) \
    (Py_TYPE(object)->tp_richcompare == ((PyTypeObject *)(base))->tp_richcompare)
#define py_steal(object) (object)
#define py_delete_attribute(object, name) PyObject_GenericSetAttr(object, name, NULL)
/* The hash of a str's characters, whatever its class. */
#define py_text_hash(text) PyUnicode_Type.tp_hash(text)
#define py_text_bytes(text) ((size_t)PyUnicode_GET_LENGTH(text) * PyUnicode_KIND(text))

static inline PyObject *py_tuple_of(PyObject **items, Py_ssize_t count) {
    PyObject *tuple = PyTuple_New(count);
    for (Py_ssize_t i = 0; tuple && i < count; i++) PyTuple_SET_ITEM(tuple, i, Py_NewRef(items[i]));
    return tuple;
}

/* It takes over the references, even if it fails. */
static inline PyObject *py_list_stealing(PyObject **items, Py_ssize_t count) {
    PyObject *list = PyList_New(count);
    for (Py_ssize_t i = 0; i < count; i++) {
        if (list) PyList_SET_ITEM(list, i, items[i]);
        else Py_DECREF(items[i]);
    }
    return list;
}

static inline int py_same_text(PyObject *a, PyObject *b) {
    Py_ssize_t length = PyUnicode_GET_LENGTH(a);
    return length == PyUnicode_GET_LENGTH(b) && PyUnicode_KIND(a) == PyUnicode_KIND(b) &&
           memcmp(PyUnicode_DATA(a), PyUnicode_DATA(b), (size_t)length * PyUnicode_KIND(a)) == 0;
}

/* 0 if the object's class has none at the moment. */
#ifdef Py_GIL_DISABLED
#define py_type_version(object) _Py_atomic_load_uint_relaxed(&Py_TYPE(object)->tp_version_tag)
#else
#define py_type_version(object) (Py_TYPE(object)->tp_version_tag)
#endif

/* Whether the collector has to be shown a reference to this object. */
static inline int py_is_container(PyObject *object) {
    if (!PyType_IS_GC(Py_TYPE(object))) return 0;
    return !PyType_Check(object) || ((PyTypeObject *)object)->tp_flags & Py_TPFLAGS_HEAPTYPE;
}

static inline int py_is_frozenset_of_text(PyObject *object) {
    if (!PyFrozenSet_CheckExact(object)) return 0;
    PySetObject *set = (PySetObject *)object;
    for (setentry *slot = set->table; slot <= set->table + set->mask; slot++) {
        /* A slot whose item was removed, while the set was being made, has -1 for a hash. */
        if (slot->key && slot->hash != -1 && !PyUnicode_CheckExact(slot->key)) return 0;
    }
    return 1;
}

#define py_supports_weak_references(object) (Py_TYPE(object)->tp_weaklistoffset != 0)

/* An attribute, or `absent` if reading it raises an Exception. */
static inline PyObject *py_attribute_or(PyObject *object, PyObject *name, PyObject *absent) {
    getattrofunc get = Py_TYPE(object)->tp_getattro;
    PyObject *found = get ? get(object, name) : PyObject_GetAttr(object, name);
    if (found || !PyErr_ExceptionMatches(PyExc_Exception)) return found;
    PyErr_Clear();
    return Py_NewRef(absent);
}

/* An attribute that can be read without running anything, or else `absent`. */
static inline PyObject *py_plain_attribute(PyObject *object, PyObject *name, PyObject *absent) {
    PyObject *found = _PyType_Lookup(Py_TYPE(object), name);
    if (found && Py_TYPE(found)->tp_descr_get && !Py_IS_TYPE(found, &PyMemberDescr_Type))
        return Py_NewRef(absent);
    found = _PyObject_GenericGetAttrWithDict(object, name, NULL, 1);
    return found || PyErr_Occurred() ? found : Py_NewRef(absent);
}

/* What an instance or a class has under the name of a method, not bound to it, or else None. */
static inline PyObject *py_unbound_attribute(PyObject *owner, PyObject *name) {
    PyObject *found;
    int is_class = PyType_Check(owner);
    if (!is_class) {
        PyObject *attributes = PyObject_GenericGetDict(owner, NULL);
        if (!attributes) return NULL;
        int has_own = PyDict_Contains(attributes, name);
        found = has_own > 0 ? PyObject_GetItem(attributes, name) : NULL;
        Py_DECREF(attributes);
        if (has_own) return found;
    }
    found = _PyType_Lookup(is_class ? (PyTypeObject *)owner : Py_TYPE(owner), name);
    return Py_NewRef(found ? found : Py_None);
}

/* After a failure: 0 if that was a TypeError, which is cleared, and else -1. */
static inline int py_clear_type_error(void) {
    if (!PyErr_ExceptionMatches(PyExc_TypeError)) return -1;
    PyErr_Clear();
    return 0;
}

static inline int py_refers_to(PyObject *weak_reference, PyObject *object) {
#ifdef Py_GIL_DISABLED
    return _Py_atomic_load_ptr(&((PyWeakReference *)weak_reference)->wr_object) == object;
#else
    return ((PyWeakReference *)weak_reference)->wr_object == object;
#endif
}

/* Without the GIL, threads that use one object fight over its count of references. These spare
 * them that: the first for good, the second at the price that only the collector frees it. */
#if defined(Py_GIL_DISABLED) && PY_VERSION_HEX >= 0x030E0000
#define py_make_immortal(object) Py_SET_REFCNT(object, (Py_ssize_t)UINT32_MAX + 1)
#define py_defer_counting(object) ((void)PyUnstable_Object_EnableDeferredRefcount(object))
#else
#define py_make_immortal(object) ((void)(object))
#define py_defer_counting(object) ((void)(object))
#endif

/* Lets the collector see references that `type` keeps in C memory. */
static inline void py_set_collector_slots(PyObject *type, traverseproc traverse, inquiry clear) {
    ((PyTypeObject *)type)->tp_traverse = traverse;
    ((PyTypeObject *)type)->tp_clear = clear;
}

/* A subclass of dict or list that Python code defines looks `__getitem__` up on each subscript. */
#define py_inherit_subscript(type) \
    (((PyTypeObject *)(type))->tp_as_mapping->mp_subscript = \
         ((PyTypeObject *)(type))->tp_base->tp_as_mapping->mp_subscript)

/* Makes calls to instances of `sample`'s type go through the function pointer at `field`. */
static inline void py_enable_vectorcall(PyObject *sample, void *field, unsigned long more_flags) {
    PyTypeObject *type = Py_TYPE(sample);
    type->tp_vectorcall_offset = (char *)field - (char *)sample;
    type->tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL | more_flags;
    PyType_Modified(type);
}

/* `next()` for a coroutine that has `am_send`, which is how Python 3.12 and later resume one. */
static PyObject *py_next_by_sending(PyObject *coroutine) {
    PyObject *result, *stop;
    PyTypeObject *kind = (PyTypeObject *)PyExc_StopIteration;
    switch (Py_TYPE(coroutine)->tp_as_async->am_send(coroutine, Py_None, &result)) {
    case PYGEN_NEXT: return result;
    case PYGEN_RETURN: break;
    default: return NULL;
    }
#if PY_VERSION_HEX >= 0x030C0000
    /* Filled in by hand, because calling the class takes as long as a whole hit. */
    stop = kind->tp_alloc(kind, 0);
    if (stop) {
        ((PyStopIterationObject *)stop)->args = PyTuple_New(0);
        ((PyStopIterationObject *)stop)->value = Py_NewRef(result);
        PyErr_SetRaisedException(stop);
    }
#else
    stop = PyObject_CallOneArg((PyObject *)kind, result);
    if (stop) PyErr_SetObject((PyObject *)kind, stop);
    Py_XDECREF(stop);
#endif
    Py_DECREF(result);
    return NULL;
}

/* Makes `await` resume instances of `type` through `send`. */
static inline void py_enable_send(PyObject *type, void *send) {
    ((PyTypeObject *)type)->tp_as_async->am_send = (sendfunc)send;
    ((PyTypeObject *)type)->tp_iternext = py_next_by_sending;
}

#define py_method_definition(cython_method) (((PyCFunctionObject *)(cython_method))->m_ml)

/* A Cython method's C function, or NULL if it doesn't take its arguments as an array. */
static inline void *py_fast_function(PyObject *cython_method) {
    PyMethodDef *definition = py_method_definition(cython_method);
    int flags = METH_FASTCALL | METH_KEYWORDS;
    return definition->ml_flags == flags ? (void *)definition->ml_meth : NULL;
}

/* A method of `type` like a Cython method, with `function` in place of its own unless that is
 * NULL. The definition is never freed. */
static inline PyObject *py_new_method(PyObject *type, PyObject *cython_method, const char *doc,
                                      void *function) {
    PyMethodDef *definition = (PyMethodDef *)PyMem_RawMalloc(sizeof *definition);
    if (!definition) return PyErr_NoMemory();
    *definition = *py_method_definition(cython_method);
    if (function) definition->ml_meth = (PyCFunction)function;
    definition->ml_doc = doc;
    return PyDescr_NewMethod((PyTypeObject *)type, definition);
}

#endif
