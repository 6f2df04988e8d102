"""The element spec of what `arrow_values.py` makes of a schema, where no value is null."""

from collections.abc import Iterable
from typing import Any

import pyarrow as pa
from pyarrow import types

from cachecore.data._specs import TensorSpec
from cachecore.data._stages import specs


def row_spec(fields: Iterable[Any]) -> dict[str, Any]:
    return {field.name: _spec(field.type) for field in fields}


def _spec(kind: Any) -> Any:
    if types.is_struct(kind):
        return row_spec(kind)
    if types.is_dictionary(kind):
        return _spec(kind.value_type)
    if types.is_map(kind):
        return TensorSpec((None, 2), object)
    if isinstance(kind, pa.FixedShapeTensorType):
        shape = [kind.shape[axis] for axis in kind.permutation or range(len(kind.shape))]
        return TensorSpec(shape, _spec(kind.value_type).dtype)
    if types.is_nested(kind):  # a list, since the other kinds are refused
        item = _spec(kind.value_type)
        item = item if isinstance(item, TensorSpec) else specs.OBJECT
        return specs.batched(item, getattr(kind, "list_size", None))
    if types.is_primitive(kind) and not (types.is_null(kind) or getattr(kind, "tz", None)):
        return TensorSpec((), pa.array([], kind).to_numpy(zero_copy_only=False).dtype)
    return specs.OBJECT
