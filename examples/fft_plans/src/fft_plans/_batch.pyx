# cython: language_level=3, freethreading_compatible=True
# cython: boundscheck=False, wraparound=False, cdivision=True
"""A prange loop that finds or builds the plan for each signal's length, without the GIL."""

from libc.math cimport M_PI, cos, sin
from libc.stdlib cimport free, malloc

from cachecore._core cimport (
    CC_CLOSED,
    cc_built,
    cc_get_or_build,
    cc_native,
    cc_native_of,
    cc_pointer,
    cc_ref,
    cc_unref,
)

from cython.parallel import prange

ctypedef double complex Sample

cdef enum:
    OUT_OF_MEMORY = 1  # A builder's own codes are positive.

# All of a key's bytes count, so the fields are of one size and leave no padding.
cdef struct PlanKey:
    Py_ssize_t length
    Py_ssize_t inverse

cdef struct Plan:
    Py_ssize_t length
    Py_ssize_t factors[64]  # The length's prime factors, smallest first.
    Sample* roots           # The `length` roots of unity, which follow the struct.


cdef int build_plan(const void* key, size_t size, void* arg, cc_built* out) noexcept nogil:
    cdef const PlanKey* wanted = <const PlanKey*>key
    cdef Py_ssize_t length = wanted.length, rest = length, factor = 2, count = 0, k
    cdef double angle = (2 if wanted.inverse else -2) * M_PI / length
    out.bytes = sizeof(Plan) + length * sizeof(Sample)
    cdef Plan* plan = <Plan*>malloc(out.bytes)
    if plan == NULL:
        return OUT_OF_MEMORY
    plan.length = length
    plan.roots = <Sample*>(plan + 1)
    for k in range(length):
        plan.roots[k] = cos(angle * k) + 1j * sin(angle * k)
    while rest > 1:
        while rest % factor != 0:
            factor += 1
        plan.factors[count] = factor
        count += 1
        rest //= factor
    out.pointer = plan
    out.destroy = free
    return 0


cdef void run_plan(const Plan* plan, int level, const Sample* x, Py_ssize_t stride, Sample* y,
                   Sample* scratch) noexcept nogil:
    # Cooley and Tukey's method, on every `stride`th sample: transform `radix` interleaved parts
    # into `scratch`, and combine them into `y`. A large prime factor makes it slow.
    cdef Py_ssize_t size = plan.length // stride, part, k
    if size == 1:
        y[0] = x[0]
        return
    cdef Py_ssize_t radix = plan.factors[level], each = size // radix
    cdef Py_ssize_t at
    for part in range(radix):
        at = part * each
        run_plan(plan, level + 1, x + part * stride, stride * radix, scratch + at, y + at)
    for k in range(size):
        y[k] = 0
        for part in range(radix):
            y[k] += scratch[part * each + k % each] * plan.roots[part * k % size * stride]


cdef int transform(cc_native* plans, PlanKey key, const Sample* x, Sample* y,
                   Sample* scratch) noexcept nogil:
    cdef cc_ref* ref
    cdef Py_ssize_t k
    cdef int code = cc_get_or_build(plans, &key, sizeof(key), build_plan, NULL, &ref)
    if code != 0:
        return code
    run_plan(<Plan*>cc_pointer(ref), 0, x, 1, y, scratch)  # Safe even if it is evicted meanwhile.
    cc_unref(plans, ref)
    for k in range(key.length if key.inverse else 0):
        y[k] /= key.length
    return 0


def transform_all(plans, const Sample[::1] samples, Sample[::1] spectra,
                  const Py_ssize_t[::1] bounds, bint inverse, int threads):
    """Transforms the samples between each two bounds into the same part of `spectra`."""
    cdef cc_native* cache = cc_native_of(plans)
    cdef Sample[::1] scratch = spectra.copy()
    cdef Py_ssize_t i, at
    cdef int code, failed = 0, closed = 0
    for i in prange(bounds.shape[0] - 1, nogil=True, num_threads=threads, schedule="dynamic"):
        at = bounds[i]
        code = transform(
            cache, PlanKey(bounds[i + 1] - at, inverse), &samples[at], &spectra[at], &scratch[at]
        )
        failed += code != 0
        closed += code == CC_CLOSED
    if failed:
        raise RuntimeError("the cache of plans is closed") if closed else MemoryError()
