"""The formats of files and records: lines, TFRecord framing, and `tf.train.Example`.

Nothing here reads a file. Input is `bytes`, which can't change, so it is checked
and decoded without the GIL. The GIL is needed only to make the objects that hold the results.

No length in the input is trusted: each is compared with what is left before it is used.
"""

cimport cython
cimport numpy as cnp
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize, PyBytes_GET_SIZE
from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF, Py_XDECREF
from cpython.unicode cimport PyUnicode_AsUTF8AndSize, PyUnicode_DecodeUTF8
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free, realloc
from libc.string cimport memchr, memcmp, memcpy

from collections.abc import Mapping
from os import getpid

import numpy as np

from cachecore._base.checks import wrong_type
from cachecore.data._files.features import (
    DTYPES,
    FixedLenFeature,
    FixedLenSequenceFeature,
    VarLenFeature,
    checked_shape,
    flat_values,
    kind_of,
)
from cachecore.data._failures import ends_pass
from cachecore.errors import InvalidArgumentError

cnp.import_array()

cdef enum:
    # Winning the GIL back can take milliseconds, so it is kept for work that takes microseconds.
    MIN_BYTES_WITHOUT_GIL = 1 << 15

include "../../_digest.pxi"
include "wire.pxi"
include "cursor.pxi"
include "lines.pxi"
include "tfrecord.pxi"
include "encoding.pxi"
include "columns.pxi"
include "scanning.pxi"
include "parsing.pxi"
