"""Programs in the styles of the Keras, TensorFlow and Flax tutorials. Each runs with either `tf`.

A program gets `tf` and a folder that `write_data` has filled, and returns a Dataset or several.
Their results are compared within `TOLERANCE`, and those of random ops by dtype and shape.
"""

import functools
import os
import pathlib
import re
import string

import numpy as np
from tf import op_cases, sample_files

from cachecore.data import io as records

TOLERANCE = 1e-5
CLASSES = ["daisy", "rose", "tulipán"]


def write_data(folder):
    rng, images = np.random.default_rng(0), sample_files.images()

    def write(name, content):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)

    names = ["color.jpg", "full.jpg", "progressive.jpg", "grey.jpg"]
    for number in range(12):
        write(f"flowers/{CLASSES[number % 3]}/{number}.jpg", images[names[number % 4]])
        samples = rng.integers(-9000, 9000, 300 + 20 * number)
        write(f"speech/{['no', 'yes'][number % 2]}/{number}.wav", sample_files.wav(samples))
    write("flowers/LICENSE.txt", b"no image")
    write("masks/0.png", images["grey.png"])
    write("masks/1.png", images["bits.png"])
    write("good.txt", "A FINE film.<br />Loved it!\n\nFine, fine\nTrès good\n".encode())
    write("bad.txt", b"Dull... so dull\nNot a film I loved\nbad\n")
    rows = [
        b'%d,%.2f,"%s",%d' % (n, rng.normal(), [b"a,b", b"", b"c"][n % 3], n % 2) for n in range(9)
    ]
    write("heart.csv", b"\n".join([b"age,level,kind,target", *rows, b",,c,1"]))
    write("digits.bin", rng.integers(10, size=(6, 1 + 3 * 4 * 4), dtype=np.uint8).tobytes())
    with records.TFRecordWriter(folder / "train.tfrecord") as writer:
        for number in range(6):
            example = {
                "image": images[names[number % 2]],
                "label": number + 1,
                "kind": "ab"[number % 2],
            }
            writer.write(records.serialize_example(example))


def flowers_by_hand(tf, folder):
    root = pathlib.Path(folder, "flowers")
    class_names = np.array(sorted(item.name for item in root.glob("*") if item.is_dir()))
    files = tf.data.Dataset.list_files(str(root / "*/*"), shuffle=False)
    files = files.shuffle(12, seed=3, reshuffle_each_iteration=False)

    def process(path):
        label = tf.argmax(tf.strings.split(path, os.path.sep)[-2] == class_names)
        image = tf.io.decode_jpeg(tf.io.read_file(path), channels=3)
        return tf.image.resize(image, [6, 5]), label

    def configure(dataset):
        dataset = dataset.map(process, num_parallel_calls=tf.data.AUTOTUNE).cache()
        return dataset.batch(4).prefetch(buffer_size=tf.data.AUTOTUNE)

    return configure(files.skip(3)), configure(files.take(3))


def flowers_by_keras(tf, folder):
    load = functools.partial(
        tf.keras.utils.image_dataset_from_directory, f"{folder}/flowers", verbose=False
    )
    train, held = load(
        validation_split=0.25, subset="both", seed=123, image_size=(4, 4), batch_size=4
    )
    assert train.class_names == CLASSES and len(held.file_paths) == 3
    options = {"image_size": (3, 5), "batch_size": None, "seed": 1}
    return (
        train.map(lambda x, y: (x / 255.0, y)),
        held,
        load(label_mode="categorical", crop_to_aspect_ratio=True, **options).take(5),
        load(
            label_mode="binary", class_names=["rose", "daisy"], pad_to_aspect_ratio=True, **options
        ),
        load(labels=None, color_mode="grayscale", interpolation="nearest", **options).take(3),
        load(labels=[5, 7] * 6, shuffle=False, data_format="channels_first", image_size=2),
    )


def segmentation(tf, folder):
    photos = [f"{folder}/flowers/daisy/{n}.jpg" for n in (0, 6)]
    masks = [f"{folder}/masks/{n}.png" for n in (0, 1)]

    @tf.function
    def load(photo, mask):
        image = tf.image.decode_jpeg(tf.io.read_file(photo), channels=3)
        image = tf.image.resize_with_pad(tf.image.convert_image_dtype(image, tf.float32), 6, 6)
        mask = tf.image.decode_png(tf.io.read_file(mask), channels=1)
        mask = tf.image.resize(mask, (6, 6), method=tf.image.ResizeMethod.NEAREST_NEIGHBOR)
        mask = tf.cast(tf.where(mask == 255, np.uint8(0), mask), tf.int32)
        mask -= 1
        return {"image": tf.image.flip_left_right(image), "mask": tf.ensure_shape(mask, [6, 6, 1])}

    return tf.data.Dataset.from_tensor_slices((photos, masks)).map(load).batch(2)


def imagenet_records(tf, folder):
    features = {
        "image": tf.io.FixedLenFeature((), tf.string, ""),
        "label": tf.io.FixedLenFeature([], tf.int64),
        "kind": tf.io.FixedLenFeature([], tf.string),
    }

    def decode(example: dict[str, tf.Tensor]):
        shape = tf.shape(tf.io.decode_jpeg(example["image"]))
        side = tf.cast(0.875 * tf.cast(tf.minimum(shape[0], shape[1]), tf.float32), tf.int32)
        window = tf.stack([(shape[0] - side + 1) // 2, (shape[1] - side + 1) // 2, side, side])
        image = tf.io.decode_and_crop_jpeg(example["image"], window, channels=3)
        image = tf.image.resize([image], [4, 4], method=tf.image.ResizeMethod.BICUBIC)[0]
        image -= tf.constant([123.7, 116.3, 103.5], shape=[1, 1, 3], dtype=image.dtype)
        image /= tf.constant([58.4, 57.1, 57.4], shape=[1, 1, 3], dtype=image.dtype)
        return {"image": image, "label": tf.one_hot(example["label"] - 1, 6)}

    options = tf.data.Options()
    options.threading.private_threadpool_size = 4
    dataset = tf.data.Dataset.list_files(f"{folder}/*.tfrecord").with_options(options)
    dataset = dataset.interleave(tf.data.TFRecordDataset, cycle_length=2)
    dataset = dataset.map(lambda record: tf.io.parse_single_example(record, features))
    dataset = dataset.filter(lambda example: example["kind"] == "b").shard(1, 0).repeat(2)
    return dataset.map(decode, tf.data.experimental.AUTOTUNE).batch(4, drop_remainder=True)


def binary_digits(tf, folder):
    def parse(record):
        values = tf.io.decode_raw(record, tf.uint8)
        image = tf.transpose(tf.reshape(values[1:], [3, 4, 4]), [1, 2, 0])
        image = tf.image.central_crop(tf.image.resize_with_crop_or_pad(image, 6, 6), 0.7)
        return tf.image.per_image_standardization(image), tf.cast(values[0], tf.int32)

    tf.random.set_seed(5)
    try:
        dataset = tf.data.FixedLengthRecordDataset(f"{folder}/digits.bin", 49)
        return dataset.shuffle(6).map(parse).repeat(2).batch(5)
    finally:
        tf.random.set_seed(None)


def speech_commands(tf, folder):
    commands = np.array(["no", "yes"])

    def load(path):
        audio, rate = tf.audio.decode_wav(contents=tf.io.read_file(path))
        waveform = tf.squeeze(audio, axis=-1)[:400]
        silence = tf.zeros([400] - tf.shape(waveform), dtype=tf.float32)
        spectrum = tf.signal.stft(
            tf.concat([waveform, silence], 0), frame_length=63, frame_step=128
        )
        label = tf.strings.split(input=path, sep=os.path.sep)[-2]
        return (
            tf.math.log(tf.abs(spectrum) + 1.0)[..., tf.newaxis],
            tf.argmax(label == commands),
            rate,
        )

    paths = sorted(map(str, pathlib.Path(folder).glob("speech/*/*")))
    return tf.data.Dataset.from_tensor_slices(paths).map(load, tf.data.AUTOTUNE).batch(8)


def reviews(tf, folder):
    vocabulary = tf.constant(["[UNK]", "a", "fine", "film", "dull", "loved", "très"])

    def labelled(name, label):
        lines = tf.data.TextLineDataset(f"{folder}/{name}.txt").filter(lambda line: line != "")
        return lines.map(lambda line: (line, label))

    def tokens(text, label):
        text = tf.strings.regex_replace(tf.strings.lower(text), "<br />", " ")
        text = tf.strings.regex_replace(text, f"[{re.escape(string.punctuation)}]", "")
        words = tf.strings.split(tf.strings.join(["[S]", tf.strings.strip(text)], separator=" "))
        ids = tf.argmax(words[:, tf.newaxis] == vocabulary, axis=1, output_type=tf.int32)
        return words, ids, label

    dataset = labelled("good", 1).concatenate(labelled("bad", 0)).map(tokens)
    return dataset.shuffle(10, seed=1).padded_batch(4), dataset.bucket_by_sequence_length(
        lambda words, ids, label: tf.shape(ids)[0], [4], [2, 2]
    )


def weather(tf, folder):
    series = np.sin(np.arange(60.0)).reshape(30, 2).astype(np.float32)
    windows = tf.keras.utils.timeseries_dataset_from_array

    def split(features):
        return features[:, :3], tf.stack([features[:, 3:, column] for column in [1]], axis=-1)

    by_hand = tf.data.Dataset.from_tensor_slices(series[:, 0].tolist())
    by_hand = by_hand.window(4, shift=3, drop_remainder=True).flat_map(lambda w: w.batch(4))
    by_hand = by_hand.map(lambda w: (tf.expand_dims(w[:-1], -1), w[-1] - tf.reduce_mean(w[:-1])))
    return (
        windows(series, None, 4, sequence_stride=2, shuffle=True, seed=2, batch_size=5).map(split),
        windows(series[:-5], series[5:, 0], 3, sampling_rate=2, start_index=4, end_index=20),
        windows(list(range(9)), [0.5] * 4, 2, batch_size=None, shuffle=True, seed=0),
        by_hand.batch(4),
    )


def heart_table(tf, folder):
    columns, defaults = ["age", "level", "kind", "target"], [[50], [0.0], ["unknown"], [0]]

    def parse(line):
        features = dict(zip(columns, tf.io.decode_csv(line, record_defaults=defaults), strict=True))
        return features, features.pop("target")

    def pack(features, label):
        numbers = [
            tf.cast(features["age"], tf.float32) / 100,
            tf.clip_by_value(features["level"], -1, 1),
        ]
        numbers.append(tf.where(features["kind"] == "unknown", 1.0, 0.0))
        return tf.stack(numbers, axis=1), label, tf.gather([0.3, 0.7], label)

    lines = tf.data.TextLineDataset(f"{folder}/heart.csv").skip(1)
    in_memory = tf.data.Dataset.from_tensor_slices(
        ({"x": [1.5, 2], "y": [[1, 2], [3, 4]]}, ["a", "b"])
    )
    total = lines.map(parse).reduce(0, lambda count, row: count + row[1])
    return lines.map(parse).batch(4).map(pack), lines.batch(6).map(parse), in_memory, [total]


def sequences(tf, folder):
    def generate(count, prefix):
        for n in range(1, count):
            yield list(range(n)), prefix.decode() * n

    signature = tf.TensorSpec([None], tf.int32), tf.TensorSpec((), tf.string)
    rows = tf.data.Dataset.from_generator(generate, args=[5, "ab"], output_signature=signature)
    stored = rows.map(
        lambda ids, text: tf.io.serialize_tensor(tf.pad(ids, [[1, 1]], constant_values=9))
    )
    lists = {"xy": tf.io.FixedLenSequenceFeature([2], tf.int64)}
    examples = tf.data.Dataset.from_tensors(op_cases.SEQUENCE_EXAMPLE)
    return (
        rows.map(lambda ids, text: [text + "!", tf.reduce_sum(ids), 0.5, [1, 2]]).enumerate(),
        stored.map(
            lambda record: tf.ensure_shape(tf.io.parse_tensor(record, tf.int32), [None])
        ).padded_batch(3),
        examples.map(lambda record: tf.io.parse_single_sequence_example(record, None, lists)[1]),
        tf.data.Dataset.range(6)
        .scan(0.0, lambda total, x: (tf.add(total, 0.5), (x * 2, total)))
        .batch(4),
        tf.data.Dataset.range(6).group_by_window(lambda x: x % 2, lambda _, rows: rows.batch(3), 3),
        rows.map(lambda ids, text: tf.py_function(lambda s: s == "abab", [text], tf.bool)),
    )


def augmented_digits(tf, folder):
    images = np.random.default_rng(0).integers(256, size=(6, 8, 8), dtype=np.uint8)

    def augment(image, label):
        image = tf.cast(image, tf.float32)[..., tf.newaxis] / 255.0
        image = tf.image.random_crop(tf.image.pad_to_bounding_box(image, 2, 2, 12, 12), [8, 8, 1])
        image = tf.image.random_contrast(tf.image.random_brightness(image, 0.2), 0.5, 1.5)
        if tf.random.uniform(()) > 0.5:
            image = tf.image.random_flip_up_down(tf.image.random_flip_left_right(image))
        image += tf.random.normal(tf.shape(image), stddev=0.1)
        return tf.clip_by_value(image, 0, 1), label, tf.random.uniform([], 0, 4, tf.int32)

    dataset = tf.data.Dataset.from_tensor_slices((images, list(range(6))))
    return dataset.shuffle(6).map(augment, num_parallel_calls=tf.data.AUTOTUNE).batch(4)


PROGRAMS = [
    *(flowers_by_hand, flowers_by_keras, segmentation, imagenet_records, binary_digits),
    *(speech_commands, reviews, weather, heart_table, sequences, augmented_digits),
]


def results(program, tf, folder):
    """For each Dataset, its elements as JSON. Many floats go by their sum and some samples."""

    def summary(value):
        if isinstance(value, dict):
            return {key: summary(part) for key, part in sorted(value.items())}
        if isinstance(value, tuple):
            return [summary(part) for part in value]
        if program is augmented_digits:
            return f"{np.asarray(value).dtype}{list(value.shape)}"
        found = op_cases.described(value, TOLERANCE)
        if isinstance(found, dict) and len(values := found["close"]) > 8:
            weights = np.random.default_rng(0).random(len(values))
            found["close"] = [*values[:: len(values) // 6], np.average(values, weights=weights)]
        return found

    datasets = program(tf, folder)
    return [
        [summary(element) for element in dataset]
        for dataset in (datasets if isinstance(datasets, tuple) else [datasets])
    ]
