"""The running side of a Dataset.

A Recipe describes one stage and never changes. Iterating opens a tree of Stages from it.

Pulling
    `Stage.pull` returns an element, or END for good, or raises. An Exception stands in an
    element's place. Any other BaseException may come from an interrupted wait, so a stage lets it
    through and keeps what it has gathered. One thread at a time pulls a stage: the Iterator lets
    its callers take turns, and what feeds a threaded stage belongs to that stage's threads.

Threads
    A threaded stage is a front, which only its consumer refers to, and a Window, which its threads
    share. The front's finalizer cancels the Window's Scope. A sleeping thread holds the Window
    weakly, so the collector can free an iterator that its own functions refer to.

Locking
    Shared fields change inside critical sections that neither block, nor allocate a tracked object,
    nor drop a last reference. Such a section is atomic with the GIL and without, can't be entered
    again by a finalizer, and is never held at a fork. All waiting is on Bells, outside them.
"""

cimport cython
cimport numpy as cnp
from cpython.buffer cimport PyBuffer_FillInfo
from cpython.exc cimport PyErr_CheckSignals
from cpython.object cimport PyObject
from cpython.pythread cimport (
    PY_LOCK_ACQUIRED,
    WAIT_LOCK,
    PyLockStatus,
    PyThread_acquire_lock,
    PyThread_allocate_lock,
    PyThread_free_lock,
    PyThread_release_lock,
    PyThread_type_lock,
)
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy

import copy
import logging
import os
import threading
import weakref
from collections import deque
from concurrent.futures import BrokenExecutor
from time import monotonic

import numpy as np

from cachecore import CancellationManager, CapturedFunction, IteratorContext
from cachecore.data._arrays import as_array, one_bool, one_integer, stack
from cachecore.data._threads import SERVING, Crew, yield_to_interpreter
from cachecore.errors import FailedPreconditionError, InvalidArgumentError, OutOfRangeError

cdef extern from "Python.h":
    const size_t PY_VECTORCALL_ARGUMENTS_OFFSET
    PyObject* PyObject_Vectorcall(object function, PyObject** args, size_t count, PyObject* names)
    # Takes over a new reference; for NULL, raises the pending exception.
    object result_of "(PyObject*)"(PyObject* result)
    PyObject** tuple_items "PySequence_Fast_ITEMS"(object items)
    PyLockStatus PyThread_acquire_lock_timed(PyThread_type_lock, long long, int) nogil
    unsigned long PyThread_get_thread_ident()

cnp.import_array()

include "../_digest.pxi"
include "_stages/scope.pxi"
include "_stages/stage.pxi"
include "_stages/structure.pxi"
include "_stages/sources.pxi"
include "_stages/mapping.pxi"
include "_stages/nesting.pxi"
include "_stages/selecting.pxi"
include "_stages/combining.pxi"
include "_stages/shuffling.pxi"
include "_stages/window.pxi"
include "_stages/parallel.pxi"
include "_stages/blocks.pxi"
include "_stages/batching.pxi"
include "_stages/iterator.pxi"
