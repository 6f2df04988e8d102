"""Images beyond TensorFlow's recordings: damage, limits, and where we differ on purpose."""

import io
import pickle
import struct

import numpy as np
import pytest
from support import run_script
from tf import programs, sample_files

from cachecore import errors, tf

Image = sample_files.needs_codecs()
FILES = sample_files.images()


def refuses(message, error=errors.InvalidArgumentError):
    return pytest.raises(error, match=message)


def jpeg(**options):
    image = Image.fromarray(sample_files.photo(np.random.default_rng(0), 90, 40))
    image.save(file := io.BytesIO(), "JPEG", **options)
    return file.getvalue()


@pytest.mark.parametrize("name", FILES)
def test_a_file_that_is_cut_is_refused(name):
    for size in (len(FILES[name]) // 4, len(FILES[name]) * 7 // 8):
        with refuses(r"^tf\.io\.decode_image: the \w+('s header)? is damaged"):
            tf.io.decode_image(FILES[name][:size])


def test_damage_within_a_file_is_refused():
    content = FILES["color.png"]
    with refuses("the PNG is damaged"):
        tf.io.decode_png(content[:-17] + bytes([content[-17] ^ 1]) + content[-16:])
    content = jpeg()
    gap = content[: len(content) // 2] + b"\xff\xd9"
    with refuses("the JPEG is damaged: .*premature end"):
        tf.io.decode_jpeg(gap)
    with refuses("decode_and_crop_jpeg: the JPEG is damaged"):
        tf.io.decode_and_crop_jpeg(gap, [0, 0, 70, 9])
    with refuses("no JPEG, PNG, GIF, BMP or WebP, and starts with b'<html>'"):
        tf.io.decode_jpeg(b"<html>")


def test_a_harmless_complaint_does_not_hide_a_cut():
    content = jpeg()
    at = content.index(b"\xff\xda")
    odd = content[:at] + b"\0\0" + content[at:]
    for each in (odd, content[:11] + b"\0" + content[12:]):  # The second is of JFIF 0.
        whole = tf.io.decode_jpeg(content)
        assert np.array_equal(tf.io.decode_jpeg(each), whole)
        assert np.array_equal(tf.io.decode_and_crop_jpeg(each, [0, 0, 9, 40]), whole[:9])
    with refuses("the JPEG is damaged"):
        tf.io.decode_jpeg(odd[:-200])


@pytest.mark.parametrize(
    "options",
    [{}, {"subsampling": 0}, {"subsampling": 1}, {"progressive": True}, {"restart_marker_rows": 1}],
)
def test_a_crop_while_decoding_has_the_pixels_of_the_whole_image(options):
    content = jpeg(**options)
    for settings in ({}, {"channels": 1}, {"ratio": 2}):
        whole = tf.io.decode_jpeg(content, **settings)
        for bottom in range(2, len(whole) + 1):
            part = tf.io.decode_and_crop_jpeg(content, [1, 3, bottom - 1, 15], **settings)
            assert np.array_equal(part, whole[1:bottom, 3:18])


def test_an_image_that_claims_to_be_huge_is_refused_by_its_header():
    at = FILES["color.jpg"].index(b"\xff\xc0") + 5
    huge = struct.pack("<2H", 60000, 60000)
    for content in (
        FILES["color.jpg"][:at] + struct.pack(">2H", 60000, 60000) + FILES["color.jpg"][at + 4 :],
        sample_files.png(2**20, 2**20, 8, 2, []),
        FILES["still.gif"][:6] + huge + FILES["still.gif"][10:],
        FILES["color.bmp"][:18] + struct.pack("<2i", 60000, 60000) + FILES["color.bmp"][26:],
    ):
        with refuses("too large"):
            tf.io.decode_image(content)
    for enlarge in (tf.image.resize_with_crop_or_pad, lambda it, *size: tf.image.resize(it, size)):
        with refuses("too large"):
            enlarge(np.ones((1, 1, 3)), 10**5, 10**5)


def test_what_is_not_supported_is_refused_by_name():
    for call in (
        lambda: tf.io.decode_jpeg(FILES["color.jpg"], try_recover_truncated=True),
        lambda: tf.io.decode_jpeg(FILES["color.jpg"], acceptable_fraction=0.5),
        lambda: tf.io.decode_png(FILES["color-16.png"], dtype=tf.uint16),
        lambda: tf.image.resize(np.ones((2, 2, 1)), [1, 1], tf.image.ResizeMethod.LANCZOS3),
    ):
        with refuses(r"^tf\.\w+\.\w+: .* is not supported: ", errors.UnimplementedError):
            call()
    with refuses("ratio is for a JPEG"):
        tf.io.decode_jpeg(FILES["color.png"], ratio=2)
    with refuses(r"decode_jpeg 'photo': channels must be one of \(0, 1, 3\) for a JPEG, not 4"):
        tf.io.decode_jpeg(FILES["color.jpg"], 4, name="photo")


@pytest.mark.parametrize("name", ["bits.png", "grey-2.png", "palette.png", "color.webp"])
def test_an_alpha_that_is_added_is_opaque(name):
    colors, rgba = (tf.io.decode_image(FILES[name], channels) for channels in (3, 4))
    assert np.array_equal(rgba[..., :3], colors) and (rgba[..., 3] == 255).all()


def test_other_conversions_that_tensorflow_lacks_or_rounds_otherwise():
    decode = tf.io.decode_image
    assert np.array_equal(decode(FILES["grey.bmp"], 1), decode(FILES["grey.png"]))
    assert np.array_equal(decode(FILES["alpha.webp"], 3), decode(FILES["alpha.webp"])[..., :3])
    grey = decode(FILES["color-16.png"]) @ [0.299, 0.587, 0.114]
    assert np.abs(decode(FILES["color-16.png"], 1)[..., 0] - grey).max() < 1.01


def test_each_image_of_a_batch_is_flipped_by_itself_and_crops_reach_every_place():
    batch = np.tile(np.arange(4).reshape(2, 2, 1), (200, 1, 1, 1))
    for flip, other in ((tf.image.random_flip_left_right, 1), (tf.image.random_flip_up_down, 2)):
        corners = flip(batch)[:, 0, 0, 0]
        assert set(corners) == {0, other} and 50 < np.count_nonzero(corners) < 150
    assert {int(tf.image.random_crop(batch[0], [1, 1, 1]).item()) for _ in range(200)} == {
        0,
        1,
        2,
        3,
    }
    shifts = [tf.image.random_brightness([[[0.5]]], 0.25).item() for _ in range(200)]
    assert 0.25 <= min(shifts) < 0.35 and 0.65 < max(shifts) <= 0.75
    gains = [np.ptp(tf.image.random_contrast([[[0.0], [1.0]]], 1, 2)) for _ in range(200)]
    assert 0.99 < min(gains) < 1.2 and 1.8 < max(gains) < 2.01


def test_without_the_extra_the_error_says_what_to_install_and_ends_the_pass():
    printed = run_script(f"""
        import sys
        sys.modules["simplejpeg"] = None
        from cachecore import tf

        files = tf.data.Dataset.from_tensors({FILES["grey.jpg"]!r})
        try:
            list(files.map(tf.io.decode_jpeg).ignore_errors())
        except ImportError as error:
            print(error)
    """)
    assert "pip install simplejpeg pillow" in printed


@pytest.fixture
def flowers(tmp_path):
    programs.write_data(tmp_path)
    return tmp_path / "flowers"


def test_a_folder_without_a_seed_is_shuffled_wholly_and_resumes(flowers, capsys):
    def build():
        return tf.keras.utils.image_dataset_from_directory(flowers, batch_size=1, image_size=2)

    dataset = pickle.loads(pickle.dumps(build()))
    assert capsys.readouterr().out == "Found 12 files in 3 classes.\n"
    assert dataset.class_names == programs.CLASSES and len(dataset) == 12
    orders = {tuple(int(label[0]) for _, label in dataset) for _ in range(4)}
    assert len(orders) > 1 and all(sorted(it) == sorted([0, 1, 2] * 4) for it in orders)
    with iter(dataset) as iterator, iter(build()) as resumed:
        next(iterator)
        resumed.load_state_dict(iterator.state_dict())
        assert [it.tolist() for it, _ in resumed] == [it.tolist() for it, _ in iterator]


def test_a_bad_file_in_a_folder_is_named_and_costs_only_itself(flowers):
    (flowers / "rose" / "empty.JPG").touch()
    dataset = tf.keras.utils.image_dataset_from_directory(flowers, image_size=2, verbose=False)
    with refuses(r"empty\.JPG: tf\.io\.decode_image: .* is empty"):
        list(dataset)
    assert [len(labels) for _, labels in dataset.ignore_errors()] == [12]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"validation_split": 0.5, "subset": "both"}, "needs a seed"),
        ({"validation_split": 0.5}, "subset goes with"),
        ({"validation_split": 0.01, "subset": "both", "seed": 1}, "no images for validation"),
        ({"label_mode": "binary"}, "needs 2 classes"),
        ({"label_mode": "categorical", "labels": [1, 2] * 6}, "count from 0"),
        ({"labels": [1]}, "1 labels for 12 images"),
        ({"labels": None, "class_names": ["rose"]}, "only for labels that are inferred"),
        ({"class_names": ["lily"]}, "class_names must be among"),
        ({"color_mode": "gray"}, "color_mode must be one of"),
        ({"interpolation": "lanczos3"}, "not supported"),
        ({"format": "grain"}, "not supported"),
        ({"image_size": (0, 2)}, "image_size"),
        ({"crop_to_aspect_ratio": True, "pad_to_aspect_ratio": True}, "excludes"),
    ],
)
def test_a_folders_bad_arguments_are_refused_at_once(flowers, options, message):
    with refuses(rf"^tf\.keras\.utils\.image_dataset_from_directory: .*{message}", errors.OpError):
        tf.keras.utils.image_dataset_from_directory(flowers, **options)
    with refuses("no such file", errors.NotFoundError):
        tf.keras.utils.image_dataset_from_directory(flowers / "absent")


def test_channels_of_none_are_those_of_the_file():
    assert tf.io.decode_jpeg(FILES["grey.jpg"], None).shape[2] == 1
    assert tf.io.decode_png(FILES["color.png"], None).shape[2] == 3
