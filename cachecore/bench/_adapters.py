"""One description for every cache, ours or a peer's: how to make it and what a user would type."""

import functools
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import cachecore
from cachecore.bench._keys import Shape
from cachecore.bench._model import Role
from cachecore.bench._timing import Loop, compile_loop

Build = Callable[..., object]


@dataclass(frozen=True)
class Adapter:
    """Statements may use `cache`, `lock`, `build` and a Shape's names. They set `found`."""

    name: str
    role: Role
    make: Callable[[int, Build], Any]  # from a size and the function whose results it caches
    hit: str  # reads a key that is present
    fetch: str  # reads a key, and builds and stores its value if it is absent
    insert: str  # builds and stores the value of a new key
    get: str = ""  # reads a key, None if it is absent; empty where a miss always builds
    clear: str = "cache.clear()"
    settle: str = ""  # finishes evictions that were put off
    entries: Callable[[Any], int] = len
    admit: Callable[[Any, Sequence[Any]], None] = lambda cache, keys: None  # before their first use
    close: Callable[[Any], None] = lambda cache: None


class Instance:
    """A live cache behind its adapter. It counts builds, which is how misses are seen."""

    def __init__(self, adapter: Adapter, shape: Shape, size: int, build: Build | None = None):
        builds = 0

        # Named parameters with defaults are the cheapest way to accept every Shape's arguments.
        def counted(
            name: object = None,
            size: object = None,
            dtype: object = None,
            device: object = None,
            kind: object = None,
        ) -> int:
            nonlocal builds
            builds += 1
            return builds + 1000  # past the small integers, so that each value is its own object

        self.builds: Callable[[], int] = lambda: builds
        self.adapter = adapter
        self.cache = adapter.make(size, build or counted)
        self._fields = shape.fields
        self._names = {
            **shape.constants,
            "cache": self.cache,
            "lock": threading.Lock(),
            "build": build or counted,
        }

    def loop(self, statement: str, *, collect: bool = False) -> Loop:
        return compile_loop(self._fields, statement, self._names, collect=collect)

    def fill(self, keys: Sequence[Any]) -> list[Any]:
        self.adapter.admit(self.cache, keys)
        return self.loop(self.adapter.insert, collect=True)(keys)

    def close(self) -> None:
        self.adapter.close(self.cache)


def function_adapter(
    name: str, role: Role, shape: Shape, decorator: Callable[[int], Callable[[Any], Any]]
) -> Adapter:
    call = f"found = cache({shape.arguments})"
    return Adapter(
        name,
        role,
        lambda size, build: decorator(size)(build),
        hit=call,
        fetch=call,
        insert=call,
        clear="cache.cache_clear()",
        entries=lambda cache: cache.cache_info().currsize,
    )


def _hold_sessions(segment: Any, keys: Sequence[tuple[str, str]]) -> None:
    for session in dict.fromkeys(session for session, _ in keys):
        segment.add_hold(session)


_FIND = "found = cache.find_or_create(session, node, build)"
SEGMENT = Adapter(
    "OpSegment",
    Role.OURS,
    lambda size, build: cachecore.OpSegment(),
    hit=_FIND,
    fetch=_FIND,
    insert=_FIND,
    entries=lambda cache: cache.stats().entries,
    admit=_hold_sessions,
)

_LOOKUP = "found = cache.lookup(value, dtype, context, device)"
_INSERT = "found = cache.insert(value, dtype, context, device, build())"
HANDLES = Adapter(
    "TensorHandleCache",
    Role.OURS,
    lambda size, build: cachecore.TensorHandleCache(maxsize=size),
    hit=_LOOKUP,
    get=_LOOKUP,
    fetch=f"{_LOOKUP}\nif found is None: {_INSERT}",
    insert=_INSERT,
    entries=lambda cache: cache.stats().entries,
)


def our_lru_cache(shape: Shape) -> Adapter:
    decorator = functools.partial(cachecore.lru_cache, typed=shape.typed)
    return function_adapter("cachecore.lru_cache", Role.OURS, shape, decorator)


def our_memoize(shape: Shape) -> Adapter:
    return function_adapter("memoize", Role.OURS, shape, cachecore.memoize)
