"""`torch.tensor`."""

from typing import Any

import torch

from cachecore._frameworks import Adapter


def convert(value: Any, dtype: Any, device: Any) -> Any:
    return torch.tensor(value, dtype=dtype, device=device)


def convert_for_cache(value: Any, dtype: Any, device: Any) -> tuple[Any, bool]:
    result = convert(value, dtype, device)
    # A bare "cuda" means whichever device is current at the time of the call.
    exact = result.device.index is None or (
        device is not None and torch.device(device) == result.device
    )
    return result, exact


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
    # The last one follows set_default_tensor_type. Inference mode needs no entry of its own: a
    # clone is an inference tensor exactly when it is made in that mode.
    modes=(torch.get_default_dtype, torch._C._get_default_device),
    clone=torch.clone,
)
