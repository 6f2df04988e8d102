"""A hit in a store in a straight line, for the commonest calls.

Those block, and have only numbers and strings for arguments. Their entries are small, fresh, and
depend on no file. Any other is left to a Job and its keeper, which do it all again.
"""

import json
import marshal
import os
from hmac import compare_digest

from cachecore._base.call import Call
from cachecore._base.lifetimes import Ages, set_terms
from cachecore._core import (
    Outcome, Source, Watch, is_disabled, refreshing, tracking_recorder, wall_clock
)
from cachecore._libraries import current_mode
from cachecore._store import entry, values

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcmp, memcpy

include "../_digest.pxi"

cdef extern from "Python.h":
    bytes PyUnicode_EncodeFSDefault(object)

cdef extern from "small_files.h" nogil:
    Py_ssize_t pf_read_whole(const char* path, char* buffer, size_t room, double most_seconds)

cdef packed struct Front:  # As `entry` has it. On a big-endian machine the sizes don't add up.
    char start[8]
    char mac[32]
    double created, refresh, stale, end, seconds
    uint32_t name, arguments, parts, needs, arrays
    uint64_t body

cdef packed struct BodyStart:  # As `values` and the codec have it.
    uint64_t pickle
    uint32_t arrays
    uint64_t outline

cdef bytes START = entry.MAGIC + bytes([entry.VERSION])
cdef object FROM_STORE = Source.FROM_STORE, dumps = marshal.dumps
cdef object scan_json = json.JSONDecoder().scan_once


cdef inline bint is_atom(object value) noexcept:
    kind = type(value)
    return kind is str or kind is int or kind is float or kind is bytes or kind is bool or (
        value is None
    )


cdef inline str name_under(object naming, bytes data):
    hasher = naming.copy()
    hasher.update(data)
    return hasher.hexdigest()


cpdef inline int topic_of(str digest) except -1:
    cdef int topic = 0, at
    cdef Py_UCS4 digit
    for at in range(4):
        digit = digest[at]
        topic = 16 * topic + (<int>digit - 48 if digit <= "9" else <int>digit - 87)
    return topic


cpdef inline str digest_of(naming, str prefix, name, token):
    """That of one argument of the function with this prefix."""
    return name_under(naming, dumps((prefix, name, token), 2))


cpdef inline str call_of(naming, str prefix, digests):
    """The digest of a call, from those of its arguments."""
    return name_under(naming, ("".join(sorted(digests)) or prefix).encode())


@cython.final
cdef class Opened:
    """`os.open` for a `with` block. If Ctrl-C comes before that, it is closed when dropped."""

    cdef object descriptor  # None unless it is open.

    def __cinit__(self, path, flags):
        self.descriptor = os.open(path, flags | os.O_NONBLOCK, 0o600)

    def __enter__(self):
        return self.descriptor

    def __exit__(self, _kind, _error, _traceback, /):
        descriptor, self.descriptor = self.descriptor, None
        os.close(descriptor)

    def __del__(self):
        if self.descriptor is not None:
            os.close(self.descriptor)


def read_small_file(path, double most_seconds):
    """None if it is missing, and empty if it is large. It is touched, if not done for so long."""
    cdef char content[1 << 14]
    cdef bytes encoded = PyUnicode_EncodeFSDefault(path)
    cdef const char* name = encoded
    cdef Py_ssize_t size
    with nogil:
        size = pf_read_whole(name, content, sizeof(content), most_seconds)
    return None if size < 0 else content[:size]


def find(function, parameters, tuple args not None, dict kwargs not None, place, batch):
    """The Outcome of a call of a StoredFunction, or with a batch a list of them.

    Or else False if the store has no entry for any of it, and None if that is not known.
    """
    if is_disabled() or refreshing.get() or tracking_recorder() is not None:
        return None
    if place is not None:
        if type(batch) is not list or not all([is_atom(item) for item in batch]):
            return None
        args, kwargs, _ = Call(args, kwargs, place).with_batch(None)
    cdef dict arguments = parameters.by_name(args, kwargs)
    for value in arguments.values():
        if not is_atom(value):
            return None
    try:
        found = look_up(function, arguments, batch)
    except Exception:  # The keeper will meet it too, and knows what to do.
        return None
    return found[0] if found and place is None else found


cdef object look_up(object function, dict arguments, list batch):
    # The parts of an address and of its topics are put together as in `StoredFunction.locate`.
    backend, secret = function.open()
    tracker, naming, notices = function.tracker, secret.naming, backend.notices
    snapshot = tracker.snapshot()
    cdef str prefix = function.prefix
    cdef str variant = function.variant(secret, snapshot, ((), current_mode()))
    cdef list addresses = [], watches = [], outcomes = [], shared, digests
    if batch is not None:
        arguments.pop(tracker.batch_name, None)
    shared = [digest_of(naming, prefix, name, it) for name, it in arguments.items()]
    backend.catch_up()
    for item in (None,) if batch is None else batch:
        digests = shared
        if batch is not None:
            digests = [*shared, digest_of(naming, prefix, tracker.batch_name, item)]
        call = call_of(naming, prefix, digests)
        addresses.append(f"{prefix}-{call}-{variant}")
        topics = (topic_of(prefix), topic_of(call), *[topic_of(digest) for digest in digests])
        watches.append(Watch(snapshot.guards, True, notices, topics))
    cdef list contents = backend.read_small(addresses)
    if contents.count(None) == len(contents):
        return False
    for address, data, watch in zip(addresses, contents, watches):
        if data is None or (outcome := outcome_of(function, secret, address, data, watch)) is None:
            return None
        watch.needs = tracker.no_needs
        outcomes.append(outcome)
    return outcomes


cdef object outcome_of(object function, object secret, str address, bytes data, object watch):
    cdef Front front
    cdef BodyStart body
    cdef const char* raw = data
    cdef uint64_t size = len(data)
    if size < sizeof(Front) or memcmp(raw, <char*>START, sizeof(front.start)) != 0:
        return None
    memcpy(&front, raw, sizeof(Front))
    cdef uint64_t start = sizeof(Front) + <uint64_t>front.name + front.arguments + front.parts
    if front.needs or front.arrays or start + sizeof(body) > size or size - start != front.body:
        return None
    signer = secret.signing.copy()
    signer.update(START + address.encode() + data[sizeof(front.start) + sizeof(front.mac):])
    memcpy(&body, raw + start, sizeof(BodyStart))
    if body.pickle or not compare_digest(signer.digest(), front.mac[:sizeof(front.mac)]):
        return None
    cdef const char* outline = raw + start + sizeof(BodyStart)
    if body.outline == front.body - sizeof(BodyStart) and outline[0] != c"{" and outline[0] != c"[":
        result = scan_json(outline[:body.outline].decode("utf-8", "surrogatepass"), 0)[0]
    else:
        result = values.decode(memoryview(data)[start:], (), {}, False)
    outcome = Outcome(result, watch, FROM_STORE)
    outcome.seconds_saved = front.seconds
    if function.has_lifetimes or front.end < INFINITY:
        ages = function.lifetimes.within_settings(Ages(front.refresh, front.stale, front.end))
        age = max(0.0, wall_clock() - front.created)
        if age >= min(ages):
            return None
        set_terms(outcome, ages, age)
        watch.expires = front.created + ages.end
    return outcome
