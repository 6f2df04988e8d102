"""`image_dataset_from_directory`."""

import os
import sys
from collections.abc import Sequence
from functools import partial
from typing import Any, NoReturn

import numpy as np

from cachecore import data
from cachecore.data._elements.arrays import Array
from cachecore.data._files.paths import as_path, as_status, is_url
from cachecore.errors import InvalidArgumentError
from cachecore.tf import image, io
from cachecore.tf._dataset import Dataset
from cachecore.tf._making import one_hot
from cachecore.tf._ops import ops_of, unsupported
from cachecore.tf._resizing import check_method
from cachecore.tf._tensors import FLOAT32, integers, objects, tensor
from cachecore.tf.keras import _order

_SUFFIXES = (".bmp", ".gif", ".jpeg", ".jpg", ".png")
_CHANNELS = {"grayscale": 1, "rgb": 3, "rgba": 4}


def _check_choice(value: Any, argument: str, *choices: Any) -> None:
    if value not in choices:
        raise InvalidArgumentError(f"{argument} must be one of {choices}, not {value!r}")


@ops_of("tf.keras.utils")
def image_dataset_from_directory(
    directory: Any,
    labels: Any = "inferred",
    label_mode: str | None = "int",
    class_names: Sequence[str] | None = None,
    color_mode: str = "rgb",
    batch_size: int | None = 32,
    image_size: Any = (256, 256),
    shuffle: bool = True,
    seed: int | None = None,
    validation_split: float | None = None,
    subset: str | None = None,
    interpolation: str = "bilinear",
    follow_links: bool = False,
    crop_to_aspect_ratio: bool = False,
    pad_to_aspect_ratio: bool = False,
    data_format: str | None = None,
    format: str = "tf",
    verbose: bool = True,
) -> Any:
    """A Dataset of the images under a folder, each with the number of its subfolder for a label.

    It has the attributes `class_names` and `file_paths`.

    Parameters
    ----------
    directory : path
        A local folder. Files count if they end in .bmp, .gif, .jpeg, .jpg or .png.
    labels : "inferred", list or None
        A list has a label for each file, in the order of their paths. None gives just images.
    label_mode : {"int", "categorical", "binary", None}
        An int32, a one-hot vector, or a float32 of shape `[1]`. None gives just images.
    class_names : list of str, optional
        The subfolders to read, in the order of their numbers. By default all, sorted.
    color_mode : {"rgb", "grayscale", "rgba"}
        Gives 3, 1 or 4 channels.
    batch_size : int or None, default 32
        None gives single images.
    image_size : int or pair of int, default (256, 256)
        The height and width to resize to.
    shuffle : bool, default True
        Whether each pass has the files in a random order.
    seed : int, optional
        Gives the order, and so the split, that Keras gives.
    validation_split : float, optional
        The share of the files that is kept for validation.
    subset : {"training", "validation", "both"}, optional
        Which side of that split to give. "both" gives a list of the two.
    interpolation : str, default "bilinear"
        A method of `tf.image.resize`.
    follow_links : bool, default False
        Whether to enter folders that are symbolic links, below those of the classes.
    crop_to_aspect_ratio, pad_to_aspect_ratio : bool, default False
        Keep an image from being stretched, by cutting off its edges or by adding zeros.
    data_format : {"channels_last", "channels_first"}, optional
        By default Keras's setting, if Keras has been imported, and otherwise the first.
    format : str, default "tf"
        Must be "tf".
    verbose : bool, default True
        Whether to print how many files were found.
    """
    _order.check_format(format)
    _check_choice(label_mode, "label_mode", "int", "categorical", "binary", None)
    _check_choice(color_mode, "color_mode", *_CHANNELS)
    _check_choice(subset, "subset", None, "training", "validation", "both")
    if data_format is None:
        keras = sys.modules.get("keras")
        data_format = keras.config.image_data_format() if keras else "channels_last"
    _check_choice(data_format, "data_format", "channels_last", "channels_first")
    check_method(method := interpolation.lower())
    size = integers(image_size if np.ndim(image_size) else [image_size] * 2, "image_size")
    if len(size) != 2 or min(size) < 1:
        raise InvalidArgumentError(f"image_size must be a height and a width, not {size}")
    if crop_to_aspect_ratio and pad_to_aspect_ratio:
        raise InvalidArgumentError("crop_to_aspect_ratio excludes pad_to_aspect_ratio")
    if bool(validation_split) != bool(subset) or not 0 <= (validation_split or 0) < 1:
        raise InvalidArgumentError("subset goes with a validation_split between 0 and 1")
    if subset and shuffle and seed is None:
        raise InvalidArgumentError("a shuffled split needs a seed, or its sides would overlap")
    batch_size = _order.checked_batch_size(batch_size)

    root, labels = as_path(directory, "directory"), None if label_mode is None else labels
    paths, labels, names = _index(root, labels, class_names, follow_links)
    if verbose:
        print(f"Found {len(paths)} files" + (f" in {len(names)} classes." if names else "."))
    if labels is not None:
        labels = _encoded(labels, label_mode, len(names or ()))
    fit = "crop" if crop_to_aspect_ratio else "pad" if pad_to_aspect_ratio else "stretch"
    load = partial(_load, _CHANNELS[color_mode], size, method, fit, data_format)
    order = _order.first_order(len(paths), shuffle, seed)
    cut = len(order) - int((validation_split or 0) * len(order))
    datasets = []
    for side in ("training", "validation") if subset == "both" else (subset,):
        chosen = order[cut:] if side == "validation" else order[:cut]
        if not len(chosen):
            purpose = f" for {side}" if side else ""
            raise InvalidArgumentError(f"{root} has no images{purpose} that end in {_SUFFIXES}")
        files = objects(paths)[chosen]
        rows = Dataset.from_tensor_slices(files if labels is None else (files, labels[chosen]))
        if shuffle and (subset, side) != ("both", "validation"):
            rows = _order.in_passes(rows, batch_size, seed)
        if labels is not None and label_mode == "categorical":
            rows = rows.map(partial(_with_one_hot, len(names or ())))
        if batch_size is None:
            images = rows.map(load, data.AUTOTUNE)
        else:
            images = rows.map_and_batch(load, batch_size, num_parallel_calls=data.AUTOTUNE)
        datasets.append(images.prefetch(data.AUTOTUNE))
        vars(datasets[-1]).update(class_names=names, file_paths=files.tolist())
    return datasets if subset == "both" else datasets[0]


def _index(
    root: str, labels: Any, class_names: Sequence[str] | None, follow_links: bool
) -> tuple[list[str], Array | None, list[str] | None]:
    """The files in order, their labels, and the names of the classes."""
    if is_url(root):
        raise unsupported("a URL for directory", "use Dataset.list_files and tf.io.read_file")
    with as_status(f"cannot list the images in {root}"):
        if isinstance(labels, str):
            _check_choice(labels, "labels, unless a list or None,", "inferred")
            names = _classes(root, class_names)
            found = [_files(os.path.join(root, name), follow_links) for name in names]
            numbers = np.repeat(np.arange(len(names), dtype=np.int32), list(map(len, found)))
            return [path for paths in found for path in paths], numbers, names
        if class_names is not None:
            raise InvalidArgumentError("class_names is only for labels that are inferred")
        paths = _files(os.path.join(root, ""), follow_links)
    if labels is None:
        return paths, None, None
    if len(labels) != len(paths):
        raise InvalidArgumentError(f"there are {len(labels)} labels for {len(paths)} images")
    return paths, tensor(labels), [str(label) for label in sorted(set(labels))]


def _classes(root: str, wanted: Sequence[str] | None) -> list[str]:
    visible = (name for name in os.listdir(root) if not name.startswith("."))
    names = sorted(name for name in visible if os.path.isdir(os.path.join(root, name)))
    if wanted is not None and (len(set(wanted)) < len(wanted) or not set(wanted) <= set(names)):
        raise InvalidArgumentError(f"class_names must be among {names}, once each, not {wanted}")
    return names if wanted is None else list(wanted)


def _raise(error: OSError) -> NoReturn:
    raise error


def _files(folder: str, follow_links: bool) -> list[str]:
    return [
        os.path.join(parent, name)
        for parent, _, names in sorted(os.walk(folder, onerror=_raise, followlinks=follow_links))
        for name in sorted(names)
        if name.lower().endswith(_SUFFIXES)
    ]


def _encoded(labels: Array, label_mode: str | None, classes: int) -> Array:
    if label_mode == "binary":
        if classes != 2:
            raise InvalidArgumentError(f"label_mode 'binary' needs 2 classes, not {classes}")
        return labels.astype(FLOAT32)[:, np.newaxis]
    if label_mode == "categorical" and not np.isin(labels, np.arange(classes)).all():
        raise InvalidArgumentError("label_mode 'categorical' needs labels that count from 0")
    return labels


# Stored pickles name this function and the next.
def _with_one_hot(classes: int, path: bytes, label: Any) -> tuple[bytes, Any]:
    return path, one_hot(label, classes)


def _load(
    channels: int,
    size: list[int],
    method: str,
    fit: str,
    data_format: str,
    path: bytes,
    *label: Any,
) -> Any:
    try:
        pixels = io.decode_image(io.read_file(path), channels, expand_animations=False)
    except InvalidArgumentError as error:
        raise InvalidArgumentError(f"{os.fsdecode(path)}: {error.message}") from None
    (height, width), (rows, columns, _) = size, pixels.shape
    if fit == "pad":
        pixels = image.resize_with_pad(pixels, height, width, method)
    else:
        if fit == "crop":
            kept = max(columns * height // width, 1), max(rows * width // height, 1)
            pixels = image.resize_with_crop_or_pad(
                pixels, min(kept[0], rows), min(kept[1], columns)
            )
        pixels = image.resize(pixels, size, method)
    if data_format == "channels_first":
        pixels = pixels.transpose(2, 0, 1).copy()
    return (pixels, *label) if label else pixels
