"""Comparisons with a running TensorFlow, on other inputs than the recorded ones."""

import io
import random
import sys
from pathlib import Path

import numpy as np
import tensorflow
from PIL import Image

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).parents[1])

from tf import fuzz, op_cases, record, sample_files

from cachecore import tf


def _check(case, tolerance=op_cases.EXACT, may_be_lenient=False, **scope):
    ours, theirs = (op_cases.outcome(case, it, scope, tolerance) for it in (tf, tensorflow))
    is_excused = may_be_lenient and "error" in theirs
    assert is_excused or op_cases.agree(ours, theirs, tolerance), (case, ours, theirs, scope)


def ops(seed):
    scope = op_cases.inputs(seed)
    for case, tolerance in op_cases.TOLERANCES.items():
        if case not in op_cases.DECODED and case not in op_cases.WIDENED:
            _check(case, tolerance, **scope)


def text(seed, rounds):
    rng = random.Random(seed)
    for _ in range(rounds):
        _check("tf.io.decode_csv(line, ['', 0.5])", line=fuzz.csv_line(rng).rstrip("\n"))
        for dtype in ("float32", "float64", "int32"):
            _check(f"tf.strings.to_number(text, tf.{dtype})", text=fuzz.number(rng))
        # Python takes some patterns that RE2 refuses.
        case = r"tf.strings.regex_replace('aab 1.é-]\n', pattern, r'<\0>')"
        _check(case, may_be_lenient=True, pattern=fuzz.pattern(rng))


def images(seed, rounds):
    rng = np.random.default_rng(seed)
    for _ in range(rounds):
        height, width, *size = rng.integers(1, 70, 4).tolist()
        scope = {"image": sample_files.photo(rng, height, width), "size": size}
        for options in ("'bilinear'", "'nearest'", "preserve_aspect_ratio=True"):
            _check(f"tf.image.resize(image, size, {options})", **scope)
        for options in ("'bicubic'", "'area'", "'bicubic', antialias=True", "antialias=True"):
            _check(f"tf.image.resize(image, size, {options})", op_cases.RESAMPLING, **scope)
        _check("tf.image.resize_with_pad(image, *size)", **scope)
        _check("tf.image.central_crop(image, size[0] / 70)", **scope)
        ours, theirs = (it.image.adjust_contrast(scope["image"], 1.3) for it in (tf, tensorflow))
        assert np.abs(ours.astype(int) - theirs.numpy()).max() <= 1

        options = {"quality": int(rng.integers(30, 99)), "subsampling": int(rng.integers(3))}
        Image.fromarray(scope["image"]).save(file := io.BytesIO(), "JPEG", **options)
        _check("tf.io.decode_jpeg(content)", content=(content := file.getvalue()))
        top, left = rng.integers([height, width]).tolist()
        window = [top, left, *(rng.integers([height - top, width - left]) + 1).tolist()]
        ours = tf.io.decode_and_crop_jpeg(content, window)
        theirs = tensorflow.io.decode_and_crop_jpeg(content, window).numpy()
        # At a window's sides TensorFlow interpolates colour as if the image ended there.
        assert ours.shape == theirs.shape and np.array_equal(ours[:, 4:-4], theirs[:, 4:-4]), window


def names():
    """No name of TensorFlow's is here by accident, as a module's helper or import."""
    for space in record.NAMESPACES:
        ours, theirs = record.find(tf, space), record.find(tensorflow, space)
        public = {name for name in dir(theirs) if not name.startswith("_")}
        assert public & set(vars(ours)) == set(ours.__all__) - {"serialize_example"}, space


def real_source():
    real = tensorflow.data.Dataset.from_tensor_slices({"x": [[1.5], [2.5]], "word": ["a", "b"]})
    rows = tf.data.Dataset.from_generator(real.as_numpy_iterator)
    shifted = rows.filter(lambda row: row["word"] == "b").map(
        lambda row: tensorflow.nn.relu(row["x"])
    )
    assert [tf.cast(batch, tf.int32).tolist() for batch in shifted.batch(2)] == [[[2]]]
    assert [tf.strings.lower(row["word"]) for row in tf.data.Dataset.from_iterable(real)] == [
        "a",
        "b",
    ]


def zeros_at_the_end():
    text = tf.constant(b"a\0")
    for value in (text, [text], tf.constant([text])):
        assert tensorflow.io.decode_raw(value, "uint8").numpy().ravel().tolist() == [97, 0]


def run(seed, rounds):
    ops(seed)
    text(seed, 5 * rounds)
    images(seed, rounds)
    names()
    real_source()
    zeros_at_the_end()


if __name__ == "__main__":
    run(*map(int, sys.argv[1:]))
