"""How readers call the user's functions."""

import collections
import itertools
import sys

import pytest

import cachecore
from cachecore import errors
from cachecore.data import Dataset

Pair = collections.namedtuple("Pair", "left right")


def test_only_plain_tuples_unpack():
    dataset = Dataset.from_iterable([(1, 2), Pair(1, 2), [1, 2], (), {"a": 1}])
    assert list(dataset.map(lambda *args: len(args))) == [2, 1, 1, 0, 1]


@pytest.mark.parametrize("calls", [None, 2])
def test_each_call_has_a_step_of_its_own(calls):
    disposed = []

    def step_id(x):
        step = cachecore.current_step()
        step.container.lookup_or_create("scratch", lambda: x, disposed.append)
        return step.id

    assert len(set(Dataset.range(5).map(step_id, calls))) == 5
    assert sorted(disposed) == [0, 1, 2, 3, 4]


def test_registered_function_runs_in_the_given_context_and_stays_open():
    lib = cachecore.FunctionLibraryRuntime()
    lib.register("affine", lambda scale: lambda x, offset: x * scale + offset)
    function = cachecore.CapturedFunction("affine", [1], attrs={"scale": 10})
    dataset = Dataset.range(3).map(abs).map(function, 2)
    with pytest.raises(errors.NotFoundError):
        iter(dataset)
    for _ in range(2):
        with dataset.make_iterator(cachecore.IteratorContext(lib)) as iterator:
            assert list(iterator) == [1, 11, 21]


def test_sequential_map_runs_no_python_frame_of_ours():
    iterator = iter(Dataset.range(100).map(abs))
    files = []
    sys.setprofile(
        lambda frame, event, _: event == "call" and files.append(frame.f_code.co_filename)
    )
    try:
        total = sum(itertools.islice(iterator, 100))
    finally:
        sys.setprofile(None)
    assert (total, [name for name in files if name.endswith(".py")]) == (4950, [])
