"""The random generators of `random_map`."""

from typing import Any

import numpy as np


def with_generator(seeded: list[Any]) -> tuple[Any, ...]:
    """The arguments of a call, from an element and its seeds: the pass's two, and its place."""
    element, seeds = seeded
    words = np.array(seeds, "<u8").view("<u4").astype(np.uint32)
    generator = np.random.Generator(np.random.PCG64(words))
    return (*element, generator) if type(element) is tuple else (element, generator)
