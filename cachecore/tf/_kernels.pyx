"""What `cachecore.tf` does for every element, field or pixel.

Pixels are computed without the GIL. No length or index in the input is trusted.
"""

cimport cython
cimport numpy as cnp
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize, PyBytes_GET_SIZE
from cpython.contextvars cimport PyContextVar_Reset, PyContextVar_Set
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.number cimport PyNumber_Index
from cpython.object cimport PyObject, PyObject_TypeCheck, PyTypeObject
from cpython.ref cimport Py_INCREF, Py_XDECREF
from libc.math cimport ceilf, floorf
from libc.stdint cimport INT32_MAX, INT32_MIN, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memchr, memcmp, memcpy

import contextvars

import numpy as np

from cachecore.data._iterators import DatasetBase, is_tuple, with_children
from cachecore.errors import InvalidArgumentError
from cachecore.tf._converting import converted_dtype, converted_tensor, dtype_name
from cachecore.tf._missing import explain_misuse
from cachecore.tf._text import Text, encoded

cnp.import_array()

include "../_digest.pxi"
include "../data/_files/wire.pxi"
include "arguments.pxi"
include "elements.pxi"
include "calls.pxi"
include "numbers.pxi"
include "csv.pxi"
include "messages.pxi"
include "pixels.pxi"
