"""Decoding, resizing, cropping and augmenting images.

An image is `[height, width, channels]`, and each op also takes a batch of them.
"""

from cachecore.tf._decoders import decode_and_crop_jpeg, decode_image, decode_jpeg, decode_png
from cachecore.tf._framing import (
    central_crop,
    crop_to_bounding_box,
    flip_left_right,
    flip_up_down,
    pad_to_bounding_box,
    random_crop,
    random_flip_left_right,
    random_flip_up_down,
    resize,
    resize_with_crop_or_pad,
    resize_with_pad,
)
from cachecore.tf._intensities import (
    adjust_brightness,
    adjust_contrast,
    convert_image_dtype,
    per_image_standardization,
    random_brightness,
    random_contrast,
)

__all__ = [
    "ResizeMethod", "adjust_brightness", "adjust_contrast", "central_crop", "convert_image_dtype",
    "crop_to_bounding_box", "decode_and_crop_jpeg", "decode_image", "decode_jpeg", "decode_png",
    "flip_left_right", "flip_up_down", "pad_to_bounding_box", "per_image_standardization",
    "random_brightness", "random_contrast", "random_crop", "random_flip_left_right",
    "random_flip_up_down", "resize", "resize_with_crop_or_pad", "resize_with_pad",
]  # fmt: skip


class ResizeMethod:
    """The names of the methods. `resize` refuses the last four."""

    BILINEAR = "bilinear"
    NEAREST_NEIGHBOR = "nearest"
    BICUBIC = "bicubic"
    AREA = "area"
    LANCZOS3 = "lanczos3"
    LANCZOS5 = "lanczos5"
    GAUSSIAN = "gaussian"
    MITCHELLCUBIC = "mitchellcubic"
