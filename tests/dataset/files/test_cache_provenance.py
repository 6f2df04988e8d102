"""A cache file serves only the pipeline that made it. `save` and `load` make no such check."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from store.store_support import Project
from support import FIXTURES

from cachecore.data import Dataset
from cachecore.errors import (
    DataLossError,
    FailedPreconditionError,
    InvalidArgumentError,
    NotFoundError,
)


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Project(tmp_path, "")


def cache_files():
    return sorted(path.name for path in Path().glob("*.cachecore"))


HEAD = "from cachecore import data\nfrom cachecore.data import Dataset\n"
READ = "lambda x: int(open('fo' + 'lder/n'.replace('/', os.sep)).read())"
# Each gives [@@]. The file folder/n has that number too.
PIPELINES = {
    "argument": "Dataset.range(@@, @@ + 1)",
    "stage": "Dataset.range(9).skip(@@).take(1)",
    "array": "Dataset.from_tensor_slices(np.array([@@]))",
    "list": "Dataset.from_iterable([@@])",
    "function": "Dataset.range(1).map(lambda x: @@)",
    "global": "Dataset.range(1).map(lambda x: K, 2)",
    "generator": "Dataset.from_generator(lambda: iter([K]))",
    "inner pipeline": "Dataset.range(1).flat_map(lambda x: Dataset.from_iterable([K]))",
    "on an executor": "Dataset.range(1).map(lambda x: K, 2, executor=pool)",
    "source file": "data.TextLineDataset('folder/n').map(int)",
    "listed file": "Dataset.list_files('folder/*').map(lambda path: int(open(path).read()))",
    "opened file": f"Dataset.range(1).map({READ})",
    "opened on a thread": f"Dataset.range(1).map({READ}, 2).prefetch(1)",
}


@pytest.mark.parametrize("pipeline", PIPELINES.values(), ids=PIPELINES)
def test_a_file_is_served_to_the_same_pipeline_and_superseded_by_another(project, pipeline):
    os.mkdir("folder")
    source = f"{HEAD}K = @@\nds = {pipeline}.map(lambda x: runs.append(x) or x).cache('c')"
    with ThreadPoolExecutor(1) as pool:
        for number, runs in (1, 1), (1, 0), (2, 1), (2, 0):
            Path("folder/n").write_text(str(number))
            ds = project.start(source.replace("@@", str(number)), pool=pool).ds
            assert list(ds) == list(ds) == [number] and project.take_runs() == runs
    assert cache_files() == ["c.all.cachecore"]


def test_a_change_between_two_passes_counts(project):
    module = project.start(f"{HEAD}K = 1\nds = Dataset.range(1).map(lambda x: K).cache('c')")
    assert list(module.ds) == [1]
    module.K = 2
    assert list(module.ds) == [2]


def test_a_change_in_the_middle_of_a_pass_leaves_no_file_to_be_served(project):
    source = f"{HEAD}K = 1\nds = Dataset.range(9).map(lambda x: K).cache('c')"
    module = project.start(source)
    for _ in module.ds:
        module.K = 2
    assert list(project.start(source).ds) == [1] * 9


def test_what_is_drawn_in_the_first_pass_is_replayed_in_later_ones_and_later_runs(project):
    source = """
        from cachecore.data import Dataset
        rng = np.random.default_rng(0)
        ds = Dataset.range(9).shuffle(9)
        ds = ds.map(lambda x: (ran(), x + rng.random())[1], int(sys.argv[1])).cache("c")
        print(list(ds) == list(ds) and list(ds))
    """
    assert project.run(source, 1) == project.run(source, 2) != "False"
    assert project.runs_in_processes == 9


def test_ranks_that_share_a_name_each_have_a_file(project):
    def rank(index, count=4):
        return list(Dataset.range(count).shard(2, index).cache("c"))

    assert [rank(0), rank(1), rank(0), rank(1, 6)] == [[0, 2], [1, 3], [0, 2], [1, 3, 5]]
    assert cache_files() == ["c.0of2.cachecore", "c.1of2.cachecore"]


def test_a_version_stands_for_the_functions_but_not_for_the_stages(project):
    def elements(count, function, version):
        return list(Dataset.range(count).map(function).cache("c", version=version))

    assert elements(1, lambda x: "old", "a") == elements(1, lambda x: "new", "a") == ["old"]
    assert elements(2, lambda x: "new", "a") == ["new"] * 2
    assert elements(2, lambda x: "last", "b") == ["last"] * 2
    with pytest.raises(InvalidArgumentError, match="filename"):
        Dataset.range(1).cache(version="a")


def test_a_source_that_cant_be_compared_is_replayed_to_its_own_dataset_alone(project, caplog):
    for numbers in [1], [2]:
        ds = Dataset.from_iterable(iter(numbers)).cache("c")
        assert list(ds) == list(ds) == numbers
    assert "version=" in caplog.text


def test_a_file_of_version_1_is_left_alone_and_load_opens_it(project):
    [old] = (FIXTURES / "caches").glob("*1.cachecore")
    shutil.copy(old, "c.cachecore")
    assert list(Dataset.range(2).cache("c")) == [0, 1]
    assert Path("c.cachecore").read_bytes() == old.read_bytes()
    assert repr(list(Dataset.load("c"))) == repr(list(Dataset.load(old))) != "[]"
    assert list(Dataset.load("c.all")) == [0, 1]


def test_save_replaces_a_file_only_with_a_whole_one(project):
    Dataset.range(3).save("numbers")
    Dataset.load("numbers").map(lambda x: 2 * x).save("numbers")
    with pytest.raises(ZeroDivisionError):
        Dataset.range(-1, 2).map(lambda x: 1 // int(x)).save("numbers")
    assert list(Dataset.load("numbers")) == [0, 2, 4] and os.listdir() == ["numbers"]


def test_a_state_of_load_refuses_another_file(project):
    Dataset.range(5).save("numbers")
    first, second, third = (iter(Dataset.load("numbers")) for _ in range(3))
    next(first)
    second.load_state_dict(first.state_dict())
    assert list(second) == [1, 2, 3, 4]
    Dataset.range(1, 9).save("numbers")
    third.load_state_dict(first.state_dict())
    with pytest.raises(FailedPreconditionError):
        next(third)


def test_what_cant_be_saved_or_loaded_is_refused(project):
    Path("text").write_text("no cache file, though it is long enough for one")
    with pytest.raises(InvalidArgumentError, match="endless"):
        Dataset.from_tensors(np.zeros(1)).repeat().save("a")
    with pytest.raises(NotFoundError):
        Dataset.load("missing")
    with pytest.raises(DataLossError):
        Dataset.load("text")
