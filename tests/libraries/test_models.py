"""torch's modules and modes, and Keras's models."""

import asyncio
import copy

import pytest
from library_support import assert_keyed_apart, assert_refused, numbered
from support import Background, Gate, Thing, await_waiters, run_script

from cachecore import memoize
from cachecore.errors import InvalidArgumentError

torch = pytest.importorskip("torch")
nn = torch.nn
X = torch.arange(6.0).reshape(3, 2)


def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2), nn.LeakyReLU(0.1)).eval()


@memoize
@torch.no_grad()
def predict(model):
    return model(X)


def step_of(optimizer, **options):
    def step(model):
        model(X).sum().backward()
        optimizer(model.parameters(), lr=0.1, **options).step()
        model.zero_grad()

    return step


@pytest.mark.parametrize(
    "change",
    [
        step_of(torch.optim.SGD),
        step_of(torch.optim.Adam, fused=True),
        lambda model: model[0].weight.data.mul_(2),
        lambda model: model[0].bias.detach().numpy().fill(3),
        lambda model: model[1].running_mean.add_(1),
        lambda model: model.train(),
        lambda model: setattr(model[2], "negative_slope", 0.5),
        lambda model: model.append(nn.Tanh()),
        lambda model: model.register_forward_hook(lambda module, inputs, output: -output),
    ],
)
@pytest.mark.parametrize("wrap", [lambda model: model, lambda model: model.forward])
def test_a_changed_module_gives_its_new_result(change, wrap):
    model = network()
    predict.cache_clear()
    predict(wrap(model))
    predict(wrap(copy.deepcopy(model)))
    assert predict.stats().hits == 1
    change(model)
    assert torch.equal(predict(wrap(model)), wrap(model)(X)) and predict.stats().hits == 1


def test_gradients_and_frozen_weights_count():
    def make():
        with_gradients = network()
        with_gradients(X).sum().backward()
        return [network(), with_gradients, network().requires_grad_(False), network().double()]

    assert_keyed_apart(make)


SCRIPTING = [torch.jit.script] if hasattr(torch.jit, "script") else []  # torch 2.16 has none.


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize("hold", [Thing, *SCRIPTING, lambda model: Thing([model[0].weight])])
def test_weights_count_wherever_they_are_held(hold):
    model, cached = network(), numbered()
    holder = hold(model)
    assert cached(holder) == cached(holder) == 0
    model[0].weight.data.add_(1)
    assert cached(holder) == 1


def test_a_call_that_trains_its_module_always_runs():
    train = memoize(step_of(torch.optim.SGD))
    models = [network(), network()]
    for model in models:
        train(model)
        assert not torch.equal(model[0].weight, network()[0].weight)


def test_weights_off_the_cpu_and_a_generator_are_refused():
    assert_refused(nn.Sequential(nn.Linear(1, 1, device="meta")), "has weights on meta")
    assert_refused(torch.Generator(), "pass a seed")


def test_a_module_is_shared_as_a_result_and_is_itself_when_it_was_an_argument():
    load, itself = memoize(copy=True)(network), memoize(lambda model: model)
    assert load() is load()
    for model in network(), network():
        assert itself(model) is model


def test_a_method_of_a_module_follows_a_replaced_child():
    class Wrapper(nn.Module):
        @memoize
        def size(self):
            return self.head.out_features

    wrapper = Wrapper()
    for size in 1, 2:
        wrapper.head = nn.Linear(1, size)
        assert wrapper.size() == wrapper.size() == size
    assert wrapper.size.stats().hits == 2


def three_ways(function):
    async def awaited(x):
        return function(x)

    cached = memoize(awaited)
    batched = memoize(batched=True)(lambda items: [function(x) for x in items])
    return [memoize(function), lambda x: asyncio.run(cached(x)), lambda x: batched([x])[0]]


@pytest.mark.parametrize("way", range(3))
@pytest.mark.parametrize("without_gradients", [torch.no_grad, torch.inference_mode])
def test_a_result_made_without_gradients_is_not_served_to_training(way, without_gradients):
    weight, calls = torch.ones(1, requires_grad=True), []
    scaled = three_ways(lambda x: calls.append(x) or weight * weight * x)[way]
    for _ in range(2):
        with without_gradients():
            assert scaled(2).tolist() == [2]
        scaled(2).sum().backward()
    assert (weight.grad.tolist(), len(calls)) == ([8], 3)


@pytest.mark.parametrize("way", range(3))
def test_the_mode_counts_only_where_it_bears_on_the_result(way):
    calls = []
    ones = three_ways(lambda dtype: calls.append(dtype) or torch.ones(2, dtype=dtype))[way]
    for enabled, dtype in 2 * [
        (False, torch.int8),
        (True, torch.int8),
        (True, None),
        (False, None),
    ]:
        with torch.set_grad_enabled(enabled):
            ones(dtype)
    for enabled in False, True, False, True:
        with torch.set_grad_enabled(enabled):
            ones(torch.float64)
    assert calls == [torch.int8, None, torch.float64, torch.float64]


def test_autocast_counts_and_invalidate_forgets_every_mode():
    square = memoize(lambda: X @ X.T)
    for _ in range(2):
        with torch.autocast("cpu"):
            assert square().dtype == torch.bfloat16
        assert square().dtype == torch.float32
    assert (square.stats().hits, square.invalidate(), square.stats().entries) == (2, True, 0)


def test_a_caller_that_waited_gets_a_result_of_its_own_mode():
    weight, gate = torch.ones(1, requires_grad=True), Gate()
    doubled = memoize(lambda: gate.pass_through(2) * weight)
    validation = Background(torch.no_grad()(lambda: doubled()))
    gate.await_entry()
    training = Background(doubled)
    await_waiters(1)
    gate.open()
    assert (validation.result().requires_grad, training.result().requires_grad) == (False, True)


@pytest.mark.parametrize("size", [0, 4, 4 * 10**6 - 4])
def test_a_tensor_whose_storage_was_shrunk_is_never_read(size):
    from cachecore.data import Dataset

    tensor = torch.ones(10**6)
    tensor.untyped_storage().resize_(size)
    # Nothing here may print it.
    with pytest.raises(TypeError, match="no memory that we can read"):
        numbered()(tensor)
    cached = memoize(lambda: tensor)
    assert (cached() is tensor, cached.stats().uncached) == (True, 1)
    with pytest.raises(InvalidArgumentError, match="shrunk"):
        list(Dataset.from_tensors(tensor).batch(1))


def test_a_keras_model_gives_its_new_result_after_training():
    pytest.importorskip("keras")
    source = """
        import os
        os.environ["KERAS_BACKEND"] = "numpy"
        import keras, numpy as np
        from cachecore import memoize

        model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
        predict = memoize(lambda model: float(model(np.ones((1, 1)))[0, 0]))
        for weight in 1.0, 1.0, 2.0:
            model.layers[0].kernel.assign([[weight]])
            print(predict(model))
        print(predict.stats().hits)
    """
    assert run_script(source, quiet=False).split() == ["1.0", "1.0", "2.0", "1"]


@pytest.mark.parametrize("way", range(3))
def test_a_result_that_keeps_its_model_is_not_served_to_a_twin(way):
    optimizer_for = three_ways(lambda model: torch.optim.SGD(model.parameters()))[way]
    models = network(), network()
    for model in 3 * models:
        assert optimizer_for(model).param_groups[0]["params"][0] is model[0].weight
    assert optimizer_for(models[0]) is optimizer_for(models[0])


@pytest.mark.parametrize("wrap", [Thing, lambda x: Thing([Thing(x)])])
def test_gradients_count_inside_an_object_that_is_shared(wrap):
    weight = torch.ones(1, requires_grad=True)
    policy = memoize(lambda: wrap(weight * weight))
    with torch.no_grad():
        assert policy() is policy()
    for _ in range(2):
        inner = policy().label
        (inner[0].label if isinstance(inner, list) else inner).backward()
    assert weight.grad.item() == 4


def test_an_object_with_a_model_is_loaded_once_for_all_modes():
    load = memoize(lambda: Thing((network(), torch.ones(1))))
    with torch.no_grad():
        first = load()
    assert load() is first
