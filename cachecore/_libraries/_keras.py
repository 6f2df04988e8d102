"""Keras's layers and models, on any backend. Training changes their weights in place."""

from typing import Any

import keras

from cachecore._core import Identity
from cachecore._libraries.rules import Rules


def rules(cls: type) -> Rules | None:
    if not issubclass(cls, getattr(keras, "Layer", ())):
        return None
    return Rules(key=_key, stable_key=_stable_key, is_instance=True)


def _key(layer: Any) -> tuple[Any, ...]:
    return Identity(layer), layer.trainable, [weight.numpy() for weight in layer.weights]


def _stable_key(layer: Any) -> tuple[Any, ...]:
    return layer.get_config(), [weight.numpy() for weight in layer.weights]
