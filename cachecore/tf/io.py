"""Reading files, and decoding what is in them."""

import itertools
import operator
from collections.abc import Mapping
from typing import Any

import numpy as np

from cachecore.data import io as _records
from cachecore.data._files import urls
from cachecore.data._files.paths import as_path, as_status, is_url
from cachecore.data.io import (
    FixedLenFeature,
    FixedLenSequenceFeature,
    TFRecordOptions,
    TFRecordWriter,
    VarLenFeature,
    serialize_example,
)
from cachecore.errors import InvalidArgumentError
from cachecore.tf import _kernels, _messages
from cachecore.tf._decoders import decode_and_crop_jpeg, decode_image, decode_jpeg, decode_png
from cachecore.tf._ops import ops_of
from cachecore.tf._tensors import as_bytes, as_dtype, integers, objects, of_kind, one_text
from cachecore.tf._tensors import tensor as _as_tensor

__all__ = [
    "FixedLenFeature", "FixedLenSequenceFeature", "TFRecordOptions", "TFRecordWriter",
    "VarLenFeature", "decode_and_crop_jpeg", "decode_csv", "decode_image", "decode_jpeg",
    "decode_png", "decode_raw", "parse_example", "parse_single_example",
    "parse_single_sequence_example", "parse_tensor", "read_file", "serialize_example",
    "serialize_tensor",
]  # fmt: skip

_op = ops_of("tf.io")

_URL_CHUNK_BYTES = 1 << 22


@_op
def read_file(filename: Any, name: str | None = None) -> Any:
    """All the bytes of a local file, or of a URL that fsspec can open.

    Parameters
    ----------
    filename : str, bytes or path
        The file. It is not decompressed.
    name : str, optional
        A label for errors.
    """
    path = as_path(filename, "filename")
    try:
        if is_url(path):
            return b"".join(urls.chunks(path, 0, _URL_CHUNK_BYTES))
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except OSError:
        with as_status(f"cannot open {path}"):
            raise


@_op
def decode_raw(
    input_bytes: Any,
    out_type: Any,
    little_endian: bool = True,
    fixed_length: int | None = None,
    name: str | None = None,
) -> Any:
    """The numbers whose bytes a string holds, along a new last axis.

    Parameters
    ----------
    input_bytes : bytes, or tensor of them
        All of one length, unless there is a `fixed_length`.
    out_type : dtype
        What the numbers are.
    little_endian : bool, default True
        Whether each has its lowest byte first.
    fixed_length : int, optional
        Cuts each string to so many bytes, or fills it up with zeros.
    name : str, optional
        A label for errors.

    Examples
    --------
    >>> tf.io.decode_raw(bytes([1, 0, 0, 1]), tf.int16).tolist()
    [1, 256]
    """
    texts, dtype = of_kind(input_bytes, "O", "input_bytes"), as_dtype(out_type, "out_type")
    items = texts.ravel().tolist()
    if dtype.kind == "O":
        raise InvalidArgumentError("out_type must be a dtype of numbers")
    if fixed_length is not None:
        if (length := operator.index(fixed_length)) < 1:
            raise InvalidArgumentError(f"fixed_length must be positive, not {length}")
        items = [item[:length].ljust(length, b"\0") for item in items]
    size, *others = sorted(set(map(len, items))) or [fixed_length or 0]
    if others:
        raise InvalidArgumentError(f"the strings differ in length, from {size} to {others[-1]}")
    if size % dtype.itemsize:
        raise InvalidArgumentError(f"{size} bytes are no whole number of {dtype}s")
    stored = np.uint8 if dtype.kind == "b" else dtype.newbyteorder("<" if little_endian else ">")
    values = np.frombuffer(items[0] if len(items) == 1 else b"".join(items), stored)
    return values.astype(dtype).reshape(*texts.shape, size // dtype.itemsize)


@_op
def decode_csv(
    records: Any,
    record_defaults: Any,
    field_delim: str = ",",
    use_quote_delim: bool = True,
    na_value: str = "",
    select_cols: Any = None,
    name: str | None = None,
) -> Any:
    """A list with a tensor for each field of a line, or of a batch of lines.

    Parameters
    ----------
    records : bytes, or tensor of them
        The lines, without their ends.
    record_defaults : list
        For each field, the value that it has when it is empty, alone or in a list. That also gives
        its dtype: float32, float64, int32, int64 or text. An empty tensor makes a field required.
    field_delim : str, default ","
        One byte.
    use_quote_delim : bool, default True
        Whether a field may stand in double quotes, within which two of them mean one.
    na_value : str, default ""
        A field that is this counts as empty.
    select_cols : list of int, optional
        The fields to read, in ascending order. The defaults are then for these alone.
    name : str, optional
        A label for errors.

    Raises
    ------
    InvalidArgumentError
        If a line has another number of fields, or one is malformed. It names the field and line.

    Examples
    --------
    >>> size, label = tf.io.decode_csv(['1.5,"a, b"', ",c"], [0.0, ""])
    >>> size.tolist(), label.tolist()
    ([1.5, 0.0], [b'a, b', b'c'])
    """
    delimiter = b"," if field_delim == "," else one_text(field_delim, "field_delim")
    missing = b"" if na_value == "" else one_text(na_value, "na_value")
    if len(delimiter) != 1:
        raise InvalidArgumentError(f"field_delim must be one byte, not {field_delim!r}")
    fields = None if select_cols is None else integers(select_cols, "select_cols")
    if fields is not None and (
        len(fields) != len(record_defaults)
        or any(a >= b for a, b in itertools.pairwise([-1, *fields]))
    ):
        raise InvalidArgumentError("select_cols must ascend from 0, with a default for each")
    settings = record_defaults, delimiter[0], use_quote_delim, missing, fields
    if isinstance(records, (bytes, str)):
        return _kernels.parse_csv(as_bytes(records), *settings)
    lines = of_kind(records, "O", "records")
    columns = _kernels.parse_csv(lines.ravel().tolist(), *settings)
    return columns if lines.ndim == 1 else [column.reshape(lines.shape) for column in columns]


@_op
def serialize_tensor(tensor: Any, name: str | None = None) -> Any:
    """The bytes of a TensorProto with this tensor, which TensorFlow can parse too.

    Parameters
    ----------
    tensor : tensor
        Numbers, bools or text.
    name : str, optional
        A label for errors.
    """
    return _messages.serialized_tensor(_as_tensor(tensor))


@_op
def parse_tensor(serialized: Any, out_type: Any, name: str | None = None) -> Any:
    """The tensor in a serialized TensorProto, whose dtype has to be `out_type`.

    Parameters
    ----------
    serialized : bytes
        What `serialize_tensor` gave.
    out_type : dtype
        That of the tensor.
    name : str, optional
        A label for errors.

    Examples
    --------
    >>> tf.io.parse_tensor(tf.io.serialize_tensor([[1, 2]]), tf.int32).tolist()
    [[1, 2]]
    """
    message = one_text(serialized, "serialized")
    return _messages.parsed_tensor(message, as_dtype(out_type, "out_type"))


def _with_rows(parsed: dict[str, Any]) -> dict[str, Any]:
    # A list of rows from a function would be stacked, whenever they happen to be equally long.
    return {name: objects(it) if type(it) is list else it for name, it in parsed.items()}


@_op
def parse_single_example(
    serialized: Any, features: Mapping[str, Any], example_names: Any = None, name: str | None = None
) -> Any:
    """`cachecore.data.io.parse_single_example`.

    Parameters
    ----------
    serialized : bytes
        The record.
    features : mapping
        A FixedLenFeature, FixedLenSequenceFeature or VarLenFeature for each name.
    example_names : str, optional
        What errors call the record.
    name : str, optional
        A label for errors.
    """
    return _records.parse_single_example(serialized, features, example_names)


@_op
def parse_example(
    serialized: Any, features: Mapping[str, Any], example_names: Any = None, name: str | None = None
) -> Any:
    """`cachecore.data.io.parse_example`. A VarLenFeature gives an array of arrays.

    Parameters
    ----------
    serialized : bytes, or tensor of them
        The record, or a batch of them.
    features : mapping
        A FixedLenFeature, FixedLenSequenceFeature or VarLenFeature for each name.
    example_names : str, or list of str, optional
        What errors call each record.
    name : str, optional
        A label for errors.
    """
    return _with_rows(_records.parse_example(serialized, features, example_names))


@_op
def parse_single_sequence_example(
    serialized: Any,
    context_features: Mapping[str, Any] | None = None,
    sequence_features: Mapping[str, Any] | None = None,
    example_name: Any = None,
    name: str | None = None,
) -> Any:
    """Two dicts: the context and the feature lists of a serialized `tf.train.SequenceExample`.

    Parameters
    ----------
    serialized : bytes
        The record.
    context_features : mapping, optional
        As for `parse_single_example`.
    sequence_features : mapping, optional
        A FixedLenSequenceFeature gives `[steps, *shape]`, and needs `allow_missing` only if its
        list may be absent. A VarLenFeature gives an array with an array for each step.
    example_name : str, optional
        What errors call the record.
    name : str, optional
        A label for errors.
    """
    record, context = one_text(serialized, "serialized"), {}
    if not (context_features or sequence_features):
        raise InvalidArgumentError("context_features and sequence_features name no feature")
    if context_features:  # It has the place that an Example's features have.
        context = _records.parse_single_example(record, context_features, example_name)
    try:
        return context, _with_rows(_messages.parsed_feature_lists(record, sequence_features or {}))
    except InvalidArgumentError as error:
        if example_name is None:
            raise
        raise InvalidArgumentError(f"{error.message}, in the record {example_name!r}") from None
