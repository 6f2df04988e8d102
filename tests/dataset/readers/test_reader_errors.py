"""An error takes its element's place, in every reader."""

import traceback

import pytest
from dataset.pipeline_support import FailAt, failing, pulls

from cachecore import errors
from cachecore.data import Dataset


@pytest.mark.parametrize(
    ("dataset", "expected"),
    [
        (failing(6, 3), [0, 1, 2, KeyError, 4, 5]),
        (failing(6, 1).take(3), [0, KeyError, 2, 3]),
        (failing(6, 1).skip(3), [KeyError, 4, 5]),
        (failing(8, 2).shard(2, 0), [0, KeyError, 3, 5, 7]),
        (failing(3, 1).enumerate(5), [(5, 0), KeyError, (7, 2)]),
        (Dataset.zip(failing(3, 1), Dataset.range(9)), [(0, 0), KeyError, (2, 2)]),
        (failing(2, 0).repeat(2), [KeyError, 1, KeyError, 1]),
        (failing(1, 0).repeat(), [KeyError]),
        (failing(3, 1).cache().repeat(2), [0, KeyError, 2] * 2),
        (failing(3, 1).shuffle(1), [0, KeyError, 2]),
        (failing(6, 1).padded_batch(2), [KeyError, [0, 2], [3, 4], [5]]),
        (failing(2, 1).concatenate(failing(2, 0)), [0, KeyError, KeyError, 1]),
        (failing(4, 1, 2).ignore_errors(), [0, 3]),
        (Dataset.from_iterable([[1], 2, [3]]).unbatch(), [1, errors.InvalidArgumentError, 3]),
        (Dataset.range(2).scan(0, lambda s, x: x), [errors.InvalidArgumentError] * 2),
        (Dataset.range(2).flat_map(lambda x: [x]), [errors.InvalidArgumentError] * 2),
        (
            Dataset.range(2).filter(FailAt(0, 1, error=errors.OutOfRangeError)),
            [errors.OutOfRangeError] * 2,
        ),
    ],
)
def test_error_takes_its_elements_place(dataset, expected):
    assert pulls(dataset) == expected


@pytest.mark.parametrize("calls", [None, 2])
def test_error_keeps_its_traceback(calls):
    def culprit(x):
        raise KeyError(x)

    with pytest.raises(KeyError) as caught:
        next(iter(Dataset.range(1).map(culprit, calls)))
    assert traceback.extract_tb(caught.tb)[-1].name == "culprit"


def leak(*args):
    raise StopIteration


@pytest.mark.parametrize(
    "dataset",
    [
        Dataset.range(1).map(leak),
        Dataset.range(1).map(leak, 2),
        Dataset.range(1).map_and_batch(leak, 2),
        Dataset.range(1).filter(leak),
        Dataset.range(1).take_while(leak),
        Dataset.range(1).flat_map(leak),
        Dataset.range(1).interleave(leak, 2, num_parallel_calls=2),
        Dataset.range(1).scan(0, leak),
        Dataset.range(1).group_by_window(leak, leak, 1),
        Dataset.range(1).group_by_window(abs, leak, 1),
        Dataset.range(1).group_by_window(abs, leak, window_size_func=leak),
        Dataset.from_generator(leak),
    ],
)
def test_leaked_stop_iteration_is_a_runtime_error(dataset):
    assert pulls(dataset) == [RuntimeError]


def test_stop_iteration_from_an_elements_own_methods_ends_nothing():
    class Odd:
        __array__ = staticmethod(lambda *args, **kwargs: leak())

    assert pulls(Dataset.from_iterable([Odd(), 1]).batch(1)) == [RuntimeError, [1]]


def test_failed_window_gives_one_error_and_is_gone():
    def reduce(key, window):
        FailAt(0)(key)
        return window

    dataset = Dataset.range(6).group_by_window(lambda x: x % 2, reduce, 2)
    assert pulls(dataset) == [KeyError, 1, 3, KeyError, 5]


def test_ignore_errors_logs_on_request_and_lets_ctrl_c_through(caplog):
    assert list(failing(2, 0).ignore_errors(log_warning=True)) == [1]
    assert "KeyError('bad 0')" in caplog.text
    with pytest.raises(KeyboardInterrupt):
        list(Dataset.range(2).map(FailAt(1, error=KeyboardInterrupt)).ignore_errors())
