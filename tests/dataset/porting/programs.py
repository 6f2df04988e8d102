"""Programs that run on TensorFlow and on cachecore. As a script, it records TensorFlow's results:

PYTHONPATH=tests python tests/dataset/porting/programs.py

Each gets `tf`, which for us is `cachecore.data` under the names that TensorFlow has for its parts.
"""

import collections
import contextlib
import json
import tempfile
import types
from pathlib import Path

import numpy as np
from dataset.porting.names import record
from support import FIXTURES

from cachecore import data

RECORDING = FIXTURES / "porting" / "results.json"
OURS = types.SimpleNamespace(
    data=data,
    io=data.io,
    TensorSpec=data.TensorSpec,
    numpy_function=data.numpy_function,
    shape=np.shape,
    string=bytes,
)
Pair = collections.namedtuple("Pair", "left right")
GRID = np.arange(24, dtype=np.float32).reshape(6, 2, 2)


def ragged(tf, lengths):
    def rows():
        for n, length in enumerate(lengths):
            yield np.arange(1, length + 1), n

    signature = tf.TensorSpec([None], "int32"), tf.TensorSpec([], "int64")
    return tf.data.Dataset.from_generator(rows, output_signature=signature)


def stages(tf):
    """Datasets whose cardinality, element spec and elements on two passes are compared."""
    Dataset, old = tf.data.Dataset, tf.data.experimental
    count, table = Dataset.range, Dataset.from_tensor_slices({"x": GRID, "y": np.arange(6)})
    rows = ragged(tf, [1, 4, 2, 6, 0, 3, 5, 2, 1])

    def bucket(*args, **kwargs):
        return rows.bucket_by_sequence_length(lambda row, _: tf.shape(row)[0], *args, **kwargs)

    found = {
        "range": count(3, output_type="int16"),
        "from_tensors": Dataset.from_tensors(Pair(GRID[0], {"text": np.array([b"a"], object)})),
        "slices": table,
        "generator": rows,
        "selected": table.shuffle(3, 1).skip(1).shard(2, 0).take(2).cache().prefetch(1),
        "filtered": count(5).filter(lambda x: x > 1).take_while(lambda x: x < 4).unique(),
        "zip": Dataset.zip({"a": count(2), "b": (table, count(9))}).enumerate(),
        "concatenate": table.batch(2, True).concatenate(table.batch(3, True)),
        "batch": table.batch(4),
        "full batches": table.batch(4, True),
        "unbatch": table.batch(4, True).unbatch(),
        "padded": rows.padded_batch(4),
        "padded to a size": rows.padded_batch(4, ([7], []), drop_remainder=True),
        "map": count(3).map(lambda x: {"a": x + 1, "b": (x, x > 1)}).batch(2, True),
        "flat_map": count(3).flat_map(lambda x: count(x)),
        "counter": Dataset.counter(5, -2).take(4),
        "counter of int8": Dataset.counter(125, 1, "int8").take(3),
        "counter of floats": Dataset.counter(0.5, 0.1, "float32").take(9),
        "window of dicts": table.window(2, 3),
        "rebatch of dicts": table.batch(4).rebatch(3),
        "rebatch that divides": table.batch(6, True).rebatch(2),
        "bucket": bucket([2, 5], [2, 3, 2]),
        "bucket, full": bucket([2, 5], [2, 3, 1], drop_remainder=True),
        "bucket, to boundary": bucket([2, 7], [2, 3, 1], pad_to_bucket_boundary=True),
        "bucket, shapes": bucket([3], [2, 2], ([8], []), (np.int32(-1), np.int64(0))),
        "bucket, no padding": bucket([1, 2, 3, 4, 5, 6], [2] * 7, no_padding=True),
        "sample of one": Dataset.sample_from_datasets([count(9), count(3)], [0.0, 1.0]),
        "with_options": count(3).with_options(tf.data.Options()),
        "old counter": old.Counter(3, 2).take(2),
        "old random": old.RandomDataset(9).take(2),
        "old choose": old.choose_from_datasets([count(1), count(5, 8)], count(2).repeat(3)),
        "old enumerate": count(2).apply(old.enumerate_dataset(4)),
        "old group": count(7).apply(old.group_by_window(lambda x: x % 2, lambda _, w: w, 2)),
        "old map_and_batch": count(5).apply(old.map_and_batch(lambda x: -x, 2, None, True)),
        "old interleave": count(5).apply(old.parallel_interleave(lambda x: count(x), 2, 2)),
        "old scan": count(4).apply(old.scan(np.int64(1), lambda s, x: (s + x, s))),
        "old take_while": count(4).apply(old.take_while(lambda x: x < 2)),
        "old unbatch": table.batch(4).apply(old.unbatch()),
        "old unique": count(2).repeat(2).apply(old.unique()).apply(old.ignore_errors()),
    }
    for seed in (0, 4, -3, 2**40):
        for again in (None, True):
            found[f"random {seed} {again}"] = Dataset.random(seed, again).take(5)
    for size, shift, stride in [(3, None, 1), (3, 1, 1), (2, 3, 2), (3, 2, 3), (1, 9, 1)]:
        for drop in (False, True):
            found[f"window {size} {shift} {stride} {drop}"] = count(7).window(
                size, shift, stride, drop
            )
    for sizes in (2, 5, [1, 3], [2, 0, 1]):
        for drop in (False, True):
            for total in (0, 5, 6):
                found[f"rebatch {sizes} {drop} {total}"] = (
                    count(total).batch(3).rebatch(sizes, drop)
                )
    for stop in (False, True):
        sources = [count(2), count(10, 15), count(0)]
        choices = Dataset.from_tensor_slices(np.array([1, 0, 0, 1, 0, 2, 1]))
        found[f"choose {stop}"] = Dataset.choose_from_datasets(sources, choices, stop)
    return found


# Whole programs, in the manner of the usual tutorials


def time_series(tf):
    series = np.sin(np.arange(20) / 3).astype("float32")
    dataset = tf.data.Dataset.from_tensor_slices(series)
    dataset = dataset.window(5, shift=1, drop_remainder=True)
    dataset = dataset.flat_map(lambda window: window.batch(5))
    dataset = dataset.shuffle(100, seed=1).map(lambda window: (window[:-1], window[-1:]))
    return list(dataset.batch(8).prefetch(tf.data.AUTOTUNE).as_numpy_iterator())


def windows_of_features_and_labels(tf):
    dataset = tf.data.Dataset.from_tensor_slices((GRID, np.arange(6))).window(3, 2)
    dataset = dataset.flat_map(lambda x, y: tf.data.Dataset.zip((x.batch(3), y.batch(3))))
    return list(dataset.as_numpy_iterator())


def text_files_with_labels(tf):
    for name in ("ham", "spam"):
        Path(f"{name}.txt").write_bytes(f"header\n{name} one\n{name} and two more\n".encode())

    def encode(line, label):
        return np.array([len(word) for word in line.decode().split()]), label

    def labelled(name, label):
        return tf.data.TextLineDataset(name).skip(1).map(lambda line: (line, np.int64(label)))

    dataset = labelled("ham.txt", 0).concatenate(labelled("spam.txt", 1))
    dataset = dataset.shuffle(10, seed=3, reshuffle_each_iteration=False)
    dataset = dataset.map(lambda *pair: tf.numpy_function(encode, pair, ["int64", "int64"]))
    dataset = dataset.cache("encoded").padded_batch(3, padded_shapes=([None], []))
    return [list(dataset.as_numpy_iterator()) for _ in range(2)]


def records_with_options(tf):
    for shard in range(3):
        with tf.io.TFRecordWriter(f"train-{shard}.tfrecord") as writer:
            for n in range(4):
                writer.write(data.io.serialize_example({"id": 4 * shard + n, "x": [n, 0.5]}))
    features = {
        "id": tf.io.FixedLenFeature([], "int64"),
        "x": tf.io.FixedLenFeature([2], "float32"),
    }
    options = tf.data.Options()
    options.experimental_deterministic = False
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.DATA
    options.threading.private_threadpool_size = 2
    files = tf.data.Dataset.list_files("train-*.tfrecord", seed=2)
    dataset = tf.data.TFRecordDataset(files, num_parallel_reads=tf.data.experimental.AUTOTUNE)
    dataset = dataset.with_options(options).batch(5)
    dataset = dataset.apply(tf.data.experimental.parse_example_dataset(features)).unbatch()
    rows = sorted(dataset.as_numpy_iterator(), key=lambda row: row["id"])
    return rows, dataset.options().deterministic, dataset.element_spec["id"].shape.as_list()


def balancing_classes(tf):
    labels = (np.arange(4000) % 10 == 0).astype("int32")
    dataset = tf.data.Dataset.from_tensor_slices((np.arange(4000), labels))
    parts = [dataset.filter(lambda x, y, wanted=wanted: y == wanted).repeat() for wanted in (0, 1)]
    sampled = tf.data.Dataset.sample_from_datasets(parts, [0.5, 0.5], seed=1)
    resampled = dataset.repeat().rejection_resample(lambda x, y: y, [0.5, 0.5], [0.9, 0.1], seed=1)
    resampled = resampled.map(lambda extra_label, pair: pair)
    shares = [each.batch(1500).take(1).get_single_element()[1] for each in (sampled, resampled)]
    return [round(float(np.mean(share)), 1) for share in shares]


def splitting_and_stepping(tf):
    dataset = tf.data.experimental.from_list([(np.int32(n), GRID[n]) for n in range(6)])
    size = int(tf.data.experimental.cardinality(dataset))
    train = dataset.skip(size // 3).apply(tf.data.experimental.shuffle_and_repeat(1, 2))
    seeds = tf.data.Dataset.zip((tf.data.Dataset.counter(), tf.data.Dataset.random(seed=5)))
    iterator, steps = iter(tf.data.Dataset.zip((train, seeds)).batch(3)), []
    try:
        while True:
            steps.append(iterator.get_next())
    except Exception as error:
        return steps, type(error).__name__, len(train)


def wrapped_functions(tf):
    def describe(*arguments):
        return " ".join(type(argument).__name__ for argument in arguments)

    @tf.numpy_function(Tout=[tf.string, "float64"])
    def decorated(word, words, x):
        return [word.decode().upper(), words[-1].decode()], [x / 2, 1.0]

    dataset = tf.data.Dataset.from_tensors(("é", ["a", "b"], np.int64(3)))
    calls = [
        lambda *element: tf.numpy_function(describe, element, tf.string),
        lambda word, words, x: tf.numpy_function(lambda x: x, [x], ["int64"]),
        lambda word, words, x: tf.numpy_function(lambda x: (x,), [x], "int64"),
        decorated,
    ]
    return [list(dataset.map(call).as_numpy_iterator()) for call in calls]


TUTORIALS = [
    *(time_series, windows_of_features_and_labels, text_files_with_labels, records_with_options),
    *(balancing_classes, splitting_and_stepping, wrapped_functions),
]


def plain(value):
    """Elements or specs, as JSON that shows their structure, dtypes and shapes."""
    if isinstance(value, dict):
        return {key: plain(value[key]) for key in sorted(value)}
    if isinstance(value, tuple | list):
        return [type(value).__name__, *map(plain, value)]
    if hasattr(value, "as_numpy_iterator"):
        return {"dataset": [plain(each) for each in value], "cardinality": int(value.cardinality())}
    if hasattr(value, "element_spec"):
        return {"dataset": plain(value.element_spec)}
    if type(value).__name__ == "TensorSpec":
        dtype = np.dtype(getattr(value.dtype, "as_numpy_dtype", value.dtype))
        return f"{dtype} {value.shape.as_list()}"
    array = np.asarray(value, object if isinstance(value, bytes | str) else None)
    return f"{array.dtype} {list(array.shape)} {array.tolist()}"


def run_stage(dataset):
    return [int(dataset.cardinality()), plain(dataset.element_spec)] + [
        [plain(element) for element in dataset] for _ in range(2)
    ]


def run_tutorial(program, tf):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        return plain(program(tf))


def run_tensorflow():
    import tensorflow as tf

    results = {name: run_stage(dataset) for name, dataset in stages(tf).items()}
    return results | {program.__name__: run_tutorial(program, tf) for program in TUTORIALS}


def recorded():
    return json.loads(RECORDING.read_text())


if __name__ == "__main__":
    record(RECORDING, run_tensorflow())
