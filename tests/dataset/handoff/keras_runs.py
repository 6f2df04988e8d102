"""Checks of as_keras, on the backend that KERAS_BACKEND names. test_as_keras.py runs this."""

# ruff: noqa: E402
import contextlib
import gc
import io
import itertools
import json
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
from cachecore.data._parallel.draws import HeldGenerators
from cachecore.errors import InvalidArgumentError, UnimplementedError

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


def an_initial_epoch_goes_on_as_the_unbroken_run_did():
    def rows():
        return ROWS.shuffle(22, 0).map(lambda x, y: (x, y))

    for batches, steps in [
        (lambda: rows().batch(4), None),
        (lambda: rows().repeat().batch(4).prefetch(1), 4),
        (lambda: rows().batch(4), 3),
        (lambda: of_unknown_length(rows().repeat(2).take(32)).batch(1), 7),
        (lambda: of_unknown_length(rows()).batch(4), 4),
        (lambda: of_unknown_length(rows()).batch(4), 2),
    ]:
        whole, broken = new_model(), new_model()
        with warnings.catch_warnings(action="ignore"):  # of the batches that run out
            whole.fit(batches().as_keras(), epochs=7, steps_per_epoch=steps, **QUIET)
            for first, last in [(0, 1), (1, 4), (4, 5), (5, 7)]:
                options = {"initial_epoch": first, "epochs": last, "steps_per_epoch": steps}
                broken.fit(batches().as_keras(), **options, **QUIET)
        np.testing.assert_allclose(broken.get_weights()[0], whole.get_weights()[0], rtol=1e-5)


def an_initial_epoch_that_gets_no_batch_is_refused():
    batches = of_unknown_length(ROWS).batch(4).as_keras()
    with pytest.raises(Exception, match="pass initial_epoch=3"):
        new_model().fit(batches, initial_epoch=2, epochs=4, steps_per_epoch=3, **QUIET)


class Saving(keras.callbacks.Callback):
    """Keeps the weights and the state of the batches, after every step and every epoch."""

    def __init__(self, data):
        super().__init__()
        self.data, self.saved = data, []

    def on_train_batch_end(self, batch, logs=None):
        self.saved.append((self.model.get_weights(), json.dumps(self.data.state_dict())))

    on_epoch_end = on_train_batch_end


def a_state_goes_on_as_the_unbroken_run_did():
    def rows():
        return ROWS.shuffle(22, 0).map(lambda x, y: (x, y))

    models = {count: new_model(steps_per_execution=count) for count in (1, 2)}
    for model in models.values():
        model.build((None, 3))
    for batches, steps, at_once, places in [
        (lambda: rows().batch(4), None, 1, [5, 9]),
        (lambda: of_unknown_length(rows()).shuffle(3, 0).batch(4).prefetch(2), None, 1, [3, 5]),
        (lambda: rows().repeat().batch(4).prefetch(1), 4, 1, [4, 6]),
        (lambda: rows().batch(4), 3, 1, [0, 3]),
        (lambda: rows().batch(4), 4, 1, [2]),
        (lambda: rows().take(20).batch(4), None, 2, [0]),
        (lambda: rows().repeat().batch(4), 4, 2, [0]),
    ]:
        model, data = models[at_once], batches().as_keras()
        options = {"epochs": 4, "steps_per_epoch": steps, **QUIET}
        model.set_weights([np.zeros((3, 1)), np.zeros(1)])
        with warnings.catch_warnings(action="ignore"):  # of the batches that run out
            model.fit(data, callbacks=[saving := Saving(data)], **options)
            expected = model.get_weights()[0]
            assert data.state_dict()["epoch"] == 4
            for place in places:
                weights, state = saving.saved[place][0], json.loads(saving.saved[place][1])
                model.set_weights(weights)
                (data := batches().as_keras()).load_state_dict(state)
                if at_once > 1 and keras.backend.backend() == "torch":
                    with pytest.raises(Exception, match="steps_per_execution=1"):
                        model.fit(data, initial_epoch=state["epoch"], **options)
                    break
                model.fit(data, initial_epoch=state["epoch"], **options)
                np.testing.assert_allclose(model.get_weights()[0], expected, 1e-5, 0, True, state)


class Stopping(keras.callbacks.Callback):
    def on_train_batch_end(self, batch, logs=None):
        self.model.stop_training = batch == 1


def a_resumed_epoch_neither_warns_nor_shows_a_wrong_total():
    for batches, steps, totals in [
        (ROWS.repeat().batch(4), 6, [6, 6, 6]),
        (of_unknown_length(ROWS).batch(4), None, [None, None, 6]),
    ]:
        model, data, shown = new_model(), batches.as_keras(), []
        model.fit(data, steps_per_epoch=steps, callbacks=[Stopping()], **QUIET)
        data.load_state_dict(data.state_dict())
        bar = keras.callbacks.ProgbarLogger()
        noting = keras.callbacks.LambdaCallback(
            on_epoch_begin=lambda *_, bar=bar, shown=shown: shown.append(bar.progbar.target)
        )
        with contextlib.redirect_stdout(io.StringIO()):
            model.fit(data, epochs=3, steps_per_epoch=steps, callbacks=[bar, noting], verbose=2)
        assert shown == totals
        assert_trained_on(model, batches.repeat().take(18))


def a_list_of_callbacks_is_left_as_it_was():
    model = new_model()
    callbacks = keras.callbacks.CallbackList([stopping := Stopping()], model=model)
    model.history = None
    model.fit(ROWS.batch(4).as_keras(), callbacks=callbacks, **QUIET)
    assert callbacks.callbacks == [stopping]


def a_state_from_after_fit_loads_in_another_world():
    def batches(world, rank):
        return ROWS.shuffle(22).shard(world, rank, drop_remainder=True).batch(2).prefetch(2)

    data = batches(3, 1).as_keras()
    data.set_epoch(5)
    new_model().fit(data, callbacks=[Stopping()], **QUIET)
    gc.collect()  # which closes the pass
    state, model, data = data.state_dict(), new_model(), batches(1, 0).as_keras()
    assert (state["epoch"], state["step"]) == (5, 2)
    data.load_state_dict(state)
    data.set_epoch(5)
    model.fit(data, epochs=2, **QUIET)
    rest = itertools.islice(batches(1, 0).make_iterator(epoch=5), 6, None)
    assert_trained_on(model, [*rest, *batches(1, 0).make_iterator(epoch=6)])

    few = [ROWS.take(3).shard(world, 0, drop_remainder=True).batch(1) for world in (1, 2)]
    model.fit(first := few[0].as_keras(), callbacks=[Stopping()], **QUIET)
    (second := few[1].as_keras()).load_state_dict(first.state_dict())  # which leaves it no batch
    before = int(model.optimizer.iterations)
    model.fit(second, **QUIET)
    assert int(model.optimizer.iterations) == before + 1

    with pytest.raises(InvalidArgumentError, match="another pipeline"):
        ROWS.batch(2).as_keras().load_state_dict(state)
    with pytest.raises(InvalidArgumentError, match="not from the state_dict"):
        data.load_state_dict(state["iterator"])
    late = keras.callbacks.LambdaCallback(on_train_begin=lambda _: data.load_state_dict(state))
    with pytest.raises(Exception, match="before fit"):
        model.fit(data, callbacks=[late], **QUIET)


def a_seed_generator_that_workers_copy_is_noticed():
    seeds = keras.random.SeedGenerator(0)
    held = HeldGenerators([lambda: seeds])
    assert not held.take_used()
    keras.random.normal([1], seed=seeds)
    assert held.take_used()


def each_fit_from_the_start_gets_new_orders():
    model, rows = new_model(), ROWS.shuffle(22, 0)
    for _ in range(2):
        model.fit(rows.batch(4).as_keras(), **QUIET)
    epochs = (rows.batch(4).make_iterator(epoch=epoch) for epoch in range(2))
    assert_trained_on(model, [batch for epoch in epochs for batch in epoch])


def a_peek_of_keras_eats_no_batch():
    def from_queue():
        queue = list(ROWS.batch(4))
        return Dataset.from_generator(lambda: (queue.pop(0) for _ in range(len(queue)))).as_keras()

    assert new_model().predict(from_queue(), **QUIET).shape == (22, 1)
    assert new_model().evaluate(from_queue(), **QUIET) == pytest.approx(np.mean(Y**2), rel=1e-4)
    model = new_model()
    model.fit(from_queue(), **QUIET)
    assert_trained_on(model, ROWS.batch(4))


class Tagger(keras.Model):
    def __init__(self):
        super().__init__()
        self.embedding = keras.layers.Embedding(9, 1)

    def call(self, tokens):
        return self.embedding(tokens)


def lengths_may_begin_to_vary_late():
    pairs = [(np.ones(n, "i4"), np.ones((n, 1), "f4")) for n in (3, 3, 5)]
    declared = keras.Sequential([keras.Input((None,), dtype="int32"), keras.layers.Embedding(9, 1)])
    for model, batches in [
        (declared, Dataset.from_iterable(pairs).batch(1)),
        (Tagger(), Dataset.from_iterable(pairs).padded_batch(1)),
    ]:
        model.compile("sgd", "mse")
        model.fit(batches.as_keras(), **QUIET)
        assert int(model.optimizer.iterations) == 3
    if keras.backend.backend() == "tensorflow":
        with pytest.raises(Exception, match=r"start the model with keras\.Input"):
            Tagger().predict(Dataset.from_iterable(pairs).batch(1).as_keras(), **QUIET)


def text_reaches_tensorflow():
    if keras.backend.backend() == "tensorflow":
        words = keras.layers.TextVectorization(vocabulary=["a", "b"], output_sequence_length=2)
        model = keras.Sequential([keras.Input((), dtype="string"), words])
        texts = Dataset.from_tensor_slices(["a b", "b", "b a"]).batch(2)
        assert model.predict(texts.as_keras(), **QUIET).tolist() == [[2, 3], [3, 0], [3, 2]]


def a_fit_with_other_variables_is_refused():
    later_keras = {"__name__": "keras.trainer"}
    exec("def fit(self, x, first_epoch=0): x.on_epoch_begin()", later_keras)
    with pytest.raises(UnimplementedError, match="does not know how Keras"):
        later_keras["fit"](None, ROWS.batch(4).as_keras())


warnings.filterwarnings("error", module="keras|__main__", category=UserWarning)
each_epoch_gets_every_batch()
an_infinite_dataset_goes_on_between_epochs()
each_epoch_is_shuffled_anew_and_a_cache_fills()
dicts_and_sample_weights_arrive()
what_keras_would_drop_is_refused()
a_fit_with_other_variables_is_refused()
an_initial_epoch_goes_on_as_the_unbroken_run_did()
an_initial_epoch_that_gets_no_batch_is_refused()
a_state_goes_on_as_the_unbroken_run_did()
a_resumed_epoch_neither_warns_nor_shows_a_wrong_total()
a_list_of_callbacks_is_left_as_it_was()
a_state_from_after_fit_loads_in_another_world()
a_seed_generator_that_workers_copy_is_noticed()
each_fit_from_the_start_gets_new_orders()
a_peek_of_keras_eats_no_batch()
lengths_may_begin_to_vary_late()
text_reaches_tensorflow()
# TensorFlow can hang at exit if a traceback still holds its iterator over any Python generator.
gc.collect()
print(keras.backend.backend())
