"""SessionState, FunctionHandleCache and CapturedFunction."""

import dataclasses
import functools
from collections.abc import Callable

import cachecore
from cachecore.bench._adapters import Adapter, Build
from cachecore.bench._keys import KEYS, ONE_STRING, Shape
from cachecore.bench._model import Case, Kind, Role, Row, Settings, Target
from cachecore.bench._peers import FUNCTOOLS, all_peers, functools_peers
from cachecore.bench._timing import Contender, alternate, compile_loop, require, time_pass
from cachecore.bench._workloads import race_hits

_DIRECT = "direct call"

# Each side gets the attrs ready made. functools takes them as keywords, and faster by position.
_ATTRS = Shape(
    lambda numbers: [(number, {"size": number, "dtype": "float32"}) for number in numbers],
    "size, attrs",
    "name, size=size, dtype=dtype",
    "(name, size, dtype)",
    typed=True,
    constants={"name": "matmul", "dtype": "float32"},
    untyped="name, size, dtype, type(size)",
)


def _identity(value: object) -> object:
    return value


def _get_tensor(settings: Settings) -> list[Row]:
    ours = Adapter(
        "SessionState",
        Role.OURS,
        lambda size, build: cachecore.SessionState(),
        hit="found = cache.get_tensor(node)",
        fetch="",
        insert="found = build(); cache.add_tensor(node, found)",
    )
    peers = all_peers(ONE_STRING, settings.packages)
    return race_hits([ours, *peers], ONE_STRING, settings, "node")


def _function_cache(size: int, build: Build) -> object:
    def definition(**attrs: object) -> Callable[[object], object]:
        build()
        return _identity

    library = cachecore.FunctionLibraryRuntime()
    library.register("matmul", definition)
    return cachecore.FunctionHandleCache(library)


def _instantiate(settings: Settings) -> list[Row]:
    call = "found = cache.instantiate(name, attrs)"
    ours = Adapter("FunctionHandleCache", Role.OURS, _function_cache, call, call, call)
    return race_hits([ours, *functools_peers(_ATTRS)], _ATTRS, settings, "name, attrs")


def _run(settings: Settings) -> list[Row]:
    # Each side finds a function by name and attrs in a bounded cache, and calls it.
    def specialised(build: Build, *key: object, **attrs: object) -> Callable[[object], object]:
        value = build()
        return lambda _: value

    def make_ours(size: int, build: Build) -> object:
        library = cachecore.FunctionLibraryRuntime()
        library.register("matmul", functools.partial(specialised, build))
        return cachecore.FunctionHandleCache(library, maxsize=size)

    def calling(peer: Adapter) -> Adapter:
        def make(size: int, build: Build) -> object:
            return peer.make(size, functools.partial(specialised, build))

        call = f"{peer.hit}(size)"
        return dataclasses.replace(peer, make=make, hit=call, fetch=call, insert=call)

    call = "found = cache.run(name, [size], attrs)"
    ours = Adapter("FunctionHandleCache", Role.OURS, make_ours, call, call, call)
    return race_hits([ours, *map(calling, functools_peers(_ATTRS))], _ATTRS, settings, None)


def _captured_call(settings: Settings) -> list[Row]:
    calls = [(number, [number]) for number in range(KEYS)]
    names = {
        "function": _identity,
        "captured": cachecore.CapturedFunction(_identity),
        "context": cachecore.IteratorContext(),
    }

    def contender(name: str, role: Role, call: str) -> Contender:
        loop = compile_loop("value, args", f"found = {call}", names)

        def check() -> None:
            found = compile_loop("value, args", f"found = {call}", names, collect=True)(calls)
            require(found == list(range(KEYS)), name, "gave wrong results")

        return Contender(name, role, lambda: time_pass(loop, calls), check)

    contenders = [
        contender("CapturedFunction", Role.OURS, "captured.run_with_borrowed_args(context, args)"),
        contender(_DIRECT, Role.REFERENCE, "function(value)"),
    ]
    return alternate(contenders, settings)


CASES = [
    Case(
        "tensor-get",
        "SessionState.get_tensor",
        _get_tensor,
        [Target(Kind.SPEED, 1.5, FUNCTOOLS)],
        threads=1,
    ),
    Case(
        "function-hit",
        "FunctionHandleCache.instantiate hit with two attrs",
        _instantiate,
        [Target(Kind.SPEED, 1.5, FUNCTOOLS)],
        threads=1,
    ),
    Case(
        "function-run",
        "FunctionHandleCache.run hit with two attrs, on a trivial function",
        _run,
        [Target(Kind.SPEED, 1, FUNCTOOLS)],
        threads=1,
    ),
    Case(
        "captured-call",
        "run_with_borrowed_args on a trivial function",
        _captured_call,
        [Target(Kind.COST, 3, _DIRECT)],
    ),
]
