"""How many elements a stage gives, from how many it gets. The rules are tf.data's."""

from collections.abc import Sequence

INFINITE = -1
UNKNOWN = -2


def batched(count: int, size: int, drop_remainder: bool) -> int:
    if count < 0:
        return count
    return count // size if drop_remainder else -(-count // size)


def unbatched(count: int, rows: int | None) -> int:
    if count < 0:
        return count
    return UNKNOWN if rows is None else count * rows


def repeated(count: int, times: int) -> int:
    if count == 0 or times == 0:
        return 0
    if times < 0:
        return INFINITE
    return count if count < 0 else count * times


def taken(count: int, limit: int) -> int:
    if count == UNKNOWN:
        return count
    return limit if count == INFINITE else min(count, limit)


def strided(count: int, first: int, step: int) -> int:
    return count if count < 0 else max(0, -((first - count) // step))


def concatenated(first: int, second: int) -> int:
    if INFINITE in (first, second):
        return INFINITE
    return UNKNOWN if UNKNOWN in (first, second) else first + second


def zipped(counts: Sequence[int]) -> int:
    if UNKNOWN in counts:
        return UNKNOWN
    return min((count for count in counts if count != INFINITE), default=INFINITE)
