# Declarations of the C that the other parts use. Objects go as PyObject* where no GIL is held.

cimport cython
from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_FillInfo, PyBuffer_Release, PyObject_GetBuffer
from cpython.dict cimport PyDict_Copy, PyDict_Next
from cpython.exc cimport PyErr_CheckSignals, PyErr_Clear, PyErr_SetFromErrno
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.object cimport (
    PyObject, PyObject_GenericGetAttr, PyObject_GenericGetDict, PyObject_GenericSetAttr,
    PyTypeObject, inquiry, traverseproc, visitproc,
)
from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_IsValid, PyCapsule_New
from cpython.sequence cimport PySequence_Check, PySequence_Fast_ITEMS
from libc.math cimport INFINITY
from libc.stdint cimport (
    INT64_MAX, UINT32_MAX, UINT64_MAX, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
)
# Under a lock, allocate with these: tracemalloc's hooks on Python's allocators take the GIL.
from libc.stdlib cimport calloc, free, malloc, qsort, realloc
from libc.string cimport memcmp, memcpy, memmove, memset, strcmp

ctypedef int (*Comparison)(const void*, const void*) noexcept nogil
ctypedef object (*Vectorcall)(object, PyObject**, size_t, PyObject*)

cdef extern from "Python.h" nogil:
    ctypedef uint32_t digit
    ctypedef void* PyThread_type_lock
    PyTypeObject PyBytes_Type, PyComplex_Type, PyFloat_Type, PyLong_Type, PyTuple_Type
    PyTypeObject PyUnicode_Type
    const unsigned long Py_TPFLAGS_HEAPTYPE, Py_TPFLAGS_IMMUTABLETYPE, Py_TPFLAGS_METHOD_DESCRIPTOR
    const size_t PY_VECTORCALL_ARGUMENTS_OFFSET
    const int CO_ITERABLE_COROUTINE, CO_OPTIMIZED, PyBUF_READ, PY_LOCK_ACQUIRED, Py_EQ

    PyTypeObject* type_of "Py_TYPE"(PyObject*)
    Py_ssize_t size_of "Py_SIZE"(PyObject*)
    char* PyBytes_AS_STRING(PyObject*)
    # Only an attached thread may call it, but it runs no Python, so it is fit for use under a lock.
    void incref "Py_INCREF"(PyObject*)
    void undo_incref "Py_DECREF"(PyObject*)  # Another reference remains, so nothing is freed.
    Py_ssize_t PyVectorcall_NARGS(size_t)

    PyThread_type_lock PyThread_allocate_lock()
    void PyThread_free_lock(PyThread_type_lock)
    int PyThread_acquire_lock_timed(PyThread_type_lock, long long microseconds, int interruptible)
    void PyThread_release_lock(PyThread_type_lock)
    unsigned long PyThread_get_thread_ident()

cdef extern from "Python.h":
    void decref "Py_XDECREF"(PyObject*)
    Py_hash_t PyObject_Hash(PyObject*) except? -1
    Py_hash_t py_hash_or_error "PyObject_Hash"(object)
    object PyNumber_Index(object)
    object PyWeakref_NewRef(object, PyObject*)
    Py_ssize_t PyDict_GET_SIZE(PyObject*)
    void* PyUnicode_DATA(PyObject*)
    int PyUnicode_KIND(PyObject*)
    bint PyType_IsSubtype(PyTypeObject*, PyTypeObject*)
    bint PyObject_RichCompareBool(PyObject*, PyObject*, int) except -1
    bint PyObject_CheckBuffer(object)
    bint PyIter_Check(object)
    Py_ssize_t Py_REFCNT(PyObject*)
    bint PyGen_CheckExact(object)
    bint PyCoro_CheckExact(object)
    bint PyAsyncGen_CheckExact(object)
    object PyObject_Vectorcall(object, PyObject**, size_t, PyObject*)
    PyObject* py_vectorcall "PyObject_Vectorcall"(object, PyObject**, size_t, PyObject*)
    object PyVectorcall_Call(object, object, object)
    object PyMethod_New(object, object)
    object PyMemoryView_FromMemory(char*, Py_ssize_t, int)
    str PyUnicode_FromObject(object)
    int PyUnicode_Compare(PyObject*, PyObject*)
    int Py_EnterRecursiveCall(const char*) except *
    int PyErr_ResourceWarning(PyObject*, Py_ssize_t, const char*, PyObject*) except -1
    int PyErr_WarnEx(object, const char*, Py_ssize_t) except -1
    int PyIter_Send(object, object, PyObject**) except -1
    void Py_LeaveRecursiveCall()
    int PyContextVar_Get(object, PyObject*, PyObject**) except -1
    PyObject* PyFunction_GET_CODE(object)
    PyObject* PyFunction_GET_DEFAULTS(object)
    PyObject* PyFunction_GET_KW_DEFAULTS(object)
    bint PyFunction_Check(object)
    bint PyModule_Check(object)
    bint PyCell_Check(object)
    PyObject* PyModule_GetDict(object)
    void* PyInterpreterState_Get()
    int PySys_AddAuditHook(int (*)(const char*, PyObject*, void*) except -1, void*) except -1

cdef extern from "platform.h" nogil:
    const uint32_t pf_generation

    bint pf_likely(bint)
    uint8_t pf_load8(uint8_t*)
    void pf_store8(uint8_t*, uint8_t)
    uint32_t pf_load32(uint32_t*)
    void pf_store32(uint32_t*, uint32_t)
    uint32_t pf_add32(uint32_t*, int)
    uint64_t pf_load64(uint64_t*)
    void pf_store64(uint64_t*, uint64_t)
    void* pf_load(void**)
    void* pf_load_in_order(void**)
    uint8_t pf_load8_in_order(uint8_t*)
    uint32_t pf_load32_in_order(uint32_t*)
    uint64_t pf_folded_product(uint64_t, uint64_t)
    int pf_bit_length(uint64_t)
    void pf_store(void**, void*)
    void* pf_exchange(void**, void*)
    bint pf_cas(void**, void*, void*)
    bint pf_cas32(uint32_t*, uint32_t, uint32_t)
    void pf_prefetch(const void*)
    void pf_fence()
    void pf_lock(uint32_t*)
    void pf_lock_patiently(uint32_t*)
    void pf_unlock(uint32_t*)
    uint32_t pf_await_unlock(uint32_t*)

cdef extern from "event.h" nogil:
    ctypedef struct pf_event:
        pass

    bint pf_event_init(pf_event*)
    void pf_event_free(pf_event*)
    void pf_event_signal(pf_event*)
    void pf_event_wait(pf_event*, double seconds)

cdef extern from "thread.h" nogil:
    ctypedef struct pf_thread_state:
        PyObject* step
        PyObject* deferred
        int releases
        void* awaited

    pf_thread_state* pf_thread()
    uint32_t pf_thread_serial()
    uint32_t pf_new_serial()
    bint pf_thread_was_left_in_parent(uint32_t)
    int pf_watch_forks(void (*then)() noexcept nogil)
    int pf_around_forks(void (*before)() noexcept nogil, void (*in_parent)() noexcept nogil)

cdef extern from "files.h" nogil:
    bint pf_ends_at(int descriptor, int64_t offset)
    void* pf_map(int descriptor, size_t size)
    void pf_unmap(void*, size_t size)

cdef extern from "stack.h":
    const size_t PF_STACK_FOR_BUILD, PF_STACK_FOR_DISPOSE
    bint pf_stack_is_below(size_t)

cdef extern from "objects.h" nogil:
    const bint PY_FREE_THREADED
    bint py_is_finalizing()
    double py_monotonic()
    double py_coarse_monotonic()
    Py_hash_t py_cached_hash(PyObject*)
    bint py_same_text(PyObject*, PyObject*)
    Py_ssize_t py_int_size(PyObject*)
    digit* py_int_digits(PyObject*)
    double* py_float_value(PyObject*)
    double* py_complex_value(PyObject*)
    PyObject** py_tuple_items(PyObject*)
    bint py_is_container(PyObject*)

cdef extern from "objects.h":
    object py_steal(PyObject*)
    int py_delete_attribute(object, object name) except -1
    bint py_supports_weak_references(object)
    object py_attribute_or(object, object name, object absent)
    object py_plain_attribute(object, object name, object absent)
    object py_unbound_attribute(object, object name)
    Py_hash_t py_text_hash(object) except? -1
    size_t py_text_bytes(PyObject*)
    void py_inherit_subscript(object type)
    bint py_is_callable(object)
    uint32_t py_type_version(object)
    bint py_is_frozenset_of_text(object)
    bint py_clear_type_error() except -1
    bint py_refers_to(object weak_reference, object)
    void py_make_immortal(object)
    void py_defer_counting(object)
    tuple py_tuple_of(PyObject**, Py_ssize_t)
    list py_list_stealing(PyObject**, Py_ssize_t)
    bint py_is_awaitable(object)
    bint py_is_type_or_child(PyObject*, object type)
    bint py_type_defines(object, object name)
    bint py_compares_like(object, object base)
    object py_new_method(object, object cython_method, const char* doc, void* function)
    void* py_fast_function(object cython_method)
    void py_enable_send(object type, void* send)
    void py_set_collector_slots(object, traverseproc, inquiry)
    void py_enable_vectorcall(object sample, void* field, unsigned long more_flags)

cdef extern from "arrays.h":
    const Py_ssize_t NP_LONG_DOUBLE_BYTES
    int np_load() except -1
    object np_array_type()
    bint np_is_array(object)
    bint np_is_plain_array(object)
    bint np_is_dtype(object)
    bint np_is_scalar(object)
    bint np_is_number(object)
    bint np_is_integer(object)
    bint np_is_floating(object)
    bint np_mirrors_base(object)
    bint np_is_singleton(object) except -1
    bint np_has_dense_dtype(object)
    bint np_scalar_bits(object, unsigned long long*) except -1
    object np_dtype(object)
    char* np_data(object)
    Py_ssize_t np_nbytes(object)
    int np_ndim(object)
    Py_ssize_t np_dim(object, int)
    bint np_is_contiguous(object)
    bint np_owns_data(object)
    Py_ssize_t np_span(object, Py_ssize_t* below)
    object np_contiguous(object)
    object np_copy(object)

cdef extern from "dlpack.h":
    const int DL_CPU

    ctypedef struct dl_tensor:
        char* data
        int device_type, ndim
        uint8_t bits
        int64_t* shape
        int64_t* strides
        uint64_t byte_offset

    ctypedef int (*dl_describe)(void*, dl_tensor*) noexcept

    ctypedef struct dl_exchange:
        uint32_t major
        dl_describe describe
