"""How often each eviction policy hits on a given sequence of keys."""

from collections.abc import Collection, Sequence

from cachecore.bench._adapters import HANDLES, our_memoize
from cachecore.bench._keys import integers
from cachecore.bench._model import Row
from cachecore.bench._peers import bounded_peers
from cachecore.bench._workloads import hit_rate


def hit_rates(
    keys: Sequence[int], size: int, packages: Collection[str], *, handles: bool = True
) -> list[Row]:
    """One row for each cache, in percent. functools' row stands for every exact LRU.

    TensorHandleCache has memoize's policy. But its hashes take in the context's address, so its
    figures differ a little from one process to the next. `handles=False` leaves it out.
    """
    shape = integers()
    ours = [our_memoize(shape), HANDLES] if handles else [our_memoize(shape)]
    return [
        Row(adapter.name, adapter.role, [hit_rate(adapter, shape, keys, size)])
        for adapter in (*ours, *bounded_peers(shape, packages))
    ]
