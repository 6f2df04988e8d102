"""PyTorch's tensors, modules and random generators.

We read a tensor's memory where it lies: `Tensor.numpy()` would leave its storage unresizable.
"""

import functools
import math
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch.autograd import forward_ad

from cachecore._core import TensorKey, Unkeyable, attributes_of, digest_at, digest_of_array
from cachecore._libraries.rules import (
    Rules,
    as_class_of,
    attribute_reader,
    by_attributes,
    generator_rules,
)
from cachecore.errors import InvalidArgumentError

# The names of the dense tensors that a sparse one is made of.
_SPARSE_PARTS = {
    torch.sparse_coo: ("_indices", "_values"),
    torch.sparse_csr: ("crow_indices", "col_indices", "values"),
    torch.sparse_bsr: ("crow_indices", "col_indices", "values"),
    torch.sparse_csc: ("ccol_indices", "row_indices", "values"),
    torch.sparse_bsc: ("ccol_indices", "row_indices", "values"),
}
_QUANTIZED = frozenset((torch.qint8, torch.quint8, torch.qint32, torch.quint4x2, torch.quint2x4))
_PLAIN_DTYPES = {
    dtype: str(dtype)
    for dtype in (
        *(torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64),
        *(torch.float16, torch.bfloat16, torch.float32, torch.float64),
    )
}
_DEVICES = ("cpu", "cuda")
_BASES = torch.Tensor.__mro__


def rules(cls: type) -> Rules | None:
    if issubclass(cls, torch.nn.Module):
        # Its weights, its children and its training flag are all among its attributes.
        more = _scripted_state if issubclass(cls, getattr(torch.jit, "ScriptModule", ())) else None
        return Rules(
            key=by_attributes(cls, has_state=True, check=_check_weights, more=more),
            has_members=True,
        )
    if issubclass(cls, torch.Generator):
        return generator_rules(lambda generator: generator.get_state())
    if not issubclass(cls, torch.Tensor):
        return None
    attributes = attribute_reader(cls)

    def key(tensor: Any) -> tuple[Any, ...]:
        content = _content(tensor)
        return (content, *attributes(tensor)) if tensor.__dict__ else content

    rule: Callable[[Any], Any] = key
    if cls in (torch.Tensor, torch.nn.Parameter):
        exchange = getattr(cls, "__dlpack_c_exchange_api__", None)
        rule = TensorKey(key, exchange, _PLAIN_DTYPES, vars(forward_ad))
    elif any("__torch_dispatch__" in vars(base) for base in cls.__mro__ if base not in _BASES):
        rule = _refuse_virtual  # A fake, a distributed or a jagged tensor.
    return Rules(
        key=rule,
        held_key=None if rule is _refuse_virtual else _held,
        copy=_copy,
        lender=_lender,
        unstorable=_unstorable,
        unstorable_inside=lambda tensor: None if tensor.is_leaf else "needs a gradient",
        in_mode=_in_mode,
        buffers=_buffers,
        as_array=_as_array,
        join=_join,
    )


def _check_weights(module: Any) -> None:
    for weight in *module.parameters(), *module.buffers():
        if not weight.is_cpu:
            raise Unkeyable(module, f"has weights on {weight.device}, not on the CPU")


def _scripted_state(module: Any) -> tuple[Any, ...]:
    # A scripted module keeps it in C++.
    weights = *module.parameters(recurse=False), *module.buffers(recurse=False)
    return module.training, weights, *module.children()


def _held(tensor: Any) -> tuple[Any, ...]:
    """For a weight. A result that needs its gradient is not stored, so it need not be refused."""
    if torch.nn.parameter.is_lazy(tensor) or not tensor.is_cpu:
        raise Unkeyable(tensor, "has no values on the CPU")
    gradient = tensor.grad if tensor.is_leaf else None
    return _content(tensor.detach()), tensor.requires_grad, gradient, attributes_of(tensor)


def _unstorable(tensor: Any) -> str | None:
    if tensor.requires_grad or _has_tangent(tensor):
        return "needs a gradient"
    return None if _is_whole(tensor) else "has lost its memory"


def mode_name() -> str:
    """The same in every process, and empty for the usual mode."""
    casts = [
        f"{it}: {torch.get_autocast_dtype(it)}" for it in _DEVICES if torch.is_autocast_enabled(it)
    ]
    dtype = [] if torch.get_default_dtype() is torch.float32 else [str(torch.get_default_dtype())]
    return ", ".join(([] if torch.is_grad_enabled() else ["no_grad"]) + casts + dtype)


def _mode() -> tuple[bool, int]:
    """Whether gradients are recorded, and a number for the precision that results get."""
    casts = [torch.is_autocast_enabled(it) and torch.get_autocast_dtype(it) for it in _DEVICES]
    return torch.is_grad_enabled(), hash((torch.get_default_dtype(), *casts))


def _in_mode(tensor: Any) -> Callable[[], object] | None:
    if not (tensor.is_floating_point() or tensor.is_complex()):
        return None
    had_gradients, precision = _mode()

    def other_mode() -> object:
        # One that needed no gradient although they were recorded needs none anywhere.
        now = _mode()
        return None if now[1] == precision and now[0] <= had_gradients else hash(now)

    return other_mode


def _refuse_virtual(tensor: Any) -> None:
    raise Unkeyable(tensor, "does not keep its values in memory of its own")


def _content(tensor: Any) -> tuple[Any, ...]:
    if tensor.requires_grad or _has_tangent(tensor):
        raise Unkeyable(tensor, "needs a gradient, which a stored result would not pass back to it")
    if torch.nn.parameter.is_lazy(tensor):
        raise Unkeyable(tensor, "has no values yet")
    if not tensor.is_cpu:
        raise Unkeyable(tensor, f"is on {tensor.device}, not on the CPU")
    if tensor.layout in _SPARSE_PARTS:
        is_coalesced = tensor.is_sparse and tensor.is_coalesced()
        return tensor.layout, is_coalesced, *_sparse_parts(tensor), *tensor.shape
    if tensor.layout != torch.strided or tensor.is_nested or tensor.dtype in _QUANTIZED:
        raise Unkeyable(tensor, "is nested, quantized or in a private layout")
    if tensor.is_conj() or tensor.is_neg():
        tensor = tensor.resolve_conj().resolve_neg()
    return str(tensor.dtype), _digest(tensor), *tensor.shape


def _has_tangent(tensor: Any) -> bool:
    # Without the private level, which says that forward mode is off, we ask each time.
    return getattr(forward_ad, "_current_level", 0) >= 0 and (
        forward_ad.unpack_dual(tensor).tangent is not None
    )


def _digest(tensor: Any) -> bytes:
    if tensor.numel() == 0:
        return digest_at(0, 0)
    size = tensor.element_size()
    try:
        address = tensor.data_ptr() if tensor.untyped_storage().data_ptr() else 0
    except RuntimeError:
        address = 0
    if not (address and _is_whole(tensor)):  # Inside vmap, say, or after its storage was freed.
        raise Unkeyable(tensor, "has no memory that we can read")
    interface = {
        "version": 3,
        "data": (address, True),
        "typestr": f"|V{size}" if size > 8 else f"=u{size}",
        "shape": tuple(tensor.shape),
        "strides": tuple([stride * size for stride in tensor.stride()]),
    }
    return digest_of_array(np.asarray(types.SimpleNamespace(__array_interface__=interface)))


def _is_whole(tensor: Any) -> bool:
    """False if its storage has been shrunk under it. torch itself would then read past the end."""
    try:
        if tensor.layout != torch.strided or tensor.numel() == 0:
            return True
        reaches = zip(tensor.shape, tensor.stride(), strict=True)
        last = tensor.storage_offset() + sum((length - 1) * stride for length, stride in reaches)
        return bool(tensor.untyped_storage().nbytes() > last * tensor.element_size())
    except RuntimeError:  # It has none of its own.
        return True


def _sparse_parts(tensor: Any) -> list[Any]:
    return [getattr(tensor, name)() for name in _SPARSE_PARTS[tensor.layout]]


def _copy(tensor: Any) -> Any:
    # A copy would cut it off from its graph, or gather the gradient in its place.
    if tensor.requires_grad or torch.nn.parameter.is_lazy(tensor):
        return tensor
    if not _is_whole(tensor):
        raise InvalidArgumentError("a tensor whose storage has been shrunk can't be copied")
    return as_class_of(tensor, tensor.clone())


def _lender(tensor: Any) -> Callable[[Any], Any]:
    is_plain = type(tensor) is torch.Tensor and not attributes_of(tensor)
    return torch.Tensor.clone if is_plain else _copy


def _buffers(tensor: Any) -> Iterator[tuple[int, int]]:
    # A view keeps its whole storage alive.
    for part in _sparse_parts(tensor) if tensor.layout in _SPARSE_PARTS else [tensor]:
        try:
            storage = part.untyped_storage()
            address = 0 if storage.device.type == "meta" else storage.data_ptr()
        except RuntimeError:  # It has none.
            continue
        if address:
            yield address, storage.nbytes()


def _as_array(tensor: Any) -> Any:
    if tensor.requires_grad and torch.is_grad_enabled():
        raise _no_array("needs a gradient", "detach")
    if tensor.is_nested:
        raise _no_array("is nested", "unbind")
    if tensor.layout != torch.strided:
        raise _no_array(f"has the layout {tensor.layout}", "to_dense")
    if not tensor.is_cpu:
        raise _no_array(f"is on {tensor.device}", "cpu")
    if not _is_whole(tensor):
        raise InvalidArgumentError("a tensor whose storage has been shrunk makes no array")
    if tensor.is_quantized:
        raise _no_array("is quantized", "dequantize")
    if tensor.is_conj() or tensor.is_neg():
        tensor = tensor.resolve_conj().resolve_neg()
    return tensor.numpy() if _numpy_has(tensor.dtype) else tensor.detach()


def _no_array(reason: str, method: str) -> InvalidArgumentError:
    return InvalidArgumentError(f"a tensor that {reason} makes no array: call its {method}()")


@functools.cache
def _numpy_has(dtype: Any) -> bool:
    try:
        torch.empty(0, dtype=dtype, device="cpu").numpy()
    except TypeError:
        return False
    return True


def _join(rows: list[Any], shape: tuple[int, ...], fill: Any) -> Any:
    if all(row is not None and row.shape == shape for row in rows) and fill is None:
        return torch.stack(rows)
    batch = next(row for row in rows if row is not None).new_zeros((len(rows), *shape))
    if fill is not None:
        batch[...] = _padding(fill, batch.dtype)
    for index, row in enumerate(rows):
        if row is not None:
            batch[(index, *map(slice, row.shape))] = row
    return batch


def _padding(value: Any, dtype: Any) -> Any:
    """The value, rounded. torch would turn one that is out of range into another without a word."""
    number = value.item() if hasattr(value, "item") else value
    if isinstance(number, int | float):
        limits = torch.finfo(dtype)
        is_special = isinstance(number, float) and not math.isfinite(number)
        if is_special or limits.min <= number <= limits.max:
            result = torch.tensor(float(number), dtype=torch.float64, device="cpu").to(dtype)
            if not is_special or str(result.item()) == str(number):
                return result
    raise InvalidArgumentError(f"the padding value does not fit {dtype}: {value!r}")
