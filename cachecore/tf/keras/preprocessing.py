"""The older place of the two helpers in `tf.keras.utils`."""

from typing import TYPE_CHECKING

from cachecore.tf import _missing
from cachecore.tf.keras.utils import image_dataset_from_directory, timeseries_dataset_from_array

__all__ = ["image_dataset_from_directory", "timeseries_dataset_from_array"]

if not TYPE_CHECKING:  # A type checker would take every name for valid.
    __getattr__ = _missing.refusing("tf.keras.preprocessing")
