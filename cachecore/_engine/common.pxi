# What every layer may use: imports, constants, argument errors, and NumPy once it is in use.

import asyncio
import bisect
import collections.abc
import contextvars
import copy
import datetime
import enum
import functools
import gc
import inspect
import io
import itertools
import logging
import marshal
import numbers
import operator
import os
import pickle
import sys
import time
import types
import weakref
from collections.abc import Mapping

import xxhash

from cachecore._base.checks import as_bound, wrong_type
from cachecore._base.read_only import ReadOnlyDict, ReadOnlyList, ReadOnlySet
from cachecore._base.removal import RemovalCause
from cachecore._base.stats import Stats
from cachecore._builds.deadlocks import Verdict, judge
from cachecore._builds.detached import DetachedBuild, Unstarted, is_async
from cachecore._builds.disposal import await_disposals, watch_shutdown_of
from cachecore._builds.loops import Wakeup, on_thread, running_loop_or_none
from cachecore._process.threads import background_thread, worker_threads
from cachecore.errors import (
    AlreadyExistsError,
    DeadlineExceededError,
    FailedPreconditionError,
    InternalError,
    InvalidArgumentError,
    NotFoundError,
    ResourceExhaustedError,
)

cdef object ABSENT = object()  # For "no value", where None could be one.
py_make_immortal(ABSENT)
cdef object logger = logging.getLogger("cachecore")
cdef object CacheInfo = functools._CacheInfo
cdef tuple DICT_VIEWS = (type({}.keys()), type({}.values()), type({}.items()))
cdef int64_t MAX_WEIGHT = <int64_t>1 << 48  # The most bytes that one entry can count for.

# An object is UNOPENED until its `__init__` has run.
cdef enum Status:
    UNOPENED
    OPENED
    CLOSED


cdef object not_open(Status status):
    if status == CLOSED:
        return FailedPreconditionError("this object has been closed")
    return FailedPreconditionError("this object's __init__ has not been called")


cdef object opened_twice():
    return FailedPreconditionError("__init__ can be called only once")


cdef inline str as_text(object value, str argument):
    # Handles and names match by content, so a subclass of str is reduced to a plain one.
    if type(value) is str:
        return <str>value
    if not isinstance(value, str):
        raise wrong_type(argument, "a str", value)
    return PyUnicode_FromObject(value)


cdef inline object value_of(object variable):
    # For a context variable with a default.
    cdef PyObject* value
    PyContextVar_Get(variable, NULL, &value)
    return py_steal(value)


cdef inline int check_callable(object value, str argument, bint optional=False) except -1:
    if not pf_likely(py_is_callable(value) or optional and value is None):
        raise wrong_type(argument, "callable", value)
    return 0


cdef inline bint is_atom(object value) noexcept:
    # Whether it is one of the commonest values that hold no other and never change.
    kind = type(value)
    return kind is int or kind is float or kind is str or kind is bytes or kind is bool or (
        value is None
    )


cdef object READ_ONLY_LIST = ReadOnlyList, READ_ONLY_DICT = ReadOnlyDict
cdef object READ_ONLY_SET = ReadOnlySet
py_inherit_subscript(READ_ONLY_LIST)
py_inherit_subscript(READ_ONLY_DICT)


cdef inline object plain_type(object value):
    # Its type, or the one that it is the read-only form of.
    kind = type(value)
    if kind is READ_ONLY_DICT:
        return dict
    return list if kind is READ_ONLY_LIST else set if kind is READ_ONLY_SET else kind


# We never import NumPy first: until somebody else has, no value can be one of its objects.
cdef dict loaded_modules = sys.modules
cdef uint8_t numpy_loaded = False
cdef uint32_t loading_lock = 0
cdef object numpy = None


cdef inline bint numpy_in_use() except -1:
    return pf_load8(&numpy_loaded) or "numpy" in loaded_modules and load_numpy()


cdef bint load_numpy() except -1:
    global numpy
    if loaded_modules.get("numpy") is None:
        return False
    import numpy as module
    np_load()
    pf_lock(&loading_lock)
    if not numpy_loaded:
        numpy = module  # This only drops a reference to None.
        pf_store8(&numpy_loaded, True)
    pf_unlock(&loading_lock)
    return True
