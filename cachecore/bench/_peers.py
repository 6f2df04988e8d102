"""The other caches, each in its fastest thread-safe form.

A name keeps its meaning, so that `compare` holds across releases: a faster form gets a new one.
"""

import functools
import textwrap
import threading
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any

from cachecore.bench._adapters import Adapter, function_adapter
from cachecore.bench._environment import CACHE_PEERS
from cachecore.bench._keys import Shape
from cachecore.bench._model import Role
from cachecore.bench._timing import compile_loop

FUNCTOOLS = "functools.lru_cache"
UNTYPED = f"{FUNCTOOLS}, untyped"
LOCKED_DICT = "dict + lock"
BARE_DICT = "dict, no lock"


@dataclass(frozen=True)
class _Peer:
    """Callables get the peer's module first. In the expressions, {} stands for the key."""

    mapping: Callable[[Any, int], Any]
    # From a size, and whether concurrent misses must share one build, which costs some peers time.
    decorator: Callable[[Any, int, bool], Any] | None = None
    hit: str = "cache[{}]"
    get: str = "cache.get({})"
    put: str = "cache[{}] = found"
    settle: str = ""
    needs_lock: bool = False
    entries: Callable[[Any], int] = len
    close: Callable[[Any], None] = lambda cache: None


def _cachetools_decorator(module: Any, size: int, once: bool) -> Any:
    guard = {"condition": threading.Condition()} if once else {"lock": threading.Lock()}
    return module.cached(module.LRUCache(size), **guard)


def _moka_entries(cache: Any) -> int:
    cache.run_pending_tasks()
    return int(cache.count())


_DICT = _Peer(lambda module, size: {}, needs_lock=True)
_OPTIONAL = {
    "cachebox": _Peer(
        lambda module, size: module.LRUCache(size),
        lambda module, size, once: module.cached(
            module.LRUCache(size), postprocess=None, lock=once
        ),
    ),
    "cachetools": _Peer(
        lambda module, size: module.LRUCache(size), _cachetools_decorator, needs_lock=True
    ),
    "lru-dict": _Peer(lambda module, size: module.LRU(size)),  # the GIL is its lock
    "moka-py": _Peer(
        lambda module, size: module.Moka(size),
        lambda module, size, once: module.cached(size, wait_concurrent=once),
        hit="cache.get({})",
        put="cache.set({}, found)",
        settle="cache.run_pending_tasks()",
        entries=_moka_entries,
    ),
    "theine": _Peer(
        lambda module, size: module.Cache(size),
        lambda module, size, once: module.Memoize(size, None),
        hit="cache.get({})[0]",
        get="cache.get({})[0]",
        put="cache.set({}, found)",
        close=lambda cache: cache.close(),
    ),
}


def _mapping_adapter(name: str, peer: _Peer, module: Any, shape: Shape) -> Adapter:
    def guarded(statement: str) -> str:
        return f"with lock:\n{textwrap.indent(statement, '    ')}" if peer.needs_lock else statement

    store = f"found = build(); {peer.put.format('key')}"
    return Adapter(
        name,
        Role.PEER,
        lambda size, build: peer.mapping(module, size),
        hit=guarded(f"found = {peer.hit.format(shape.key)}"),
        get=guarded(f"found = {peer.get.format(shape.key)}"),
        fetch=guarded(
            f"key = {shape.key}\nfound = {peer.get.format('key')}\nif found is None: {store}"
        ),
        insert=guarded(f"found = build()\n{peer.put.format(shape.key)}"),
        clear=guarded("cache.clear()"),
        settle=peer.settle,
        entries=peer.entries,
        close=peer.close,
    )


def _bare_dict(shape: Shape) -> Adapter:
    """Nested, which spares it the key's tuple. Like lru-dict, it leaves locking to Python."""
    *outer, last = shape.path or [shape.key]
    inner = "cache" + "".join(f"[{part}]" for part in outer)
    nest = "cache" + "".join(f".setdefault({part}, {{}})" for part in outer)

    def admit(cache: Any, keys: Sequence[Any]) -> None:
        compile_loop(shape.fields, nest, {**shape.constants, "cache": cache})(keys)

    def entries(cache: Any) -> int:
        level = [cache]
        for _ in outer:
            level = [child for parent in level for child in parent.values()]
        return sum(map(len, level))

    return Adapter(
        BARE_DICT,
        Role.PEER,
        lambda size, build: {},
        hit=f"found = {inner}[{last}]",
        get=f"found = {inner}.get({last})",
        fetch=f"inner = {inner}\nfound = inner.get({last})\n"
        f"if found is None: found = inner[{last}] = build()",
        insert=f"found = {inner}[{last}] = build()",
        entries=entries,
        admit=admit,
    )


def installed(
    packages: Collection[str], names: Iterable[str] = _OPTIONAL
) -> list[tuple[str, _Peer, Any]]:
    """Those of the named peers that may be imported, each with its module."""
    return [
        (name, _OPTIONAL[name], import_module(CACHE_PEERS[name]))
        for name in names
        if name in packages
    ]


def functools_peer(shape: Shape) -> Adapter:
    decorator = functools.partial(functools.lru_cache, typed=shape.typed)
    return function_adapter(FUNCTOOLS, Role.PEER, shape, decorator)


def functools_peers(shape: Shape) -> list[Adapter]:
    """`typed=True` pays for the type of every argument, so it also races with only the one."""
    if not shape.untyped:
        return [functools_peer(shape)]
    untyped = functools_peer(replace(shape, arguments=shape.untyped, typed=False))
    return [functools_peer(shape), replace(untyped, name=UNTYPED)]


def bounded_peers(shape: Shape, packages: Collection[str]) -> list[Adapter]:
    """Mappings are used directly, which is faster than through their decorators."""
    return [*functools_peers(shape), *(_mapping_adapter(*p, shape) for p in installed(packages))]


def all_peers(shape: Shape, packages: Collection[str]) -> list[Adapter]:
    locked = _mapping_adapter(LOCKED_DICT, _DICT, None, shape)
    return [*bounded_peers(shape, packages), _bare_dict(shape), locked]


def decorator_peers(
    shape: Shape, packages: Collection[str], *, once: bool = False
) -> list[Adapter]:
    """The peers that a decorator of ours could replace. They cannot all tell their size."""
    adapters = [functools_peer(shape)]
    for name, peer, module in installed(packages):
        if peer.decorator:
            adapters.append(_decorator_adapter(name, peer.decorator, module, shape, once))
    return adapters


def _decorator_adapter(
    name: str, decorator: Callable[[Any, int, bool], Any], module: Any, shape: Shape, once: bool
) -> Adapter:
    adapter = function_adapter(name, Role.PEER, shape, lambda size: decorator(module, size, once))
    # theine leaves a timer running for each cache that is not closed.
    return replace(adapter, close=lambda f: f._cache.close()) if name == "theine" else adapter
