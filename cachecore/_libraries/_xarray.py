"""xarray's variables, arrays, datasets and trees."""

from typing import Any

import xarray as xr

from cachecore._core import Unkeyable
from cachecore._libraries.rules import Rules

_TREE = getattr(xr, "DataTree", ())


def rules(cls: type) -> Rules | None:
    if not issubclass(cls, (xr.Variable, xr.DataArray, xr.Dataset, _TREE)):
        return None
    # Its `nbytes` counts what has not been read from a file, and leaves out a DataArray's
    # coordinates.
    return Rules(key=_key, copy=_copy, buffers=lambda _: ())


def _key(value: Any) -> tuple[Any, ...]:
    if isinstance(value, xr.Variable):
        if value.chunks is not None:
            raise Unkeyable(value, "is computed on demand: load it first")
        is_index = isinstance(value, xr.IndexVariable)
        return value.dims, value.to_index() if is_index else value.data, value.attrs, value.encoding
    if isinstance(value, _TREE):
        # A node shows its parent and its siblings too.
        return value.path, {node.path: node.to_dataset() for node in value.root.subtree}
    coordinates = dict(value.coords.variables)
    indexes = {name: type(index) for name, index in value.xindexes.items()}
    if isinstance(value, xr.DataArray):
        return value.name, value.variable, coordinates, indexes
    data = {name: array for name, array in value.variables.items() if name not in coordinates}
    return data, coordinates, indexes, value.attrs, value.encoding


def _copy(value: Any) -> Any:
    return value.copy(deep=True)
