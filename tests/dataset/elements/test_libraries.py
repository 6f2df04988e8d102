"""Tensors, frames, tables, images, models and a tokenizer's output, as elements."""

import functools
import pickle

import numpy as np
import pytest
from dataset.elements.element_support import COPIERS, batch_of, padded, rows_of
from dataset.pipeline_support import pulls
from hypothesis import given
from hypothesis import strategies as st

from cachecore.data import Dataset
from cachecore.errors import InvalidArgumentError

LARGE = 2**53 + 1  # no float64 equals it


def library(name):
    return pytest.fixture(scope="module")(lambda: pytest.importorskip(name))


torch, jax, pd, pa = map(library, ["torch", "jax", "pandas", "pyarrow"])


def test_cached_tensor_does_not_see_a_later_write(torch):
    dataset = Dataset.from_iterable([torch.ones(1)]).cache().map(lambda x: x.mul_(2)).repeat(3)
    assert [x.item() for x in list(dataset)] == [2, 2, 2]


@pytest.mark.parametrize("copier", COPIERS)
def test_tensors_are_copied_as_tensors(torch, copier):
    plain = torch.ones(2, 3)
    for tensor in (plain.T[::2], plain.bfloat16(), (plain * 1j).conj(), plain.to_sparse()):
        expected = tensor.to_dense().tolist()
        dataset = COPIERS[copier]({"x": [tensor]})
        [first], [second] = dataset, dataset
        first["x"][0].zero_()
        [copy] = second["x"]
        assert (copy.dtype, copy.layout) == (tensor.dtype, tensor.layout)
        assert copy.to_dense().tolist() == tensor.to_dense().tolist() == expected
    weight = torch.ones(1, requires_grad=True)
    assert next(iter(COPIERS[copier](weight))) is weight


def test_tensors_batch_to_arrays_whatever_their_layout(torch):
    numbers = torch.tensor([[1 + 2j, 3j], [4, 5j]])
    for tensor in (numbers.T, numbers.conj(), numbers.conj().imag, torch.ones(1).expand(3)):
        batch = batch_of(tensor, tensor)
        assert type(batch) is np.ndarray and batch.tolist() == [tensor.tolist()] * 2
        assert [row.tolist() for row in rows_of(tensor)] == tensor.tolist()


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_dtypes_that_numpy_lacks_stay_tensors(torch, name):
    dtype = getattr(torch, name)
    buffer = torch.zeros(2, dtype=dtype)
    source = Dataset.range(3)

    def fill(x):
        return buffer.fill_(x)

    rows = [[0, 0], [1, 1], [2, 2]]
    for dataset in (source.map(fill).batch(3), source.map_and_batch(fill, 3)):
        [batch] = dataset
        assert (batch.dtype, batch.tolist()) == (dtype, rows)
    sliced = Dataset.from_tensor_slices(batch)
    single, listed = Dataset.from_tensors(batch), Dataset.from_tensor_slices(list(batch))
    batch.zero_()
    for dataset in (sliced, listed, single.unbatch(), sliced.unbatch().batch(2)):
        for _ in range(2):
            for row, expected in zip(dataset, rows, strict=True):
                assert (row.dtype, row.tolist()) == (dtype, expected)
                row.zero_()
    one, two = torch.ones(1, dtype=dtype), torch.ones(2, dtype=dtype)
    assert padded(one, two, []).tolist() == [[1, 0], [1, 1], [0, 0]]
    assert padded(one, padded_shapes=[2], padding_values=-2).tolist() == [[1, -2]]


def test_bfloat16_rows_pickle(torch):
    dataset = Dataset.from_tensor_slices(torch.arange(2).bfloat16())
    assert pulls(pickle.loads(pickle.dumps(dataset))) == [0, 1]


@given(st.lists(st.integers(-(2**15), 2**15 - 1), min_size=1, max_size=5))
def test_every_bfloat16_survives_batch_and_unbatch(torch, bits):
    values = torch.tensor(bits, dtype=torch.int16).view(torch.bfloat16)
    rows = Dataset.from_iterable(values).batch(2).unbatch()
    assert [row.view(torch.int16).item() for row in rows] == bits


def test_tensors_that_would_change_are_refused(torch):
    half, byte = torch.ones(1).bfloat16(), torch.ones(1).to(torch.float8_e4m3fn)
    for other in (byte, torch.ones(1), [1]):
        with pytest.raises(InvalidArgumentError, match="element 1 holds torch"):
            batch_of(other, half)
    for value in (1000, float("-inf"), "a", 1j):
        with pytest.raises(InvalidArgumentError, match="padding value does not fit"):
            padded(byte, padding_values=value)
    assert pulls(Dataset.from_generator(lambda: [half], np.float32)) == [InvalidArgumentError]
    assert pulls(Dataset.range(1).filter(lambda _: half)) == [InvalidArgumentError]


@pytest.mark.parametrize("name", ["float32", "bfloat16"])
def test_refusal_of_a_tensor_names_the_way_out(torch, name):
    make = functools.partial(torch.ones, 2, dtype=getattr(torch, name))
    for tensor, advice in [
        (make(requires_grad=True), "detach"),
        (make().to_sparse(), "to_dense"),
        (make(device="meta"), "cpu"),
    ]:
        for use in (batch_of, padded, rows_of, Dataset.from_tensors):
            with pytest.raises(InvalidArgumentError, match=advice):
                use(tensor)
    with torch.no_grad():
        assert batch_of(make(requires_grad=True)).tolist() == [[1, 1]]


def test_jax_arrays_batch_to_numpy_in_their_dtype(jax):
    short, long = (jax.numpy.ones(size, jax.numpy.bfloat16) for size in (1, 2))
    batch = padded(short, long, padding_values=-0.5)
    assert type(batch) is np.ndarray and batch.dtype == short.dtype
    assert batch.tolist() == [[1, -0.5], [1, 1]]
    assert batch_of(*rows_of(long)).dtype == short.dtype
    for dtype, value in [(jax.numpy.float8_e4m3fn, 1000), (jax.numpy.int4, 9), (short.dtype, "a")]:
        with pytest.raises(InvalidArgumentError, match="does not fit"):
            padded(np.ones(1, dtype), padding_values=value)


def test_jax_keys_are_sliced_and_batched_as_keys(jax):
    keys = jax.random.split(jax.random.key(0), 3)
    [batch] = Dataset.from_tensor_slices(keys).batch(3)
    assert batch.dtype == keys.dtype and (batch == keys).all()
    with pytest.raises(InvalidArgumentError, match="pad"):
        padded(keys, keys[:1])


@pytest.mark.parametrize("copier", COPIERS)
def test_frames_and_series_are_copied(pd, copier):
    frame = pd.DataFrame({"n": [1, 2], "text": ["a", None]}, index=[5, 6])
    for value in (frame, frame["n"]):
        expected = value.copy()
        dataset = COPIERS[copier](value)
        [first], [second] = dataset, dataset
        first.iloc[0] = first.iloc[1]
        first.index = [7, 8]
        assert second.equals(expected) and value.equals(expected)


@pytest.mark.parametrize("dtype", [None, object, "string", "category"])
def test_text_column_with_gaps_batches_to_objects(pd, dtype):
    frame = pd.DataFrame({"text": pd.Series(["a", None, None, None, None, "b"], dtype=dtype)})
    batches = [batch["text"] for batch in Dataset.from_tensor_slices(dict(frame)).batch(2)]
    assert [batch.dtype for batch in batches] == [object] * 3
    values = np.concatenate(batches)
    assert (values[0], pd.isna(values[1:5]).all(), values[5]) == ("a", True, "b")


def test_frame_is_sliced_into_rows(pd):
    frame = pd.DataFrame({"n": [1, 2**60], "x": [0.5, 1.5]})
    dataset = Dataset.from_tensor_slices(frame)
    frame.iloc[0, 1] = 9
    assert pulls(dataset) == [[1, 0.5], [2**60, 1.5]]
    noon = pd.Timestamp("2020-01-01 12:00", tz="Asia/Tokyo")
    [row] = rows_of(pd.DataFrame({"n": [LARGE], "text": ["a"], "time": [noon]}))
    assert repr(row.tolist()) == repr([LARGE, "a", noon])


def test_frame_whose_rows_would_change_a_value_is_refused(pd):
    for columns in [
        {"id": [LARGE, 1], "x": [0.5, 1]},
        {"id": np.array([2**63 + 1, 1], np.uint64), "n": [1, 2]},
        {"id": pd.array([LARGE, None], "Int64")},
        {"id": pd.Categorical([LARGE, None]), "x": [0.5, 1]},
        {"id": np.array(["9999-01-01"], "M8[s]"), "fine": np.array([1], "M8[ns]")},
    ]:
        frame = pd.DataFrame(columns)
        for use in (rows_of, batch_of, padded, Dataset.from_tensors):
            with pytest.raises(InvalidArgumentError, match=r"column 'id'.*dict\(frame\)"):
                use(frame)
        [value] = np.atleast_1d(rows_of(dict(frame))[0]["id"]).tolist()
        assert value == frame["id"].iloc[:1].tolist()[0]


@pytest.mark.parametrize("dtype", ["Int64", "UInt64", "int64[pyarrow]", "category"])
def test_large_integers_beside_a_gap_stay_exact(pd, pa, dtype):
    series = pd.Series([LARGE, None], dtype=object).astype("Int64").astype(dtype)
    for column in (series, series.array, pd.Index(series)):
        [batch] = Dataset.from_tensor_slices(column).batch(2)
        assert batch[0] == LARGE and type(batch[0]) is int and pd.isna(batch[1])
    assert repr(batch_of(pd.Series([1, None], dtype="Int64")).tolist()) == "[[1.0, nan]]"


def test_arrow_columns_keep_their_values(pa):
    words = pa.array(["a", None]).dictionary_encode()
    for column in [
        pa.array([LARGE, None]),
        pa.chunked_array([[LARGE], [None]]),
        pa.chunked_array([words]),
        pa.array([LARGE, None]).dictionary_encode(),
        pa.array([[1], [LARGE, None]]),
        pa.array([{"id": LARGE}, {"id": None}]),
        pa.array([[("id", LARGE)], None], pa.map_(pa.string(), pa.int64())),
        pa.array([1, None], pa.timestamp("us", "Asia/Tokyo")),
    ]:
        assert repr(rows_of(column)) == repr(column.to_pylist())
    assert batch_of(pa.array([1, 2], pa.int8())).dtype == np.int8
    assert [row.dtype for row in rows_of(pa.array([[1], [2, 3]]))] == [np.int64] * 2


def test_arrow_lists_in_a_frame_keep_their_values(pd, pa):
    lists = pd.Series([[LARGE], [None]], dtype=pd.ArrowDtype(pa.list_(pa.int64())))
    assert rows_of(lists) == [[LARGE], [None]]
    assert rows_of(pd.DataFrame({"ids": lists, "n": [1, 2]}))[0].tolist() == [[LARGE], 1]


def test_arrow_table_is_sliced_into_rows_unless_that_changes_a_value(pa):
    for make in (pa.table, pa.record_batch):
        assert rows_of(make({"n": [1], "x": [0.5]}))[0].tolist() == [1, 0.5]
        instant = np.array([1], "M8[ns]")
        [row] = rows_of(make({"time": instant, "text": ["a"]}))
        assert repr(row.tolist()) == repr([instant[0], "a"])
        assert rows_of(make({"id": [LARGE, None], "x": [0.5, 1]}))[0].tolist() == [LARGE, 0.5]
        with pytest.raises(InvalidArgumentError, match=r"column 'id'.*to_pydict"):
            rows_of(make({"id": [LARGE], "x": [0.5]}))


def test_generator_may_reuse_the_memory_behind_another_librarys_value(torch, jax, pd, pa):
    # JAX looks into a NumPy array only if that is aligned to 64 bytes.
    memory = np.zeros(32, np.float32)
    buffer = memory[-memory.ctypes.data % 64 // 4 :][:1]

    def generate(wrap):
        for buffer[0] in range(3):
            yield wrap(buffer)

    for wrap in (torch.from_numpy, jax.device_put, pa.array, lambda x: pd.Series(x, copy=False)):
        elements = list(Dataset.from_generator(generate, args=(wrap,)))
        assert [element.tolist() for element in elements] == [[0], [1], [2]]
        batches = Dataset.from_iterable(generate(wrap)).batch(3)
        assert pulls(batches) == [[[0], [1], [2]]]


@pytest.mark.parametrize("copier", COPIERS)
def test_images_are_copied(copier):
    image = pytest.importorskip("PIL.Image").new("P", (2, 1))
    image.putpalette([9, 8, 7, 1, 2, 3])
    dataset = COPIERS[copier](image)
    [first], [second], batch = dataset, dataset, batch_of(image)
    first.putpixel((0, 0), 1)
    image.putpixel((0, 0), 1)
    assert [each.convert("RGB").getpixel((0, 0)) for each in (second, *batch)] == [(9, 8, 7)] * 2


def test_pydantic_models_are_single_values_and_copied():
    sample = pytest.importorskip("pydantic").create_model("Sample", x=(list, ...))(x=[1])
    [batched], [cached] = batch_of(sample), COPIERS["cache"](sample)
    sample.x.append(2)
    assert batched.x == cached.x == [1]


@pytest.fixture(scope="module")
def tokenizer():
    transformers, tokenizers = map(pytest.importorskip, ["transformers", "tokenizers"])
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"?": 0, "a": 1, "b": 2}, "?"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    return transformers.PreTrainedTokenizerFast(tokenizer_object=words)


def test_output_of_a_model_keeps_its_type(torch):
    kind = pytest.importorskip("transformers.modeling_outputs").BaseModelOutput
    outputs = [kind(last_hidden_state=torch.full((2,), x)) for x in range(2)]
    batch = batch_of(*outputs)
    assert type(batch) is kind and batch.last_hidden_state.tolist() == [[0, 0], [1, 1]]
    assert [row.last_hidden_state.tolist() for row in rows_of(batch)] == [[0, 0], [1, 1]]


def test_output_of_a_tokenizer_is_padded(tokenizer):
    texts = ["a b a", "b", "", ""]
    each = Dataset.from_iterable(texts).map(tokenizer)
    at_once = Dataset.from_iterable([texts]).map(tokenizer).unbatch()
    for dataset in (each, each.cache(), at_once, Dataset.from_tensor_slices(tokenizer(texts))):
        full, empty = dataset.padded_batch(2)
        assert type(full) is dict
        assert full["input_ids"].tolist() == [[1, 2, 1], [2, 0, 0]]
        assert full["attention_mask"].tolist() == [[1, 1, 1], [1, 0, 0]]
        assert full["input_ids"].dtype == empty["input_ids"].dtype == np.int64


@pytest.mark.parametrize("copier", COPIERS)
@pytest.mark.parametrize("tensors", [None, "np", "pt"])
def test_output_of_a_tokenizer_is_copied_whole(tokenizer, torch, copier, tensors):
    encoding = tokenizer(["a b"], return_tensors=tensors)
    dataset = COPIERS[copier](encoding)
    [first], [second] = dataset, dataset
    first["input_ids"][0][0] = 7
    assert type(second) is type(encoding) and second.word_ids() == [0, 1]
    assert second.input_ids[0][0] == encoding.input_ids[0][0] == 1
