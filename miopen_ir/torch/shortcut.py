"""Says when a layer may call the library directly, and not through PyTorch's dispatcher and autograd.

Those cost more than a small convolution does, and have nothing to do in plain inference.
"""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad
from torch.utils._python_dispatch import is_in_torch_dispatch_mode

_PLAIN_CLASSES = (Tensor, nn.Parameter)


def is_plain_call(*tensors: Tensor | None) -> bool:
    """Whether the tensors are ordinary ones on the CPU, and nothing but autograd could care about the op."""
    if _ops_are_being_watched() or torch.is_autocast_enabled("cpu"):
        return False
    for tensor in tensors:
        if tensor is not None and not (
            type(tensor) in _PLAIN_CLASSES and tensor.is_cpu and not tensor._is_zerotensor()
        ):
            return False
    return True


def needs_gradient(*tensors: Tensor | None) -> bool:
    return bool(torch.is_grad_enabled()) and any(x is not None and x.requires_grad for x in tensors)


def _ops_are_being_watched() -> bool:
    """Whether a compiler, a tracer, the profiler, forward mode, `torch.func` or a dispatch mode is on."""
    return bool(
        torch.compiler.is_compiling()
        or torch._C._is_tracing()
        or torch._C._are_functorch_transforms_active()
        or torch._C._is_torch_function_mode_enabled()
        or torch.autograd._profiler_enabled()
        or forward_ad._current_level >= 0
        or is_in_torch_dispatch_mode()
    )
