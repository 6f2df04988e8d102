"""`Memory`, as joblib's users call it, and under joblib's own tests."""

import asyncio
import copy
import datetime
import inspect
import os
import pickle

import numpy as np
import pytest
from store.store_support import entry_files

from cachecore import Memory
from cachecore._libraries.own_code import is_own_package
from cachecore.errors import InvalidArgumentError

# Those of its tests that are about behaviour, and not about its files, messages or classes.
JOBLIBS = [
    "test_no_memory",
    "test_clear_memory_with_none_location",
    "test_memory_numpy",
    "test_memory_file_modification",
    "test_cached_function_race_condition_when_persisting_output",
    "test_cached_function_race_condition_when_persisting_output_2",
    "test_memory_kwarg",
    "test_memory_lambda",
    "test_memory_eval",
    "test_argument_change",
    "test_memory_exception",
    "test_memory_ignore",
    "test_memory_ignore_decorated",
    "test_memory_args_as_kwargs",
    "test_check_call_in_cache",
    "test_memory_func_with_signature",
    "test_memory_partial",
]


@pytest.mark.parametrize("name", JOBLIBS)
def test_joblibs_own(name, request, monkeypatch, pytestconfig):
    pytestconfig.addinivalue_line("markers", "thread_unsafe: one of joblib's")
    tests = pytest.importorskip("joblib.test.test_memory")
    monkeypatch.setattr(tests, "Memory", Memory)
    test = getattr(tests, name)
    given = {"mmap_mode": "r", "consider_cache_valid": True}
    test(
        *[given.get(it) or request.getfixturevalue(it) for it in inspect.signature(test).parameters]
    )


def test_one_name_to_ignore_is_not_taken_for_its_letters(tmp_path):
    n = 2

    @Memory(tmp_path).cache(ignore="note")
    def scaled(x, note=None):
        return n * x

    assert scaled(1, note="first") == 2
    assert scaled.check_call_in_cache(1, note="second")
    n = 3
    assert scaled(1, note="first") == 3


def test_results_are_writable_and_a_call_may_change_its_arguments(tmp_path):
    runs = []

    @Memory(tmp_path).cache(ignore=["log"])
    def noisy(numbers, generator, log=None):
        runs.append(numbers.append(1))
        return {"array": generator.random(200_000)}

    first = noisy([], np.random.default_rng(0))["array"].copy()
    for _ in range(2):
        array = noisy([], np.random.default_rng(0), log=object())["array"]
        assert (array == first).all() and len(runs) == 1
        array[:] = 0


def test_it_follows_helpers_and_files_as_memoize_does(project):
    source = """
        def g(): return int(open("k").read()) * @@
        f = cachecore.Memory(STORE).cache(lambda: g())
    """
    for text, factor in "11", "21", "23":
        (project.folder / "k").write_text(text)
        assert project.start(source.replace("@@", factor)).f() == int(text) * int(factor)


def test_call_clear_validation_and_mapping(tmp_path):
    numbers, memory, verdicts = iter(range(9)), Memory(tmp_path), [True, False, False]
    f = memory.cache(lambda: next(numbers), cache_validation_callback=lambda it: verdicts.pop(0))
    assert [f(), f(), f(), f.call()[0]] == [0, 0, 1, 2]
    f.clear()
    assert not f.check_call_in_cache() and "never seen" in f.explain()
    mapped = memory.cache(np.zeros, mmap_mode="r")
    mapped(200_000)
    assert not mapped(200_000).flags.writeable
    with pytest.raises(InvalidArgumentError, match="mmap_mode"):
        Memory(tmp_path, mmap_mode="r+")


def test_an_async_function_and_a_method(tmp_path):
    runs, memory = [], Memory(tmp_path)

    class Scaler:
        @memory.cache
        async def scale(self, x):
            runs.append(x)
            return 2 * x

    assert [asyncio.run(Scaler().scale(1)) for _ in range(2)] == [2, 2] and runs == [1]


@pytest.mark.parametrize(
    "limit",
    [{"items_limit": 2}, {"bytes_limit": "8K"}, {"age_limit": datetime.timedelta(hours=2.5)}],
)
def test_reduce_size_keeps_what_was_used_last(tmp_path, limit):
    f, seen = Memory(tmp_path).cache(abs), set()
    for hours in 1, 2, 3, 4:
        f(hours)
        [path] = set(entry_files(tmp_path)) - seen
        seen.add(path)
        os.utime(path, (0, path.stat().st_mtime - 3600 * hours))
    Memory(tmp_path).reduce_size(**limit)
    assert [f.check_call_in_cache(it) for it in (1, 2, 3, 4)] == [True, True, False, False]


def test_it_and_its_functions_pickle(tmp_path):
    memory = pickle.loads(pickle.dumps(copy.deepcopy(Memory(tmp_path))))
    memory.cache(abs)(-1)
    assert pickle.loads(pickle.dumps(memory.cache(abs))).check_call_in_cache(-1)


def test_a_pipeline_of_scikit_learn_fits_its_transformer_once_for_each_fold(project):
    pytest.importorskip("sklearn")
    source = """
        from sklearn import base, datasets, linear_model, model_selection, pipeline
        class Center(base.TransformerMixin, base.BaseEstimator):
            def fit(self, x, y=None):
                runs.append(1)
                self.mean_ = x.mean(0)
                return self
            def transform(self, x): return x - self.mean_ + @@
        def search(memory):
            steps = pipeline.make_pipeline(Center(), linear_model.Ridge(), memory=memory)
            grid = model_selection.GridSearchCV(steps, {"ridge__alpha": [0.1, 1, 10]}, cv=2)
            return grid.fit(*datasets.load_diabetes(return_X_y=True)).cv_results_["mean_test_score"]
    """
    for shift, runs in ("0", 3), ("0", 0), ("1", 3):
        module = project.start(source.replace("@@", shift))
        scores = module.search(Memory(project.store))
        assert project.take_runs() == runs and (scores == module.search(None)).all()
        project.take_runs()
    assert not is_own_package("sklearn")
