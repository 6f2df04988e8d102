"""`tf.data` pipelines for plain Python and NumPy functions."""

from cachecore.data._cardinality import INFINITE as INFINITE_CARDINALITY
from cachecore.data._cardinality import UNKNOWN as UNKNOWN_CARDINALITY
from cachecore.data._checks import AUTOTUNE
from cachecore.data._dataset import Dataset
from cachecore.data._iterators import Iterator

__all__ = ["AUTOTUNE", "INFINITE_CARDINALITY", "UNKNOWN_CARDINALITY", "Dataset", "Iterator"]
