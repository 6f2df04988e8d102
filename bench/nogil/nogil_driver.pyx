# cython: language_level=3, freethreading_compatible=True
"""The timed loops of run.py. They use the public .pxd, as any other package would."""

from cpython.mem cimport PyMem_Calloc, PyMem_Free
from cpython.object cimport PyObject
from cpython.unicode cimport PyUnicode_AsUTF8AndSize

from cachecore._core cimport (
    cc_acquire,
    cc_cache,
    cc_cache_of,
    cc_kernel_key,
    cc_key,
    cc_key_free,
    cc_pin,
    cc_release,
    cc_value,
)


cdef extern from "Python.h":
    ctypedef struct PyHash_FuncDef:
        Py_hash_t (*hash)(const void*, Py_ssize_t) noexcept nogil
    PyHash_FuncDef* PyHash_GetFuncDef()


cdef struct Probe:
    cc_key* key
    PyObject* kernel

cdef struct Text:
    const char* session
    const char* node
    Py_ssize_t session_size
    Py_ssize_t node_size
    Py_hash_t hash


# The function behind hash(str), which is what a key pays for when it is made from new strings.
cdef PyHash_FuncDef* STRING_HASH = PyHash_GetFuncDef()


cdef inline Py_hash_t hash_text(const Text* text) noexcept nogil:
    return (
        STRING_HASH.hash(text.session, text.session_size)
        ^ STRING_HASH.hash(text.node, text.node_size)
    )


cdef inline bint hit(cc_cache* cache, const Probe* probe) noexcept nogil:
    cdef cc_pin* pin = cc_acquire(cache, probe.key)
    if pin == NULL:
        return False
    cdef bint right = cc_value(pin) == probe.kernel
    cc_release(cache, pin)
    return right


cdef class Lookups:
    """Keys of an OpSegment, from (session, node, the kernel that is stored there) triples."""

    cdef object segment
    cdef tuple triples
    cdef cc_cache* cache
    cdef Probe* probes
    cdef Text* texts
    cdef Py_ssize_t size
    cdef bint hashing

    def __cinit__(self, segment, triples, *, bint hashing=False):
        cdef Py_ssize_t i
        cdef Text* text
        self.cache = cc_cache_of(segment)
        self.segment = segment
        self.triples = tuple(triples)
        self.hashing = hashing
        self.probes = <Probe*>PyMem_Calloc(len(self.triples), sizeof(Probe))
        self.texts = <Text*>PyMem_Calloc(len(self.triples), sizeof(Text))
        if self.probes == NULL or self.texts == NULL:
            raise MemoryError
        self.size = len(self.triples)
        for i, (session, node, kernel) in enumerate(self.triples):
            self.probes[i] = Probe(cc_kernel_key(session, node), <PyObject*>kernel)
            text = &self.texts[i]
            text.session = PyUnicode_AsUTF8AndSize(session, &text.session_size)
            text.node = PyUnicode_AsUTF8AndSize(node, &text.node_size)
            text.hash = hash_text(text)

    def __dealloc__(self):
        for i in range(self.size):
            cc_key_free(self.probes[i].key)
        PyMem_Free(self.probes)
        PyMem_Free(self.texts)

    def run(self, Py_ssize_t first, Py_ssize_t count, Py_ssize_t calls):
        """Cycles through `count` keys from `first`, without the GIL, for `calls` hits."""
        if not 0 <= first < first + count <= self.size:
            raise IndexError("no such range of keys")
        cdef const Probe* probes = self.probes + first
        cdef const Text* texts = self.texts + first
        cdef Py_ssize_t i = 0, offset = 0
        with nogil:
            while calls > 0:
                if self.hashing:
                    # Always 0, but it makes the lookup wait for the hash, as a real one must.
                    offset = hash_text(&texts[i]) ^ texts[i].hash
                if not hit(self.cache, &probes[i + offset]):
                    break
                calls -= 1
                i = i + 1 if i + 1 < count else 0
        if calls > 0:
            raise RuntimeError("a timed call did not find its kernel")
