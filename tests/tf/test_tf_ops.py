"""Ops beyond what is recorded from TensorFlow: messages, limits, and where we differ on purpose."""

import struct

import numpy as np
import pytest
from tf import op_cases, sample_files

from cachecore import errors, tf

WAV = sample_files.wav([[1, -2], [3, 4]])
WINDOWS = tf.keras.utils.timeseries_dataset_from_array


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: tf.io.decode_csv(["1,2", "3,x"], [0, 0]),
            "tf.io.decode_csv: field 1 is no int32: 'x', in record 1 of the batch, '3,x'",
        ),
        (lambda: tf.io.decode_csv("1;2", [0, 0]), "field 0 is no int32: '1;2', in the record"),
        (lambda: tf.io.decode_csv("a", ["", ""]), "expected 2 fields, and found 1"),
        (lambda: tf.io.decode_csv("1,", [[], []]), "field 1 is missing, and has no default"),
        (lambda: tf.io.decode_csv("x" * 10**6, [0]), f"'{'x' * 40}'..."),
        (lambda: tf.io.decode_csv("1", []), "record_defaults is empty"),
        (lambda: tf.strings.to_number("0x10"), "'0x10' is no float32"),
        (lambda: tf.strings.regex_replace("a", r"\pL", ""), r"\p in a pattern is not supported"),
        (lambda: tf.strings.regex_replace("a", "b|(?m:a$)", ""), "the flag m for a part"),
        (lambda: tf.shape([1], tf.float32), "out_type must be an integer"),
        (lambda: tf.argmax(tf.range(300), output_type=tf.int8), "does not fit int8"),
        (lambda: tf.strings.regex_replace("a", "a", r"\1"), "no group of the pattern"),
        (lambda: tf.strings.lower(tf.strings.split(["a b", "c"])), "apply this before `batch`"),
        (lambda: tf.constant(300, tf.uint8), "does not fit uint8"),
        (lambda: tf.add(np.uint8([1]), np.int64([300])), "does not fit uint8"),
        (lambda: tf.constant(np.array(["a", np.nan], object)), "cannot hold nan"),
        (lambda: tf.pad([1, 2], [[1, 0]], "REFLECT", 5), "constant_values has no meaning"),
        (lambda: tf.zeros([1], layout="mesh"), "layout is not supported"),
        (lambda: tf.audio.decode_wav(WAV[:-1]), "cut short: its chunk b'data' has 7 of 8 bytes"),
        (lambda: tf.audio.decode_wav(sample_files.wav([1], width=4)), "only 16-bit PCM"),
        (
            lambda: tf.io.parse_tensor(bytes.fromhex("08011208120608ffffffff7f"), tf.float32),
            "has 0 values for the shape [34359738367]",
        ),
        (
            lambda: tf.io.parse_single_sequence_example(
                op_cases.SEQUENCE_EXAMPLE,
                sequence_features={"words": tf.io.FixedLenSequenceFeature([], tf.string)},
            ),
            "the feature 'words' has 2 values in step 1 of its list",
        ),
        (lambda: WINDOWS(range(9), range(4), 2, start_index=2), "the window at 4 has no target"),
        (lambda: WINDOWS(range(9), None, 0), "sequence_length must be"),
    ],
)
def test_an_error_tells_its_cause(call, message):
    with pytest.raises(errors.OpError) as caught:
        call()
    assert message in str(caught.value) and str(caught.value) == caught.value.message


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (lambda: tf.constant(np.array([1, 2], ">i4")), np.int32([1, 2])),
        (lambda: tf.argmax([1.0, np.nan, 2.0]), np.int64(2)),
        (lambda: tf.argmin([np.nan, 1.0, 0.0]), np.int64(2)),
        (lambda: tf.reduce_sum([1, 2], keepdims=None), np.int32(3)),
        (lambda: tf.pad([1, 2], [[1, 0]], "REFLECT", 0.0), np.int32([2, 1, 2])),
        (lambda: tf.strings.split("a  ", None, 1), np.array([b"a", b""], object)),
        (lambda: tf.strings.split("a b", None, 2), np.array([b"a", b"b", b""], object)),
        (lambda: tf.strings.split("a,b", ",", 2), np.array([b"a", b"b"], object)),
        (lambda: tf.image.resize([[[np.inf], [1.0]]], [1, 2]), np.float32([[[np.inf], [1]]])),
        (lambda: tf.image.central_crop(tf.ones([5, 1, 1]), tf.constant(0.6)), tf.ones([3, 1, 1])),
    ],
)
def test_edges_give_what_tensorflow_gives(call, expected):
    np.testing.assert_array_equal(call(), expected, strict=True)


@pytest.mark.parametrize("size", [0, 6, 60_000])
@pytest.mark.parametrize("dtype", ["?", "f2", "i8", "c8"])
def test_reshape_copies_whatever_the_size_and_layout(size, dtype):
    whole = (np.arange(size) % 5).astype(dtype).reshape(-1, 3)
    for array in (whole, whole.T, whole[::2]):
        result = tf.reshape(array, [3, -1])
        np.testing.assert_array_equal(result, array.reshape(3, -1), strict=True)
        assert not np.may_share_memory(result, whole)


def test_operands_of_two_dtypes_take_the_first_unless_that_would_drop_fractions():
    assert tf.maximum(np.float32([1]), np.uint8([3]) / 2).dtype == tf.float32
    assert tf.concat([np.int32([1]), np.float32([0.5])], 0).tolist() == [1, 0.5]


def test_a_mean_over_many_rows_keeps_its_digits():
    assert (tf.reduce_mean(np.full((10**6, 2), 0.1, np.float32), 0) == np.float32(0.1)).all()


def test_a_feature_list_may_have_steps_of_any_length():
    wanted = {"words": tf.io.VarLenFeature(tf.string), "absent": tf.io.VarLenFeature(tf.int64)}
    _, lists = tf.io.parse_single_sequence_example(op_cases.SEQUENCE_EXAMPLE, None, wanted)
    assert [step.tolist() for step in lists["words"]] == [["a"], ["b", "c"]]
    assert len(lists["absent"]) == 0


def test_a_wav_may_have_an_extensible_format_and_chunks_of_odd_size():
    format = b"\xfe\xff" + WAV[22:36] + struct.pack("<HHI", 22, 16, 3) + b"\1\0" + bytes(14)
    content = WAV[:12] + b"junk\1\0\0\0a\0fmt \x28\0\0\0" + format + WAV[36:]
    assert (tf.audio.decode_wav(content).audio * 2**15).tolist() == [[1, -2], [3, 4]]


def test_read_file_takes_paths_and_urls(tmp_path):
    (path := tmp_path / "é").write_bytes(b"\x1f\x8b")
    assert tf.io.read_file(path) == tf.io.read_file(tf.constant(str(path))) == b"\x1f\x8b"
    with pytest.raises(errors.FailedPreconditionError, match=r"tf\.io\.read_file: .* a directory"):
        tf.io.read_file(tmp_path)
    pytest.importorskip("fsspec")
    assert tf.io.read_file(path.as_uri()) == b"\x1f\x8b"
    with pytest.raises(errors.NotFoundError):
        tf.io.read_file((tmp_path / "absent").as_uri())


def test_windows_are_of_a_copy_and_may_reach_the_end():
    series = np.arange(5.0)
    windows = WINDOWS(series, series, 2, sequence_stride=3, batch_size=None, end_index=5)
    series[:] = 0
    assert [(x.tolist(), y) for x, y in windows] == [([0, 1], 0), ([3, 4], 3)]
    assert list(WINDOWS(series, None, 6, shuffle=True)) == []
