"""Checks of as_keras, on the backend that KERAS_BACKEND names. test_as_keras.py runs this."""

# ruff: noqa: E402
import gc
import os
import sys
import warnings

# Keras loads these if it finds them. That takes seconds, and as_keras has to work without.
for name in {"jax", "tensorflow", "matplotlib", "pandas", "sklearn"}:
    if name != os.environ["KERAS_BACKEND"]:
        sys.modules[name] = None

import keras
import numpy as np
import pytest

from cachecore.data import Dataset
from cachecore.errors import InvalidArgumentError

X = np.random.default_rng(0).normal(size=(22, 3)).astype("f4")
Y = X @ np.array([[1], [2], [3]], "f4")
ROWS = Dataset.from_tensor_slices((X, Y))
QUIET = {"verbose": 0}


def new_model(**options):
    model = keras.Sequential([keras.layers.Dense(1, kernel_initializer="zeros")])
    model.compile(keras.optimizers.SGD(0.05), "mse", **options)
    return model


def by_hand(batches):
    """The weights after gradient descent on exactly these batches, in this order."""
    kernel, bias = np.zeros((3, 1)), 0.0
    for x, y in batches:
        slope = 0.05 * 2 * (x @ kernel + bias - y) / len(x)
        kernel, bias = kernel - x.T @ slope, bias - slope.sum()
    return kernel


def assert_trained_on(model, batches):
    np.testing.assert_allclose(model.get_weights()[0], by_hand(batches), rtol=1e-4)


def of_unknown_length(dataset):
    return dataset.filter(lambda *_: True)


def each_epoch_gets_every_batch():
    for batches in [ROWS.batch(4).prefetch(2), of_unknown_length(ROWS).batch(4)]:
        model, data = new_model(), batches.as_keras()
        history = model.fit(data, epochs=3, validation_data=data, **QUIET)
        assert_trained_on(model, batches.repeat(3))
        assert history.params["steps"] == (6 if batches.cardinality() > 0 else None)
        kernel, bias = model.get_weights()
        loss = np.mean((X @ kernel + bias - Y) ** 2)
        assert history.history["val_loss"][-1] == pytest.approx(loss, rel=1e-3)
        assert model.evaluate(data, **QUIET) == pytest.approx(loss, rel=1e-3)
        for inputs in [batches, batches.map(lambda x, y: x)]:
            predicted = model.predict(inputs.as_keras(), **QUIET)
            np.testing.assert_allclose(predicted, X @ kernel + bias, atol=1e-5)


def an_infinite_dataset_goes_on_between_epochs():
    model, batches = new_model(steps_per_execution=2), ROWS.repeat().batch(4)
    model.fit(batches.as_keras(), epochs=3, steps_per_epoch=4, **QUIET)
    assert_trained_on(model, batches.take(12))
    assert model.predict(batches.as_keras(), steps=2, **QUIET).shape == (8, 1)
    assert model.evaluate(batches.as_keras(), steps=2, **QUIET) > 0


def each_epoch_is_shuffled_anew_and_a_cache_fills():
    computed, seen = [], []
    rows = Dataset.range(20).map(lambda n: computed.append(n) or n).cache().shuffle(20)
    batches = rows.map(lambda n: seen.append(n) or (X[n], Y[n])).batch(4)
    new_model().fit(batches.as_keras(), epochs=3, **QUIET)
    epochs = [tuple(seen[start:][:20]) for start in (-60, -40, -20)]
    assert len(set(epochs)) == 3 and all(sorted(order) == list(range(20)) for order in epochs)

    computed.clear()
    rows = Dataset.range(20).map(lambda n: computed.append(n) or (X[n], Y[n]))
    new_model().fit(rows.batch(4).cache().as_keras(), epochs=3, **QUIET)
    assert computed.count(19) == 1


def dicts_and_sample_weights_arrive():
    inputs = {"x": keras.Input((3,), name="x")}
    model = keras.Model(inputs, keras.layers.Dense(1, kernel_initializer="zeros")(inputs["x"]))
    model.compile("sgd", "mse")
    weights = np.arange(22, dtype="f4")
    data = Dataset.from_tensor_slices(({"x": X}, Y, weights)).batch(11).as_keras()
    assert model.evaluate(data, **QUIET) == pytest.approx(np.mean(weights * Y[:, 0] ** 2), rel=1e-4)


def what_keras_would_drop_is_refused():
    data = ROWS.batch(4).as_keras()
    for name, value in {"y": Y, "sample_weight": Y, "class_weight": {0: 2.0}}.items():
        with pytest.raises(InvalidArgumentError, match=f"{name} cannot"):
            new_model().fit(data, **{name: value}, **QUIET)
    masked = ROWS.batch(4).map(lambda x, y: (np.ma.masked_less(x, 0), y))
    with pytest.raises(Exception, match="mask: call"):  # TensorFlow wraps it.
        new_model().fit(masked.as_keras(), **QUIET)


warnings.filterwarnings("error", module="keras|__main__", category=UserWarning)
each_epoch_gets_every_batch()
an_infinite_dataset_goes_on_between_epochs()
each_epoch_is_shuffled_anew_and_a_cache_fills()
dicts_and_sample_weights_arrive()
what_keras_would_drop_is_refused()
# TensorFlow can hang at exit if a traceback still holds its iterator over any Python generator.
gc.collect()
print(keras.backend.backend())
