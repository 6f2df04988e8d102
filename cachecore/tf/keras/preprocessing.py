"""The older place of the two helpers in `tf.keras.utils`."""

from cachecore.tf.keras.utils import image_dataset_from_directory, timeseries_dataset_from_array

__all__ = ["image_dataset_from_directory", "timeseries_dataset_from_array"]
