"""`tf.data` pipelines for plain Python and NumPy functions."""

from cachecore.data import io
from cachecore.data._dataset import Dataset
from cachecore.data._file_datasets import (
    FixedLengthRecordDataset,
    TextLineDataset,
    TFRecordDataset,
)
from cachecore.data._iterators import Iterator
from cachecore.data._stages.checks import AUTOTUNE
from cachecore.data._stages.stage import INFINITE as INFINITE_CARDINALITY
from cachecore.data._stages.stage import UNKNOWN as UNKNOWN_CARDINALITY

__all__ = [
    "AUTOTUNE",
    "INFINITE_CARDINALITY",
    "UNKNOWN_CARDINALITY",
    "Dataset",
    "FixedLengthRecordDataset",
    "Iterator",
    "TFRecordDataset",
    "TextLineDataset",
    "io",
]
