"""KernelPool: what a lease costs, and what it prevents."""

import contextlib
import random
import threading
import time
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import cachecore
from cachecore.bench._keys import KEYS, ONE_STRING
from cachecore.bench._model import Case, Kind, Role, Row, Settings, Target, Unit
from cachecore.bench._timing import Contender, alternate, looping, on_threads, require

_LOCK = "with threading.Lock()"
_MODELS = 3
_THREADS = 4


def _lease(settings: Settings) -> list[Row]:
    keys = ONE_STRING.make(range(KEYS))
    pool = cachecore.KernelPool(str.upper, max_idle=KEYS)
    names = {"pool": pool, "lock": threading.Lock()}
    leasing = looping("key", "with pool.lease(key) as found: pass", names, keys)
    locking = looping("key", "with lock as found: pass", names, keys)

    def check() -> None:
        stats = pool.stats()
        require(stats.misses == KEYS and stats.hits >= KEYS, "KernelPool", "did not hit")

    ours = Contender("KernelPool", Role.OURS, leasing, check)
    return alternate([ours, Contender(_LOCK, Role.REFERENCE, locking)], settings)


@dataclass
class _Model:
    closed: bool = False

    def close(self) -> None:
        self.closed = True


_Load = Callable[[Any], _Model]
_Lease = Callable[[int], AbstractContextManager[_Model]]
_Scheme = Callable[[_Load, int], _Lease]


def _kernel_pool(load: _Load, bound: int) -> _Lease:
    return cachecore.KernelPool(load, dispose=_Model.close, max_idle=bound).lease


def _close_on_eviction(load: _Load, bound: int) -> _Lease:
    models: OrderedDict[int, _Model] = OrderedDict()
    lock = threading.Lock()

    def lease(key: int) -> AbstractContextManager[_Model]:
        with lock:
            model = models[key] = models.get(key) or load(key)
            models.move_to_end(key)
            if len(models) > max(bound, 1):
                models.popitem(last=False)[1].close()
        return contextlib.nullcontext(model)

    return lease


def _close_when_unused(load: _Load, bound: int) -> _Lease:
    models: dict[int, _Model] = {}
    users: Counter[int] = Counter()
    lock = threading.Lock()

    @contextlib.contextmanager
    def lease(key: int) -> Iterator[_Model]:
        with lock:
            model = models[key] = models.get(key) or load(key)
            users[key] += 1
        yield model
        with lock:
            users[key] -= 1
            if not users[key]:
                models.pop(key).close()

    return lease


_SCHEMES: list[tuple[str, Role, _Scheme]] = [
    ("KernelPool", Role.OURS, _kernel_pool),
    ("LRU, close on eviction", Role.REFERENCE, _close_on_eviction),
    ("close at count zero", Role.REFERENCE, _close_when_unused),
]


def _serve(scheme: _Scheme, bound: int) -> tuple[int, int]:
    """Serves 400 requests, one in ten long. Returns the builds and the uses of a closed model."""
    built = []

    def load(key: int) -> _Model:
        time.sleep(0.0005)
        built.append(key)
        return _Model()

    lease = scheme(load, bound)

    def client(seed: int) -> int:
        choose, spoiled = random.Random(seed), 0
        for request in range(100):
            with lease(choose.randrange(_MODELS)) as model:
                time.sleep(0.005 if request % 10 == seed else 0.0002)
                spoiled += model.closed
        return spoiled

    spoiled = sum(on_threads(_THREADS, client))
    return len(built), spoiled


def _builds(settings: Settings) -> list[Row]:
    return [Row(name, role, [_serve(scheme, _MODELS)[0]]) for name, role, scheme in _SCHEMES]


def _safety(settings: Settings) -> list[Row]:
    return [
        Row(name, role, [sum(_serve(scheme, bound)[1] for bound in range(_MODELS + 1))])
        for name, role, scheme in _SCHEMES
    ]


CASES = [
    Case("pool-lease", "with pool.lease(key), on a hit", _lease, [Target(Kind.COST, 2, _LOCK)]),
    Case(
        "pool-builds",
        "4 threads share 3 models that all fit",
        _builds,
        [Target(Kind.AT_MOST, _MODELS)],
        Unit.BUILDS,
    ),
    Case(
        "pool-safety",
        "uses of a closed model in 1,600 requests, bounds 0 to 3",
        _safety,
        [Target(Kind.AT_MOST, 0)],
        Unit.REQUESTS,
    ),
]
