"""What `tf.data.Dataset` adds to a Dataset: conversions, text, and draws for each element."""

import collections
import copy
import json
import operator
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from store.store_support import Project

from cachecore import CapturedFunction, data, errors, tf

Dataset = tf.data.Dataset
Pair = collections.namedtuple("Pair", "word size")


@pytest.fixture(autouse=True)
def no_global_seed():
    yield
    tf.random.set_seed(None)


def words():
    return Dataset.from_tensor_slices(["cat", "é", "cat"])


def noise(*_):
    return tf.random.uniform([], dtype=tf.float64)


def through_a_file(path):
    path.write_text("cat\né\ncat\n", "utf-8")
    return tf.data.TextLineDataset(path)


def through_records(path):
    with tf.io.TFRecordWriter(path) as writer:
        for word in words():
            writer.write(tf.io.serialize_example({"word": word}))
    features = {"word": tf.io.FixedLenFeature([], tf.string)}
    parse = tf.data.experimental.parse_example_dataset(features)
    return tf.data.TFRecordDataset(path).batch(2).apply(parse).unbatch().map(lambda it: it["word"])


@pytest.mark.parametrize(
    "make",
    [
        through_a_file,
        through_records,
        lambda _: words().shuffle(1).cache().batch(2).unbatch().prefetch(1),
        lambda path: words().cache(path),
        lambda _: words().with_options(tf.data.Options()).shard(1, 0),
        lambda _: words().window(2).flat_map(lambda window: window.filter(lambda it: it != "")),
        lambda _: words().group_by_window(lambda it: int(it == ""), lambda _, rows: rows, 5),
        lambda _: words().random_map(lambda word, rng: word + ""),
        lambda _: words().map(CapturedFunction(lambda word: word)),
        lambda _: words().batch(1, collate_fn=lambda rows: rows[0] + ""),
        lambda _: Dataset.from_generator(lambda: ["cat", "é", "cat"], tf.string),
        lambda _: Dataset.from_iterable(data.Dataset.from_iterable(["cat", "é", "cat"])),
        lambda _: tf.data.experimental.from_list(["cat", "é", "cat"]),
        lambda _: tf.data.experimental.sample_from_datasets([words()]),
        lambda _: pickle.loads(pickle.dumps(words().map(tf.strings.strip))),
    ],
)
def test_text_equals_a_str_in_functions_and_in_loops(make, tmp_path):
    dataset = make(tmp_path / "file")
    assert isinstance(dataset, Dataset)
    assert list(dataset) == ["cat", "é", "cat"] == list(dataset.as_numpy_iterator())
    assert list(dataset.map(lambda word: word == "é")) == [False, True, False]
    assert (dataset.batch(3).get_single_element() == "cat").tolist() == [True, False, True]
    assert dataset.reduce("", lambda joined, word: joined + word) == "catécat"
    assert list(dataset.take_while(lambda word: word == "cat")) == [b"cat"]
    assert list(dataset.unique()) == ["cat", "é"]


def test_text_is_otherwise_bytes():
    text = tf.constant("cat")
    assert text.decode() == "cat" and repr(text) == "b'cat'" and {b"cat": 1}[text] == 1
    assert text != 1 and text != None and not text != b"cat"  # noqa: E711, SIM202
    assert np.str_("cat") == text and text in np.array(["dog", "cat"]) and text in ("cat",)
    assert (text == np.array([["cat", None]], object)).tolist() == [[True, False]]
    assert pickle.loads(pickle.dumps(text)) == copy.copy(text) == copy.deepcopy(text) == "cat"
    assert f"{text}" == str(text) == "b'cat'" and isinstance(text, tf.Tensor)
    with pytest.raises(TypeError):
        text + 1


def test_text_hashes_as_its_bytes_whether_those_were_hashed_before_or_not():
    for size in range(40):
        content = bytes(range(1, size + 1))
        before, number, after = tf.constant(content), hash(content), tf.constant(content)
        assert hash(before) == number == hash(after) and bytes(before) == bytes(after) == content


def test_numpy_takes_text_for_text():
    digits = list(Dataset.from_tensor_slices(["12", "3", "12"]))
    assert np.array(digits).tolist() == [b"12", b"3", b"12"] and len(np.unique(digits)) == 2


def test_text_keeps_the_zeros_at_its_end(tmp_path):
    texts, plain = list(Dataset.from_tensor_slices(["a\0", "a", ""])), [b"a\0", b"a", b""]
    text = texts[0]
    assert [type(text), type(texts[1] + "\0"), type(tf.constant([text])[0])] == [bytes] * 3
    with tf.io.TFRecordWriter(tmp_path / "records") as writer:
        writer.write(text)
        writer.write(tf.io.serialize_example({"x": text, "y": texts}))
    record, example = tf.data.TFRecordDataset(tmp_path / "records")
    parsed = tf.io.parse_single_example(
        example, dict.fromkeys("xy", tf.io.VarLenFeature(tf.string))
    )
    assert [record, *parsed["x"], *parsed["y"]] == [b"a\0", b"a\0", *plain]

    # These sources hand it to the stages as it is.
    for at, rows in enumerate(
        [Dataset.from_iterable(texts), Dataset.from_generator(texts.copy, bytes)]
    ):
        cached = rows.cache(tmp_path / str(at))
        assert list(cached) == list(cached) == list(rows.unique()) == plain
        assert rows.batch(3).get_single_element().tolist() == plain
        iterator, resumed = (iter(rows.repeat(2).shuffle(4, seed=0)) for _ in range(2))
        next(iterator)
        resumed.load_state_dict(json.loads(json.dumps(iterator.state_dict())))
        assert list(resumed) == list(iterator)


def test_structures_keep_their_types_and_a_list_from_a_function_is_a_tuple():
    rows = Dataset.from_tensors(collections.OrderedDict(pair=Pair("a", 1), ids=[1, 2]))
    row, one = rows.map(lambda row: [row, (1.5,)]).get_single_element()
    assert type(row) is collections.OrderedDict and type(row["pair"]) is Pair
    assert row["pair"].word == "a" and row["pair"].size.dtype == row["ids"].dtype == tf.int32
    assert type(one) is tuple and one[0].dtype == tf.float32


def test_stages_that_count_give_int64_and_other_objects_pass():
    marker = object()
    number, (index, same) = next(
        iter(Dataset.zip(Dataset.range(1), Dataset.from_iterable([marker]).enumerate()))
    )
    assert number.dtype == index.dtype == tf.int64 and same is marker
    assert Dataset.from_iterable([0.1]).map(lambda x: x).get_single_element() == 0.1


def test_an_element_that_holds_itself_is_refused():
    loop, nest = {}, []
    loop["self"] = loop
    nest.append(nest)
    for value in (loop, nest):
        with pytest.raises(errors.InvalidArgumentError, match="nested at most"):
            next(iter(Dataset.from_iterable([value])))
        with pytest.raises(errors.InvalidArgumentError, match="nested at most"):
            Dataset.from_tensors(value)


def test_rows_of_a_batch_stay_apart_even_if_they_are_equally_long():
    records = [tf.io.serialize_example({"ids": ids}) for ids in ([1], [2], [3], [4, 5])]
    batches = Dataset.from_tensor_slices(records).batch(2)
    parsed = batches.map(lambda it: tf.io.parse_example(it, {"ids": tf.io.VarLenFeature(tf.int64)}))
    assert [batch["ids"].shape for batch in parsed] == [(2,), (2,)]
    assert [row["ids"].tolist() for row in parsed.unbatch()] == [[1], [2], [3], [4, 5]]


def test_an_error_keeps_its_type_and_tells_its_stage():
    iterator = iter(
        Dataset.from_tensor_slices(["1", "x", "3"]).map(tf.strings.to_number, name="parse")
    )
    assert iterator.get_next() == 1
    with pytest.raises(errors.InvalidArgumentError, match="to_number: 'x' is no float32") as caught:
        next(iterator)
    assert caught.value.__notes__ == ["in the Dataset stage 'parse' (map), at element 1"]
    assert iterator.next() == 3
    with pytest.raises(errors.OutOfRangeError):
        iterator.get_next()
    with pytest.raises(TypeError, match="map_func"):
        words().map("no function")


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (lambda x: tf.cond(x), AttributeError),
        (lambda x: tf.reshape(x, size=[1]), TypeError),
        (lambda x: tf.cast(x, tf.string), errors.UnimplementedError),
    ],
)
def test_ignore_errors_does_not_hide_what_is_lacking(function, error):
    with pytest.raises(error):
        list(Dataset.range(3).map(function).ignore_errors())


@pytest.mark.parametrize(
    ("function", "advice"),
    [
        (lambda x: x.set_shape([2]), "tf.ensure_shape"),
        (lambda x: x.shape.as_list(), "list(x.shape)"),
        (lambda x: x.dtype.is_floating, "NumPy's attributes"),
        (lambda x: tf.py_function(lambda it: it.numpy(), [x[0]], tf.int32), "leave out"),
        (lambda x: tf.constant("a").numpy(), "leave out"),
        (lambda x: operator.itruediv(x, 255), "tf.cast first"),
    ],
)
def test_taking_an_array_for_a_tensor_gives_advice_that_ignore_errors_does_not_hide(
    function, advice
):
    with pytest.raises((AttributeError, TypeError)) as caught:
        list(Dataset.from_tensors([1, 2]).map(function).ignore_errors())
    assert advice in caught.value.__notes__[0]


def test_other_errors_of_attributes_cost_one_element():
    rows = Dataset.from_iterable([None, np.zeros(2)]).map(lambda row: row.size)
    assert list(rows.ignore_errors()) == [2]


DRAWING = {
    "map": lambda rows, calls: rows.map(noise, calls),
    "map_and_batch": lambda rows, calls: rows.map_and_batch(
        noise, 3, num_parallel_calls=calls
    ).unbatch(),
    "filter": lambda rows, calls: rows.repeat(4).filter(lambda _: noise() < 0.5).map(noise, calls),
    "flat_map": lambda rows, calls: rows.flat_map(
        lambda _: Dataset.from_tensors(noise()).repeat(1)
    ),
    "interleave": lambda rows, calls: rows.take(10).interleave(
        lambda _: Dataset.range(3).map(noise), 2, num_parallel_calls=calls
    ),
    "scan": lambda rows, calls: rows.scan(0, lambda state, _: (state, noise())),
}


@pytest.mark.parametrize("stage", DRAWING)
def test_draws_differ_by_element_and_epoch_and_repeat_and_resume(stage):
    def build(calls=None):
        return DRAWING[stage](Dataset.range(30), calls).prefetch(2)

    dataset = build()
    first, second = list(dataset), list(dataset)
    assert len({*first, *second}) == len(first) + len(second) > 50
    assert list(dataset.make_iterator(epoch=0)) == first != list(build())
    with dataset.make_iterator(epoch=3) as iterator, iter(build(3)) as resumed:
        head = [next(iterator) for _ in range(7)]
        resumed.load_state_dict(json.loads(json.dumps(iterator.state_dict())))
        assert [*head, *resumed] == list(dataset.make_iterator(epoch=3))

    def seeded(seed, calls):
        tf.random.set_seed(seed)
        return list(build(calls))

    assert seeded(1, None) == seeded(1, 3) != seeded(2, None)


def test_draws_are_the_same_on_an_executor_and_in_a_pickle():
    tf.random.set_seed(0)
    dataset = Dataset.range(9).map(noise)
    twin = pickle.loads(pickle.dumps(dataset))
    tf.random.set_seed(0)
    with ThreadPoolExecutor(2) as pool:
        assert list(Dataset.range(9).map(noise, executor=pool)) == list(dataset) == list(twin)


def test_a_state_with_text_in_a_buffer_is_plain_json():
    def build():
        return words().repeat(3).map(lambda word: word + "!").shuffle(5)

    iterator, resumed = iter(build()), iter(build())
    next(iterator)
    resumed.load_state_dict(json.loads(json.dumps(iterator.state_dict())))
    assert list(resumed) == list(iterator)


def test_calls_differ_unless_they_share_a_seed_which_also_repeats_them():
    def draw(_):
        image, mask = tf.reshape(tf.range(48), [4, 4, 3]), tf.reshape(tf.range(0, 48, 3), [4, 4, 1])
        image, mask = (
            tf.image.random_flip_left_right(tf.image.random_crop(it, [2, 2, it.shape[2]], 5), 6)
            for it in (image, mask)
        )
        assert (image[..., :1] == mask).all() and noise() != noise()
        return int(mask[0, 0, 0])

    dataset = Dataset.range(40).map(draw)
    first = list(dataset)
    assert len(set(first)) > 6 and list(Dataset.range(40).map(draw, 2)) == first != list(dataset)


def test_branches_and_ranks_draw_apart_and_ranks_agree_before_a_shard():
    tf.random.set_seed(3)
    assert all(a != b for a, b in Dataset.zip(*[Dataset.range(9).map(noise) for _ in "ab"]))
    tf.random.set_seed(None)

    def sample():
        return Dataset.range(200).filter(lambda _: noise() < 0.5)

    shards = [list(sample().shard(2, rank)) for rank in range(2)]
    assert sorted(shards[0] + shards[1]) == list(sample().shard(1, 0))


def test_a_cache_that_was_read_can_be_sharded():
    dataset = Dataset.range(6).map(lambda x: x * 2).cache()
    assert len(list(dataset)) == 6
    assert [list(dataset.shard(2, rank)) for rank in range(2)] == [[0, 4, 8], [2, 6, 10]]


def test_a_function_that_gets_no_seeds_refuses_to_draw():
    dataset = Dataset.range(3).group_by_window(lambda _: int(noise()), lambda _, rows: rows, 1)
    with pytest.raises(errors.FailedPreconditionError, match=r"tf\.random\.uniform: .* in a map"):
        list(dataset.ignore_errors())


def test_outside_a_pipeline_a_seed_starts_a_sequence():
    def draws(seed):
        tf.random.set_seed(seed)
        return [tf.random.normal([], seed=it) for it in (None, None, 1, 1)]

    assert draws(0) == draws(0) and len({*draws(0), *draws(1)}) == 8
    assert [a == b for a, b in zip(draws(None), draws(None), strict=True)] == [0, 0, 1, 1]


@pytest.mark.parametrize("dtype", [tf.float16, tf.float32, tf.float64, tf.int32])
def test_draws_have_their_distributions(dtype):
    tf.random.set_seed(0)
    values = tf.random.uniform([4000], -2, 6, dtype)
    assert values.dtype == dtype and values.min() >= -2 and values.max() < 6
    assert np.abs(np.histogram(values.astype(float), 8, (-2, 6))[0] - 500).max() < 90
    if dtype != tf.int32:
        values = tf.random.normal([4000], 3, 2, dtype)
        assert values.dtype == dtype and abs(values.astype(float).std() - 2) < 0.1
        assert abs(values.astype(float).mean() - 3) < 0.15


def test_wrapped_functions_are_decorators_too_and_keep_their_errors():
    @tf.py_function(Tout=tf.TensorSpec([None], tf.int32))
    def lengths(word):
        return [len(word), int(word == "cat")]

    double = tf.numpy_function(lambda x: x + x, Tout=[tf.float32])
    assert lengths("cat").tolist() == [3, 1] and double(0.25) == [0.5]
    with pytest.raises(ZeroDivisionError):
        tf.py_function(lambda: 1 // 0, [], tf.int32)
    with pytest.raises(errors.InvalidArgumentError, match=r"tf\.py_function: func gave 1 results"):
        tf.py_function(lambda: 1, [], [tf.int32, tf.int32])
    with pytest.raises(TypeError, match="needs Tout"):
        tf.py_function(abs)
    with pytest.raises(TypeError, match="no option 'jit'"):
        tf.function(jit=True)


def test_torch_workers_give_the_same_draws():
    torch = pytest.importorskip("torch")
    dataset = Dataset.range(12).map(noise).batch(2)
    loader = torch.utils.data.DataLoader(dataset.as_torch(), None, num_workers=2)
    assert [it.tolist() for it in loader] == [it.tolist() for it in dataset.make_iterator(epoch=0)]


def test_a_data_frame_is_a_source_and_an_argument():
    frame = pytest.importorskip("pandas").DataFrame({"kind": ["a", "b"], "age": [3, 4], "x": 0.5})
    rows = Dataset.from_tensor_slices(dict(frame)).filter(lambda row: row["kind"] == "b")
    assert [(row["kind"], row["age"].dtype) for row in rows] == [(b"b", tf.int64)]
    assert tf.convert_to_tensor(frame[["age", "x"]]).tolist() == [[3, 0.5], [4, 0.5]]
    assert tf.strings.join([frame["kind"], "!"]).tolist() == [b"a!", b"b!"]


def test_a_state_resumes_on_another_number_of_ranks():
    def rank(world, index):
        order = Dataset.range(26).shuffle(26, seed=1).shard(world, index, drop_remainder=True)
        return iter(order.map(lambda x: tf.cast(x, tf.int32)).batch(2))

    before = [rank(2, index) for index in range(2)]
    seen = [value for iterator in before for _ in range(2) for value in next(iterator)]
    for index in range(3):
        after = rank(3, index)
        after.load_state_dict(before[0].state_dict())
        seen += [value for batch in after for value in batch]
    assert sorted(seen) == list(range(26))


def test_a_cache_file_serves_later_runs_until_a_function_is_edited(tmp_path):
    project = Project(tmp_path, "")
    source = """
        from cachecore import tf
        def scaled(x):
            ran()
            return tf.cast(x, tf.float32) * FACTOR
        print([float(x) for x in tf.data.Dataset.range(3).map(scaled).cache("c")])
    """
    doubled, tripled = (source.replace("FACTOR", factor) for factor in "23")
    assert project.run(doubled) == project.run(doubled) == "[0.0, 2.0, 4.0]"
    assert project.runs_in_processes == 3
    assert project.run(tripled) == "[0.0, 3.0, 6.0]"


@pytest.mark.parametrize("option", ["element_spec", "compression", "reader_func", "wait"])
def test_what_is_saved_loads_with_its_text_and_further_options_are_refused(option, tmp_path):
    words().save(tmp_path / "words")
    assert list(Dataset.load(tmp_path / "words")) == ["cat", "é", "cat"]
    with pytest.raises(errors.UnimplementedError, match=option):
        Dataset.load(tmp_path / "words", **{option: True})
    with pytest.raises(errors.UnimplementedError, match="compression"):
        words().save(tmp_path / "words", "GZIP")
