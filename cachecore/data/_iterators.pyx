"""The running side of a Dataset.

A Stage (see `_stages`) describes one operation and never changes. Iterating opens a tree of
Readers, one for each stage. The parts are included below, the basic ones first.

Pulling
    `Reader.pull` returns an element, or END for good, or raises. An Exception stands in an
    element's place. Any other BaseException is no outcome, but an interrupt or a `Halt`, so a
    reader lets it through and keeps what it has gathered. One thread at a time pulls a reader: the
    Iterator lets its callers take turns, and what feeds a threaded reader belongs to its threads.
    Only `Reader.next` calls `pull`. It counts the outcomes, times them, and leaves notes on errors.

Threads
    Only its consumer refers to a threaded reader. Its threads share a WorkQueue, whose Scope the
    reader's finalizer cancels. A sleeping thread holds the WorkQueue weakly, so the collector can
    free an iterator that its own functions refer to.

States
    `Reader.save` gives a reader's position and what it holds, and `resume` puts that into one that
    was just opened. `feed.pxi` and `journal.pxi` tell how that works across threads, `ledger.pxi`
    where seeds come from, and `indexing.pxi` when readers carry indices instead of elements.

Locking
    Shared fields change inside critical sections that neither block, nor allocate a tracked object,
    nor drop a last reference. Such a section is atomic with the GIL and without, can't be entered
    again by a finalizer, and is never held at a fork. All waiting is on Wakeups, outside them.
"""

cimport cython
cimport numpy as cnp
from cpython.buffer cimport PyBuffer_FillInfo
from cpython.dict cimport PyDict_Next
from cpython.exc cimport PyErr_CheckSignals
from cpython.long cimport PyLong_AsLongLongAndOverflow, PyLong_AsUnsignedLongLongMask
from cpython.object cimport Py_TYPE, PyObject, PyObject_TypeCheck, PyTypeObject
from cpython.pyport cimport PY_SSIZE_T_MAX
from cpython.pythread cimport (
    PY_LOCK_ACQUIRED,
    NOWAIT_LOCK,
    WAIT_LOCK,
    PyLockStatus,
    PyThread_acquire_lock,
    PyThread_allocate_lock,
    PyThread_free_lock,
    PyThread_release_lock,
    PyThread_type_lock,
)
from libc.stdint cimport UINT64_MAX, int64_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy

import enum
import logging
import signal
import sys
import threading
import weakref
from collections import OrderedDict, defaultdict, deque
from collections.abc import Mapping
from concurrent.futures import BrokenExecutor
from operator import itemgetter
from time import monotonic, perf_counter
from types import FunctionType, ModuleType

import numpy as np

from cachecore import CancellationManager, CapturedFunction, IteratorContext
from cachecore._base.checks import check_text, wrong_type
from cachecore._core import cancel_all, estimate_weight, writable_copy
from cachecore._libraries import rules_for
from cachecore._libraries.registry import _found as _rules_by_type_id
from cachecore._process.fork import in_forked_child
from cachecore.data._elements.arrays import as_array, detached, one_bool, one_integer, stack
from cachecore.data._elements.fingerprints import is_image, stand_in
from cachecore.data._elements.generators import with_generator
from cachecore.data._elements.labels import check_labels, labels_of
from cachecore.data._elements.misfits import find_misfit
from cachecore.data._elements.precedents import empty_text, is_blank, typed_blank
from cachecore.data._elements.rows import as_rows
from cachecore.data._elements.subclasses import rebuild_subclass
from cachecore.data._failures import (
    ENDS_PASS,
    OF_ALL_RANKS,
    as_ending_pass,
    as_unignorable,
    has_ended_generator,
    is_outage,
    is_unignorable,
    passes_out_of_step,
)
from cachecore.data._parallel.threads import (
    LAST_JOINING,
    THIS_THREAD,
    ThreadGroup,
    yield_to_interpreter,
)
from cachecore.data._parallel.tuner import Tuner
from cachecore.data._profile import Profile, StageProfile
from cachecore.data._state.elastic import fit_state, has_even_shard
from cachecore.data._state.layout import (
    cannot_save,
    check_pipeline,
    damaged,
    from_dict,
    in_order,
    packed_fields,
    places_as_ready,
    to_dict,
    unordered_places,
)
from cachecore.data._state.sources import OwnState
from cachecore.errors import (
    DataLossError,
    FailedPreconditionError,
    InvalidArgumentError,
    OpError,
    OutOfRangeError,
)

cdef extern from "Python.h":
    const int CO_VARARGS
    ctypedef struct PyFrameObject
    ctypedef struct PyTracebackObject:
        PyTracebackObject* tb_next
        PyFrameObject* tb_frame
    ctypedef struct PyCodeObject:
        int co_argcount, co_flags
    PyCodeObject* PyFrame_GetCode(PyFrameObject* frame)
    const size_t PY_VECTORCALL_ARGUMENTS_OFFSET
    PyObject* PyObject_Vectorcall(object function, PyObject** args, size_t count, PyObject* names)
    # Takes over a new reference; for NULL, raises the pending exception.
    object result_of "(PyObject*)"(PyObject* result)
    int PyObject_GenericSetDict(object owner, object attributes, void* context) except -1
    char* PyUnicode_DATA(object text)
    int PyUnicode_KIND(object text)
    PyObject** tuple_items "PySequence_Fast_ITEMS"(object items)
    PyLockStatus PyThread_acquire_lock_timed(PyThread_type_lock, long long, int) nogil
    unsigned long PyThread_get_thread_ident()
    Py_ssize_t reference_count "Py_REFCNT"(PyObject* value)

cdef extern from "numpy/arrayobject.h":
    bint holds_references "PyDataType_REFCHK"(cnp.dtype dtype)

cnp.import_array()

include "../_digest.pxi"
include "_readers/elements/structure.pxi"
include "_readers/elements/copying.pxi"
include "_readers/elements/fingerprints.pxi"
include "_readers/base/scope.pxi"
include "_readers/base/stage.pxi"
include "_readers/checkpoints/philox.pxi"
include "_readers/checkpoints/ledger.pxi"
include "_readers/base/budget.pxi"
include "_readers/base/profiling.pxi"
include "_readers/base/reader.pxi"
include "_readers/checkpoints/passes.pxi"
include "_readers/checkpoints/resuming.pxi"
include "_readers/base/lending.pxi"
include "_readers/checkpoints/journal.pxi"
include "_readers/base/call.pxi"
include "_readers/base/python.pxi"
include "_readers/stages/sources.pxi"
include "_readers/stages/iterables.pxi"
include "_readers/stages/mapping.pxi"
include "_readers/stages/nesting.pxi"
include "_readers/stages/grouping.pxi"
include "_readers/stages/selecting.pxi"
include "_readers/stages/caching.pxi"
include "_readers/stages/combining.pxi"
include "_readers/stages/shuffling.pxi"
include "_readers/checkpoints/feed.pxi"
include "_readers/threaded/read_ahead.pxi"
include "_readers/threaded/shared_queue.pxi"
include "_readers/threaded/work_queue.pxi"
include "_readers/threaded/parallel.pxi"
include "_readers/threaded/awaiting.pxi"
include "_readers/threaded/interleaving.pxi"
include "_readers/batches/batch_buffers.pxi"
include "_readers/batches/joining.pxi"
include "_readers/batches/indexing.pxi"
include "_readers/batches/batching.pxi"
include "_readers/base/turn.pxi"
include "_readers/base/iterator.pxi"
