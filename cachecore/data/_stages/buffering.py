"""Stages that hold elements, and give them all: in another order, sooner, or again."""

from cachecore.data import _iterators as readers
from cachecore.data._iterators import CacheStorage, Indexing
from cachecore.data._stages import checks, seeds
from cachecore.data._stages.checks import AUTOTUNE, INT64_MAX
from cachecore.data._stages.stage import UNKNOWN, Stage, Values


class _Buffering(Stage):
    keeps_shapes = True
    keeps_count = True


class Shuffle(seeds.Reshuffling, _Buffering, tag="shuffle"):
    compiled_reader = readers.ShuffleReader
    lends = False
    fields = ("buffer_size", *seeds.FIELDS)
    decides_order = ("buffer_size",)
    index_role = Indexing.SELECTS

    buffer_size: int

    def __init__(
        self, input: Stage, buffer_size: int, seed: int | None, reshuffle: bool, name: str | None
    ) -> None:
        size = checks.size_or(UNKNOWN, "UNKNOWN_CARDINALITY", buffer_size, "buffer_size")
        reshuffle = checks.flag(reshuffle, "reshuffle_each_iteration", default=True)
        size = INT64_MAX if size == UNKNOWN else size
        self.define((input,), name, buffer_size=size, seeds=seeds.new_seeds(seed, reshuffle))


class Prefetch(_Buffering, tag="prefetch"):
    fields = ("buffer_size", "grows")

    buffer_size: int

    def __init__(self, input: Stage, buffer_size: int | None, name: str | None) -> None:
        size = AUTOTUNE if buffer_size is None else checks.integer(buffer_size, "buffer_size", -1)
        grows = size == AUTOTUNE
        self.define((input,), name, buffer_size=2 if grows else size, grows=grows)

    @property
    def lends(self) -> bool | None:  # type: ignore[override]
        return False if self.buffer_size else None

    @property
    def compiled_reader(self) -> type[readers.Reader]:
        return readers.PrefetchReader if self.buffer_size else readers.PassThroughReader


class Cache(_Buffering, tag="cache"):
    """A pickle of it leaves the elements behind."""

    compiled_reader = readers.CacheReader
    reorders = False
    lends = False

    def __init__(self, input: Stage, name: str | None) -> None:
        self.define((input,), name, storage=CacheStorage())

    @classmethod
    def load(cls, fields: Values) -> Values:
        return {"storage": CacheStorage()}
