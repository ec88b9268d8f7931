"""PyTorch models on this library: `convert(model)`, and the custom ops `torch.ops.miopen_ir.*` behind it.

`conversion` swaps a model's layers for those of `layers`, which call the ops that `ops` defines.
`derivatives`, `batching` and `flops` each teach one part of PyTorch about these ops.
"""

from __future__ import annotations

try:
    import torch  # noqa: F401
except ModuleNotFoundError as missing:
    raise ModuleNotFoundError("miopen_ir.torch needs PyTorch: pip install 'miopen-ir[torch]'") from missing

from miopen_ir.torch import batching, constant_filter, derivatives, flops, layers
from miopen_ir.torch.conversion import convert, revert
from miopen_ir.torch.layers import Conv1d, Conv2d, Conv3d, ConvTranspose1d, ConvTranspose2d, ConvTranspose3d

__all__ = [
    "Conv1d",
    "Conv2d",
    "Conv3d",
    "ConvTranspose1d",
    "ConvTranspose2d",
    "ConvTranspose3d",
    "convert",
    "revert",
]

derivatives.register()
batching.register()
flops.register()

# A pickled model names its classes. These lines keep the names that users' files hold, wherever the code is.
_Forward = layers.ConvMixin
_Transposed = layers.ConvTransposeMixin
_ConstantFilter = constant_filter.ConstantFilter
for _layer in layers.REPLACEMENTS.values():
    _layer.__module__ = __name__
