"""`tf.data` pipelines for plain Python and NumPy functions."""

import typing as _typing

from cachecore.data import _missing, experimental, io
from cachecore.data._dataset import Dataset
from cachecore.data._file_datasets import (
    FixedLengthRecordDataset,
    TextLineDataset,
    TFRecordDataset,
)
from cachecore.data._iterators import Iterator
from cachecore.data._numpy_function import numpy_function
from cachecore.data._options import Options, ThreadingOptions
from cachecore.data._profile import Profile, StageProfile
from cachecore.data._specs import DatasetSpec, TensorSpec
from cachecore.data._stages.checks import AUTOTUNE
from cachecore.data._stages.stage import INFINITE as INFINITE_CARDINALITY
from cachecore.data._stages.stage import UNKNOWN as UNKNOWN_CARDINALITY

__all__ = [
    "AUTOTUNE",
    "INFINITE_CARDINALITY",
    "UNKNOWN_CARDINALITY",
    "Dataset",
    "DatasetSpec",
    "FixedLengthRecordDataset",
    "Iterator",
    "Options",
    "Profile",
    "StageProfile",
    "TFRecordDataset",
    "TensorSpec",
    "TextLineDataset",
    "ThreadingOptions",
    "experimental",
    "io",
    "numpy_function",
]

if not _typing.TYPE_CHECKING:  # A type checker would take every name for valid.

    def __getattr__(name):
        raise _missing.no_attribute("data", name)
