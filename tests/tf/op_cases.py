"""Calls of every op, as text that runs with either `tf`, and how their outcomes are compared.

To record TensorFlow's outcomes, here and for `programs.py`: `python tests/tf/record.py`.
"""

import hashlib
import itertools
import re
import string

import numpy as np
from tf import sample_files

EXACT = 0.0
# The others are the largest difference that is allowed, as a share of the largest value.
ROUNDING = 1e-6  # float32, computed in another order or by another library
RESAMPLING = 1e-5


def inputs(seed=0):
    rng = np.random.default_rng(seed)
    return {
        "np": np,
        "re": re,
        "f": rng.normal(size=(2, 3)).astype("f4"),
        "g": rng.uniform(0.1, 4, (2, 3)).astype("f4"),
        "d": rng.normal(size=3),
        "i": rng.integers(-9, 9, (2, 3), "i4"),
        "j": rng.integers(1, 5, 3, "i4"),
        "u": rng.integers(256, size=(2, 3), dtype="u1"),
        "b": rng.random((2, 3)) < 0.5,
        "c": (rng.normal(size=3) + 1j * rng.normal(size=3)).astype("c8"),
        "cube": rng.integers(99, size=(2, 3, 4)),
        "words": np.array([[b" Ab c ", "É,e".encode()], [b"", b"x\ty\0"]], object),
        "image": rng.integers(256, size=(5, 7, 3), dtype="u1"),
        "images": rng.random((2, 4, 3, 1), "f4"),
        "sound": rng.normal(size=40).astype("f4"),
        "stereo": sample_files.wav(rng.integers(-(2**15), 2**15, (5, 2)), 8000),
        "wav": sample_files.wav,
        "files": sample_files.images(),
        "punctuation": string.punctuation,
        "sequence": SEQUENCE_EXAMPLE,
    }


# Context: id = 7. Lists: xy = [1, 2], [3, 4]; words = ["a"], ["b", "c"]; none, with no steps.
SEQUENCE_EXAMPLE = bytes.fromhex(
    "0a0d0a0b0a02696412051a030a0107"
    "123e"
    "0a160a02787912100a061a040a0201020a061a040a020304"
    "0a1a0a05776f72647312110a050a030a01610a080a060a01620a0163"
    "0a080a046e6f6e651200"
)


def _each(template, *choices):
    return [template.format(*values) for values in itertools.product(*choices)]


def _lines(text):
    return [case.strip() for line in text.strip().splitlines() for case in line.split(" | ")]


_VALUES = _lines("""
    1 | 1.5 | True | 2**40 | 1j | 'é' | b'a\\0' | [] | [[], []] | [1, 2.5] | (1, 2) | [[1], [2]]
    ['a', b'b'] | f | u | np.array(['a', 'bc']) | [f, f] | range(3)
    [[1], [2, 3]] | [1, 'a'] | None | 2**70 | 1e300 | {}
""")
_DTYPES = ["tf.bool", "tf.uint8", "tf.int16", "tf.int64", "tf.float16", "tf.float32", "'float64'"]

ARRAYS = [
    *_each("tf.constant({})", _VALUES),
    *_each("tf.cast({}, {})", ["g", "i", "u", "b", "0.1", "[1, 300]"], _DTYPES),
    *_lines("""
    tf.cast(c, tf.float32) | tf.cast(f, tf.complex64) | tf.cast(f * 9, tf.int32)
    tf.cast('1', tf.int32) | tf.cast(1, tf.string) | tf.cast('a', tf.string) | tf.cast(i, 'float')
    tf.cast(i, float) | tf.cast(f, bool) | tf.cast(f, np.int8)
    tf.constant(0.1, tf.float64) | tf.constant(1, tf.float32) | tf.constant(1.5, tf.int32)
    tf.constant(1, tf.bool) | tf.constant([], tf.string) | tf.constant('a', tf.int32)
    tf.constant(7, shape=[2, 2]) | tf.constant([1, 2, 3, 4], shape=(2, 2))
    tf.constant(d, 'float32')
    tf.constant([1, 2, 3], shape=[2, 2]) | tf.constant('a', shape=[2]) | tf.constant(i, 'nonsense')
    tf.convert_to_tensor([1, 2], tf.float32) | tf.convert_to_tensor(1, dtype_hint=tf.float64)
    tf.convert_to_tensor(1.5, dtype_hint=tf.int32) | tf.convert_to_tensor(words)
    tf.convert_to_tensor([tf.constant(1, tf.int64), 2])
    tf.zeros([2, 0]) | tf.zeros(2, tf.int64) | tf.zeros([1], tf.string) | tf.zeros([])
    tf.zeros([-1])
    tf.ones((2,), tf.bool) | tf.ones(tf.shape(f)) | tf.ones([1.5])
    tf.range(4) | tf.range(0) | tf.range(5, 0, -2) | tf.range(1, 2, 0.25) | tf.range(5, 1)
    tf.range(np.int64(3)) | tf.range(3, dtype=tf.float32) | tf.range(1, 5, 0) | tf.range(3.0)
    tf.shape(cube) | tf.shape(1) | tf.shape('a') | tf.shape(words, tf.int64) | tf.shape(f)[0]
    tf.ensure_shape(f, [None, 3]) | tf.ensure_shape(f, [3, None]) | tf.ensure_shape(f, [6])
    tf.ensure_shape('a', []) | tf.ensure_shape(f, None)
    tf.reshape(f, [-1]) | tf.reshape(cube, (4, -1, 2)) | tf.reshape([5], []) | tf.reshape(f, [4])
    tf.reshape(f, [-1, -1]) | tf.reshape(f, [-2, 3]) | tf.reshape(f, 6) | tf.reshape('a', [1, 1])
    tf.reshape(cube, [tf.shape(cube)[0], -1]) | tf.reshape(f.T, [6]) | tf.reshape(f, [2.0, 3.0])
    tf.expand_dims(f, -1) | tf.expand_dims(1, 0) | tf.expand_dims('a', -1) | tf.expand_dims(f, 3)
    tf.squeeze(images[:1]) | tf.squeeze(images, -1) | tf.squeeze(images[:1], [0]) | tf.squeeze(f, 0)
    tf.squeeze([[1]], []) | tf.squeeze(['a'])
    tf.stack([f, g], -1) | tf.stack([1, 2]) | tf.stack([f[0, 0], 1]) | tf.stack(['a', 'b'])
    tf.stack([f, f[0]]) | tf.stack([f, g], 3) | tf.stack([[1, 2], [3, 4]], axis=1)
    tf.concat([f, g], 1) | tf.concat([[0], tf.constant(cube[0, 0]), [1]], 0) | tf.concat([1, 2], 0)
    tf.concat([f, f.T], 0) | tf.concat([words, words], -1) | tf.concat([f], 0) | tf.concat([], 0)
    tf.concat([['a'], tf.strings.split('b c')], 0) | tf.concat([tf.constant(j), [0.5]], 0)
    tf.transpose(cube) | tf.transpose(cube, [1, 2, 0]) | tf.transpose(c[None], conjugate=True)
    tf.transpose(f, [0, 0]) | tf.transpose(words)
    tf.pad(i, [[1, 0], [0, 2]]) | tf.pad(f, [[0, 1], [1, 0]], constant_values=9)
    tf.pad(i, [[1, 1], [2, 2]], 'REFLECT') | tf.pad(i, [[2, 0], [0, 3]], 'symmetric')
    tf.pad(i, [[2, 0], [0, 0]], 'REFLECT') | tf.pad(i, [[1, 1]]) | tf.pad(j, [[-1, 0]])
    tf.pad(j, [[1, 1]], 'WRAP') | tf.pad(['a'], [[0, 2]], constant_values='-')
    tf.pad(['a'], [[1, 0]])
    tf.pad(j, [[0, 5 - tf.shape(j)[0]]]) | tf.pad(j, [[0, 1]], constant_values=0.5)
    tf.gather(f, 1) | tf.gather(cube, [[3, 0]], axis=-1) | tf.gather(['a', 'b'], 1)
    tf.gather(j, -1) | tf.gather(j, [3]) | tf.gather(j, 0.0) | tf.gather(j, 0, axis=1)
    tf.gather(cube, [[2], [0]], batch_dims=1) | tf.gather(cube, [3, 0], axis=2, batch_dims=1)
    tf.gather(f, [[2, 1], [0, 0]], batch_dims=-1) | tf.gather(words, [1, 1], axis=1)
    tf.one_hot(2, 4) | tf.one_hot(i, 3) | tf.one_hot(j, 3, axis=0)
    tf.one_hot(u, 2, dtype=tf.int32)
    tf.one_hot([1], 3, 5, 1) | tf.one_hot(1, 2, 0.9) | tf.one_hot(1.0, 3) | tf.one_hot(1, -1)
    tf.one_hot([0], 2, 'y', 'n') | tf.one_hot(1, 2, True, False)
    tf.where(b) | tf.where(i) | tf.where(b, f, 0) | tf.where(b, 1, 0) | tf.where(b, 'y', 'n')
    tf.where(True, f, g[0]) | tf.where(tf.constant(i), 1, 0) | tf.where(b, f) | tf.where(b, 1.0, 0)
    tf.clip_by_value(f, 0, 0.5) | tf.clip_by_value(u, 9, 99) | tf.clip_by_value(f, -g, g)
    tf.clip_by_value(i, 0.5, 1) | tf.clip_by_value(5, 0, 1)
    tf.clip_by_value(np.float32('nan'), 0, 1)
    """),
]

_BINARY = """add subtract multiply divide truediv floordiv floormod maximum minimum equal not_equal
    less less_equal greater greater_equal"""
_REDUCTIONS = ["reduce_sum", "reduce_prod", "reduce_mean", "reduce_max", "reduce_min"]
MATH = [
    *_each("tf.math.{}({})", _BINARY.split(), ["f, g", "i, j", "tf.constant(f), 2", "7, 2"]),
    *_each("tf.math.{}({})", ["abs", "negative", "sign", "square", "round"], ["f * 3", "i"]),
    *_each("tf.math.{}({})", ["floor", "ceil", "sqrt", "is_nan", "is_finite"], ["g", "'a'"]),
    *_each("tf.{}({})", _REDUCTIONS, ["i", "i, -1", "cube, [0, 2], True", "i, []", "i, 2", "b"]),
    *_each("tf.{}({})", ["reduce_all", "reduce_any"], ["b", "b, 0", "tf.constant(i)"]),
    *_each("tf.{}({})", ["argmax", "argmin"], ["f", "f, -1, tf.int32", "b[0]", "[]", "f, 2"]),
    *_lines("""
    tf.add('a', words) | tf.equal(words, 'É,e') | tf.not_equal('a', b'a') | tf.add(f, [1, 2])
    tf.add(tf.constant(i), 0.5) | tf.add(tf.constant(f), d) | tf.add(tf.constant(u), 200)
    tf.divide(u, u // 2 + 1) | tf.divide(f, 0) | tf.math.floordiv(1, 0) | tf.math.mod(-7, 3)
    tf.math.floordiv(1.0, 0.1) | tf.pow(j, 2) | tf.pow(2, -1) | tf.sqrt(4)
    tf.round([0.5, 1.5, -2.5])
    tf.logical_and(b, True) | tf.logical_or(b, b[0]) | tf.logical_not(b)
    tf.logical_or(tf.abs(i), b)
    tf.reduce_mean(u) | tf.reduce_sum(u) | tf.reduce_max(f[:0]) | tf.reduce_min(i[:0], 0)
    tf.reduce_mean(f[:0]) | tf.reduce_sum(3) | tf.math.log(0.0) | tf.reduce_mean([1, 2, -8])
    """),
]
ROUNDED_MATH = [
    *_each("tf.math.{}(g)", ["rsqrt", "exp", "log", "log1p", "sin", "cos", "tanh"]),
    *_each(
        "tf.math.{}({})",
        [*_REDUCTIONS, "reduce_std", "reduce_variance"],
        ["g", "g, 0, True", "d"],
    ),
    *_lines(
        "tf.abs(c) | tf.pow(g, f) | tf.multiply(c, c) | tf.range(0.1, 1, 0.1) | tf.math.log(f)"
    ),
]

_NUMBERS = [" 1 ", "+1", "-0", "1.", "-.5e1", "1e999", "-Infinity", "NaN", "1_0", "", ".", "1f"]
_NUMBERS += ["0.1234567890123456789", "2147483648", "-2147483648", "9223372036854775808", "- 1"]
_PATTERNS = [
    *(r"[[:punct:]]", r"[^\w\s]", r"\s+", r"\W", r"[\D]", r"\bs", r"x*", r"e$", r"(?m)e$", "."),
    *(
        r"(?i)É",
        r"[]a-c[]",
        r"\Q.\E",
        r"\x{e9}",
        r"e\n\z",
        r"a{,2}",
        r"[a&&b~~]",
        r"[+--]",
        "|s",
        r"[\x61-\x63-]",
        "(",
        "[",
    ),
]
STRINGS = [
    *_each("tf.strings.to_number({!r}, tf.{})", _NUMBERS, ["float32", "int32"]),
    *_each("tf.strings.to_number({!r}, tf.{})", _NUMBERS[-5:], ["float64", "int64"]),
    *_each(
        r"tf.strings.regex_replace('És x-b[é].\v a{{,2}} see\n', {!r}, r'<\0>')",
        _PATTERNS,
    ),
    *_lines(r"""
    tf.strings.to_number([['1', '2.5']]) | tf.strings.to_number(1)
    tf.strings.to_number('1', 'int8')
    tf.strings.split(' a  b\tc\n') | tf.strings.split('a,,b,', ',') | tf.strings.split('', ',')
    tf.strings.split('') | tf.strings.split('a b  c ', maxsplit=1) | tf.strings.split(' a b', '', 0)
    tf.strings.split('a--b--c', '--', 1) | tf.strings.split(['a b', '', 'c']) | tf.strings.split(1)
    tf.strings.strip(words) | tf.strings.strip('\v a\r\n') | tf.strings.lower(words)
    tf.strings.lower(words[0], 'utf-8') | tf.strings.lower('A', 'latin-1') | tf.strings.lower([])
    tf.strings.join(['a', 'b']) | tf.strings.join(['[', words, ']'], separator=' ')
    tf.strings.join([['a'], ['b', 'c']]) | tf.strings.join(['a', 1])
    tf.strings.join(tf.strings.split('a b'), '-')
    tf.strings.regex_replace(words, '(b)|(c)', r'\2\\\1')
    tf.strings.regex_replace('aa', 'a', '', False)
    tf.strings.regex_replace('ab', '(?P<x>a)(?<y>b)', r'\2\1')
    tf.strings.regex_replace(punctuation + 'a', '[%s]' % re.escape(punctuation), '')
    tf.strings.regex_replace(b'a\xffb', '[ab]', '.')
    tf.constant('é') == 'é' | tf.constant('a') != 'a' | tf.constant('b') == ['a', 'b']
    np.array(['a', 'é']) == tf.constant('é') | tf.constant('b') != np.array([b'a', b'b'])
    tf.constant(['a', 'b']) == 'b' | tf.constant(['a', 'b']) == np.array(['b', 'b'])
    tf.constant('a') + '.jpg' | 'x/' + tf.constant('a') | tf.constant(['a', 'b']) + '!'
    tf.argmax(tf.strings.split('x/dog/1', '/')[-2] == np.array(['cat', 'dog']))
    """),
]

_LINES = [
    "1,a",
    "",
    "1,",
    ",",
    '"1",""',
    '1,"a""b"',
    '1,"a"b',
    '1,a"b',
    '1,"a',
    "1,a\r",
    '1,"a\nb"',
]
_LINES += [" 1, a", '1,"a",', "1", "1.5,a", '1,"a,"""', "1,é"]
_TENSORS = ["f", "d", "i", "u", "b", "c", "words", "'a'", "2**40", "f[:0]", "np.float16([1, 2])"]
_STEPS = "tf.io.parse_single_sequence_example(sequence, {}, {{{}}})"
RECORDS = [
    *_each("tf.io.decode_csv({!r}, [7, 'd'])", _LINES),
    *_each("tf.io.serialize_tensor({})", _TENSORS),
    *_each("tf.io.parse_tensor(tf.io.serialize_tensor({0}), tf.constant({0}).dtype)", _TENSORS),
    *_each(
        "tf.io.parse_tensor(bytes.fromhex({!r}), tf.{})",
        ["08031204120208033a020506", "080112002d0000c03f", "0801120412020802", "ff"],
        ["int32", "float32"],
    ),
    *_each(
        _STEPS,
        ["None", "{'id': tf.io.FixedLenFeature([], tf.int64)}"],
        [
            "'xy': tf.io.FixedLenSequenceFeature([2], tf.int64)",
            "'xy': tf.io.FixedLenSequenceFeature([], tf.int64)",
            "'xy': tf.io.FixedLenSequenceFeature([2], tf.float32)",
            "'none': tf.io.FixedLenSequenceFeature([3], tf.string)",
            "'absent': tf.io.FixedLenSequenceFeature([], tf.float32)",
            "'absent': tf.io.FixedLenSequenceFeature([], tf.float32, True)",
            "",
        ],
    ),
    *_lines(r"""
    tf.io.decode_csv(['1,2,3,x', ',,,'], [[0.5], np.int64(4), tf.constant([1], tf.float64), ['']])
    tf.io.decode_csv([['1'], ['2']], [[]]) | tf.io.decode_csv('1,', [[], []])
    tf.io.decode_csv('', [0])
    tf.io.decode_csv('1;"2', [0, ''], ';', False) | tf.io.decode_csv('1', [0], ',,')
    tf.io.decode_csv('1,?,x"', [0, 5], na_value='?', select_cols=[0, 1])
    tf.io.decode_csv('a,"b,",3', [0], select_cols=[2])
    tf.io.decode_csv('1,2', [0], select_cols=[2])
    tf.io.decode_csv('1,2', [0, 0], select_cols=[1, 0]) | tf.io.decode_csv('1', [True])
    tf.io.decode_csv('1', [[1, 2]]) | tf.io.decode_csv(',', [tf.constant([], tf.string), 0])
    tf.io.decode_csv(tf.constant([], tf.string), [0]) | tf.io.decode_csv('1', [tf.int32])
    tf.io.decode_raw(b'\1\2\3\4', tf.uint8) | tf.io.decode_raw([b'abcd', b'efgh'], tf.float32)
    tf.io.decode_raw(b'\1\2\3\4', tf.int16, False) | tf.io.decode_raw(b'abc', tf.int16)
    tf.io.decode_raw([b'ab', b'c'], tf.uint8) | tf.io.decode_raw(b'', tf.int16)
    tf.io.decode_raw([b'abcdef', b'gh'], tf.int16, fixed_length=4) | tf.io.decode_raw(1, tf.uint8)
    tf.io.decode_raw(b'ab', tf.int16, fixed_length=3) | tf.io.read_file('/no/such/file')
    tf.io.parse_single_sequence_example(sequence[:-3], None, {'xy': tf.io.VarLenFeature(tf.int64)})
    tf.audio.decode_wav(stereo) | tf.audio.decode_wav(stereo, 1, 3)
    tf.audio.decode_wav(stereo, 3, 7)
    tf.audio.decode_wav(stereo).sample_rate | tf.audio.decode_wav(stereo[:-1])
    tf.audio.decode_wav('')
    tf.audio.decode_wav(wav([1, 2], width=4)) | tf.audio.decode_wav(stereo, desired_samples=-2)
    tf.audio.decode_wav(stereo[:36] + b'LIST\2\0\0\0ab' + stereo[36:])
    tf.py_function(lambda x, y: (x + y, 'a'), [1, 2], [tf.int32, tf.string])
    tf.py_function(lambda: 1, [], tf.float32) | tf.py_function(lambda: 1.5, [], tf.int32)
    tf.py_function(lambda x: [x], ['a'], tf.string) | tf.py_function(lambda: d, [], tf.float32)
    tf.numpy_function(lambda x, y: (x + x, y[0].upper()), [f, words[0]], [tf.float32, tf.string])
    tf.function(lambda x: x + 1)(tf.constant(1)) | tf.function(jit_compile=False)(tf.abs)(f)
    """),
]
SIGNALS = _lines("""
    tf.signal.stft(sound, 16, 12) | tf.signal.stft(sound, 7, 16) | tf.signal.stft(sound[:3], 4, 2)
    tf.signal.stft(sound, 6, 15, pad_end=True) | tf.signal.stft(sound, 8, 20, 4, None)
    tf.signal.stft(sound.reshape(2, 20), 5, 9, 9) | tf.signal.stft(d, 2, 1)
    tf.signal.stft(j, 2, 1)
    tf.signal.stft(sound[:9], 4, 4, window_fn=lambda n, dtype: tf.range(n, dtype=dtype))
    tf.signal.stft(sound, 4, 0) | tf.signal.hann_window(1) | tf.signal.hann_window(5)
    tf.signal.hann_window(6) | tf.signal.hann_window(6, False, tf.float64)
""")

_IMAGE_DTYPES = ["tf.uint8", "tf.uint16", "tf.int8", "tf.int32", "tf.float16", "tf.float32"]
IMAGES = [
    *_each(
        "tf.image.resize({}, {}, {!r})",
        ["image", "images", "image.astype('i4')[::-1, ::2]", "np.tile(image, 2)"],
        ["[3, 4]", "(11, 9)", "[1, 20]"],
        ["bilinear", "nearest"],
    ),
    *_each(
        "tf.image.convert_image_dtype({}, {}, True)",
        ["u", "f", "g.astype('f8') / 4", "i * 2**27", "u.astype('u2') * 200"],
        _IMAGE_DTYPES,
    ),
    *_each(
        "tf.image.{}({}, {})",
        ["resize_with_pad", "resize_with_crop_or_pad"],
        ["image", "images"],
        ["2, 10", "8, 4", "9, 9", "0, 3"],
    ),
    *_each(
        "tf.image.{}(image, {})",
        ["crop_to_bounding_box", "pad_to_bounding_box"],
        ["1, 2, 3, 4", "1, 2, 6, 10", "-1, 0, 5, 7", "0, 0, 5, 7", "0, 0, 0, 1"],
    ),
    *_each("tf.image.central_crop({}, {})", ["image", "images"], [0.3, 0.5, 0.875, 1.0, 0, 1.5]),
    *_each("tf.image.flip_{}({})", ["left_right", "up_down"], ["image", "images", "cube", "f"]),
    *_each("tf.image.adjust_brightness({}, {})", ["image", "images", "d"], [0.3, -0.25]),
    *_lines("""
    tf.image.resize(image, [4, 4], preserve_aspect_ratio=True) | tf.image.resize(f, [2, 2])
    tf.image.resize(image, [0, 2]) | tf.image.resize(image, [2])
    tf.image.resize(image, [2.0, 2.0])
    tf.image.resize(image, [2, 2], 'cubic') | tf.image.resize(image[:0], [2, 2])
    tf.image.resize(image, tf.shape(image)[:2] * 2, tf.image.ResizeMethod.NEAREST_NEIGHBOR)
    tf.image.resize(image[..., :1] * 0 + 255, [13, 3])
    tf.image.convert_image_dtype(images, tf.uint8)
    tf.image.random_crop(image, [5, 7, 3]) | tf.image.random_crop(image, [6, 7, 3])
    tf.image.random_crop(image, [2, 2]) | tf.image.random_brightness(images, 0.0)
    tf.image.random_brightness(image, -1) | tf.image.random_contrast(image, 1, 1)
    tf.image.random_flip_left_right(image[:, :1]) | tf.image.random_flip_up_down(images[:, :1])
    tf.random.uniform([2], 3, 4, tf.int64) | tf.random.uniform([], dtype=tf.int32)
    tf.random.uniform([1], 3, 3, tf.int32) | tf.random.uniform((), 2, 2) | tf.random.uniform(3)
    tf.random.normal([2], [1, 2], 0, tf.float64) | tf.random.normal([], dtype=tf.int32)
    """),
]
RESAMPLED = [
    *_each(
        "tf.image.resize({}, {}, {})",
        ["image[..., :2]", "images"],
        ["[2, 3]", "[7, 4]"],
        ["'bicubic'", "'area'", "'bicubic', antialias=True", "antialias=True"],
    ),
    *_each("tf.image.per_image_standardization({})", ["image[:2]", "images", "image[:1] * 0", "f"]),
    *_each("tf.image.adjust_contrast({}, 1.7)", ["images", "image[:2] / np.float32(9)", "f"]),
]

# Here TensorFlow refuses, makes the image all but transparent, or rounds later.
_DIFFERENT = {("alpha.webp", 3), ("color.webp", 4), ("grey.bmp", 1), ("color-16.png", 1)}
_DIFFERENT |= {("bits.png", 4), ("grey-2.png", 4), ("palette.png", 4)}
DECODED = [
    *(
        f"tf.io.decode_image(files[{name!r}], {channels})"
        for name, channels in itertools.product(sample_files.images(), [None, 1, 3, 4])
        if (name, channels) not in _DIFFERENT
    ),
    *_each(
        "tf.io.decode_{}(files[{!r}])",
        ["jpeg", "png"],
        ["grey.jpg", "alpha.png", "still.gif", "moving.gif"],
    ),
    *_each(
        "tf.image.decode_jpeg(files[{!r}], {})",
        ["color.jpg", "progressive.jpg"],
        [
            *("dct_method='INTEGER_ACCURATE'", "fancy_upscaling=False", "dct_method='FLOAT'"),
            *("ratio=2", "ratio=4", "ratio=8", "ratio=3", "channels=2"),
        ],
    ),
    *_each(
        "tf.io.decode_{}",
        [
            f"{op}(files[{name!r}], dtype=tf.{dtype})"
            for name in ("grey-16.png", "color.png", "grey.jpg")
            for op, dtype in (("png", "uint16"), ("image", "uint16"), ("image", "float32"))
        ],
    ),
    *_each(
        "tf.io.decode_image(files[{!r}][:{}])",
        ["color.jpg", "color.png", "color.bmp"],
        [0, 9, 40, -30],
    ),
    *_each(
        "tf.io.decode_and_crop_jpeg(files['full.jpg'], {})",
        [
            "[2, 3, 5, 11]",
            "[0, 0, 9, 17], 1",
            "[0, 0, 10, 1]",
            "[-1, 0, 1, 1]",
            "[0, 0, 0, 1]",
            "[1]",
        ],
    ),
    *_lines(r"""
    tf.io.decode_image(files['moving.gif'], expand_animations=False) | tf.io.decode_jpeg(['a', 'b'])
    tf.io.decode_image(files['color.webp'], expand_animations=False) | tf.io.decode_png(b'<html>')
    tf.io.decode_png(files['color.png'], 2) | tf.io.decode_png(files['grey.png'], dtype=tf.float32)
    tf.io.decode_jpeg(files['color.jpg'][:-2] + b'\0' * 40 + b'\xff\xd9')
    tf.io.decode_jpeg(files['color.jpg'] + b'more') | tf.io.decode_jpeg(files['grey.jpg'], ratio=8)
    tf.io.decode_jpeg(files['grey.jpg'], ratio=2) | tf.io.decode_jpeg(files['grey.jpg'], ratio=4)
    """),
]

# NumPy 1 widens a scalar that meets one of Python's numbers in an operator.
WIDENED = {"tf.function(lambda x: x + 1)(tf.constant(1))"} if np.__version__[:2] == "1." else set()

TOLERANCES = {
    **dict.fromkeys([*ARRAYS, *MATH, *STRINGS, *RECORDS, *IMAGES, *DECODED], EXACT),
    **dict.fromkeys([*ROUNDED_MATH, *SIGNALS], ROUNDING),
    **dict.fromkeys(RESAMPLED, RESAMPLING),
}


def described(value, tolerance):
    """Dtypes, shapes and values, as JSON. Many values that have to be exact go by a digest."""
    if isinstance(value, dict):
        return {key: described(value[key], tolerance) for key in sorted(value)}
    if isinstance(value, list | tuple):
        return [described(part, tolerance) for part in value]
    if hasattr(value, "row_splits") or (getattr(value, "dtype", None) == "O" and _is_ragged(value)):
        return [described(row, tolerance) for row in value]
    value = value.numpy() if hasattr(value, "numpy") else value
    array = np.asarray(value, object if isinstance(value, bytes) else None)
    kind = f"{array.dtype}{list(array.shape)}"
    if tolerance and array.dtype.kind in "fc":
        parts = np.stack([array.real, array.imag]) if array.dtype.kind == "c" else array
        return {"kind": kind, "close": [float(f"{part:.8g}") for part in parts.ravel().tolist()]}
    text = repr(array.tolist())
    return f"{kind} {text if len(text) < 50 else hashlib.sha256(text.encode()).hexdigest()[:12]}"


def _is_ragged(value):
    return isinstance(value, np.ndarray) and any(isinstance(row, np.ndarray) for row in value.flat)


def outcome(case, tf, scope, tolerance):
    try:
        value = eval(case, {"tf": tf, **scope})
    except Exception as error:
        return {"error": type(error).__name__}
    return described(value, tolerance)


def agree(ours, theirs, tolerance):
    if isinstance(ours, dict) and isinstance(theirs, dict) and ours.keys() == theirs.keys():
        if "error" in ours:
            # What TensorFlow raises for a bad argument depends on how far that gets.
            return ours == theirs or {ours["error"], theirs["error"]} <= _BAD_ARGUMENT
        if "close" in ours:
            allowed = tolerance * np.nan_to_num(np.abs(theirs["close"]), posinf=0).max(initial=0)
            return ours["kind"] == theirs["kind"] and np.allclose(
                ours["close"], theirs["close"], 0, allowed, equal_nan=True
            )
        return all(agree(ours[key], theirs[key], tolerance) for key in ours)
    if isinstance(ours, list) and isinstance(theirs, list) and len(ours) == len(theirs):
        return all(map(agree, ours, theirs, itertools.repeat(tolerance)))
    return ours == theirs


_BAD_ARGUMENT = {"InvalidArgumentError", "ValueError", "TypeError"}
