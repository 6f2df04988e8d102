"""Sources that read the user's iterable or generator."""

import contextlib
import itertools
import os
import reprlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sized
from typing import Any

import numpy as np

from cachecore._base.checks import wrong_type
from cachecore.data import _iterators as readers
from cachecore.data._elements.arrays import as_array, cast
from cachecore.data._elements.specs import dimensions, numpy_dtype, shapes_fit
from cachecore.data._iterators import DatasetBase, is_tuple, map_leaves, snapshot, with_children
from cachecore.data._specs import TensorSpec, tensor_spec
from cachecore.data._stages import checks
from cachecore.data._stages.checks import Function
from cachecore.data._stages.single_pass import History, SinglePass
from cachecore.data._stages.stage import UNKNOWN, Stage, Values
from cachecore.errors import InvalidArgumentError

_MAX_SEARCHED = 10**6


class FromDataset(Stage, tag="dataset"):
    """`from_iterable` of a Dataset, whose stages count for the depth, the epoch and the state."""

    operation = "from_iterable"
    compiled_reader = readers.DatasetReader
    keeps_count = True
    keeps_shapes = True

    def __init__(self, dataset: DatasetBase, name: str | None) -> None:
        self.define((dataset._stage,), name)


class FromIterable(Stage, tag="iterable"):
    operation = "from_iterable"
    compiled_reader = readers.IterableReader
    fields = ("source", "single_pass", "previewed")

    iterable: Iterable[Any]

    def __init__(self, iterable: Iterable[Any], name: str | None) -> None:
        if not (isinstance(iterable, Iterable) or hasattr(type(iterable), "__getitem__")):
            raise wrong_type("iterable", "iterable", iterable)
        if isinstance(iterable, Iterator):
            iterable = SinglePass([iterable])
        self.define((), name, iterable=iterable, history=History())

    @property
    def is_single_pass(self) -> bool:
        return type(self.iterable) is SinglePass

    @property
    def lends(self) -> bool:  # type: ignore[override]
        return type(self.iterable) not in (list, tuple, range)

    def compute_cardinality(self) -> int:
        source = self.iterable.unused[0] if type(self.iterable) is SinglePass else self.iterable
        if isinstance(source, DatasetBase):
            return int(source._stage.cardinality)
        if isinstance(source, Sized):
            # Some classes have a length only at times, and a range's may be too large.
            with contextlib.suppress(TypeError, OverflowError):
                return len(source)
        return UNKNOWN

    def order_arguments(self) -> Values:
        return {"length": self.cardinality} if type(self.iterable) in (list, tuple, range) else {}

    def describe(self) -> Values:
        return {"source": iter(()) if self.is_single_pass else self.iterable}

    def is_rereadable(self) -> bool:
        return type(self.iterable) in (list, tuple)

    def may_be_edited(self, is_first: Callable[[Any], bool]) -> bool:
        """Whether other elements than a state tells of may be the same, changed by a later stage.

        That takes a source that keeps them, in which the former first one has no other place.
        """
        rows = self.iterable
        if self.is_single_pass or _is_constant(first := next(iter(rows), None)):
            return False
        is_kept = isinstance(rows, Collection) or next(iter(rows), None) is first
        return is_kept and not any(map(is_first, itertools.islice(rows, 1, _MAX_SEARCHED)))

    def save(self) -> Values:
        if isinstance(once := self.iterable, SinglePass):
            return {"source": once.unused, "single_pass": True, "previewed": list(once.previewed)}
        return {"source": self.iterable, "single_pass": False, "previewed": []}

    @classmethod
    def load(cls, fields: Values) -> Values:
        source, previewed = fields["source"], fields.get("previewed", ())
        iterable = SinglePass(source, previewed) if fields["single_pass"] else source
        return {"iterable": iterable, "history": History()}


def _is_constant(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_constant, value))
    return value is None or np.isscalar(value) or isinstance(value, os.PathLike)


def _pair_up(layout: Any, value: Any, on_leaf: Any, what: str) -> Any:
    """`on_leaf(leaf, part)` for each leaf of the layout and the part of the value in its place."""
    if is_tuple(layout):
        keys: Any = range(len(layout))
        matches = isinstance(value, tuple | list) and len(value) == len(layout)
    elif isinstance(layout, dict):
        keys = layout.keys()
        matches = isinstance(value, Mapping) and value.keys() == keys
    else:
        return on_leaf(layout, value)
    if not matches:
        raise InvalidArgumentError(f"{what} lacks the declared structure: {reprlib.repr(value)}")
    return with_children(layout, [_pair_up(layout[key], value[key], on_leaf, what) for key in keys])


def _conform(spec: TensorSpec, value: Any) -> Any:
    array = as_array(list(value) if isinstance(value, tuple | range) else value)
    if not shapes_fit(array.shape, spec.shape):
        raise InvalidArgumentError(
            f"the generator yielded shape {array.shape} where {spec.shape} was declared"
        )
    array = cast(array, spec.dtype, "what the generator yielded")
    leaf = array if array.ndim else array[()]
    # The conversion makes a new array, but not new objects within it.
    return snapshot(leaf) if spec.dtype.hasobject else leaf


def _leaf_spec(dtype: Any, shape: Any, argument: str) -> TensorSpec:
    return tensor_spec(dimensions(shape, argument), numpy_dtype(dtype, argument))


def _leaf_of_signature(spec: Any) -> TensorSpec:
    if not (hasattr(spec, "dtype") and hasattr(spec, "shape")):
        raise TypeError(
            f"output_signature must be made of specs with shape and dtype, not {spec!r}"
        )
    return _leaf_spec(spec.dtype, spec.shape, "output_signature")


class DeclaredTypes:
    """Converts what a generator yields to the declared dtypes, and checks its shapes."""

    def __init__(self, types: Any, shapes: Any, signature: Any) -> None:
        if signature is not None:
            if types is not None or shapes is not None:
                raise TypeError("output_signature excludes output_types and output_shapes")
            self.spec = map_leaves(_leaf_of_signature, signature)
        elif types is None:
            raise TypeError("output_shapes needs output_types")
        else:
            self.spec = map_leaves(lambda dtype: _leaf_spec(dtype, None, "output_types"), types)
            if shapes is not None:
                self.spec = _pair_up(
                    self.spec,
                    shapes,
                    lambda spec, shape: _leaf_spec(spec.dtype, shape, "output_shapes"),
                    "output_shapes",
                )

    def types_and_shapes(self) -> tuple[Any, Any]:
        shapes = map_leaves(lambda it: None if it.shape is None else tuple(it.shape), self.spec)
        return map_leaves(lambda it: it.dtype, self.spec), shapes

    def __call__(self, element: Any) -> Any:
        return _pair_up(self.spec, element, _conform, "what the generator yielded")


class FromGenerator(Stage, tag="generator"):
    operation = "from_generator"
    compiled_reader = readers.GeneratorReader
    lends = True  # the objects that it can't copy
    fields = ("function", "args", "types", "shapes")

    function: Function
    declared: DeclaredTypes | None

    def __init__(
        self,
        generator: Function,
        types: Any,
        shapes: Any,
        args: Iterable[Any] | None,
        signature: Any,
        name: str | None,
    ) -> None:
        checks.function(generator, "generator")
        if args is not None and not isinstance(args, Iterable):
            raise wrong_type("args", "a tuple", args)
        untyped = types is None and shapes is None and signature is None
        declared = None if untyped else DeclaredTypes(types, shapes, signature)
        args = () if args is None else tuple(args)
        self.define((), name, function=generator, args=args, declared=declared, history=History())

    def compute_spec(self, inputs: list[Any]) -> Any:
        return NotImplemented if self.declared is None else self.declared.spec

    def save(self) -> Values:
        types, shapes = self.declared.types_and_shapes() if self.declared else (None, None)
        return {**super().save(), "types": types, "shapes": shapes}

    @classmethod
    def load(cls, fields: Values) -> Values:
        types, shapes = fields.pop("types"), fields.pop("shapes")
        declared = None if types is None else DeclaredTypes(types, shapes, None)
        return {**fields, "declared": declared, "history": History()}
