"""`torch.tensor`.

What is stored is a ready call that fills a new tensor, which is faster than cloning a stored one.
"""

import contextlib
import functools
import numbers
import operator
from collections.abc import Callable
from typing import Any

import torch

from cachecore._libraries.constants import Adapter


def convert(value: Any, dtype: Any, device: Any) -> Any:
    return torch.tensor(value, dtype=dtype, device=device)


def convert_for_cache(value: Any, dtype: Any, device: Any) -> tuple[Any, bool]:
    result = convert(value, dtype, device)
    # A bare "cuda" means whichever device is current at the time of the call.
    is_placed = result.device.index is None or (
        device is not None and torch.device(device) == result.device
    )
    if is_placed and not _drops_imaginary_part(value, result):
        with contextlib.suppress(RuntimeError):  # The meta device, or a dtype that can't be filled.
            remake = filler_for(result, names_device=device is not None)
            if torch.equal(bits(remake()), bits(result)):
                return remake, True
    return result, False


def _drops_imaginary_part(value: Any, result: Any) -> bool:
    # NumPy's complex numbers warn about that each time, whatever the part is.
    return isinstance(value, numbers.Complex) and not (
        isinstance(value, numbers.Real) or result.is_complex()
    )


def filler_for(tensor: Any, *, names_device: bool) -> Callable[[], Any]:
    # Each argument costs time to parse, so those that the defaults give are left out.
    options = {"device": tensor.device} if names_device else {}
    if tensor.dtype != torch.get_default_dtype():
        options["dtype"] = tensor.dtype
    return functools.partial(torch.scalar_tensor, tensor.item(), **options)


def bits(tensor: Any) -> Any:
    return tensor.reshape(1).view(torch.uint8)


ADAPTER = Adapter(
    "torch",
    convert,
    convert_for_cache,
    requirements=(
        # set_default_device and `with torch.device(...)` are function modes.
        (torch._C._is_torch_function_mode_enabled, False),
        (torch._C._len_torch_dispatch_stack, 0),  # Fake tensors, make_fx.
        (torch._C._are_functorch_transforms_active, False),
        (torch._C._is_tracing, False),
    ),
    # The last one follows set_default_tensor_type. Inference mode needs no entry, since each
    # result is made in the mode of its own call.
    modes=(torch.get_default_dtype, torch._C._get_default_device),
    clone=operator.call,
)
