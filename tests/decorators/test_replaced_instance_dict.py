"""A method's calls and its invalidations reach the same cache."""

import copy
import itertools

from cachecore import memoize


def test_invalidating_works_after_the_dict_is_emptied_while_a_copy_has_its_caches() -> None:
    numbers = itertools.count()

    class Counter:
        @memoize
        def read(self) -> int:
            return next(numbers)

    counter = Counter()
    counter.read()
    snapshot = copy.copy(counter)
    vars(counter).clear()
    before = counter.read()
    counter.read.invalidate()
    assert counter.read() > before
    del snapshot
