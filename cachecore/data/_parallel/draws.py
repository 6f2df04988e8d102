"""Random generators in worker processes, which start as copies and would all draw the same."""

import itertools
import os
import pickle
import random
import secrets
import socket
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import xxhash

from cachecore.data._elements.reachable import reachable
from cachecore.data._failures import as_ending_pass
from cachecore.errors import FailedPreconditionError

_SEEDING = ("seed", "manual_seed", "set_state", "setstate", "bit_generator")
_reseeded: set[tuple[int, str]] = set()  # the process, and the library
_recent: deque[object] = deque(maxlen=64)  # kept, so that no new generator gets the id of one


def this_process() -> tuple[str, int]:
    return socket.gethostname(), os.getpid()


def reseed_global_generators() -> None:
    """Gives those of Python, NumPy and torch random seeds, once in each process."""
    seeders: dict[str, Any] = {"random": random.seed, "numpy": np.random.seed}
    if generator := _torch_generator():
        seeders["torch"] = generator.manual_seed
    for library, seed in seeders.items():
        if (os.getpid(), library) not in _reseeded:
            _reseeded.add((os.getpid(), library))
            seed(secrets.randbits(32 if library == "numpy" else 64))


def _torch_generator() -> Any:
    return getattr(sys.modules.get("torch"), "default_generator", None)


class HeldGenerators:
    """The other generators that some functions can get at, and the states that those start from."""

    def __init__(self, functions: Iterable[object]) -> None:
        self.functions = list(functions)
        self.starts: list[tuple[Any, int]] = []
        self.look()

    def look(self) -> None:
        python, torch = random.random.__self__, _torch_generator()  # type: ignore[attr-defined]
        numpy = np.random.get_bit_generator()  # type: ignore[attr-defined]
        kinds: tuple[type, ...] = np.random.BitGenerator, random.Random
        kinds += (type(torch),) if torch else ()
        kinds += (keras.SeedGenerator,) if (keras := sys.modules.get("keras.random")) else ()
        known = {*map(id, (python, numpy, torch)), *(id(each) for each, _ in self.starts)}
        found, names = reachable(self.functions, kinds)
        if names.isdisjoint(_SEEDING):  # Otherwise the start may decide nothing.
            self.starts += [
                (generator, _state_of(generator))
                for generator in found
                if id(generator) not in known and not isinstance(generator, random.SystemRandom)
            ]

    def looking_again(self, results: Iterator[Any]) -> Iterator[Any]:
        """The same results. A function may make a generator for the first, and keep it."""
        yield from itertools.islice(results, 1)
        self.look()
        yield from results

    def take_used(self) -> list[tuple[int, int]]:
        """The digest of the start and the id of each that has drawn since. Each is given once."""
        used = [pair for pair in self.starts if _state_of(pair[0]) != pair[1]]
        self.starts = [pair for pair in self.starts if pair not in used]
        _recent.extend(generator for generator, _ in used)
        return [(start, id(generator)) for generator, start in used]


def _state_of(generator: Any) -> int:
    if isinstance(generator, np.random.BitGenerator):
        state: Any = generator.state
    elif isinstance(generator, random.Random):
        state = generator.getstate()
    else:
        state = (generator.state if hasattr(generator, "state") else generator.get_state()).numpy()
    return xxhash.xxh3_64_intdigest(pickle.dumps(state))


def repeated_draws() -> FailedPreconditionError:
    message = (
        "a function draws from a random generator of its own, and the workers' copies of that give "
        "the same numbers: use random_map and the rng that it gives"
    )
    return as_ending_pass(FailedPreconditionError(message))
