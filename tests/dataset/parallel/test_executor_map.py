"""`map(executor=)` on the standard library's pools."""

import itertools
import multiprocessing
import os
import pickle
import queue
import threading
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor, ThreadPoolExecutor

import pytest
from dataset.pipeline_support import (
    FailAt,
    TwoPartError,
    await_sleeping_threads,
    awkward,
    failing,
    pipeline_threads,
    pulls,
)
from support import Background, Gate, eventually, run_script

import cachecore
from cachecore.data import Dataset
from cachecore.errors import CancelledError, FailedPreconditionError, OutOfRangeError, UnknownError


def process_pool():
    return ProcessPoolExecutor(2, multiprocessing.get_context("spawn"))


@pytest.fixture(scope="module")
def processes():
    with process_pool() as pool:
        yield pool


@pytest.fixture
def threads():
    with ThreadPoolExecutor(2) as pool:
        yield pool


@pytest.fixture(params=["threads", "processes"])
def executor(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize("chunk_size", [None, 1, 7])
def test_order_is_kept_and_errors_take_their_places(executor, chunk_size):
    dataset = failing(600, 5).map(
        FailAt(9, error=ValueError), executor=executor, chunk_size=chunk_size
    )
    expected = [{5: KeyError, 9: ValueError}.get(x, x) for x in range(600)]
    assert pulls(dataset) == expected
    assert executor.submit(abs, -1).result() == 1


def test_unordered_map_gives_every_element(executor):
    dataset = Dataset.range(500).enumerate().map(max, deterministic=False, executor=executor)
    assert sorted(dataset) == list(range(500))


@pytest.mark.parametrize(
    ("error", "expected"), [(OutOfRangeError, [0, 1]), (StopIteration, [0, 1, RuntimeError, 3])]
)
def test_special_exceptions_mean_what_they_do_on_threads(executor, error, expected):
    function = FailAt(2, error=error)
    assert pulls(Dataset.range(4).map(function, executor=executor, chunk_size=4)) == expected


def test_long_run_of_upstream_errors_holds_nothing_back(threads):
    dataset = failing(200, *range(1, 199)).map(abs, 1, executor=threads, chunk_size=8)
    assert list(dataset.ignore_errors()) == [0, 199]


def test_captured_function_brings_its_inputs(executor):
    function = cachecore.CapturedFunction(pow, [2])
    assert list(Dataset.range(4).map(function, executor=executor)) == [0, 1, 4, 9]


def test_what_cannot_cross_spoils_only_its_own_element(processes):
    elements = ["fine", "result", "error", "two-part error", threading.Lock(), "arrival", "fine"]
    dataset = Dataset.from_iterable(elements).map(awkward, executor=processes, chunk_size=7)
    expected = ["fine", TypeError, UnknownError, TwoPartError, TypeError, TypeError, "fine"]
    assert pulls(dataset) == expected


def test_function_that_cannot_cross_says_so(processes):
    with pytest.raises((pickle.PicklingError, AttributeError), match="lambda"):
        next(iter(Dataset.range(1).map(lambda x: x, executor=processes)))


def test_remote_error_keeps_its_attributes_and_shows_its_traceback(processes):
    with pytest.raises(TwoPartError, match="a and b") as caught:
        next(iter(Dataset.from_tensors("two-part error").map(awkward, executor=processes)))
    assert caught.value.second == "b"
    assert "in awkward" in str(caught.value.__cause__)


def test_dead_worker_ends_the_pass_even_under_ignore_errors():
    with process_pool() as pool:
        (outcome,) = pulls(Dataset.range(1, 50).map(os._exit, executor=pool).ignore_errors())
    assert issubclass(outcome, BrokenExecutor)


def test_executor_that_is_shut_down_is_reported(threads):
    threads.shutdown()
    assert pulls(Dataset.range(2).map(abs, executor=threads)) == [BrokenExecutor]


class Spy(ThreadPoolExecutor):
    def __init__(self, workers):
        super().__init__(workers)
        self.futures = []

    def submit(self, function, /, *args):
        self.futures.append(future := super().submit(function, *args))
        return future


def test_cheap_calls_go_in_chunks():
    with Spy(2) as spy:
        assert sum(Dataset.range(20_000).map(abs, 2, executor=spy)) == sum(range(20_000))
    assert len(spy.futures) < 2000


def test_call_that_the_executor_cancels_is_an_error():
    class Refuser(ThreadPoolExecutor):
        def submit(self, function, /, *args):
            future = Future()
            future.cancel()
            return future

    assert pulls(Dataset.range(2).map(abs, executor=Refuser()).ignore_errors()) == [CancelledError]


def test_work_in_flight_is_bounded(threads):
    read = []
    source = Dataset.range(10**6).map(lambda x: read.append(x) or x)
    with iter(source.map(abs, 2, executor=threads, chunk_size=3)) as iterator:
        next(iterator)
        eventually(lambda: len(read) >= 1 + 5 * 3)
        await_sleeping_threads()
    assert len(read) == 1 + 5 * 3


@pytest.mark.parametrize("burst", [1, 4, 11, 12, 13])
def test_short_chunk_is_sent_when_the_source_waits(threads, burst):
    requests = queue.SimpleQueue()
    source = Dataset.from_iterable(iter(requests.get, None))
    iterator = iter(source.map(abs, 1, executor=threads, chunk_size=4))
    for _ in range(3):
        for _ in range(burst):
            requests.put(-1)
        assert Background(sum, itertools.islice(iterator, burst)).result() == burst
    requests.put(None)
    assert list(iterator) == []


def test_close_withdraws_queued_chunks_and_waits_for_running_ones():
    gate, calls = Gate(), []
    with Spy(1) as spy:
        function = lambda x: calls.append(gate.pass_through(x))  # noqa: E731
        iterator = iter(Dataset.range(99).map(function, 2, executor=spy, chunk_size=1))
        Background(next, iterator)
        gate.await_entry()
        eventually(lambda: len(spy.futures) == 4)
        closing = Background(lambda: iterator.close() or calls.copy())
        eventually(lambda: all(future.cancelled() for future in spy.futures[1:]))
        assert not closing.future.done()
        gate.open()
        assert closing.result() == [0]
    assert calls == [0]
    eventually(lambda: not pipeline_threads())


def test_dataset_with_an_executor_refuses_to_be_pickled(threads):
    with pytest.raises(TypeError, match="executor"):
        pickle.dumps(Dataset.range(1).map(abs, executor=threads).batch(2))


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_function_from_main_and_shards_work_under_each_start_method(method):
    script = """
        import multiprocessing, sys
        from concurrent.futures import ProcessPoolExecutor
        from cachecore.data import Dataset

        def double(x):
            return 2 * x

        if __name__ == "__main__":
            pool = ProcessPoolExecutor(2, multiprocessing.get_context(sys.argv[1]))
            print(sum(Dataset.range(1000).map(double, executor=pool)))
            whole = Dataset.range(1000).shuffle(1000).map(double, 2)
            print(sum(pool.map(sum, [whole.shard(3, index) for index in range(3)])))
            left_open = iter(Dataset.range(2**62).map(double, executor=pool))
            next(left_open)
    """
    assert run_script(script, method).split() == ["999000"] * 2


def test_function_on_a_thread_pool_may_use_its_own_iterator():
    output = run_script("""
        from concurrent.futures import ThreadPoolExecutor
        from cachecore.data import Dataset
        from cachecore.errors import FailedPreconditionError

        with ThreadPoolExecutor(1) as pool:
            for function in (lambda x: next(iterator), lambda x: iterator.close()):
                with iter(Dataset.range(3).map(function, executor=pool)) as iterator:
                    try:
                        next(iterator)
                    except FailedPreconditionError as error:
                        print(error.message)
            eager = iter(Dataset.range(1).map(abs, executor=pool).concatenate(Dataset.range(1)))
            print(next(eager), next(eager), pool.submit(list, eager).result())
    """)
    assert output.splitlines() == [
        "a function of the pipeline read its own iterator",
        "the iterator is closed",
        "0 0 []",
    ]


def test_close_starts_no_new_call_of_a_chunk_on_a_thread():
    calls = []

    def function(x):
        calls.append(x)
        if x == 20:
            iterator.close()

    with ThreadPoolExecutor(1) as pool:
        iterator = iter(Dataset.range(99).map(function, 1, executor=pool, chunk_size=50))
        with pytest.raises(FailedPreconditionError):
            list(iterator)
    assert calls == list(range(21))


def test_exception_that_builds_its_message_keeps_it():
    output = run_script("""
        from concurrent.futures import ProcessPoolExecutor
        from cachecore.data import Dataset

        class Missing(Exception):
            def __init__(self, key):
                super().__init__(f"no row {key}")

        def look_up(key):
            raise Missing(key)

        if __name__ == "__main__":
            with ProcessPoolExecutor(1) as pool:
                try:
                    list(Dataset.range(1).map(look_up, executor=pool))
                except Missing as error:
                    print(error)
    """)
    assert output == "no row 0\n"


def test_another_error_does_not_hide_a_broken_executor():
    broken = Dataset.range(2).map(FailAt(1, error=BrokenExecutor))
    zipped = Dataset.zip(Dataset.range(2).map(FailAt(0, 1)), broken)
    assert pulls(zipped.ignore_errors()) == [BrokenExecutor]
    assert pulls(broken.map_and_batch(FailAt(0), 2).ignore_errors()) == [BrokenExecutor]
