"""What every stage keeps, and what it takes to define one."""

import pickle
from concurrent.futures import Executor

import pytest
from dataset.pipeline_support import pipeline_threads

from cachecore.data import Dataset, Options
from cachecore.data._stages.stage import Stage

DS = Dataset.range(3)
CALLS = [
    ("range", 3),
    ("from_tensors", 1),
    ("from_tensor_slices", [1]),
    ("from_generator", list),
    ("from_iterable", [1]),
    ("zip", DS, DS),
    ("map", abs),
    ("map", abs, 2),
    ("map_and_batch", abs, 2),
    ("filter", bool),
    ("take_while", bool),
    ("flat_map", Dataset.range),
    ("interleave", Dataset.range, 1),
    ("interleave", Dataset.range, 1, 1, 2),
    ("group_by_window", abs, max, 1),
    ("scan", 0, divmod),
    ("batch", 2),
    ("padded_batch", 2),
    ("unbatch",),
    ("shuffle", 2),
    ("repeat",),
    ("take", -1),
    ("skip", -1),
    ("shard", 1, 0),
    ("unique",),
    ("enumerate",),
    ("concatenate", DS),
    ("prefetch", 0),
    ("cache",),
    ("cache", "never opened"),
    ("counter",),
    ("random",),
    ("window", 2),
    ("rebatch", 2),
    ("bucket_by_sequence_length", abs, [], [1]),
    ("rejection_resample", abs, [1]),
    ("with_options", Options()),
    ("ignore_errors",),
]


@pytest.mark.parametrize("name", [None, "mine"])
@pytest.mark.parametrize("call", CALLS, ids=lambda call: call[0])
def test_stage_keeps_its_operation_and_name_also_through_a_pickle(call, name):
    dataset = getattr(DS, call[0])(*call[1:], name=name)
    for each in (dataset, pickle.loads(pickle.dumps(dataset))):
        assert (each._stage.operation, each._stage.name) == (call[0], name)


def test_variants_keep_their_operation_too():
    typed = Dataset.range(3, output_type=float, name="typed")._stage
    remote = DS.map(abs, executor=Executor(), name="remote")._stage
    assert [(s.operation, s.name) for s in (typed, remote)] == [
        ("range", "typed"),
        ("map", "remote"),
    ]


def test_stages_that_have_nothing_to_do_do_nothing():
    before = set(pipeline_threads())
    iterator = iter(DS.prefetch(0))
    assert next(iterator) == 0
    assert set(pipeline_threads()) <= before
    assert list(DS.map(pytest.fail).skip(-1)) == []
    assert [len(DS.skip(-1)), len(DS.take(-1)), DS.repeat().take(-1).cardinality()] == [0, 3, -1]


def test_stage_is_immutable():
    stage = DS.take(1)._stage
    for attribute in ("count", "name", "inputs", "cardinality", "other"):
        with pytest.raises(AttributeError, match="immutable"):
            setattr(stage, attribute, 2)
    with pytest.raises(AttributeError, match="immutable"):
        del stage.count
    with pytest.raises(TypeError, match="immutable"):
        stage.__init__(DS._stage, 2, None)
    assert stage.count == 1


def test_tag_cannot_be_taken_twice():
    with pytest.raises(TypeError, match="'take' belongs to Take"):

        class Second(Stage, tag="take"):
            pass
