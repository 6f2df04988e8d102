"""The decorators on the keys that programs have: enums, objects, paths, records and sets."""

import enum
import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import cachecore
from cachecore.bench._adapters import Adapter, Build, our_lru_cache, our_memoize
from cachecore.bench._keys import ONE_STRING, TWO_STRINGS, Shape
from cachecore.bench._model import Case, Kind, Role, Row, Settings, Target
from cachecore.bench._peers import FUNCTOOLS, decorator_peers
from cachecore.bench._workloads import misses, race, race_hits


class _Model:
    pass


class _Options:
    def __init__(self, layers: int) -> None:
        self.name, self.layers, self.dropout = "encoder", layers, 0.1


@dataclass(frozen=True)
class _Config:
    name: str
    layers: int
    dropout: float


def _each(make: Callable[[int], object]) -> Shape:
    return Shape(lambda numbers: [make(number) for number in numbers], "key", "key", "key")


def _members(numbers: range) -> list[Any]:
    make_enum: Any = enum.Enum  # mypy wants to know the members.
    return list(make_enum("Mode", [f"MODE_{number}" for number in numbers]))


_SHAPES = {
    "enum": ("an enum", replace(_each(int), make=_members)),
    "object": ("a plain object", _each(lambda number: _Model())),
    "attributes": ("an object with three attributes", _each(_Options)),
    "path": ("a Path", _each(lambda number: Path("models", f"{number}.onnx"))),
    "dataclass": ("a frozen dataclass", _each(lambda number: _Config("encoder", number, 0.1))),
    "frozenset": (
        "a frozenset of strings",
        _each(lambda number: frozenset(("input", "mask", f"output_{number}"))),
    ),
}


def _hit(ours: Adapter, shape: Shape, copies: bool, settings: Settings) -> list[Row]:
    peers = decorator_peers(shape, settings.packages)
    return race_hits([ours, *peers], shape, settings, None, copies=copies)


def _memoize_case(name: str) -> Case:
    words, shape = _SHAPES[name]
    bound = 0.5 if name == "frozenset" else 1
    return Case(
        f"memoize-{name}",
        f"memoize hit on {words}",
        functools.partial(_hit, our_memoize(shape), shape, False),
        [] if name == "attributes" else [Target(Kind.SPEED, bound, FUNCTOOLS)],
    )


def _copy_case(name: str) -> Case:
    words, shape = _SHAPES[name]
    return Case(
        f"lru-equal-{name}",
        f"lru_cache hit on an equal copy of {words}",
        functools.partial(_hit, our_lru_cache(shape), shape, True),
        [Target(Kind.SPEED, 1, FUNCTOOLS)],
    )


def _method_adapter(name: str, role: Role, decorator: Callable[[int], Any]) -> Adapter:
    def make(size: int, build: Build) -> object:
        class Model:
            def __init__(self) -> None:
                self.build = build

            @decorator(size)  # type: ignore[untyped-decorator]
            def kernel(self, node: str) -> object:
                return self.build(node)

        return Model()

    call = "found = cache.kernel(node)"
    return Adapter(name, role, make, hit=call, fetch=call, insert=call)


def _method_hit(settings: Settings) -> list[Row]:
    adapters = [
        _method_adapter("memoize", Role.OURS, cachecore.memoize),
        _method_adapter(FUNCTOOLS, Role.PEER, functools.lru_cache),
    ]
    return race_hits(adapters, ONE_STRING, settings, None)


def _miss(settings: Settings) -> list[Row]:
    adapters = [our_memoize(TWO_STRINGS), *decorator_peers(TWO_STRINGS, settings.packages)]
    return race(misses, adapters, TWO_STRINGS, settings)


CASES = [
    *map(_memoize_case, _SHAPES),
    Case(
        "memoize-method",
        "memoize hit on a method that reads an attribute",
        _method_hit,
        [Target(Kind.SPEED, 1)],
    ),
    Case("memoize-miss", "memoize miss that stores", _miss, [Target(Kind.SPEED, 1, FUNCTOOLS)]),
    *map(_copy_case, ("path", "dataclass", "frozenset")),
]
