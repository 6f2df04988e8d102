"""The helpers of Keras that make Datasets. For models, `import keras`."""

from cachecore.tf.keras import preprocessing, utils

__all__ = ["preprocessing", "utils"]
