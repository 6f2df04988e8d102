"""Worker processes don't repeat each other's random numbers."""

import functools
import multiprocessing
import os
import random
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from marks import needs_fork
from support import PATIENCE

from cachecore.data import Dataset
from cachecore.errors import FailedPreconditionError

pytestmark = [needs_fork, pytest.mark.filterwarnings("ignore:.*fork")]

SHARED = np.random.default_rng(0)
BARRIER = None


def read(function, initializer=None):
    """Eight results, of which each of two forked workers makes half."""
    global BARRIER
    fork = multiprocessing.get_context("fork")
    BARRIER = fork.Barrier(2)
    with ProcessPoolExecutor(2, fork, initializer) as pool:
        numbers = Dataset.range(8).map(InStep(function), 2, executor=pool, chunk_size=1)
        try:
            return list(numbers.ignore_errors())
        finally:
            BARRIER.abort()


class InStep:
    def __init__(self, function):
        self.function = function

    def __call__(self, _):
        BARRIER.wait(PATIENCE)
        return self.function()


def global_draws():
    torch = sys.modules.get("torch")
    return np.random.rand(), *([torch.rand(1, dtype=torch.float64).item()] if torch else [])


def seed_alike():
    random.seed(0)


def python_draw():
    return (random.random(),)


@pytest.mark.parametrize(
    ("function", "initializer"), [(global_draws, None), (python_draw, seed_alike)]
)
def test_global_generators_differ_between_workers_and_between_pools(function, initializer):
    before = np.random.get_state()[1].copy()
    draws = [x for _ in range(2) for row in read(function, initializer) for x in row]
    assert len(set(draws)) == len(draws) >= 16
    assert np.array_equal(np.random.get_state()[1], before)


def from_global():
    return helper()


def helper():
    return SHARED.random()


class Holding:
    def __init__(self, generator, draws=True):
        self.parts, self.draws = {"generator": generator}, draws

    def __call__(self, *_):
        return self.parts["generator"].random() if self.draws else 0


@functools.cache
def made_once():
    return np.random.default_rng(0)


def from_cached():
    return made_once().random()


@pytest.mark.parametrize(
    "function",
    [from_global, from_cached, *map(Holding, [SHARED, np.random.RandomState(0), random.Random(0)])],
    ids=["global", "cached", "Generator", "RandomState", "Random"],
)
def test_generator_whose_copies_repeat_is_refused(function):
    with pytest.raises(FailedPreconditionError, match="use random_map"):
        read(function)


def seed_apart():
    global SHARED
    SHARED = np.random.default_rng(os.getpid())


def test_generator_that_repeats_nothing_is_allowed():
    assert read(Holding(SHARED, draws=False)) == [0] * 8
    assert len(set(read(from_global, seed_apart))) == 8
    with ThreadPoolExecutor(2) as threads:
        assert len(set(Dataset.range(8).map(Holding(SHARED), executor=threads))) == 8


class Seeding(Holding):
    def __call__(self, x):
        self.parts["generator"].seed(x // 2)
        return super().__call__()


@pytest.mark.parametrize("generator", [np.random.RandomState(0), random.Random(0)])
def test_function_may_seed_its_generator_for_each_element(generator):
    function = Seeding(generator)
    with ProcessPoolExecutor(2, multiprocessing.get_context("fork")) as pool:
        found = list(Dataset.range(8).map(function, 2, executor=pool, chunk_size=1))
    assert found == list(map(function, range(8)))


class Lazy:
    generator = None

    def __call__(self, _):
        self.generator = self.generator or np.random.default_rng(0)
        return self.generator.random()


def test_generator_that_each_copy_of_a_function_makes_is_refused():
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("fork"))
    with pool, pytest.raises(FailedPreconditionError, match="use random_map"):
        list(Dataset.range(8).map(Lazy(), 2, executor=pool, chunk_size=2))
