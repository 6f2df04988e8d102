"""What can be said about the values of one class, and helpers for saying it."""

import contextvars
import dataclasses
import functools
from collections.abc import Callable, Collection, Iterable
from typing import Any

from cachecore._core import (
    AttributeKey,
    Matching,
    Unkeyable,
    attributes_of,
    compiled_base,
    writable_copy,
)
from cachecore._libraries.own_code import class_data, slot_names

_being_copied = contextvars.ContextVar[tuple[int, ...]]("cachecore.being_copied", default=())


@dataclasses.dataclass(frozen=True, slots=True)
class Rules:
    """A hook that is None leaves the matter to the engine. No hook may refer to the class itself,
    which it would keep alive."""

    # Keying
    key: Callable[[Any], Any] | AttributeKey | None = None
    """Gives a stand-in with all that a function could see of the value, or raises `Unkeyable`."""
    held_key: Callable[[Any], Any] | AttributeKey | None = None
    """In place of `key` inside an object with state, for a value that is refused elsewhere."""
    is_instance: bool = False
    """Whether its identity counts too, so that a result may hold it although it is an argument."""
    stable_key: Callable[[Any], Any] | None = None
    """In place of both in a store's keys, where identity means nothing."""
    is_generator: bool = False
    """Whether it is a random generator."""
    is_handle: bool = False
    """Whether a user has said that only its identity counts."""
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
    lender: Callable[[Any], Callable[[Any], Any] | None] | None = None
    """For a copy that is ours alone, gives the cheapest way to make each caller's of it. None says
    that callers can share it."""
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
    is_tied: Callable[[Any], bool] | None = None
    """For a container: whether its writes go on to something else, so that it can't be copied."""
    fields: Callable[[Any], list[Any] | None] | None = None
    """For a record: the values of its fields, or None if it has other state and can't be copied."""

    # Storing
    unstorable: Callable[[Any], str | None] | None = None
    """Says why a result that holds the value is not to be stored: the rest of a sentence."""
    unstorable_inside: Callable[[Any], str | None] | None = None
    """The same for a value inside an object that callers share."""
    is_alive: Callable[[Any], bool] | None = None
    """Whether a stored value can still be used."""
    in_mode: Callable[[Any], Callable[[], object] | None] | None = None
    """For a new result that depends on the library's mode, gives a function to ask on each hit.
    That gives None if the result suits the mode then, and otherwise a number for that mode."""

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


def cached_properties(cls: type) -> set[str]:
    """Their names. Reading one must not make another key of the instance."""
    return {
        name
        for base in cls.__mro__
        for name, member in vars(base).items()
        if isinstance(member, functools.cached_property)
    }


def by_attributes(
    cls: type,
    matching: Matching = Matching.BY_TYPE,
    *,
    without: Collection[str] = (),
    has_state: bool = False,
    **hooks: Any,
) -> AttributeKey:
    """The rule for a record, or with `has_state` for a model."""
    left_out = cached_properties(cls).union(without)
    return AttributeKey(matching, slot_names(cls), left_out, has_state=has_state, **hooks)


def compares_by_identity(cls: Any) -> bool:
    return bool(cls.__eq__ is object.__eq__)


def instance_rules(cls: type) -> Rules:
    """For a class of own code whose instances compare by identity."""
    slots, left_out = slot_names(cls), cached_properties(cls)
    key = AttributeKey(Matching.BY_ITSELF, slots, left_out, has_state=True, class_data=class_data)
    return Rules(key=key, is_instance=True, has_members=True)


def record_rules(
    cls: type, names: Iterable[str], *, is_frozen: bool, also: Collection[str] = ()
) -> Rules:
    """For a class with these declared fields. Its library may also keep what `also` names."""
    known = cached_properties(cls).union(names, also, ["__orig_class__"])

    def fields(record: Any) -> list[Any] | None:
        attributes = attributes_of(record)
        return list(attributes.values()) if known.issuperset(attributes) else None

    rules = Rules(key=by_attributes(cls, without=also), has_members=True)
    if compares_by_identity(cls):
        rules = instance_rules(cls)
    # A copy would not equal the original, or would close what that has as it is freed.
    can_copy = not (compares_by_identity(cls) or hasattr(cls, "__del__"))
    return dataclasses.replace(rules, fields=fields if can_copy else None, is_immutable=is_frozen)


def generator_rules(state: Callable[[Any], object]) -> Rules:
    """For random generators. Inside an object, a call that draws from one is seen to change it."""

    def refuse(generator: Any) -> None:
        raise Unkeyable(
            generator, "the call would change, which a stored result can't do: pass a seed instead"
        )

    return Rules(key=refuse, held_key=state, is_generator=True)


def attribute_reader(cls: type, without: Collection[str] = ()) -> Callable[[Any], tuple[Any, ...]]:
    """Makes a function that lists the names and values of an instance's attributes, in turn."""
    left_out = cached_properties(cls).union(without)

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
        if name not in without and kept.get(name, attribute) is attribute:
            object.__setattr__(twin, name, _copy_of_attribute(attribute, original))
    return twin


def _copy_of_attribute(attribute: Any, original: Any) -> Any:
    # An attribute may lead back to the value that has it, whose next copy then shares it.
    outer = _being_copied.get()
    if id(original) in outer:
        return attribute
    token = _being_copied.set((*outer, id(original)))
    try:
        return writable_copy(attribute)
    finally:
        _being_copied.reset(token)
