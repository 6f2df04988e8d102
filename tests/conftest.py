import pytest
from hypothesis import settings

import cachecore
from cachecore import _core

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")
_core._check_tables_on_close()


@pytest.fixture(autouse=True)
def invariants_hold():
    yield
    for cache in cachecore.caches():
        cache._check_invariants()
