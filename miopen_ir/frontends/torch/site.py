"""What a handler works with while it builds the IR of one ATen op.

A handler takes a `Site`, and then all of the op's arguments in the order of its schema. A tensor among them
is an `SSAValue`, or a real `torch.Tensor` if it is known while compiling. A handler returns the op's result,
or a list of its results in which None stands for one that we cannot compute. It raises `ArgumentError` for a
case that it cannot build, and the op then stays on PyTorch.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, fx
from xdsl.ir import SSAValue

from miopen_ir.dialect.tensor_builder import TensorBuilder
from miopen_ir.dialect.types import shape_of
from miopen_ir.errors import ArgumentError
from miopen_ir.frontends.importing.known import single_value
from miopen_ir.frontends.layers.reductions import size_as_tensor
from miopen_ir.frontends.torch.values import STORED_TYPES, stored_type, traced
from miopen_ir.model import scalar
from miopen_ir.model.dtypes import DType, numpy_type
from miopen_ir.model.scalar import Scalar
from miopen_ir.model.sizes import is_dynamic

Handler = Callable[..., Any]


@dataclass(frozen=True)
class Site:
    builder: TensorBuilder
    node: fx.Node

    @property
    def result(self) -> Tensor:
        """The op's first result, as it was traced."""
        value = traced(self.node)
        return value[0] if isinstance(value, list | tuple) else value

    @property
    def dtype(self) -> DType:
        return stored_type(self.result)

    def tensor(self, value: SSAValue | Tensor) -> SSAValue:
        return value if isinstance(value, SSAValue) else constant(self.builder, value)

    def optional(self, value: SSAValue | Tensor | None) -> SSAValue | None:
        return None if value is None else self.tensor(value)

    def map(self, function: Callable[..., Scalar], *operands: Any) -> SSAValue:
        """Applies `function` to tensors and numbers, all as f32, and rounds to the type of the result."""
        operands = tuple(size_as_tensor(self.builder, x) if is_dynamic(x) else x for x in operands)
        is_tensor = [isinstance(operand, SSAValue | Tensor) for operand in operands]
        if any(isinstance(operand, complex) for operand in operands):
            raise ArgumentError("a number is complex")

        def formula(*elements: Scalar) -> Scalar:
            remaining = iter(elements)
            values = [
                scalar.convert(next(remaining), DType.F32) if varies else _number(operand)
                for operand, varies in zip(operands, is_tensor)
            ]
            gives_truth = self.result.dtype is torch.bool
            return scalar.convert(function(*values), scalar.BOOL if gives_truth else self.dtype)

        tensors = [self.tensor(operand) for operand, varies in zip(operands, is_tensor) if varies]
        return self.builder.map(formula, *tensors)


@np.errstate(over="ignore")
def _number(value: float) -> Scalar:
    return scalar.constant(float(np.float32(value)), DType.F32)


def constant(builder: TensorBuilder, tensor: Tensor) -> SSAValue:
    """A copy of the tensor's values. A type that kernels lack, such as that of an `arange`, becomes f32."""
    if tensor.is_complex() or tensor.numel() == 0:
        raise ArgumentError("a constant is complex or empty")
    dtype = STORED_TYPES.get(tensor.dtype, DType.F32)
    # `numpy` would forbid resizing the user's own tensor, so it is called on a copy.
    array = tensor.detach().to(torch.float32, copy=True).numpy().astype(numpy_type(dtype), copy=False)
    everywhere = single_value(array)
    return builder.broadcast(builder.constant(array if everywhere is None else everywhere), array.shape)


def axis_of(x: SSAValue, dim: int) -> int:
    """The dimension counted from the front. PyTorch lets a tensor of rank 0 have the dimension 0."""
    return dim % max(len(shape_of(x)), 1)


def axes_of(x: SSAValue, dims: int | Sequence[int] | None) -> list[int]:
    """The dimensions that a reduction names. Naming none means all."""
    listed = [dims] if isinstance(dims, int) else dims
    if not listed or not shape_of(x):
        return list(range(len(shape_of(x))))
    return sorted(axis_of(x, dim) for dim in listed)


def per_axis(values: int | Sequence[int], axes: int) -> list[int]:
    """A setting such as a stride, of which one value may stand for all axes."""
    listed = [values] if isinstance(values, int) else list(values)
    return listed * axes if len(listed) == 1 else listed
