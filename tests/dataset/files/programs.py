"""Programs that run on TensorFlow and on cachecore. As a script, it records TensorFlow's results:

PYTHONPATH=tests python tests/dataset/files/programs.py tests/fixtures/files
"""

import contextlib
import itertools
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from dataset.files.file_support import COMPRESS, example, field, plain

RECORDS = [b"one", b"", bytes(range(256)), b"\0" * 9, "é".encode()]
TEXTS = [
    b"a\r\nb\rc\n\n\r\nd",
    b"a\n\r",
    b"a\r",
    b"\n",
    b"",
    b"\xef\xbb\xbfa\0b\n\xff\x0b\x0c\x85 \t\n",
    b"x^2 + y^2\n",
]
NAMES = ["a1", "a2", "a10", "b1", ".hidden", "C", "[x]", "a-", "sub/a3", "sub/deep/a4", "sub-/a5"]
PATTERNS = [
    *("g/*", "g/a?", "g/[ab]1", "g/[!a]1", "g/[^a]1", "g/[a-b]*[0-1]", "g/[b-a]1", "g/a[x-]"),
    *("g/**", "g/**/a*", "g/*/*", "g/*/*/*", "g/*a*1*", "g/[[:upper:]]", "g/[]x[]*", "g/[", "g/[]"),
    *("g/{a,b}1", "g/sub", "g/sub/", "g/s*/", "./g//a1", "g/../g/a[0-9]", "*/b1", "g/none"),
    *(["g/b*", "g/a1", "g/b*"], ["g/none", "g/C"], []),
]
EXAMPLES = [
    {"n": [7], "f": [0.1, -2.5], "s": [b"cat"], "ids": [1, -1, 2**63 - 1, -(2**63)]},
    {"n": [-300], "f": [np.inf, np.nan], "s": [b""], "ids": [], "words": [b"a\0", b"\xff"]},
    {"n": [0], "f": [-0.0, 1e-40], "s": [b"\0"], "ids": [5, 6], "words": [b"b"], "é": [1]},
]
UNUSUAL_EXAMPLES = {
    "no features": b"",
    "no list": example(n=b""),
    "empty list": example(n=field(3)),
    "empty list of floats": example(n=field(2)),
    "not packed": example(n=field(3, b"\x08\x05\x08\x06"), f=field(2, b"\x0d\0\0\x80\x3f" * 2)),
    "joined": example(n=field(2, field(1, bytes(4)))) + example(n=field(3, field(1, b"\2"))),
    "sequence example": example(n=field(3, field(1, b"\3"))) + field(2, field(1, field(1, b"n"))),
}


def features_of(io):
    return {
        "scalar": {"n": io.FixedLenFeature([], "int64"), "s": io.FixedLenFeature([], "string")},
        "shaped": {"n": io.FixedLenFeature([1, 1], "int64"), "f": io.FixedLenFeature(2, "float32")},
        "defaults": {
            "n": io.FixedLenFeature([], "int64", -1),
            "é": io.FixedLenFeature([1], "int64", 3),
            "x": io.FixedLenFeature([2, 1], "float32", [1, 2]),
            "y": io.FixedLenFeature([], "string", "é"),
            "z": io.FixedLenFeature([], "float32", 1),
        },
        "variable": {
            name: io.VarLenFeature(dtype)
            for name, dtype in [("n", "int64"), ("f", "float32"), ("words", "string")]
        },
        "sequences": {
            "ids": io.FixedLenSequenceFeature([2], "int64", True, 9),
            "n": io.FixedLenSequenceFeature([], "int64", True),
            "words": io.FixedLenSequenceFeature([], "string", True),
            "absent": io.FixedLenSequenceFeature([3], "float32", True),
        },
        "padded text": {"words": io.FixedLenSequenceFeature([], "string", True, "pad")},
        "missing": {"words": io.FixedLenFeature([], "string")},
        "mistyped": {"n": io.VarLenFeature("float32")},
        "uneven": {"ids": io.FixedLenSequenceFeature([3], "int64", True)},
    }


def write_records(io, serialize, folder):
    for compression in COMPRESS:
        with io.TFRecordWriter(str(folder / f"records{compression}.tfrecord"), compression) as file:
            for record in RECORDS:
                file.write(record)
    with io.TFRecordWriter(str(folder / "examples.tfrecord")) as file:
        for values in EXAMPLES:
            file.write(serialize({name: typed(each) for name, each in values.items()}))


def typed(values):
    kind = type(values[0]) if values else int
    return np.array(values, {int: np.int64, float: np.float64, bytes: object}[kind])


def attempt(function, *args):
    try:
        return plain(function(*args))
    except Exception as error:
        return type(error).__name__


def elements(make, *args, **kwargs):
    """Up to 100 outcomes. TensorFlow can repeat an error for ever, so the first one ends them."""
    found = []
    try:
        found += map(plain, itertools.islice(make(*args, **kwargs).as_numpy_iterator(), 100))
    except Exception as error:
        found.append(type(error).__name__)
    return found


def saved(content, name="file"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content)
    return name


def read_records(data, records):
    return {
        f"records {it}": elements(data.TFRecordDataset, str(records / f"records{it}.tfrecord"), it)
        for it in COMPRESS
    }


def read_files(data, records):
    results = read_records(data, records)
    for compression, compress in COMPRESS.items():
        results[f"lines {compression}"] = [
            elements(data.TextLineDataset, saved(compress(text)), compression) for text in TEXTS
        ]
        results[f"fixed {compression}"] = [
            elements(
                data.FixedLengthRecordDataset, saved(compress(content)), *layout, None, compression
            )
            for content, *layout in [(b"HHHaabbF", 2, 3, 1), (b"abc", 1, 0, 0), (b"HF", 5, 1, 1)]
        ]
    sound = (records / "records.tfrecord").read_bytes()
    for at in (0, 9, 13, 16, 20, 100):
        damaged = sound[:at] + b"?" + sound[at + 1 :]
        results[f"damaged at {at}"] = elements(data.TFRecordDataset, saved(damaged))
    results["truncated"] = elements(data.TFRecordDataset, saved(sound[:100]))
    paths = [
        saved(b"".join(b"%d.%d\n" % (index, line) for line in range(count)), f"part{index}")
        for index, count in enumerate([3, 0, 1, 5, 2, 0, 0, 4, 1])
    ]
    for reads in (None, 1, 2, 3, 20):
        results[f"{reads} reads"] = elements(data.TextLineDataset, paths, num_parallel_reads=reads)
    names = data.Dataset.from_tensor_slices(paths).skip(2)
    results["dataset of names"] = elements(data.TextLineDataset, names, num_parallel_reads=2)
    results["nested names"] = elements(data.TextLineDataset, [paths[:2], paths[2:4]])
    results["missing"] = elements(data.TextLineDataset, [paths[0], "missing"])
    results["cardinality"] = int(data.FixedLengthRecordDataset(paths[0], 4).cardinality())
    return results


def list_patterns(list_files):
    for name in NAMES:
        saved(b"", f"g/{name}")
    results = {str(pattern): elements(list_files, pattern, False) for pattern in PATTERNS}
    for seed in (0, 3):
        results[f"seed {seed}"] = elements(list_files("g/*", seed=seed).repeat, 3)
    results["count"] = int(list_files("g/*").cardinality())
    return results


def parse_examples(data, io, records, convert):
    written = list(data.TFRecordDataset(str(records / "examples.tfrecord")).as_numpy_iterator())

    def parse(function, serialized, features):
        return attempt(lambda: convert(function(serialized, features)))

    results = {}
    for name, features in features_of(io).items():
        results[f"{name}, batch"] = parse(io.parse_example, written, features)
        for label, record in [*enumerate(written), *UNUSUAL_EXAMPLES.items()]:
            results[f"{name}, {label}"] = parse(io.parse_single_example, record, features)
    return results


def run(data, io, list_files, records, convert=dict):
    """The results of every program, where `records` is a folder that `write_records` filled."""
    records = records.resolve()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        return {
            **read_files(data, records),
            **list_patterns(list_files),
            **parse_examples(data, io, records, convert),
        }


def run_tensorflow(records, everything=True):
    """Short of everything, it runs the programs that depend on who wrote the records."""
    import tensorflow as tf

    def as_ours(tensor):
        if not isinstance(tensor, tf.SparseTensor):
            return tensor.numpy()
        if tensor.shape.rank == 1:
            return tensor.values.numpy()
        return [row.numpy() for row in tf.RaggedTensor.from_sparse(tensor)]

    def convert(parsed):
        return {name: as_ours(tensor) for name, tensor in parsed.items()}

    if everything:
        return run(tf.data, tf.io, tf.data.Dataset.list_files, records, convert)
    return read_records(tf.data, records) | parse_examples(tf.data, tf.io, records, convert)


def write_by_tensorflow(folder):
    import tensorflow as tf

    def serialize(features):
        message = tf.train.Example()
        for name, values in features.items():
            kind = {"i": "int64_list", "f": "float_list", "O": "bytes_list"}[values.dtype.kind]
            getattr(message.features.feature[name], kind).value.extend(values.tolist())
        return message.SerializeToString(deterministic=True)

    write_records(tf.io, serialize, folder)


if __name__ == "__main__":
    target = Path(sys.argv[1])
    target.mkdir(parents=True, exist_ok=True)
    write_by_tensorflow(target)
    lines = [f"{json.dumps(key)}: {json.dumps(it)}" for key, it in run_tensorflow(target).items()]
    (target / "results.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
