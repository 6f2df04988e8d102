"""The helpers of Keras that make Datasets. For models, `import keras`."""

from typing import TYPE_CHECKING

from cachecore.tf import _missing
from cachecore.tf.keras import preprocessing, utils

__all__ = ["preprocessing", "utils"]

if not TYPE_CHECKING:  # A type checker would take every name for valid.
    __getattr__ = _missing.refusing("tf.keras")
