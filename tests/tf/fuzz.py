"""Damaged input for each parser. For a long run: `python tests/tf/fuzz.py SEED ROUNDS`.

A parser may give a result or InvalidArgumentError. Where Python has a parser too, they must agree.
"""

import collections
import csv
import importlib.util
import random
import sys
import warnings
from pathlib import Path

import numpy as np

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).parents[1])

from tf import op_cases, sample_files

from cachecore import errors, tf

IMAGES = list(sample_files.images().values())


def damaged(rng, content):
    content = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 5])):
        at = rng.randrange(len(content) + 1)
        noise = rng.choice([b"", b"\0", b"\xff" * rng.randrange(12), rng.randbytes(1)])
        content[at : at + rng.choice([0, 1, 1, len(noise), 4, 999])] = noise
    return bytes(content)


def csv_line(rng):
    pieces = [",", ",", '"', '""', "1", "-", ".", "5", "e", " ", "a", "\n", "\0", "é"]
    return "".join(rng.choices(pieces, k=rng.randrange(9)))


def number(rng):
    digits = "".join(rng.choices("0123456789", k=rng.randrange(22)))
    at = rng.randrange(len(digits) + 1)
    middle = rng.choice([".", ".", "", "", "e", "e-", "_", " "])
    return rng.choice(["", "", "-", "+", " "]) + digits[:at] + middle + digits[at:]


def pattern(rng):
    pieces = [*"ab.^$*+?|()[]-", r"\d", r"\W", r"\b", r"\s", "[^", "[:alpha:]", "{2}", "\\.", "é"]
    return "".join(rng.choices(pieces, k=rng.randrange(1, 6)))


def _csv(rng):
    line = csv_line(rng)
    fields = tf.io.decode_csv(line, ["", ""])
    assert "\n" in line or [it.decode() for it in fields] == next(
        csv.reader([line], strict=True)
    ), line
    assert [column[1] for column in tf.io.decode_csv([",", line], ["", ""])] == fields


def _number(rng):
    text, kind = number(rng), rng.choice([float, int])
    try:
        expected = kind(text)
    except ValueError:
        expected = None
    if "_" in text or (kind is int and expected and not -(2**63) <= expected < 2**63):
        expected = None
    try:
        found = tf.strings.to_number(text, tf.float64 if kind is float else tf.int64)
    except errors.InvalidArgumentError:
        assert expected is None, text
        raise
    assert repr(found.item()) == repr(expected), text


def _tensor(rng):
    value = tf.constant(rng.choice([[[1, -2]], [0.5], ["ab", ""], [True], 7, np.float16([1])]))
    listed = bytes.fromhex("08031204120208033a020506")
    content = listed if rng.random() < 0.3 else tf.io.serialize_tensor(value)
    tf.io.parse_tensor(damaged(rng, content), tf.int32 if content is listed else value.dtype)


def _sequence(rng):
    lists = {
        "xy": tf.io.FixedLenSequenceFeature([2], tf.int64, allow_missing=True),
        "words": tf.io.VarLenFeature(tf.string),
    }
    tf.io.parse_single_sequence_example(damaged(rng, op_cases.SEQUENCE_EXAMPLE), None, lists)


def _wav(rng):
    content = damaged(rng, sample_files.wav([[1, 2]] * 30) + b"LIST" * 9)
    audio, _ = tf.audio.decode_wav(content)
    assert 2 * audio.size <= len(content)


def _pattern(rng):
    tf.strings.regex_replace("ab 1.é", pattern(rng), r"<\0>")


def _image(rng):
    content = damaged(rng, rng.choice(IMAGES))
    if content.startswith(b"\xff") and rng.random() < 0.5:
        assert tf.io.decode_and_crop_jpeg(content, [1, 1, 2, 3], 3).shape == (2, 3, 3)
    else:
        assert tf.io.decode_image(content, 3).shape[-1] == 3


def _resize(rng):
    shape = [rng.randrange(1, most) for most in (3, 12, 12, 7)]
    images = np.full(shape, 200, rng.choice(["u1", "f4", "f8"]))[:, :: rng.choice([1, -1, 2])]
    size, method = (
        [rng.randrange(20), rng.randrange(1, 20)],
        rng.choice(["bilinear", "bicubic", "area"]),
    )
    result = tf.image.resize(
        tf.image.flip_left_right(images), size, method, False, rng.random() < 0.5
    )
    assert result.shape == (shape[0], *size, shape[3]) and np.allclose(result, 200, 1e-5)


def run(seed, rounds):
    """How often each parser took its input, and how often it refused it."""
    rng, counts = random.Random(seed), collections.Counter()
    parsers = [_csv, _number, _tensor, _sequence, _wav, _pattern, _resize]
    if all(map(importlib.util.find_spec, ["simplejpeg", "PIL"])):
        parsers.append(_image)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.filterwarnings("ignore", module="PIL")
        for parser in parsers * rounds:
            try:
                parser(rng)
            except errors.InvalidArgumentError:
                counts[parser.__name__, "refused"] += 1
            else:
                counts[parser.__name__, "taken"] += 1
    return counts


if __name__ == "__main__":
    print(run(*map(int, sys.argv[1:])))
