"""Replaying accesses whose values differ in size or in build time, beside two textbook policies."""

import heapq
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from cachecore import _core, memoize

LRU, GDSF = "LRU", "GDSF"


@dataclass(frozen=True)
class Workload:
    """With `sizes`, a cache's room is in bytes, and otherwise in entries."""

    keys: Sequence[int]
    sizes: Mapping[int, int] | None = None
    costs: Mapping[int, float] | None = None  # in seconds

    def size_of(self, key: int) -> int:
        return 1 if self.sizes is None else self.sizes[key]

    def cost_of(self, key: int) -> float:
        return 1 if self.costs is None else self.costs[key]

    def hit_rate(self, built: Sequence[int]) -> float:
        return 100 * (1 - len(built) / len(self.keys))

    def seconds(self, built: Sequence[int]) -> float:
        return sum(map(self.cost_of, built))


# Each policy starts empty with that much room, and gives the keys that it had to build.


def ours(work: Workload, room: int) -> list[int]:
    """The builds take no time, and the cache is told how long they would have."""
    built = []

    def build(key: int) -> int:
        built.append(key)
        if work.costs is not None:
            _core._pretend_to_build(work.costs[key])
        return work.size_of(key)

    cached = memoize(room) if work.sizes is None else memoize(None, max_bytes=room, weigh=int)
    call = cached(build)
    for key in work.keys:
        call(key)
    return built


def lru(work: Workload, room: int) -> list[int]:
    kept: OrderedDict[int, int] = OrderedDict()
    built, used = [], 0
    for key in work.keys:
        if key in kept:
            kept.move_to_end(key)
            continue
        built.append(key)
        if (size := work.size_of(key)) <= room:
            kept[key], used = size, used + size
            while used > room:
                used -= kept.popitem(last=False)[1]
    return built


def gdsf(work: Workload, room: int) -> list[int]:
    """Greedy-Dual-Size-Frequency (Cherkasova, 1998). It is told what each build costs."""
    uses: dict[int, int] = {}
    latest: dict[int, int] = {}  # Of a key's places in the heap, only that of this access counts.
    heap: list[tuple[float, int, int]] = []
    built, used, floor = [], 0, 0.0
    for access, key in enumerate(work.keys):
        size = work.size_of(key)
        if key not in uses:
            built.append(key)
            if size > room:
                continue
            used += size
            while used > room:
                priority, since, victim = heapq.heappop(heap)
                if latest[victim] == since:
                    floor, used = priority, used - work.size_of(victim)
                    del uses[victim]
        uses[key], latest[key] = uses.get(key, 0) + 1, access
        heapq.heappush(heap, (floor + uses[key] * work.cost_of(key) / max(size, 1), access, key))
    return built


POLICIES: dict[str, Callable[[Workload, int], list[int]]] = {"memoize": ours, LRU: lru, GDSF: gdsf}
