"""The parts of `tf.io` that write TFRecord files, and write and parse `tf.train.Example`."""

from collections.abc import Mapping
from typing import Any

from cachecore.data._files import _formats
from cachecore.data._files.features import (
    Feature,
    FixedLenFeature,
    FixedLenSequenceFeature,
    VarLenFeature,
)
from cachecore.data._files.writer import TFRecordOptions, TFRecordWriter

__all__ = [
    "FixedLenFeature",
    "FixedLenSequenceFeature",
    "TFRecordOptions",
    "TFRecordWriter",
    "VarLenFeature",
    "parse_example",
    "parse_single_example",
    "serialize_example",
]

# Pickles name a class by its module, and features travel with the functions that use them.
for _class in (FixedLenFeature, FixedLenSequenceFeature, VarLenFeature, TFRecordOptions):
    _class.__module__ = __name__


def serialize_example(features: Mapping[str, Any]) -> bytes:
    """A serialized `tf.train.Example` with these values.

    Parameters
    ----------
    features : mapping
        For each name a number, bytes or a str, or a list or array of them, which is flattened.
        Integers and bools are stored as int64, floats as float32, and a str as UTF-8.

    Raises
    ------
    TypeError
        If a value is of another type.
    InvalidArgumentError
        If a number is too large, or a list does not make one array.

    Examples
    --------
    >>> from cachecore.data import io
    >>> io.serialize_example({"x": 1}).hex()
    '0a0c0a0a0a017812051a030a0101'
    """
    return _formats.serialize(features)


def parse_single_example(
    serialized: bytes,
    features: Mapping[str, Feature],
    example_names: Any = None,
    name: str | None = None,
) -> dict[str, Any]:
    """The features of one serialized `tf.train.Example`.

    Parameters
    ----------
    serialized : bytes
        The record.
    features : mapping
        A FixedLenFeature, FixedLenSequenceFeature or VarLenFeature for each name that is wanted.
    example_names : str, optional
        What errors call the record.
    name : str, optional
        Accepted for TensorFlow's sake, and without effect.

    Returns
    -------
    dict
        A new array for each feature. One of shape `[]` gives a NumPy scalar or `bytes`.

    Raises
    ------
    InvalidArgumentError
        If the record is malformed, or a feature is missing or has another dtype or size.

    Examples
    --------
    >>> from cachecore.data import io
    >>> record = io.serialize_example({"word": "cat", "ids": [3, 1]})
    >>> features = {"word": io.FixedLenFeature([], bytes), "ids": io.VarLenFeature(np.int64)}
    >>> io.parse_single_example(record, features)
    {'word': b'cat', 'ids': array([3, 1])}
    """
    return _formats.parse(serialized, features, example_names, False)


def parse_example(
    serialized: Any,
    features: Mapping[str, Feature],
    example_names: Any = None,
    name: str | None = None,
) -> dict[str, Any]:
    """The features of a batch of serialized `tf.train.Example`s.

    Parameters
    ----------
    serialized : sequence of bytes, or bytes
        The records, as `batch` gives them. A single one is parsed as by `parse_single_example`.
    features : mapping
        A FixedLenFeature, FixedLenSequenceFeature or VarLenFeature for each name that is wanted.
    example_names : sequence of str, optional
        What errors call each record.
    name : str, optional
        Accepted for TensorFlow's sake, and without effect.

    Returns
    -------
    dict
        For each feature a new array with a row for each record. A VarLenFeature gives a list of
        arrays.

    Raises
    ------
    InvalidArgumentError
        If a record is malformed, or a feature is missing or has another dtype or size.

    Examples
    --------
    >>> from cachecore.data import io
    >>> records = [io.serialize_example({"x": 1}), io.serialize_example({})]
    >>> io.parse_example(records, {"x": io.FixedLenFeature([], np.int64, default_value=-1)})
    {'x': array([ 1, -1])}
    """
    return _formats.parse(serialized, features, example_names, True)
