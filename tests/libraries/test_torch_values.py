import dataclasses
import warnings

import numpy as np
import pytest
from library_support import (
    assert_keyed_apart,
    assert_one_entry,
    assert_refused,
    assert_weighs,
)
from support import run_script

from cachecore import lru_cache, memoize

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")


class Tagged(torch.Tensor):
    pass


def tagged(tag):
    tensor = torch.zeros(2).as_subclass(Tagged)
    tensor.tag = tag
    return tensor


def test_dtype_shape_content_and_class_count():
    def make():
        zeros, number = torch.zeros(4), torch.tensor([1 + 2j])
        dtypes = torch.int32, torch.bfloat16, torch.float16, torch.float8_e4m3fn, torch.bool
        return [
            *(zeros, -zeros, zeros.reshape(2, 2), zeros[:0], zeros[:0].reshape(0, 2), zeros[0]),
            *(zeros.view(dtype) for dtype in dtypes),
            *(number, number.conj(), number.imag, number.conj().imag),
            *(torch.eye(2).to_sparse(), torch.eye(2).flip(0).to_sparse()),
            torch.eye(2).to_sparse_csr(),
            torch.nn.Parameter(zeros, requires_grad=False),
            *map(tagged, "ab"),
            np.zeros(4, "f4"),
            *(torch.Size([2]), (2,), torch.float32, torch.device("cpu")),
        ]

    assert_keyed_apart(make)


@pytest.mark.parametrize("dtype", ["uint8", "bfloat16", "float64", "complex128"])
def test_layout_does_not_count(dtype):
    tensor = torch.arange(12).reshape(3, 4).to(getattr(torch, dtype))
    wide = torch.ones(4, 8, dtype=tensor.dtype)
    wide[1:, ::2] = tensor
    with torch.inference_mode():
        inferred = tensor.clone()
    assert_one_entry(tensor, tensor.T.contiguous().T, wide[1:, ::2], inferred)
    assert_one_entry(tensor[0].expand(2, 4), tensor[0].repeat(2, 1))


def test_a_change_in_place_is_seen_and_the_tensor_is_left_as_it_was():
    @dataclasses.dataclass(frozen=True)
    class Batch:
        tensor: object

    tensor = torch.zeros(2)
    total = memoize(lambda batch: float(batch.tensor.sum()))
    assert total(Batch(tensor)) == 0
    tensor.data += 1
    assert total(Batch(tensor)) == 2
    tensor.resize_(1000)


def test_what_we_cannot_read_is_refused():
    assert_refused(torch.ones(1, requires_grad=True), "Tensor that needs a gradient")
    assert_refused([torch.nn.Linear(1, 1).weight], "list that holds a Parameter that needs")
    assert_refused(torch.nn.UninitializedBuffer(), "no values yet")
    assert_refused(torch.ones(1, device="meta"), "not on the CPU")
    assert_refused(torch.quantize_per_tensor(torch.ones(1), 0.1, 0, torch.qint8), "quantized")
    assert_refused(torch.nested.nested_tensor([torch.ones(1), torch.ones(2)]), "nested")
    assert_refused(torch.ones(2, 2).to_mkldnn(), "private layout")
    for freed in torch.ones(1000), torch.ones(1000)[10:], torch.ones(1000)[::2]:
        freed.untyped_storage().resize_(0)
        assert_refused(freed, "no memory")
    torch.vmap(lambda row: assert_refused(row, "no memory") or row)(torch.ones(2, 2))
    with torch.autograd.forward_ad.dual_level():
        dual = torch.autograd.forward_ad.make_dual(torch.ones(1), torch.ones(1))
        assert_refused(dual, "gradient")
    with torch._subclasses.FakeTensorMode():
        assert_refused(torch.ones(1), "FakeTensor")


def test_a_tensor_that_never_had_memory_is_refused():
    source = """
        import torch
        from cachecore import memoize

        def attempt(tensor):
            try:
                memoize(len)(tensor)
            except TypeError as error:
                print("no memory" in str(error))
            return tensor

        x = torch.ones(1000, requires_grad=True)
        [zeros] = torch.autograd.grad(x.sgn().sum(), x)
        for view in zeros, zeros[5:], zeros[5::2]:
            attempt(view)
        for size in 2, 1000:
            torch.func.functionalize(attempt)(torch.ones(size))
    """
    assert run_script(source).split() == ["True"] * 5


def test_a_field_that_needs_a_gradient_is_refused():
    @dataclasses.dataclass(frozen=True)
    class Layer:
        weight: object
        mask: object

    assert_refused(Layer(torch.ones(2, requires_grad=True), None), "Tensor that needs a gradient")


@pytest.mark.parametrize("copy", [None, True])
def test_callers_get_copies_of_a_tensor_unless_they_ask_to_share(copy):
    own = tagged("a")
    frozen = torch.nn.Parameter(torch.ones(1), requires_grad=False)
    assert memoize(copy=False)(lambda: own)() is own
    cached = memoize(copy=copy)(lambda: [own, frozen, torch.eye(2).max(0)])
    for _ in range(3):
        tensor, parameter, maximum = cached()
        assert (type(tensor), tensor.tag, tensor.tolist()) == (Tagged, "a", [0, 0])
        assert (type(parameter), maximum.values.tolist()) == (torch.nn.Parameter, [1, 1])
        for written in tensor, own, maximum.values:
            written.add_(1)
    assert cached.stats().hits == 2


@pytest.mark.parametrize(
    ("make", "function"),
    [
        (lambda: torch.zeros(4), lambda tensor: tensor),
        (lambda: torch.zeros(4), lambda tensor: tensor[2:]),
        (lambda: torch.zeros(4), lambda tensor: tensor.numpy()),
        (lambda: np.zeros(4), lambda array: torch.from_numpy(array[2:])),
        (lambda: bytearray(4), lambda data: torch.frombuffer(data, dtype=torch.uint8)),
    ],
)
def test_a_result_does_not_share_memory_with_an_argument(make, function):
    argument, cached = make(), memoize(function)
    cached(argument)
    argument[3] = 1
    assert (cached(make()).sum(), cached.stats().hits) == (0, 1)


def test_each_buffer_is_weighed_once():
    class Holder:
        def __init__(self, *parts):
            self.parts = parts

    array = np.zeros(10**6, "u1")
    tensor = torch.from_numpy(array)
    assert_weighs(Holder(array, tensor, tensor[5:], tensor.numpy()), 10**6)
    assert_weighs(torch.ones(10**5).to_sparse(), 12 * 10**5)
    assert_weighs(torch.ones(10**6, device="meta"), 0)


def test_a_memoized_function_keeps_its_cache_under_compile():
    @memoize
    def noise(size):
        return torch.randn(size)

    add = torch.compile(lambda x: x + noise(3), backend="eager")
    assert add(torch.zeros(3)).tolist() == add(torch.zeros(3)).tolist() == noise(3).tolist()


def test_a_memoized_method_can_be_compiled_through():
    class Scale(torch.nn.Module):
        @memoize
        def factor(self, size):
            return 2 * size

        def forward(self, x):
            return x * self.factor(3)

    assert torch.compile(Scale(), fullgraph=True, backend="eager")(torch.ones(1)).tolist() == [6]


def test_a_cached_function_can_be_compiled_through():
    @lru_cache
    def factor(size):
        return 2 * size

    scale = torch.compile(lambda x: x * factor(3), fullgraph=True, backend="eager")
    with warnings.catch_warnings(action="ignore"):
        assert scale(torch.ones(1)).tolist() == [6]
