"""Making one array of many leaves without changing a value."""

import reprlib
from array import ArrayType
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from cachecore._libraries import rules_for
from cachecore._libraries._exact import holds
from cachecore.data._elements.labels import check_labels, labels_of
from cachecore.errors import InvalidArgumentError

Array = NDArray[Any]
KeyPath = tuple[object, ...]  # the indices and keys that lead from an element to one of its leaves

_MAX_DIMENSIONS = 32
_NUMBERS = "biufc"
_NUMPY_KNOWS = (int, float, complex, np.generic, np.ndarray)
_PLAIN_DTYPES: dict[type, type] = {bool: np.bool_, int: np.int64, float: np.float64}


def name_leaf(index: int, path: KeyPath) -> str:
    return f"element {index}" + "".join(f"[{key!r}]" for key in path)


def as_array(leaf: Any, depth: int = 0) -> Any:
    """The leaf as an array, not copied if it is one. Lists, and tuples in them, are dimensions.

    A tensor whose dtype NumPy lacks stays a tensor, here and in `stack`.
    """
    kind = type(leaf)
    if kind is np.ndarray or (kind is not list and isinstance(leaf, np.ma.MaskedArray)):
        return leaf.astype(object) if leaf.dtype.kind in "SUT" else leaf
    if isinstance(leaf, list) or (depth and kind is tuple):
        if depth >= _MAX_DIMENSIONS:
            raise InvalidArgumentError(f"lists may be nested at most {_MAX_DIMENSIONS} deep")
        return stack(leaf, (), depth + 1, "make an array of a list") if leaf else np.empty(0)
    if isinstance(leaf, str | bytes) or not (
        isinstance(leaf, int | float | complex) or hasattr(kind, "__array__")
    ):
        box = np.empty((), object)
        box[()] = leaf
        return box
    array = np.asarray(leaf) if isinstance(leaf, _NUMPY_KNOWS) else from_library(leaf)
    if isinstance(array, np.ndarray) and array.dtype.kind in "SUT":
        return array.astype(object)
    return array


def from_library(leaf: Any) -> Any:
    """`np.asarray`, or where that would fail or change a value, the way of the leaf's library."""
    return (rules_for(type(leaf)).as_array or np.asarray)(leaf)


def is_untyped(leaf: Any, depth: int = 0) -> bool:
    """Whether this is the masked constant, or a list with nothing but empty lists in it."""
    if isinstance(leaf, list) and depth < _MAX_DIMENSIONS:
        return all(is_untyped(item, depth + 1) for item in leaf)
    return not depth and leaf is np.ma.masked


def as_arrays(leaves: Sequence[Any], path: KeyPath, depth: int = 0) -> list[Array]:
    arrays: list[Array] = []
    first = None if type(leaves[0]) in (list, np.ndarray) else labels_of(leaves[0])
    try:
        for leaf in leaves:
            if first is not None:
                check_labels(first, labels_of(leaf) or first)
            arrays.append(as_array(leaf, depth))
    except InvalidArgumentError as error:
        if depth:
            raise
        place = name_leaf(len(arrays), path)
        raise InvalidArgumentError(f"cannot batch {place}: {error.message}") from None
    return arrays


def stack(leaves: Sequence[Any], path: KeyPath, depth: int = 0, aim: str = "batch") -> Any:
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
                f"cannot {aim}: {name_leaf(index, path)} has shape {tuple(array.shape)}, "
                f"but {name_leaf(0, path)} has shape {tuple(shape)}"
            )
    if has_tensors(arrays):
        return join_tensors(leaves, arrays, shape, None, path, aim)
    dtype = common_dtype(typed_first(leaves, arrays), path, aim)
    return assemble(arrays, np.empty((len(arrays), *shape), dtype))


def typed_first(leaves: Sequence[Any], arrays: list[Array]) -> list[Array]:
    """Where all are empty, the first that has a dtype of its own is to decide."""
    if arrays[0].size or any(array.size for array in arrays):
        return arrays
    pairs = zip(leaves, arrays, strict=True)
    return [array for leaf, array in pairs if not is_untyped(leaf)] or arrays


def has_tensors(arrays: list[Any]) -> bool:
    kinds = set(map(type, arrays))
    return kinds != {np.ndarray} and not all(issubclass(kind, np.ndarray) for kind in kinds)


def join_tensors(
    leaves: Sequence[Any],
    arrays: list[Any],
    shape: Sequence[int],
    fill: Any,
    path: KeyPath,
    aim: str = "batch",
) -> Any:
    """A batch of tensors whose dtype NumPy lacks, made by their library. All need one dtype."""
    first = next(index for index, array in enumerate(arrays) if not isinstance(array, np.ndarray))
    dtype, rows = arrays[first].dtype, []
    for index, (leaf, array) in enumerate(zip(leaves, arrays, strict=True)):
        if isinstance(leaf, list) and is_untyped(leaf):
            array = None
        elif str(array.dtype) != str(dtype):
            raise InvalidArgumentError(
                f"cannot {aim}: {name_leaf(index, path)} holds {array.dtype}, "
                f"but {name_leaf(first, path)} holds {dtype}"
            )
        rows.append(array)
    join: Any = rules_for(type(arrays[first])).join
    return join(rows, tuple(shape), fill)


def assemble(arrays: list[Array], batch: Array) -> Array:
    """Writes each array into the first corner of its row. Masks are kept."""
    if any(issubclass(kind, np.ma.MaskedArray) for kind in set(map(type, arrays))):
        data = assemble([np.ma.getdata(array) for array in arrays], batch)
        blank = np.zeros(batch.shape, np.ma.make_mask_descr(batch.dtype))
        mask = assemble([np.ma.getmaskarray(array) for array in arrays], blank)
        return np.ma.MaskedArray(data, mask, fill_value=_common_fill_value(arrays, batch.dtype))
    for row, array in enumerate(arrays):
        if batch.dtype.kind == "O" and array.dtype.kind in "Mm":
            array = _boxed_times(array)
        if array.size:
            corner: Any = (row, *map(slice, array.shape), ...)
            batch[corner] = array
    return batch


def _common_fill_value(arrays: list[Any], dtype: np.dtype[Any]) -> Any:
    """The one that the masked arrays were all given, or None for NumPy's default."""
    masked = [a for a in arrays if isinstance(a, np.ma.MaskedArray) and a is not np.ma.masked]
    if not masked or dtype.kind not in _NUMBERS or any(a.dtype != dtype for a in masked):
        return None
    first, *others = (np.asarray(array.fill_value) for array in masked)
    if first.dtype != dtype:  # The default is of a wide type, and may not fit.
        return None
    return first[()] if all(np.array_equal(first, x, equal_nan=True) for x in others) else None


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
    if "text" in families.values():
        # pandas marks a gap in text with NaN.
        families = {i: family for i, family in families.items() if not _is_nan(deciding[i])}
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
        if not holds(dtype, np.asarray(array)):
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


def _is_nan(array: Array) -> bool:
    return array.dtype.kind == "f" and bool(np.isnan(np.asarray(array)).all())


def cast(array: Array, dtype: np.dtype[Any], what: str) -> Array:
    """A copy in the dtype that the user asked for. Only rounding to a float may change a value."""
    if not isinstance(array, np.ndarray):
        raise InvalidArgumentError(f"{what} holds {array.dtype}, which NumPy lacks: convert it")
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
        elif _is_added_number(dtype) or _is_added_number(array.dtype):
            if _is_rounding(array, result):
                return result
        elif _family(array) == _family(result) and (dtype.kind not in "Mm" or holds(dtype, array)):
            return result
    raise InvalidArgumentError(f"{what} does not fit {dtype}: {reprlib.repr(array.tolist())}")


def _is_added_number(dtype: np.dtype[Any]) -> bool:
    """Whether it is a number that another library has taught NumPy, such as JAX's bfloat16."""
    return dtype.kind == "V" and np.can_cast(dtype, np.float64)


def _is_rounding(before: Array, after: Array) -> bool:
    """Such dtypes overflow without a word: to infinity, to NaN, or by wrapping around."""
    if not all(np.can_cast(array.dtype, np.float64) for array in (before, after)):
        return False
    has_fractions = np.array(0.5).astype(after.dtype) != 0
    before, after = before.astype(np.float64), after.astype(np.float64)
    if has_fractions:
        return bool(np.allclose(before, after, rtol=0.25, atol=0.25, equal_nan=True))
    return np.array_equal(before, after)


def _single(result: object, kinds: str, wanted: str) -> Any:
    if not isinstance(result, list) or len(result) == 1:
        array = as_array(result)
        if isinstance(array, np.ndarray) and array.size == 1 and array.dtype.kind in kinds:
            return array.item()
    raise InvalidArgumentError(f"{wanted}, not {reprlib.repr(result)}")


def one_bool(result: object) -> bool:
    if type(result) is bool or type(result) is np.bool_:
        return bool(result)
    return bool(_single(result, "b", "predicate must return one bool"))


def one_integer(result: object, function_name: str) -> int:
    return int(_single(result, "iu", f"{function_name} must return one integer"))


def _is_view_of_writable(array: Any) -> bool:
    while array is not None and not isinstance(array, np.memmap):
        if isinstance(array, bytearray | ArrayType) or (
            isinstance(array, np.ndarray) and array.flags.writeable
        ):
            return True
        array = array.obj if type(array) is memoryview else getattr(array, "base", None)
    return False


def detached(array: Any, snapshot: Callable[[Any], Any]) -> Any:
    """A read-only array, or a copy if it is a view of memory that can be written to."""
    if not _is_view_of_writable(array):
        return array
    # A broadcast array or sliding windows may have far more items than the memory behind them.
    item, strides = array.itemsize, array.strides
    span = (
        1 + sum((size - 1) * step for size, step in zip(array.shape, strides, strict=True)) // item
    )
    is_simple = type(array) is np.ndarray and not array.dtype.hasobject
    if not (is_simple and 0 < span < array.size) or any(
        step < 0 or step % item for step in strides
    ):
        return snapshot(array) if array.dtype.hasobject else array.copy()
    memory = as_strided(array, (span,), (item,)).copy()
    return as_strided(memory, array.shape, strides, writeable=False)
