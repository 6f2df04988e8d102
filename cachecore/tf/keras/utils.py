"""Datasets of the images in a folder, and of the windows of a series."""

from cachecore.tf.keras._folders import image_dataset_from_directory
from cachecore.tf.keras._series import timeseries_dataset_from_array

__all__ = ["image_dataset_from_directory", "timeseries_dataset_from_array"]
