"""Readers written in Python end, stop and let go as the compiled ones do."""

import itertools
import pickle
import threading

import pytest
from dataset.pipeline_support import FailAt, pipeline_threads, pulls
from marks import needs_signals
from support import PATIENCE, Background, collector_off, eventually, run_script

import cachecore
from cachecore.data import Dataset
from cachecore.data._iterators import PythonReader
from cachecore.data._stages.stage import PythonStage
from cachecore.errors import FailedPreconditionError

ENDLESS = Dataset.range(2**62)


class Alternate(PythonStage):
    def __init__(self, *datasets):
        self.define(tuple(dataset._stage for dataset in datasets), None)

    class Reader(PythonReader):
        def __init__(self, stage):
            self.positions = itertools.cycle(range(len(stage.inputs)))

        def read(self):
            return self.read_input(next(self.positions))


class Spin(PythonStage):
    def __init__(self, entered, readers):
        self.define((), None, entered=entered, readers=readers)

    class Reader(PythonReader):
        def __init__(self, stage):
            self.entered = stage.entered
            stage.readers.append(self)

        def read(self):
            self.entered.set()
            while True:
                self.check_interrupts()


def test_reader_may_have_several_inputs_and_no_pickle():
    dataset = Dataset._from_stage(Alternate(ENDLESS, Dataset.range(7, 9)))
    assert pulls(dataset) == [0, 7, 1, 8, 2]
    with pytest.raises(TypeError, match="Alternate cannot be pickled"):
        pickle.dumps(dataset)


def test_close_stops_a_loop_that_reads_no_input():
    entered, readers = threading.Event(), []
    iterator = iter(Dataset._from_stage(Spin(entered, readers)))
    consumer = Background(next, iterator)
    assert entered.wait(PATIENCE)
    iterator.close()
    with pytest.raises(FailedPreconditionError, match="closed"):
        consumer.result()
    with pytest.raises(FailedPreconditionError, match="only inside"):
        readers[0].read_input()


def test_close_stops_unique_over_endless_duplicates():
    with iter(Dataset.range(1).repeat().unique().prefetch(2)) as iterator:
        assert next(iterator) == 0
    assert not pipeline_threads()


def test_close_cancels_the_step_of_a_predicate():
    entered = threading.Event()

    def until_cancelled(x):
        cancelled = threading.Event()
        cachecore.current_step().cancellation_manager.register_callback(cancelled.set)
        entered.set()
        assert cancelled.wait(PATIENCE)
        return True

    iterator = iter(ENDLESS.take_while(until_cancelled))
    consumer = Background(next, iterator)
    assert entered.wait(PATIENCE)
    iterator.close()
    with pytest.raises(FailedPreconditionError, match="closed"):
        consumer.result()


def test_ending_early_stops_the_threads_of_the_input():
    iterator = iter(ENDLESS.prefetch(2).take_while(lambda x: x < 2).concatenate(ENDLESS))
    assert list(itertools.islice(iterator, 3)) == [0, 1, 0]
    eventually(lambda: not pipeline_threads())


def test_kept_exception_does_not_keep_a_dropped_iterators_threads():
    with collector_off():
        iterator = iter(ENDLESS.map(FailAt(0), 2).unique())
        with pytest.raises(KeyError) as caught:
            next(iterator)
        del iterator
        eventually(lambda: not pipeline_threads())
    assert "read" in [entry.name for entry in caught.traceback]


@needs_signals
def test_ctrl_c_interrupts_endless_duplicates_and_a_wait_which_loses_nothing():
    output = run_script("""
        import signal, threading
        from cachecore.data import Dataset

        signal.signal(signal.SIGALRM, signal.default_int_handler)
        release = threading.Event()
        endless = iter(Dataset.range(1).repeat().unique())
        source = Dataset.from_iterable([1, 2, 1, 3, 9, 4])
        slow = source.map(lambda x: (x == 1 or release.wait()) and x, 2)
        waiting = iter(slow.unique().take_while(lambda x: x < 9))
        for iterator in (endless, waiting):
            print(next(iterator))
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.2)
                next(iterator)
            except KeyboardInterrupt:
                print("interrupted")
        release.set()
        print(*waiting)
    """)
    assert output.splitlines() == ["0", "interrupted", "1", "interrupted", "2 3"]
