"""What `element_spec` is made of."""

from typing import Any

import numpy as np

from cachecore._base.checks import check_text
from cachecore.data._elements.arrays import as_array
from cachecore.data._elements.specs import dimensions, numpy_dtype, shapes_fit


class Shape(tuple[int | None, ...]):
    """A tuple that also answers what programs ask of a `tf.TensorShape`."""

    __slots__ = ()

    @property
    def rank(self) -> int:
        return len(self)

    ndims = rank

    def as_list(self) -> list[int | None]:
        return list(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, (tuple(self),)


class TensorSpec:
    """The shape and dtype of one leaf of an element.

    Parameters
    ----------
    shape : sequence of int and None, or None
        None in it stands for any size, and in its place for any rank. It is kept as a tuple, which
        has TensorFlow's `rank` and `as_list()`.
    dtype : dtype, default float32
        NumPy's, a name or TensorFlow's. Text, like anything else that is no number, is `object`.
    name : str, optional
        A label.

    Examples
    --------
    >>> cachecore.data.TensorSpec([None, 3], "int32")
    TensorSpec(shape=(None, 3), dtype=int32, name=None)
    """

    __slots__ = ("dtype", "name", "shape")
    __module__ = "cachecore.data"

    shape: Shape | None
    dtype: np.dtype[Any]
    name: str | None

    def __init__(self, shape: Any, dtype: Any = np.float32, name: str | None = None) -> None:
        if name is not None:
            check_text(name, "name")
        _fill(self, dimensions(shape, "shape"), numpy_dtype(dtype, "dtype"), name)

    def is_compatible_with(self, spec_or_tensor: Any) -> bool:
        """Whether the dtypes are the same, and the shapes could be.

        Parameters
        ----------
        spec_or_tensor : TensorSpec, array or scalar
            What to compare with.
        """
        other = spec_or_tensor
        if not isinstance(other, TensorSpec):
            other = as_array(other)
        return self.dtype == other.dtype and shapes_fit(self.shape, other.shape)

    def __setattr__(self, attribute: str, value: object) -> None:
        raise AttributeError("a TensorSpec is immutable")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TensorSpec) and self.__reduce__() == other.__reduce__()

    def __hash__(self) -> int:
        return hash(self.__reduce__())

    def __reduce__(self) -> tuple[Any, ...]:
        return TensorSpec, (self.shape, self.dtype, self.name)

    def __repr__(self) -> str:
        return f"TensorSpec(shape={self.shape}, dtype={self.dtype}, name={self.name!r})"


def _fill(spec: TensorSpec, shape: Any, dtype: Any, name: str | None) -> TensorSpec:
    object.__setattr__(spec, "shape", None if shape is None else Shape(shape))
    object.__setattr__(spec, "dtype", dtype)
    object.__setattr__(spec, "name", name)
    return spec


def tensor_spec(shape: Any, dtype: Any) -> TensorSpec:
    """A spec without checks, so the dtype may be one that NumPy lacks, like torch's bfloat16."""
    return _fill(TensorSpec.__new__(TensorSpec), shape, dtype, None)


class DatasetSpec:
    """Stands for a leaf that is itself a Dataset, as the elements of `window` are.

    Parameters
    ----------
    element_spec : TensorSpec, or nested specs
        That of the inner Dataset.
    """

    __slots__ = ("element_spec",)
    __module__ = "cachecore.data"

    def __init__(self, element_spec: Any) -> None:
        self.element_spec = element_spec

    def __eq__(self, other: object) -> bool:
        return isinstance(other, DatasetSpec) and bool(self.element_spec == other.element_spec)

    def __repr__(self) -> str:
        return f"DatasetSpec({self.element_spec!r})"
