import gc
import os

import pytest
from hypothesis import settings

import cachecore
from cachecore import _core

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")
_core._check_tables_on_close()
# The tests start hundreds of programs, and each would compile all of cachecore again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@pytest.fixture(autouse=True, scope="session")
def own_home(tmp_path_factory):
    """So that no store touches the user's key or cache folder."""
    with pytest.MonkeyPatch.context() as patch:
        for name in "XDG_CONFIG_HOME", "CACHECORE_STORE":
            patch.setenv(name, str(tmp_path_factory.mktemp("home")))
        patch.setenv("CACHECORE_SECRET", "the tests' secret")
        yield


@pytest.fixture(autouse=True, scope="module")
def quick_collector():
    """Many tests run the collector, which would go through every test and library each time."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def invariants_hold():
    yield
    for cache in cachecore.caches():
        cache._check_invariants()


class Clock:
    """The time by which entries expire, which stands still until it is moved."""

    def __init__(self):
        self.now = 0
        self.advance(1000)

    def advance(self, seconds):
        self.now += seconds
        _core._stop_expiry_clock(self.now)


@pytest.fixture
def clock():
    yield Clock()
    _core._stop_expiry_clock(0)
