"""A store on Redis, beside cashews and dogpile.cache on the same server, which each case starts."""

import contextlib
import functools
import itertools
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from importlib import import_module
from typing import Any

from cachecore import memoize
from cachecore.bench._cases.services import (
    CASHEWS,
    DOGPILE,
    awaited_hits,
    cashews_at,
    dogpile_region,
)
from cachecore.bench._cases.stores import hits_of, miss_together, store_at, users_program
from cachecore.bench._environment import REDIS_SERVER, redis_server
from cachecore.bench._model import Case, Kind, Role, Row, Settings, Target, Unit
from cachecore.bench._timing import Contender, alternate, looping, require
from cachecore.bench._together import in_processes, meet

_OURS, _PLAIN, _GET = "memoize", "memoize, no store", "a bare GET"
_CLIENT_SIDE, _SINGLY = "redis-py's client-side cache", "one at a time"
_NEEDS = ["redis", REDIS_SERVER]
_KEYS = list(range(200))


def _on_server(measure: Callable[[str, Settings], list[Row]], settings: Settings) -> list[Row]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [str(redis_server()), "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=tempfile.mkdtemp()) as process:
        try:
            is_ready = any(b"Ready to accept" in line for line in process.stdout or ())
            require(is_ready, REDIS_SERVER, "did not start")
            return measure(f"redis://127.0.0.1:{port}", settings)
        finally:
            process.kill()


def _gets(name: str, role: Role, client: Any) -> Contender:
    client.mset({str(key): key for key in _KEYS})
    return Contender(
        name, role, looping("key", "get(key)", {"get": client.get}, [*map(str, _KEYS)])
    )


def _in_memory(url: str, settings: Settings) -> list[Row]:
    program, redis = users_program(), import_module("redis")
    stored = memoize(store=store_at(url), version=1)(program.small)
    contenders = [
        hits_of(_OURS, Role.OURS, stored, _KEYS, program),
        hits_of(_PLAIN, Role.REFERENCE, memoize(program.small), _KEYS, program),
    ]
    config = import_module("redis.cache").CacheConfig()
    with contextlib.suppress(redis.ConnectionError):  # It takes only Redis 7.4 and later.
        client = redis.Redis.from_url(url, protocol=3, cache_config=config)
        contenders.append(_gets(_CLIENT_SIDE, Role.PEER, client))
    return alternate(contenders, settings)


def _hit(url: str, settings: Settings) -> list[Row]:
    program = users_program()

    async def small(key: int) -> Any:
        return program.small(key)

    ours = memoize(0, store=store_at(url), version=1)(program.small)
    dogpile = dogpile_region("redis", url=url).cache_on_arguments()(program.small)
    contenders = [
        hits_of(_OURS, Role.OURS, ours, _KEYS, program),
        _gets(_GET, Role.REFERENCE, import_module("redis").Redis.from_url(url)),
        hits_of(DOGPILE, Role.PEER, dogpile, _KEYS, program),
        awaited_hits(CASHEWS, cashews_at(url)(ttl=3600, key="small:{key}")(small), _KEYS),
    ]
    return alternate(contenders, settings)


def _batch(url: str, settings: Settings) -> list[Row]:
    options: dict[str, Any] = {"store": store_at(url), "version": 1}
    keys = _KEYS[:64]
    batched = memoize(0, batched=True, name="batched", **options)(lambda items: list(items))
    single = memoize(0, name="single", **options)(lambda item: item)
    trials = {
        _OURS: looping("keys", "batched(keys)", {"batched": batched}, [keys] * 10),
        _SINGLY: looping("keys", "list(map(single, keys))", {"single": single}, [keys]),
    }
    roles = Role.OURS, Role.REFERENCE
    rows = alternate(list(map(Contender, trials, roles, trials.values())), settings)
    require(batched.stats().misses == single.stats().misses == 64, _OURS, "did not hit")
    return rows


def _once(url: str, _settings: Settings) -> list[Row]:
    return [Row(_OURS, Role.OURS, [sum(it[0] for it in in_processes(8, miss_together, url))])]


def _waiters(url: str, settings: Settings) -> list[Row]:
    samples = []
    for _ in range(min(settings.rounds, 3)):
        store_at(url).clear()
        samples.append(1000 * max(it[1] for it in in_processes(8, miss_together, url)))
    return [Row(_OURS, Role.OURS, samples)]


def _invalidate_or_watch(index: int, url: str, count: int) -> list[float]:
    """When each invalidation began, or when it showed in this process's memory."""
    numbers, moments = itertools.count(), []
    cached = memoize(store=store_at(url), version=1, name="watched")(lambda: next(numbers))
    for _ in range(count):
        before = cached() if index else None
        meet()
        if index == 0:
            time.sleep(0.002)
            moments.append(time.time())
            cached.invalidate()
        else:
            while True:
                asked, counts = time.time(), cached.stats()
                if cached() != before or cached.stats().store_hits > counts.store_hits:
                    break
                time.sleep(0.0001)
            moments.append(asked)
        meet()
        time.sleep(0.002)  # For its last notice.
    return moments


def _notice(url: str, settings: Settings) -> list[Row]:
    began, seen = in_processes(2, _invalidate_or_watch, url, settings.many // 2000)
    delays = [1000 * (b - a) for a, b in zip(began, seen, strict=True)]
    note = f"median {statistics.median(delays):.1f} ms"
    return [
        Row(_OURS, Role.OURS, [statistics.quantiles(delays, n=100, method="inclusive")[-1]], note)
    ]


def _case(name: str, title: str, measure: Any, *targets: Target, **more: Any) -> Case:
    return Case(
        name, title, functools.partial(_on_server, measure), targets, **{"needs": _NEEDS, **more}
    )


CASES = [
    _case(
        "redis-memory",
        "hit in memory that Redis keeps coherent",
        _in_memory,
        Target(Kind.COST, 2, _PLAIN),
        Target(Kind.SPEED, 50, _CLIENT_SIDE),
    ),
    _case(
        "redis-hit",
        "small hit from Redis",
        _hit,
        Target(Kind.COST, 1.3, _GET),
        Target(Kind.SPEED, 1),
        needs=[*_NEEDS, CASHEWS, DOGPILE],
    ),
    _case("redis-batch", "batch of 64 hits from Redis", _batch, Target(Kind.SPEED, 10, _SINGLY)),
    _case(
        "redis-once",
        "builds when eight processes miss one key",
        _once,
        Target(Kind.AT_MOST, 1),
        unit=Unit.BUILDS,
    ),
    _case(
        "redis-waiters",
        "from the end of that build until the last waiter goes on",
        _waiters,
        Target(Kind.AT_MOST, 20),
        unit=Unit.MS,
    ),
    _case(
        "redis-notice",
        "99% of invalidations reach another process within",
        _notice,
        Target(Kind.AT_MOST, 10),
        unit=Unit.MS,
    ),
]
