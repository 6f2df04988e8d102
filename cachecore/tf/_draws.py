"""Where random ops get their numbers, and stages their seeds."""

import functools
import hashlib
import random
import struct
from typing import Any, NamedTuple

import numpy as np
from numpy.random.bit_generator import ISeedSequence

from cachecore.data._failures import as_unignorable
from cachecore.data._iterators import Seeds
from cachecore.data._stages import checks
from cachecore.data._stages.mapping import Seeding
from cachecore.data._stages.nesting import Nesting
from cachecore.data._stages.seeds import Seeded, new_seeds
from cachecore.data._stages.stage import Stage, Values
from cachecore.errors import FailedPreconditionError
from cachecore.tf._kernels import CURRENT_SEEDS

_SEED_MODULUS = 2**31 - 1  # tf.data's


class _GlobalSeed(NamedTuple):
    seed: int
    for_orders: random.Random  # the sequence from which TensorFlow seeds a `shuffle`
    for_functions: random.Random


_global: _GlobalSeed | None = None


def set_global_seed(seed: int | None) -> None:
    global _global
    if seed is None:
        _global = None
    else:
        seed = checks.integer(seed, "seed")
        _global = _GlobalSeed(seed % _SEED_MODULUS, random.Random(seed), random.Random(f"{seed}"))
    _outside_pipelines.cache_clear()


def generator(seed: Any) -> np.random.Generator:
    """The generator for one call of a random op that has this `seed`."""
    if seed is not None:
        seed = checks.integer(seed, "seed") % 2**64
    seeds = CURRENT_SEEDS.get()
    if seeds is None:
        is_seeded = seed is not None or _global is not None
        # A new one has no state for a forked process to repeat.
        return _outside_pipelines(seed) if is_seeded else np.random.default_rng()
    if not seeds:
        message = "this stage's function cannot draw random numbers: draw them in a map before it"
        raise as_unignorable(FailedPreconditionError(message))
    fixed, own, *made = seeds
    if seed is not None:  # Ops with one seed draw alike, as those for an image and its mask must.
        return _of(*fixed, seed)
    if not made:
        seeds.append(_of(*fixed, *own))
    rng: np.random.Generator = seeds[2]
    return rng


class _Digest(ISeedSequence):
    """Seeds a generator in a fraction of the time that NumPy's own SeedSequence takes."""

    def __init__(self, seeds: tuple[int, ...]) -> None:
        self.seeds = struct.pack(f"<{len(seeds)}Q", *seeds)

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> Any:
        size = np.dtype(dtype).itemsize
        digest = hashlib.blake2b(self.seeds, digest_size=n_words * size).digest()
        return np.frombuffer(digest, f"<u{size}").astype(dtype)


def _of(*seeds: int) -> np.random.Generator:
    return np.random.Generator(np.random.PCG64(_Digest(seeds)))  # type: ignore[arg-type]


@functools.lru_cache(maxsize=4096)
def _outside_pipelines(seed: int | None) -> np.random.Generator:
    return _of(0 if _global is None else 1 + _global.seed, seed is None, seed or 0)


def seeded_elements(source: Stage) -> Stage:
    """Gives each element two sets of seeds: one the same in every run, and one that may be not."""
    setting = _global
    return with_global_seed(Seeding(Seeding(source, setting.seed if setting else 0), None))


def with_global_seed(stage: Stage) -> Stage:
    """A new stage that was given no seed gets its seeds from the global one, if that is set."""
    setting = _global
    if setting is None or not isinstance(stage, Seeded) or stage.seeds.is_settled:
        return stage
    # An inner dataset's seeds are derived from those of the stage whose function made it.
    if CURRENT_SEEDS.get() is not None:
        return stage
    sequence = setting.for_functions if isinstance(stage, Seeding | Nesting) else setting.for_orders
    stream = sequence.randint(0, _SEED_MODULUS) % _SEED_MODULUS
    # These count as drawn, not as given: a state brings its own, and ranks still agree.
    return stage.rebuilt(*stage.inputs, seeds=Seeds(setting.seed, stream, stage.seeds.reshuffle))


def ready_for_shard(root: Stage) -> Stage:
    """The same with new seeds for the functions whose results a `cache` has begun to keep.

    A `shard` refuses such seeds, and here every function has some, whether it draws or not.
    """

    def changes(stage: Stage) -> Values:
        is_own = isinstance(stage, Seeding) and isinstance(stage.input, Seeding)
        if isinstance(stage, Seeded) and is_own and stage.seeds.is_relied_on:
            return {} if stage.seeds.is_settled else {"seeds": new_seeds()}
        return {}

    return root.changed(changes)
