"""memoize on the values of other libraries, and on results that hold each other."""

import functools
import itertools
import tracemalloc
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np
import xxhash

from cachecore import memoize
from cachecore.bench._model import Case, Kind, Role, Row, Settings, Target, Unit
from cachecore.bench._timing import Contender, alternate, compile_loop, looping, require, time_pass

_SAME_ARRAY = "memoize, NumPy array"
_JOBLIB = "joblib.hash alone"
_BY_HAND = "dict + xxh3-128"


def _hits(name: str, role: Role, values: list[Any]) -> Contender:
    builds = itertools.count()
    cached = memoize(lambda value: next(builds))
    trial = looping("value", "cached(value)", {"cached": cached}, values)
    trial()

    def check() -> None:
        found = [cached(value) for value in values]
        require(found == list(range(len(values))), name, "missed, or confused two values")

    return Contender(name, role, trial, check)


def _joblib(values: list[Any]) -> Contender:
    names = {"digest": import_module("joblib").hash}
    return Contender(_JOBLIB, Role.PEER, looping("value", "digest(value)", names, values))


def _tensor_hit(settings: Settings) -> list[Row]:
    # Both read the very same memory, so its alignment and place in the caches favour neither.
    torch = import_module("torch")
    tensors = [torch.rand(16384) for _ in range(8)]
    arrays = [tensor.numpy() for tensor in tensors]
    contenders = [_hits("memoize", Role.OURS, tensors), _hits(_SAME_ARRAY, Role.REFERENCE, arrays)]
    return alternate(contenders, settings)


def _frame_key(frame: Any) -> object:
    # Right for a frame of one dtype with the default index, which is all that this case has.
    values = frame.to_numpy()
    digest = xxhash.xxh3_128_digest(values.ravel("K"))
    return tuple(frame.columns), values.dtype, values.strides, digest


def _frame_hit(settings: Settings) -> list[Row]:
    pandas = import_module("pandas")
    frames = [
        pandas.DataFrame(np.random.default_rng(seed).random((100_000, 10)), columns=[*"abcdefghij"])
        for seed in range(2)
    ]
    known = {_frame_key(frame): frame for frame in frames}
    require(len(known) == len(frames), _BY_HAND, "confused two values")
    finding = looping("frame", "known[key(frame)]", {"known": known, "key": _frame_key}, frames)
    by_hand = Contender(_BY_HAND, Role.PEER, finding)
    return alternate([_hits("memoize", Role.OURS, frames), by_hand, _joblib(frames)], settings)


def _module_hit(settings: Settings) -> list[Row]:
    # The size and shape of a small sentence encoder: 22.6 million weights.
    nn = import_module("torch").nn
    layers = [nn.TransformerEncoderLayer(384, 12, 1536) for _ in range(6)]
    model = nn.Sequential(nn.Embedding(31_000, 384), *layers).eval()
    return alternate([_hits("memoize", Role.OURS, [model]), _joblib([model])], settings)


def _transposed_hit(settings: Settings) -> list[Row]:
    array = np.ones((settings.many // 160, 10_000)).T  # 500 MB, unless the run is a brief one.
    cached = memoize(len)
    cached(array)
    tracemalloc.start()  # NumPy reports its buffers to it.
    try:
        cached(array)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    require(cached.stats().hits == 1, "memoize", "missed")
    return [Row("memoize", Role.OURS, [peak], f"an array of {array.nbytes / 1e6:.0f} MB")]


def _chain(name: str, decorator: Callable[..., Any], length: int) -> Contender:
    @decorator
    def path(i: int) -> Any:
        return i, path(i - 1) if i else None

    loop = compile_loop("i", "path(i)", {"path": path})

    def trial() -> tuple[int, int]:
        path.cache_clear()
        return time_pass(loop, range(length))

    def check() -> None:
        require(path.cache_info().misses == length, name, "built a link twice")

    return Contender(name, Role.OURS, trial, check)


def _chain_growth(settings: Settings) -> list[Row]:
    decorators: list[tuple[str, Role, Callable[..., Any]]] = [
        ("memoize", Role.OURS, memoize(None)),
        ("memoize, max_bytes", Role.OURS, memoize(None, max_bytes=10**12)),
        ("functools", Role.REFERENCE, functools.cache),
    ]
    rows = []
    for name, role, decorator in decorators:
        short, long = alternate([_chain(name, decorator, size) for size in (500, 5000)], settings)
        ratios = [after / before for before, after in zip(short.samples, long.samples, strict=True)]
        rows.append(Row(name, role, ratios, f"{short.median:.0f} to {long.median:.0f} ns"))
    return rows


CASES = [
    Case(
        "memoize-tensor",
        "memoize hit on a CPU tensor of 64 KiB",
        _tensor_hit,
        [Target(Kind.COST, 1.6, _SAME_ARRAY)],
        needs=["torch"],
    ),
    Case(
        "memoize-frame",
        "memoize hit on a DataFrame of 100,000 rows and 10 columns",
        _frame_hit,
        [Target(Kind.SPEED, 15, _JOBLIB)],
        needs=["pandas", "joblib"],
    ),
    Case(
        "memoize-module",
        "memoize hit on a torch module of 90 MB",
        _module_hit,
        [Target(Kind.SPEED, 10, _JOBLIB)],
        needs=["torch", "joblib"],
    ),
    Case(
        "memoize-transposed",
        "extra memory for a hit on a large transposed array",
        _transposed_hit,
        [Target(Kind.AT_MOST, 16_000_000)],
        Unit.BYTES,
    ),
    # Linear growth is 1, and quadratic is 10.
    Case(
        "memoize-chain",
        "time per link in a chain of results, 5,000 against 500",
        _chain_growth,
        [Target(Kind.AT_MOST, 1.5)],
        Unit.GROWTH,
    ),
]
