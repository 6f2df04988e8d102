"""Making one array of many leaves without changing a value."""

import reprlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cachecore.errors import InvalidArgumentError

Array = NDArray[Any]
KeyPath = tuple[object, ...]  # the indices and keys that lead from an element to one of its leaves

_MAX_DIMENSIONS = 32
_NUMBERS = "biufc"
_EXACT_IN_DOUBLE = 2**53
_PLAIN_DTYPES: dict[type, type] = {bool: np.bool_, int: np.int64, float: np.float64}


def name_leaf(index: int, path: KeyPath) -> str:
    return f"element {index}" + "".join(f"[{key!r}]" for key in path)


def as_array(leaf: Any, depth: int = 0) -> Array:
    """The leaf as an array, not copied if it is one. Lists, and tuples in them, are dimensions."""
    if isinstance(leaf, np.ma.MaskedArray):
        return leaf.astype(object) if leaf.dtype.kind in "SUT" else leaf
    if isinstance(leaf, list) or (depth and type(leaf) is tuple):
        if depth >= _MAX_DIMENSIONS:
            raise InvalidArgumentError(f"lists may be nested at most {_MAX_DIMENSIONS} deep")
        return stack(leaf, (), depth + 1, "make an array of a list") if leaf else np.empty(0)
    if isinstance(leaf, str | bytes) or not (
        isinstance(leaf, int | float | complex) or hasattr(type(leaf), "__array__")
    ):
        box = np.empty((), object)
        box[()] = leaf
        return box
    array = np.asarray(leaf)
    return array.astype(object) if array.dtype.kind in "SUT" else array


def as_arrays(leaves: Sequence[Any], path: KeyPath, depth: int = 0) -> list[Array]:
    arrays: list[Array] = []
    try:
        for leaf in leaves:
            arrays.append(as_array(leaf, depth))
    except InvalidArgumentError as error:
        if depth:
            raise
        place = name_leaf(len(arrays), path)
        raise InvalidArgumentError(f"cannot batch {place}: {error.message}") from None
    return arrays


def stack(leaves: Sequence[Any], path: KeyPath, depth: int = 0, aim: str = "batch") -> Array:
    """The leaves along a new first axis."""
    kind = type(leaves[0])
    if len(set(map(type, leaves))) == 1:
        if kind is str or kind is bytes:
            return np.array(leaves, object)
        if kind in _PLAIN_DTYPES or (
            issubclass(kind, np.generic) and np.dtype(kind).kind in _NUMBERS
        ):
            try:
                return np.array(leaves, _PLAIN_DTYPES.get(kind, kind))
            except OverflowError:
                pass
    arrays = as_arrays(leaves, path, depth)
    shape = arrays[0].shape
    for index, array in enumerate(arrays):
        if array.shape != shape:
            raise InvalidArgumentError(
                f"cannot {aim}: {name_leaf(index, path)} has shape {array.shape}, "
                f"but {name_leaf(0, path)} has shape {shape}"
            )
    return assemble(arrays, np.empty((len(arrays), *shape), common_dtype(arrays, path, aim)))


def assemble(arrays: list[Array], batch: Array) -> Array:
    """Writes each array into the first corner of its row. Masks are kept."""
    if any(isinstance(array, np.ma.MaskedArray) for array in arrays):
        data = assemble([np.ma.getdata(array) for array in arrays], batch)
        blank = np.zeros(batch.shape, np.ma.make_mask_descr(batch.dtype))
        return np.ma.MaskedArray(data, assemble([np.ma.getmaskarray(a) for a in arrays], blank))
    for row, array in enumerate(arrays):
        if batch.dtype.kind == "O" and array.dtype.kind in "Mm":
            array = _boxed_times(array)
        if array.size:
            corner: Any = (row, *map(slice, array.shape), ...)
            batch[corner] = array
    return batch


def _boxed_times(array: Array) -> Array:
    # `astype(object)` would turn the finer units into bare integers.
    return np.array(list(array.flat), object).reshape(array.shape)


def common_dtype(arrays: list[Array], path: KeyPath, aim: str = "batch") -> np.dtype[Any]:
    """NumPy's promotion of the dtypes, provided that it holds every value exactly."""
    # An empty list and the masked constant have no dtype of their own, and so no say.
    deciding = {
        index: array
        for index, array in enumerate(arrays)
        if array.size and array is not np.ma.masked
    } or {0: arrays[0]}
    dtypes = {array.dtype for array in deciding.values()}
    if len(dtypes) == 1:
        return dtypes.pop()

    families = {index: _family(array) for index, array in deciding.items()}
    typed = [index for index, family in families.items() if family is not None]
    for index in typed:
        if families[index] != families[typed[0]]:
            raise InvalidArgumentError(
                f"cannot {aim}: {name_leaf(index, path)} holds {families[index]}, "
                f"but {name_leaf(typed[0], path)} holds {families[typed[0]]}"
            )
    if np.dtype(object) in dtypes:
        return np.dtype(object)

    dtype = np.result_type(*dtypes)
    if dtype.kind == "f" and all(each.kind in "biu" for each in dtypes):
        # NumPy turns uint64 with a signed type into floats.
        negative = any(np.asarray(array).min() < 0 for array in deciding.values())
        large = any(int(np.asarray(array).max()) >= 2**63 for array in deciding.values())
        dtype = np.dtype(np.uint64 if large and not negative else np.int64)
    for index, array in deciding.items():
        if not _holds(dtype, np.asarray(array)):
            raise InvalidArgumentError(
                f"cannot {aim}: the {array.dtype} values of {name_leaf(index, path)} would change "
                f"in {dtype}, the common type of {', '.join(sorted(map(str, dtypes)))}"
            )
    return dtype


def _family(array: Array) -> str | None:
    """Arrays mix only within a family. Arbitrary objects belong to none, and mix with all."""
    kind = array.dtype.kind
    if kind == "O":
        return "text" if isinstance(array.flat[0], str | bytes) else None
    if kind in _NUMBERS:
        return "numbers"
    return {"M": "dates", "m": "durations"}.get(kind, str(array.dtype))


def _holds(dtype: np.dtype[Any], array: Array) -> bool:
    if array.dtype == dtype:
        return True
    if dtype.kind in "Mm":
        try:
            return np.array_equal(array.astype(dtype).astype(array.dtype), array, equal_nan=True)
        except OverflowError:  # NumPy before 2.5 wraps around instead
            return False
    if array.dtype.kind not in "iu" or array.itemsize < 8:
        return True
    # Python compares an int with a float exactly; NumPy would round the int first.
    large = array[(array > _EXACT_IN_DOUBLE) | (array < -_EXACT_IN_DOUBLE)]
    return bool(large.astype(dtype).tolist() == large.tolist())


def cast(array: Array, dtype: np.dtype[Any], what: str) -> Array:
    """A copy in the dtype that the user asked for. Only rounding to a float may change a value."""
    if dtype.kind == "O" and array.dtype.kind in "Mm":
        return _boxed_times(array)
    try:
        if array.dtype.kind == "c" and dtype.kind not in "cO":
            raise TypeError
        with np.errstate(invalid="ignore", over="raise"):
            result = array.astype(dtype)
    except (TypeError, ValueError, ArithmeticError):
        pass
    else:
        if dtype.kind == "O" or array.size == 0:
            return result
        if dtype.kind in "biu":
            if np.can_cast(array.dtype, dtype) or result.tolist() == array.tolist():
                return result
        elif _family(array) == _family(result) and (dtype.kind not in "Mm" or _holds(dtype, array)):
            return result
    raise InvalidArgumentError(f"{what} does not fit {dtype}: {reprlib.repr(array.tolist())}")


def _single(result: object, kinds: str, wanted: str) -> Any:
    if not isinstance(result, list) or len(result) == 1:
        array = as_array(result)
        if array.size == 1 and array.dtype.kind in kinds:
            return array.item()
    raise InvalidArgumentError(f"{wanted}, not {reprlib.repr(result)}")


def one_bool(result: object) -> bool:
    if type(result) is bool or type(result) is np.bool_:
        return bool(result)
    return bool(_single(result, "b", "predicate must return one bool"))


def one_integer(result: object, function_name: str) -> int:
    return int(_single(result, "iu", f"{function_name} must return one integer"))
