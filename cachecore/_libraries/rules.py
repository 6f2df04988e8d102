"""What can be said about the values of one class, and helpers for saying it."""

import dataclasses
import functools
from collections.abc import Callable, Collection, Iterable
from typing import Any

from cachecore._core import attributes_of, compiled_base


@dataclasses.dataclass(frozen=True, slots=True)
class Rules:
    """A hook that is None leaves the matter to the engine. No hook may refer to the class itself,
    which it would keep alive."""

    # Keying
    key: Callable[[Any], Any] | None = None
    """Gives a stand-in with all that a function could see of the value, or raises `Unkeyable`."""
    falls_back: bool = False
    """Whether a hashable value or member that can't be keyed may be matched by its own `==`."""
    has_members: bool = False
    """Whether the stand-in holds the user's own values, rather than our description of one."""
    registered_key: Callable[[Any], Any] | None = None
    """A user's, which comes before `key`."""
    registration: int = 0
    """The serial number of the `register_type` call that gave it."""

    # Copying
    copy: Callable[[Any], Any] | None = None
    """Gives an independent copy, or the value itself where that has to stay shared."""
    unshare: Callable[[Any], Any] | None = None
    """The same for values that callers share, used only to part a result from an argument."""
    borrows: Callable[[Any], bool] | None = None
    """Whether the value may look into memory of another's that `buffers` can't tell."""
    cells: Callable[[Any], list[Any]] | None = None
    """For a value with a `copy`: the user's objects in it, which no attribute shows."""
    is_immutable: bool = False
    """Whether nothing about the value can change but the content of its members."""
    is_wrapper: bool = False
    """Whether it is a container that keeps all it has in attributes, and is copied by those."""
    is_record: bool = False
    """Whether it is made of attributes too, but stays shared."""
    is_transient: bool = False
    """Whether it is valid only for a while, so that a result that holds it is not stored."""

    # Weighing
    weigh: Callable[[Any], int] | None = None
    """Gives the bytes of the value and of all that it holds."""
    buffers: Callable[[Any], Iterable[tuple[int, int]]] | None = None
    """Gives the address and size of each buffer that it keeps alive. What else it refers to is
    weighed as the collector sees it, and its own `nbytes` and `__sizeof__` are not asked."""

    # Batching and slicing
    as_array: Callable[[Any], Any] | None = None
    """Stands in for `np.asarray`. It gives the exact values, maybe as a view, or raises
    `InvalidArgumentError`. Where NumPy lacks the dtype, it gives an array of the library's own."""
    join: Callable[[list[Any], tuple[int, ...], Any], Any] | None = None
    """`(rows, shape, fill)` to a batch of such arrays, each padded to the shape with `fill`, or
    with zero for None. A row that is None is all padding."""


def attribute_reader(cls: type, without: Collection[str] = ()) -> Callable[[Any], tuple[Any, ...]]:
    """Makes a function that lists the names and values of an instance's attributes, in turn.

    It leaves out cached properties: reading one must not make another key of the instance.
    """
    left_out = {
        name
        for base in cls.__mro__
        for name, member in vars(base).items()
        if isinstance(member, functools.cached_property)
    }.union(without)

    def read(value: Any) -> tuple[Any, ...]:
        pairs = attributes_of(value).items()
        return tuple([part for pair in pairs if pair[0] not in left_out for part in pair])

    return read


def adds_hidden_state(cls: type, base: type) -> bool:
    """Whether a subclass may hold something that is neither in `base` nor in an attribute."""
    return compiled_base(cls) is not compiled_base(base)


def as_class_of(original: Any, twin: Any, without: Collection[str] = ()) -> Any:
    """Gives a library's own copy the class and the attributes that it lost."""
    if type(twin) is not type(original):
        object.__setattr__(twin, "__class__", type(original))
    kept = attributes_of(twin)
    for name, attribute in attributes_of(original).items():
        if name not in kept and name not in without:
            object.__setattr__(twin, name, attribute)
    return twin
