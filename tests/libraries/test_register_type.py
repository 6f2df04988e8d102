import abc
import dataclasses

import numpy as np
import pytest
from library_support import assert_keyed_apart, assert_one_entry, assert_weighs, numbered
from support import on_threads, run_script

from cachecore import KernelPool, memoize, register_type
from cachecore.errors import InvalidArgumentError


@pytest.fixture
def Box():
    """A new class for each test, since a registration is for good."""

    class Box:
        def __init__(self, content):
            self.content = content

    return Box


def test_a_key_serves_subclasses_and_nested_values_and_keeps_types_apart(Box):
    class Crate(Box):
        pass

    register_type(Box, key=lambda box: [box.content])
    assert_keyed_apart(
        lambda: [Box(1), Box(1.0), Crate(1), [1], Box(Box(1)), Box(Box(2)), {"a": Box(np.ones(1))}]
    )


def test_the_nearest_base_decides_and_the_rest_stays_as_it_was(Box):
    class Crate(Box):
        pass

    class Packed(abc.ABC):  # noqa: B024
        pass

    Packed.register(Box)
    register_type(Crate, key=lambda crate: crate.content % 2)
    register_type(Box, key=lambda box: box.content)
    register_type(Packed, key=lambda _: 0, weigh=lambda _: 10**6)
    assert_one_entry(Crate(1), Crate(3))
    assert_keyed_apart(lambda: [Box(1), Box(3)])
    assert_weighs([Crate(1)] * 2, 10**6)


def test_entries_from_before_a_registration_do_not_match(Box):
    cached = numbered()
    register_type(Box, key=lambda box: box.content)
    assert cached(Box(1)) == 0
    register_type(Box, key=lambda box: box.content - 1)
    assert cached(Box(2)) == 1


def test_a_registration_wins_over_what_is_built_in():
    @dataclasses.dataclass
    class Job:
        steps: list
        started: float = 0

    register_type(
        Job,
        key=lambda job: dataclasses.replace(job, started=0),
        copy=lambda job: Job(list(job.steps)),
    )
    assert_one_entry(Job([1], 1), Job([1], 2))
    assert_keyed_apart(lambda: [Job([1]), Job([2])])
    cached = memoize(copy=True)(lambda: [Job([1])])
    cached()[0].steps.append(2)
    assert cached() == [Job([1])]


def test_the_engine_s_own_types_can_be_registered():
    source = """
        import numpy as np
        from cachecore import memoize, register_type

        register_type(float, key=lambda number: (round(number, 1), "rounded"))
        register_type(np.ndarray, key=lambda array: (array[:1], array.shape))
        register_type(np.integer, key=lambda number: int(number) % 2)
        cached = memoize(repr)
        assert cached(np.int8(1)) == cached(np.int8(3)) != cached(np.int8(2))
        print(cached(1.01), cached(1.02), cached([1.01]), cached([1.02]), cached(1.2))
        print(cached(np.array([1, 2])), cached(np.array([1, 3])), cached(np.array([2, 2])))
    """
    assert run_script(source).splitlines() == [
        "1.01 1.01 [1.01] [1.01] 1.2",
        "array([1, 2]) array([1, 2]) array([2, 2])",
    ]


def test_an_argument_that_is_returned_is_copied_or_else_not_stored(Box):
    register_type(Box, key=lambda box: box.content)
    for entries in 0, 1:
        argument, itself = Box(1), memoize(lambda box: box)
        itself(argument)
        argument.content = 2
        assert (itself(Box(1)).content, itself.stats().entries) == (1, entries)
        register_type(Box, copy=lambda box: Box(box.content))


def test_other_caches_match_keys_as_before(Box):
    register_type(Box, key=lambda box: 0)
    pool = KernelPool(lambda box: box.content)
    with pool.lease(Box(1)) as first, pool.lease(Box(2)) as second:
        assert (first, second) == (1, 2)


def test_a_registration_holds_at_once_on_every_thread(Box):
    def work(_index):
        for _ in range(100):
            kind = type("Crate", (Box,), {})
            cached = numbered()
            cached(kind(1))
            register_type(kind, key=lambda crate: crate.content)
            assert cached(kind(1)) == cached(kind(1))

    on_threads(4, work)


def test_a_hook_that_fails_stores_nothing(Box):
    cached = memoize(max_bytes=100)(lambda box: Box(1))
    register_type(Box, key=lambda box: 1 / box.content, weigh=lambda box: "heavy")
    with pytest.raises(ZeroDivisionError):
        cached(Box(0))
    with pytest.raises(TypeError, match="what weigh returns must be an int"):
        cached(Box(1))
    register_type(Box, key=lambda box: iter([]))
    with pytest.raises(TypeError, match=r"argument 'box' .* Box that holds a list_iterator"):
        cached(Box(1))
    register_type(Box, key=lambda box: [box])
    with pytest.raises(InvalidArgumentError, match="contains itself"):
        cached(Box(1))
    assert cached.stats().entries == 0


def test_bad_arguments_are_refused(Box):
    with pytest.raises(TypeError, match="cls must be a class"):
        register_type(list[int], key=len)
    with pytest.raises(TypeError, match="copy must be callable"):
        register_type(Box, copy=True)
    with pytest.raises(InvalidArgumentError, match="at least one"):
        register_type(Box)


@pytest.mark.parametrize("hook", ["key", "copy"])
def test_a_part_of_a_registered_argument_is_parted_from_the_result(hook):
    @dataclasses.dataclass(eq=hook == "copy")
    class Job:
        steps: list

    register_type(Job, **{hook: lambda job: job.steps if hook == "key" else Job(list(job.steps))})
    argument, steps_of = Job([1]), memoize(lambda job: job.steps)
    steps_of(argument)
    argument.steps.append(2)
    assert (steps_of(Job([1])), steps_of.stats().hits) == ([1], 1)


@pytest.mark.parametrize("base", [object, dict])
def test_a_registered_result_that_holds_an_argument_is_copied_by_its_rule(base):
    class Job(base):
        def __init__(self, steps, is_copy=False):
            self.steps, self.is_copy = steps, is_copy

    register_type(Job, copy=lambda job: Job(job.steps.copy(), is_copy=True))
    argument, plan = np.zeros(2), memoize(copy=False)(lambda steps: [Job(steps[:1]), Job([])])
    plan(argument)
    argument += 1
    parted, shared = plan(np.zeros(2))
    assert (parted.steps.tolist(), parted.is_copy, shared.is_copy) == ([0], True, False)


def test_a_registered_value_that_never_changes_may_be_part_of_a_result(tmp_path):
    class File(type(tmp_path)):
        pass

    register_type(File, key=lambda file: (str(file), file.stat().st_mtime_ns))
    file, describe = File(tmp_path), memoize(lambda file: {"source": file})
    assert describe(file)["source"] is describe(file)["source"] is file
    assert describe.stats().hits == 1
