"""`map(executor=)` on a real Dask cluster of two worker processes."""

import logging
import os
import time
import uuid
from concurrent.futures import BrokenExecutor, Executor

import pytest
from dataset.pipeline_support import FailAt, TwoPartError, awkward, pulls
from support import Background, eventually, run_script

from cachecore.data import Dataset
from cachecore.data._parallel import dask as dask_support
from cachecore.errors import UnknownError

distributed = pytest.importorskip("distributed")

CLUSTER = {
    "n_workers": 2,
    "threads_per_worker": 1,
    "host": "127.0.0.1",
    "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    "silence_logs": logging.CRITICAL,
}


@pytest.fixture(scope="module")
def cluster():
    import dask

    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 1}),
        distributed.LocalCluster(**CLUSTER) as cluster,
    ):
        yield cluster


@pytest.fixture
def executor(cluster):
    with distributed.Client(cluster) as client:
        client.wait_for_workers(2)
        yield client.get_executor()


def test_lambda_keeps_order_and_errors(executor):
    dataset = Dataset.range(500).map(FailAt(7), executor=executor)
    expected = [KeyError if x == 7 else -x for x in range(500)]
    assert pulls(dataset.map(lambda x: -x, executor=executor)) == expected
    assert executor.submit(abs, -1).result() == 1


class Forwarder(Executor):
    def __init__(self, executor):
        self.submit = executor.submit


@pytest.mark.parametrize("wrap", [lambda executor: executor, Forwarder])
def test_equal_elements_each_get_a_call(executor, wrap):
    executor = wrap(executor)
    dataset = Dataset.from_tensors(0).repeat(20)
    assert len(set(dataset.map(lambda _: uuid.uuid4(), executor=executor, chunk_size=1))) == 20


def test_without_the_private_names_the_executors_own_submit_serves(executor, monkeypatch):
    monkeypatch.setattr(dask_support, "_OF_THE_EXECUTOR", ("_renamed",))
    assert dask_support.submitter(executor) == executor.submit
    expected = [KeyError if x == 7 else x for x in range(100)]
    assert pulls(Dataset.range(100).map(FailAt(7), executor=executor)) == expected


def test_options_of_the_executor_apply(cluster):
    with distributed.Client(cluster) as client:
        address, pid = client.run(os.getpid).popitem()
        pinned = client.get_executor(workers=[address])
        assert set(Dataset.range(30).map(lambda _: os.getpid(), executor=pinned)) == {pid}


def test_element_that_looks_like_a_task_is_only_data(executor):
    dataset = Dataset.from_iterable([[(abs, -1)]]).map(lambda x: x, executor=executor)
    assert list(dataset) == [[(abs, -1)]]


def test_what_cannot_cross_spoils_only_its_own_element(executor):
    dataset = Dataset.from_iterable(["result", "error", "two-part error", "fine"])
    expected = [TypeError, UnknownError, TwoPartError, "fine"]
    assert pulls(dataset.map(awkward, executor=executor, chunk_size=4)) == expected


def test_closing_the_iterator_withdraws_its_tasks(cluster, executor):
    with iter(
        Dataset.from_tensors(0.05).repeat().map(time.sleep, 8, executor=executor)
    ) as iterator:
        next(iterator)
        assert cluster.scheduler.tasks
    eventually(lambda: not cluster.scheduler.tasks)


def test_closing_the_client_is_an_error_and_no_hang(cluster):
    with distributed.Client(cluster) as client:
        dataset = (
            Dataset.from_tensors(0.3).repeat(50).map(time.sleep, executor=client.get_executor())
        )
        iterator = iter(dataset)
        next(iterator)
    outcomes = Background(pulls, iterator).result()
    assert outcomes.pop() is BrokenExecutor and set(outcomes) <= {None}


def test_work_of_a_worker_that_dies_once_is_done_again(executor, tmp_path):
    def die_once(x, marker=tmp_path / "died"):
        if x == 5 and not marker.exists():
            marker.touch()
            os._exit(1)
        return x

    assert list(Dataset.range(40).map(die_once, executor=executor)) == list(range(40))


def test_element_that_kills_every_worker_is_an_error(executor):
    dataset = Dataset.range(1, 2).map(os._exit, executor=executor)
    assert pulls(dataset) == [distributed.KilledWorker]


def test_definitions_from_main_travel_and_stopping_early_is_quiet():
    output = run_script(f"""
        import dataclasses, distributed
        from cachecore.data import Dataset

        if __name__ == "__main__":
            # As in a notebook, the workers can't import these.
            @dataclasses.dataclass
            class Box:
                value: int

            def bump(box):
                return Box(box.value + 1)

            with distributed.LocalCluster(**{CLUSTER}) as cluster:
                with distributed.Client(cluster) as client:
                    executor = client.get_executor()
                    dataset = Dataset.range(2**62).map(Box).map(bump, executor=executor)
                    for count in range(1, 30, 7):
                        with iter(dataset) as iterator:
                            assert [next(iterator) for _ in range(count)][-1] == Box(count)
                        assert list(dataset.take(count))[-1] == Box(count)
                    left_open = iter(dataset)
                    print(next(left_open))
    """)
    assert output == "Box(value=1)\n"
