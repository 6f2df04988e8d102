"""Ctrl-C may come wherever Python code runs, and loses no element there."""

import inspect
import itertools
import json
import operator
import signal
import sys

import numpy as np
import pytest
from marks import needs_signals
from support import Background, run_script

import cachecore
from cachecore.data import Dataset
from cachecore.data._parallel.threads import ThreadGroup

PACKAGES = (cachecore.__path__[0], np.__path__[0])
LISTS = [[1, 2], [3, 4], [1, 2]]
MASKED = [np.ma.masked_less([n, n + 1], 1) for n in range(3)]
TENSORS = Dataset.from_iterable(MASKED)
UNIQUE = Dataset.from_iterable("aba").unique()
INNER = Dataset.range(2).shuffle(2, 1, False).unique()
BUILT = [UNIQUE] * 3
WINDOWS = dict(enumerate(BUILT))

PIPELINES = {
    "unbatch": lambda: Dataset.from_iterable(LISTS).unbatch(),
    "rows": lambda: Dataset.from_tensor_slices(np.ma.stack(MASKED)).shuffle(3, 1, False),
    "batch": lambda: TENSORS.batch(2),
    "padded_batch": lambda: Dataset.from_iterable(LISTS).padded_batch(2),
    "declared": lambda: Dataset.from_generator(iter, np.int8, args=[LISTS]),
    "unique": lambda: Dataset.from_iterable(LISTS).unique(),
    "filter": lambda: Dataset.from_iterable([[True], [False], [True]]).filter(list),
    "take_while": lambda: Dataset.range(1, 4).take_while(bool),
    "zip": lambda: Dataset.zip(Dataset.range(9), UNIQUE),
    "repeat": lambda: UNIQUE.repeat(2),
    "repeated shuffle": lambda: Dataset.range(4).shuffle(4, 1).unique().take(2).repeat(3),
    "concatenated shuffle": lambda: UNIQUE.concatenate(Dataset.range(4).shuffle(4, 1).unique()),
    "concatenate": lambda: UNIQUE.concatenate(UNIQUE),
    "flat_map": lambda: Dataset.range(3).flat_map(BUILT.__getitem__),
    "interleave": lambda: Dataset.range(3).interleave([INNER].__mul__(3).__getitem__, 2, 1, 2),
    "random_map": lambda: Dataset.range(3).random_map("{}".format, 1),
    "map_and_batch": lambda: Dataset.range(3).map_and_batch(MASKED.__getitem__, 2),
    "group_by_window": lambda: Dataset.range(3).group_by_window(np.int64, WINDOWS.get, 1),
    "cache": lambda: TENSORS.cache(),
    "window": lambda: Dataset.zip({"x": TENSORS}).window(2, 1).flat_map(operator.itemgetter("x")),
    "rebatch": lambda: Dataset.from_iterable(LISTS).rebatch(3),
    "pack": lambda: Dataset.from_iterable(LISTS).pack(3),
    "pack whole": lambda: Dataset.from_iterable([*LISTS, [], [5]]).pack(3, split=False),
    "collate_fn": lambda: TENSORS.batch(2, collate_fn=list),
    "even shard": lambda: TENSORS.repeat(2).shard(2, 0, drop_remainder=True),
    "choose": lambda: Dataset.choose_from_datasets([UNIQUE] * 2, Dataset.range(2).repeat(3)),
    "sample": lambda: Dataset.sample_from_datasets([UNIQUE] * 2, Dataset.from_iterable(LISTS), 1),
    "resample": lambda: Dataset.range(3).repeat(2).rejection_resample(abs, [1, 2, 3], seed=1),
    "threads": lambda: Dataset.range(9).map(abs, -1).prefetch(2),
}


def interrupted_at(call, dataset, resumes):
    """The elements if our `call`-th Python function is interrupted, or None if there is none."""
    calls, found, iterator = 0, [], iter(dataset())

    def trace(frame, event, argument):
        nonlocal calls
        code = frame.f_code
        if not code.co_filename.startswith(PACKAGES) or code.co_flags & inspect.CO_GENERATOR:
            return  # Closing a generator counts as a call, from which nothing can be raised.
        calls += 1
        if calls == call:
            raise KeyboardInterrupt

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        found.extend(iterator)
    except KeyboardInterrupt:
        sys.settrace(before)
        if resumes:
            state, iterator = iterator.state_dict(), iter(dataset())
            iterator.load_state_dict(state)
        return found + list(iterator)
    finally:
        sys.settrace(before)
    return None


@pytest.mark.parametrize("resumes", [False, True], ids=["goes on", "resumes"])
@pytest.mark.parametrize("dataset", PIPELINES.values(), ids=PIPELINES)
def test_interrupt_at_any_of_our_calls_loses_nothing(dataset, resumes):
    expected, call = repr(list(dataset())), 1
    while (found := interrupted_at(call, dataset, resumes)) is not None:
        assert repr(found) == expected, call
        call += 1
    assert call > 1


CALLERS = {
    "map": lambda ds, f: ds.map(f),
    "random_map": lambda ds, f: ds.random_map(lambda x, rng: f(x) + rng.integers(9), 1),
    "filter": lambda ds, f: ds.filter(lambda x: f(x) != 1),
    "scan": lambda ds, f: ds.scan(0, lambda total, x: (total + f(x), total)),
    "flat_map": lambda ds, f: ds.flat_map(lambda x: Dataset.range(f(x))),
    "map_and_batch": lambda ds, f: ds.map_and_batch(lambda x: np.full(1, f(x)), 3),
    "collate_fn": lambda ds, f: ds.batch(2, collate_fn=lambda rows: f(sum(rows))),
    "take_while": lambda ds, f: ds.take_while(lambda x: f(x) < 4),
    "key_func": lambda ds, f: ds.group_by_window(lambda x: f(x) % 2, lambda _, w: w, 2),
    "reduce_func": lambda ds, f: ds.group_by_window(
        lambda x: x % 2, lambda key, w: w.batch(f(key) + 1), 2
    ),
    "sequence": lambda _, f: Dataset.from_sequence(
        type("Items", (), {"__len__": lambda _: 5, "__getitem__": staticmethod(f)})()
    ),
}


class Preempted(BaseException):
    pass


@pytest.mark.parametrize("error", [KeyboardInterrupt, SystemExit, Preempted])
@pytest.mark.parametrize("resumes", [False, True], ids=["goes on", "resumes"])
@pytest.mark.parametrize("stage", CALLERS.values(), ids=CALLERS)
def test_interrupt_inside_a_function_loses_nothing(stage, resumes, error):
    def pipeline(interrupted_call):
        def function(x):
            calls.append(x)
            if len(calls) == interrupted_call:
                raise error
            return x

        calls.clear()
        return stage(Dataset.range(5), function)

    calls = []
    expected = repr(list(pipeline(None)))
    for call in range(1, len(calls) + 1):
        iterator, found = iter(pipeline(call)), []
        with pytest.raises(error):
            found.extend(iterator)
        if resumes:
            state, iterator = json.loads(json.dumps(iterator.state_dict())), iter(pipeline(None))
            iterator.load_state_dict(state)
        assert repr(found + list(iterator)) == expected


@needs_signals
@pytest.mark.parametrize("resumes", [False, True], ids=["goes on", "resumes"])
@pytest.mark.parametrize("stage", CALLERS.values(), ids=CALLERS)
def test_exception_of_a_signal_handler_loses_nothing(stage, resumes):
    def function(x):
        if signals and signals.pop():
            signal.raise_signal(signal.SIGUSR1)
        return x

    def handler(*_):
        raise TimeoutError

    def pipeline():
        return stage(Dataset.range(5), function).ignore_errors()

    signals, found = [], []
    expected, iterator = repr(list(pipeline())), iter(pipeline())
    signals, before = [True, False], signal.signal(signal.SIGUSR1, handler)
    try:
        with pytest.raises(TimeoutError):
            found.extend(iterator)
    finally:
        signal.signal(signal.SIGUSR1, before)
    if resumes:
        state, iterator = iterator.state_dict(), iter(pipeline())
        iterator.load_state_dict(state)
    assert repr(found + list(iterator)) == expected


@needs_signals
def test_alarm_that_limits_a_call_fails_its_element():
    output = run_script("""
        import signal
        from cachecore.data import Dataset

        def give_up(number, frame):
            raise TimeoutError

        signal.signal(signal.SIGALRM, give_up)
        slow = Dataset.range(3).map(lambda x: x == 1 and signal.raise_signal(signal.SIGALRM) or x)
        print(list(slow.ignore_errors()))
    """)
    assert output == "[0, 2]\n"


def test_interrupt_while_held_elements_are_given_again_loses_nothing():
    def pipeline():
        return Dataset.range(3).map(abs).shuffle(3, 1).repeat(4).map(abs, 2)

    def resumed():
        iterator = iter(Dataset.range(3).map(abs).shuffle(3, 1).repeat(4).map(abs))
        iterator.load_state_dict(state)
        return iterator

    for done in range(1, 8):
        with iter(pipeline()) as iterator:
            list(itertools.islice(iterator, done))
            state, expected, call = iterator.state_dict(), list(iterator), 1
        while (found := interrupted_at(call, resumed, False)) is not None:
            assert found == expected
            call += 1


def test_state_is_taken_after_an_interrupt_kept_a_resumed_interleave_from_starting(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    dataset = Dataset.range(2).interleave(lambda _: Dataset.range(4).batch(4).unbatch(), 2, 1, 2)
    with iter(dataset) as iterator:
        next(iterator)
        iterator.load_state_dict(iterator.state_dict())
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(ThreadGroup, "spawn", interrupt)
            next(iterator)
        iterator.load_state_dict(Background(iterator.state_dict).result())
        assert list(iterator) == [0, 1, 1, 2, 2, 3, 3]


@needs_signals
def test_timer_that_interrupts_the_start_of_threads_loses_nothing():
    output = run_script("""
        import random, signal, sys
        from cachecore.data import Dataset

        # Python drops an interrupt that lands in a finalizer, as of a thread, and would report it.
        sys.unraisablehook = lambda it: it.exc_type is KeyboardInterrupt or print(it)

        def interrupt(number, frame):
            if is_reading:
                raise KeyboardInterrupt

        signal.signal(signal.SIGALRM, interrupt)
        choose, interrupts, is_reading = random.Random(0), 0, False
        for _ in range(300):
            iterator, found = iter(Dataset.range(3).map(abs, 2)), []
            try:
                is_reading = True
                signal.setitimer(signal.ITIMER_REAL, choose.uniform(1e-6, 3e-4))
                found.extend(iterator)
                is_reading = False
            except KeyboardInterrupt:
                is_reading, interrupts = False, interrupts + 1
            signal.setitimer(signal.ITIMER_REAL, 0)
            assert found + list(iterator) == [0, 1, 2]
            iterator.close()
        print(interrupts > 0)
    """)
    assert output.split() == ["True"]


@needs_signals
def test_timer_that_interrupts_readers_in_python_loses_nothing(tmp_path):
    script = """
        import itertools, random, signal, sys
        from cachecore.data import Dataset

        def interrupt(number, frame):
            if is_reading:
                raise KeyboardInterrupt

        signal.signal(signal.SIGALRM, interrupt)
        choose, numbers, files = random.Random(0), Dataset.range(3000), itertools.count()
        two, weights = [numbers, numbers.skip(99)], Dataset.from_tensors([1, 2]).repeat()
        list(numbers.cache(f"{sys.argv[1]}/whole"))
        for make in [
            lambda: numbers.window(2, 3),
            lambda: numbers.batch(3).rebatch(2),
            lambda: numbers.cache().shard(3, 1, drop_remainder=True),
            lambda: Dataset.choose_from_datasets(two, Dataset.range(2).repeat()),
            lambda: Dataset.sample_from_datasets(two, [1, 2], 1),
            lambda: Dataset.sample_from_datasets(two, weights, 1).take(900),
            lambda: Dataset.range(3).repeat(900).rejection_resample(abs, [1, 2, 3], seed=1),
            lambda: Dataset.counter(0, 2, "int32").take(3000),
            lambda: Dataset.random(1).take(3000),
            lambda: numbers.cache(f"{sys.argv[1]}/whole"),
            lambda: numbers.cache(f"{sys.argv[1]}/{next(files)}"),
        ]:
            iterator, found = iter(make()), []
            found.append(next(iterator))
            while True:
                try:
                    is_reading = True
                    signal.setitimer(signal.ITIMER_REAL, choose.uniform(1e-5, 2e-4))
                    found.extend(iterator)
                    is_reading = False
                    break
                except KeyboardInterrupt:
                    is_reading = False
            plain = [[list(x) if isinstance(x, Dataset) else str(x) for x in each]
                     for each in (found, make())]
            print(plain[0] == plain[1])
        signal.setitimer(signal.ITIMER_REAL, 0)
    """
    assert run_script(script, tmp_path, quiet=False).split() == ["True"] * 11


def test_pipelines_that_read_pipelines_get_the_depth_error():
    output = run_script("""
        from cachecore.data import Dataset
        from cachecore.errors import InvalidArgumentError

        for wrap in (
            Dataset.from_iterable,
            lambda ds: Dataset.from_iterable(iter(ds)),
            lambda ds: Dataset.from_generator(ds.as_numpy_iterator),
            lambda ds: Dataset.range(1).map(lambda _: next(iter(ds))),
        ):
            try:
                dataset = Dataset.range(1)
                for _ in range(100):
                    for _ in range(900):
                        dataset = dataset.take(1)
                    dataset = wrap(dataset)
                next(iter(dataset))
            except InvalidArgumentError as error:
                print("1000 stages deep" in error.message)
    """)
    assert output.split() == ["True"] * 4
