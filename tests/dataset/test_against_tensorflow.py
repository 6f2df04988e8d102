"""Runs the same seeded random pipelines here and in a live tf.data."""

import collections
import random

import numpy as np
import pytest
from dataset.porting import names, programs

from cachecore.data import Dataset

tf = pytest.importorskip("tensorflow")

Pair = collections.namedtuple("Pair", "left right")


class Ours:
    Dataset = Dataset
    arange = staticmethod(np.arange)
    total = staticmethod(np.sum)
    int64 = staticmethod(np.int64)

    @staticmethod
    def fail_on_multiples(x, modulus):
        if x % modulus == 0:
            raise ValueError(x)
        return x


class Theirs:
    Dataset = tf.data.Dataset
    arange = staticmethod(tf.range)
    total = staticmethod(tf.reduce_sum)

    @staticmethod
    def int64(value):
        return tf.constant(value, tf.int64)

    @staticmethod
    def fail_on_multiples(x, modulus):
        with tf.control_dependencies([tf.debugging.Assert(x % modulus != 0, [x])]):
            return tf.identity(x)


def source(api, rng):
    values = np.array([rng.randrange(-20, 60) for _ in range(rng.randrange(25))], np.int64)
    bounds = rng.randrange(-5, 5), rng.randrange(-20, 40), rng.choice([1, 1, 2, 3, -1, -2])
    return rng.choice(
        [
            lambda: api.Dataset.range(*bounds),
            lambda: api.Dataset.range(len(values)),
            lambda: api.Dataset.from_tensor_slices(values),
            lambda: api.Dataset.from_tensors(values).unbatch(),
            lambda: api.Dataset.from_generator(
                lambda: iter(values), output_signature=tf.TensorSpec((), tf.int64)
            ),
        ]
    )()


def middle(api, rng, dataset):
    """One more stage, or a few, from integers to integers."""
    a, b, c = rng.randint(1, 4), rng.randint(1, 3), rng.randint(2, 9)
    flag, calls = rng.random() < 0.5, rng.choice([None, 1, a])

    def inner(x):
        return api.Dataset.range(x, x + x % c)

    def fold(key, window):
        return window.batch(c).map(lambda xs: api.total(xs) * 10 + key)

    return rng.choice(
        [
            lambda: dataset.map(lambda x: x * a - c, calls),
            lambda: dataset.filter(lambda x: x % c != b),
            lambda: dataset.take_while(lambda x: x % (c + 9) != b),
            lambda: dataset.map(lambda x: x % (c * a)).unique(),
            lambda: dataset.flat_map(inner),
            lambda: dataset.interleave(inner, a, b, calls),
            lambda: dataset.group_by_window(lambda x: x % a - 1, fold, b),
            lambda: dataset.group_by_window(lambda x: x % a, lambda k, w: w, None, lambda k: k + b),
            lambda: dataset.scan(api.int64(c), lambda s, x: ((s + x) % 97, s - x)),
            lambda: dataset.batch(a, flag).unbatch(),
            lambda: dataset.batch(a, flag).map(lambda xs: api.total(xs)),
            lambda: dataset.repeat(b - 1 + flag),
            lambda: dataset.take(c + 9).concatenate(api.Dataset.range(1)).repeat().take(a * c),
            lambda: dataset.take(a * c if flag else -1),
            lambda: dataset.skip(b),
            lambda: dataset.shard(a, c % a),
            lambda: dataset.enumerate(c).map(lambda i, x: i * 3 + x),
            lambda: dataset.concatenate(source(api, rng)),
            lambda: api.Dataset.zip(dataset, source(api, rng)).map(lambda x, y: x - y),
            lambda: dataset.prefetch(b if flag else -1),
            lambda: dataset.cache(),
            lambda: dataset.window(a, b, c % 3 + 1, flag).flat_map(lambda w: w),
            lambda: dataset.batch(a).rebatch(c, flag).map(lambda xs: api.total(xs)),
            lambda: api.Dataset.choose_from_datasets(
                [dataset, source(api, rng)], api.Dataset.range(30).map(lambda x: x // a % 2), flag
            ).filter(lambda x: x != c),
            lambda: dataset.map(lambda x: api.fail_on_multiples(x, c), calls).ignore_errors(),
        ]
    )()


def ending(api, rng, dataset):
    size, flag, seed = rng.randint(1, 5), rng.random() < 0.5, rng.randrange(-9, 2**40)
    nested = dataset.map(lambda x: {"x": x, "pair": Pair(x + 1, (x * 2, x % 2 == 0))})
    ragged = dataset.map(lambda x: (api.arange(x % 5), x))
    return rng.choice(
        [
            lambda: dataset,
            lambda: dataset.shuffle(size * 3, seed, flag),
            lambda: nested.batch(size, flag),
            lambda: nested.batch(size).batch(1).unbatch().unbatch(),
            lambda: ragged.padded_batch(size, drop_remainder=flag),
            lambda: ragged.padded_batch(size, ([6], []), api.int64(-1)),
            lambda: api.Dataset.zip({"a": dataset, "b": (nested, source(api, rng))}).batch(size),
        ]
    )()


def pipeline(api, seed):
    rng = random.Random(seed)
    dataset = source(api, rng)
    for _ in range(rng.randint(1, 4)):
        dataset = middle(api, rng, dataset)
    return ending(api, rng, dataset)


def elements(dataset):
    def describe(leaf):
        array = np.asarray(leaf)
        return f"{array.dtype} {array.shape} {array.tolist()}"

    return [tf.nest.map_structure(describe, element) for element in dataset.as_numpy_iterator()]


@pytest.mark.parametrize("seed", range(140))
def test_random_pipeline_has_the_same_length_and_elements_on_two_passes(seed):
    ours, theirs = pipeline(Ours, seed), pipeline(Theirs, seed)
    assert ours.cardinality() == int(theirs.cardinality())
    assert [elements(ours), elements(ours)] == [elements(theirs), elements(theirs)]


@pytest.mark.parametrize("reshuffle", [True, False])
@pytest.mark.parametrize("buffer_size", [1, 7, 100, -2])
def test_seeded_shuffle_before_repeat_has_the_same_order(buffer_size, reshuffle):
    ours, theirs = (
        api.Dataset.range(30).shuffle(buffer_size, 0, reshuffle).repeat(3) for api in (Ours, Theirs)
    )
    assert elements(ours) == elements(theirs)


@pytest.mark.parametrize(
    "stage",
    [
        lambda api, d: d.map(lambda x: api.fail_on_multiples(x, 4)).take_while(lambda x: x < 7),
        lambda api, d: d.take_while(lambda x: api.fail_on_multiples(x, 4) < 7),
        lambda api, d: d.map(lambda x: api.fail_on_multiples(x, 4) // 3).unique(),
    ],
)
def test_take_while_and_unique_go_on_after_an_error(stage):
    ours, theirs = (stage(api, api.Dataset.range(10)).ignore_errors() for api in (Ours, Theirs))
    assert elements(ours) == elements(theirs) != []


@pytest.mark.parametrize(
    "values", [[b"a", b"b", b"a", b"", b"a\0"], [[1, 2], [2, 1], [1, 2]], np.int32([7, 7, -1])]
)
def test_unique_agrees_on_text_and_arrays(values):
    ours, theirs = (
        [np.asarray(x, object).tolist() for x in dataset.unique().as_numpy_iterator()]
        for dataset in (api.Dataset.from_tensor_slices(values) for api in (Ours, Theirs))
    )
    assert ours == theirs


@pytest.mark.parametrize("stage", [lambda d: d.unique(), lambda d: d.take_while(lambda x: x < 1)])
@pytest.mark.parametrize("passes", [0, 1, None])
def test_take_while_and_unique_have_the_same_cardinality(stage, passes):
    ours, theirs = (stage(api.Dataset.range(2).repeat(passes)) for api in (Ours, Theirs))
    assert ours.cardinality() == int(theirs.cardinality())


def test_the_recordings_are_what_tensorflow_gives():
    assert names.describe(tf.data) == names.recorded()
    assert programs.run_tensorflow() == programs.recorded()


def test_tensorflows_dtypes_and_shapes_are_understood():
    def rows():
        yield [1, 2], "a"
        yield [3], "b"

    shapes = (tf.TensorShape([None]), tf.TensorShape(None))
    dataset = Dataset.from_generator(rows, (tf.float32, tf.string), shapes)
    [(numbers, words)] = dataset.padded_batch(2, shapes, (tf.constant(0.5), ""))
    assert (numbers.dtype, numbers.tolist()) == (np.float32, [[1, 2], [3, 0.5]])
    assert words.tolist() == ["a", "b"]
    assert type(next(iter(Dataset.range(1, output_type=tf.int32)))) is np.int32
