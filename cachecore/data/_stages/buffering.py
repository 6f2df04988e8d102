"""Stages that hold elements, and give them all: in another order, sooner, or again."""

import os
import secrets

from cachecore._checks import wrong_type
from cachecore.data import _iterators as readers
from cachecore.data._iterators import CacheStorage, Seeds
from cachecore.data._stages import checks
from cachecore.data._stages.checks import AUTOTUNE, INT64_MAX
from cachecore.data._stages.stage import UNKNOWN, Stage, Values
from cachecore.errors import UnimplementedError

# With these two, a seed shuffles as it does in tf.data when no global seed is set.
_GRAPH_SEED = 87654321
_SEED_MODULUS = 2**31 - 1


class _Buffering(Stage):
    keeps_shapes = True

    def compute_cardinality(self) -> int:
        return self.input.cardinality


class Shuffle(_Buffering, tag="shuffle"):
    compiled_reader = readers.ShuffleReader
    fields = ("buffer_size", "key", "stream", "reshuffle", "passes")

    buffer_size: int
    seeds: Seeds  # counts the passes, for all the iterators of this stage

    def __init__(
        self, input: Stage, buffer_size: int, seed: int | None, reshuffle: bool, name: str | None
    ) -> None:
        size = checks.size_or(UNKNOWN, "UNKNOWN_CARDINALITY", buffer_size, "buffer_size")
        reshuffle = checks.flag(reshuffle, "reshuffle_each_iteration", default=True)
        if seed is None:
            seeds = Seeds(secrets.randbits(64), secrets.randbits(64), reshuffle)
        else:
            seeds = Seeds(_GRAPH_SEED, checks.integer(seed, "seed") % _SEED_MODULUS, reshuffle)
        size = INT64_MAX if size == UNKNOWN else size
        self.define((input,), name, buffer_size=size, seeds=seeds)

    def save(self) -> Values:
        return {
            "buffer_size": self.buffer_size,
            "key": self.seeds.key,
            "stream": self.seeds.stream,
            "reshuffle": self.seeds.reshuffle,
            "passes": self.seeds.passes,
        }

    @classmethod
    def load(cls, fields: Values) -> Values:
        buffer_size = fields.pop("buffer_size")
        return {"buffer_size": buffer_size, "seeds": Seeds(**fields)}


class Prefetch(_Buffering, tag="prefetch"):
    fields = ("buffer_size", "grows")

    buffer_size: int

    def __init__(self, input: Stage, buffer_size: int | None, name: str | None) -> None:
        size = AUTOTUNE if buffer_size is None else checks.integer(buffer_size, "buffer_size", -1)
        grows = size == AUTOTUNE
        self.define((input,), name, buffer_size=2 if grows else size, grows=grows)

    @property
    def compiled_reader(self) -> type[readers.Reader]:
        return readers.PrefetchReader if self.buffer_size else readers.PassThroughReader


class Cache(_Buffering, tag="cache"):
    """A pickle of it leaves the elements behind."""

    compiled_reader = readers.CacheReader

    def __init__(self, input: Stage, filename: str, name: str | None) -> None:
        if not isinstance(filename, str | bytes | os.PathLike):
            raise wrong_type("filename", "a str", filename)
        if filename:
            raise UnimplementedError("cache keeps elements in memory only: leave out filename")
        self.define((input,), name, storage=CacheStorage())

    @classmethod
    def load(cls, fields: Values) -> Values:
        return {"storage": CacheStorage()}
