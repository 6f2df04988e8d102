"""OpSegment: hits, builds and holds."""

import functools
import threading
import time
from contextlib import closing

import cachecore
from cachecore.bench._adapters import SEGMENT, Adapter, Instance
from cachecore.bench._keys import KEYS, ONE_STRING, TWO_STRINGS, Shape
from cachecore.bench._model import Case, Kind, Role, Row, Settings, Target, Unit
from cachecore.bench._peers import FUNCTOOLS, LOCKED_DICT, all_peers, decorator_peers
from cachecore.bench._timing import Contender, alternate, looping, on_threads, require
from cachecore.bench._workloads import headline_targets, misses, race, race_hits


def _adapters(settings: Settings) -> list[Adapter]:
    return [SEGMENT, *all_peers(TWO_STRINGS, settings.packages)]


def _hit(settings: Settings, copies: bool = False) -> list[Row]:
    arguments = "session, node, build"
    return race_hits(_adapters(settings), TWO_STRINGS, settings, arguments, copies=copies)


def _miss(settings: Settings) -> list[Row]:
    return race(misses, _adapters(settings), TWO_STRINGS, settings)


_COUNT_HOLDS = """\
with lock:
    holds[session] = holds.get(session, 0) + 1
with lock:
    left = holds[session] - 1
    if left: holds[session] = left
    else: del holds[session]"""


def _hold(settings: Settings) -> list[Row]:
    sessions = ONE_STRING.make(range(KEYS))
    segment = cachecore.OpSegment()
    holds: dict[str, int] = {}
    names = {"segment": segment, "holds": holds, "lock": threading.Lock()}
    hold = "segment.add_hold(session); segment.remove_hold(session)"
    ours, theirs = (looping("session", each, names, sessions) for each in (hold, _COUNT_HOLDS))

    def check_ours() -> None:
        segment.add_hold(sessions[0])
        segment.find_or_create(sessions[0], "node", object)
        segment.remove_hold(sessions[0])
        require(not segment.stats().entries, SEGMENT.name, "kept a hold")

    peer = Contender(
        LOCKED_DICT, Role.PEER, theirs, lambda: require(not holds, LOCKED_DICT, "kept a hold")
    )
    return alternate([Contender(SEGMENT.name, Role.OURS, ours, check_ours), peer], settings)


def _emptying(adapter: Adapter, shape: Shape) -> Contender:
    """Peers know no sessions. Each gets a cache for this one alone, and clears it whole."""
    keys = [("session", node) for node in ONE_STRING.make(range(KEYS))]
    statement = "cache.remove_hold(session)" if adapter is SEGMENT else adapter.clear

    def trial() -> tuple[int, int]:
        with closing(Instance(adapter, shape, 2 * KEYS)) as instance:
            instance.fill(keys)
            loop = instance.loop(statement)
            start = time.perf_counter_ns()
            loop(keys[:1])
            left = adapter.entries(instance.cache)  # timed: it makes moka finish the work
            elapsed = time.perf_counter_ns() - start
            require(not left, adapter.name, "kept entries")
            return elapsed, KEYS

    return Contender(adapter.name, adapter.role, trial)


def _teardown(settings: Settings) -> list[Row]:
    return race(_emptying, _adapters(settings), TWO_STRINGS, settings)


def _cold_builds(adapter: Adapter, threads: int) -> int:
    builds = []

    def build(*key: object) -> object:
        builds.append(key)
        time.sleep(0.02)  # long enough for every other thread to arrive
        return object()

    keys = TWO_STRINGS.make(range(1))
    with closing(Instance(adapter, TWO_STRINGS, KEYS, build)) as instance:
        adapter.admit(instance.cache, keys)
        loop = instance.loop(adapter.fetch)
        on_threads(threads, lambda _: loop(keys))
    return len(builds)


def _cold_key(settings: Settings) -> list[Row]:
    # A peer's decorator, where it has one, is the form that can share a build.
    sharing = decorator_peers(TWO_STRINGS, settings.packages, once=True)
    adapters = {adapter.name: adapter for adapter in (*_adapters(settings), *sharing)}
    return [
        Row(name, adapter.role, [_cold_builds(adapter, settings.threads) for _ in range(3)])
        for name, adapter in adapters.items()
    ]


CASES = [
    Case(
        "segment-hit",
        "OpSegment.find_or_create hit",
        _hit,
        headline_targets(2),
        threads=1,
        quick=True,
    ),
    Case(
        "segment-hit-copies",
        "find_or_create hit on equal strings in other objects",
        functools.partial(_hit, copies=True),
        threads=1,
    ),
    Case("segment-threads", "find_or_create hits on disjoint keys", _hit, threads=2),
    Case(
        "segment-miss",
        "find_or_create miss that builds and stores",
        _miss,
        [Target(Kind.SPEED, 1, FUNCTOOLS)],
        quick=True,
    ),
    Case("segment-hold", "add_hold and remove_hold of a new session", _hold, quick=True),
    Case("segment-teardown", "freeing a session of 1,000 kernels, per kernel", _teardown),
    Case(
        "segment-cold-key",
        "builds of one cold key",
        _cold_key,
        [Target(Kind.AT_MOST, 1)],
        Unit.BUILDS,
        threads=8,
        quick=True,
    ),
]
