"""Elementwise ATen ops, each as a formula in f32. Booleans are 0 and 1 there."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, fx
from xdsl.ir import SSAValue

from miopen_ir.dialect.types import dtype_of, shape_of
from miopen_ir.errors import ArgumentError
from miopen_ir.frontends.torch.site import Handler, Site
from miopen_ir.frontends.torch.values import STORED_TYPES, hint, traced
from miopen_ir.model import activations, scalar
from miopen_ir.model.dtypes import DType
from miopen_ir.model.scalar import Scalar, apply, compare, maximum, minimum, select


def _truth(x: Scalar) -> Scalar:
    return compare("une", x, 0)


def _indicator(condition: Scalar) -> Scalar:
    return scalar.convert(condition, DType.F32)


def _softplus(x: Scalar, beta: Scalar, threshold: Scalar) -> Scalar:
    return select(compare("ogt", x * beta, threshold), x, activations.softplus(x * beta) / beta)


def _elu(x: Scalar, alpha: Scalar, scale: Scalar, input_scale: Scalar) -> Scalar:
    return select(compare("ole", x, 0), apply("math.expm1", x * input_scale) * (alpha * scale), x * scale)


def _leaky_relu(x: Scalar, slope: Scalar) -> Scalar:
    return select(compare("ogt", x, 0), x, x * slope)


def _logical(op: str, left: Scalar, right: Scalar) -> Scalar:
    return apply(op, _truth(left), _truth(right))


_SAME_NAME_IN_MLIR = "floor ceil trunc sqrt rsqrt exp exp2 expm1 erf tanh log log2 log10 log1p sin cos tan"

# Each formula takes all of the op's arguments, tensors and numbers alike.
_FORMULAS: dict[str, Callable[..., Scalar]] = {
    **{name: partial(apply, f"math.{name}") for name in _SAME_NAME_IN_MLIR.split()},
    "abs": partial(apply, "math.absf"),
    "round.default": partial(apply, "math.roundeven"),
    "neg": lambda x: -x,
    "reciprocal": lambda x: 1 / x,
    "sign": lambda x: _indicator(compare("ogt", x, 0)) - _indicator(compare("olt", x, 0)),
    "mul": lambda x, y: x * y,
    "div.Tensor": lambda x, y: x / y,
    "div.Scalar": lambda x, y: x / y,
    "maximum": maximum,
    "minimum": minimum,
    "clamp_min": maximum,
    "clamp_max": minimum,
    "where.self": lambda condition, x, y: select(_truth(condition), x, y),
    "masked_fill": lambda x, mask, value: select(_truth(mask), value, x),
    "isnan": lambda x: compare("uno", x, x),
    "logical_not": lambda x: compare("oeq", x, 0),
    "bitwise_not": lambda x: compare("oeq", x, 0),  # The only integers that kernels get here are booleans.
    **{
        f"{kind}_{name}": partial(_logical, f"arith.{name}i")
        for kind in ("logical", "bitwise")
        for name in ("and", "or", "xor")
    },
    "relu": activations.relu,
    "sigmoid": activations.sigmoid,
    "silu": activations.silu,
    "mish": activations.mish,
    "hardswish": activations.hardswish,
    "hardsigmoid": activations.hardsigmoid,
    "hardtanh": lambda x, low, high: minimum(maximum(x, low), high),
    "leaky_relu": _leaky_relu,
    "_prelu_kernel": _leaky_relu,
    "elu": _elu,
    "softplus": _softplus,
    "threshold": lambda x, threshold, value: select(compare("ole", x, threshold), value, x),
    "threshold_backward": lambda dy, x, threshold: select(compare("ole", x, threshold), 0, dy),
}
_PREDICATES = {"eq": "oeq", "ne": "une", "lt": "olt", "le": "ole", "gt": "ogt", "ge": "oge"}

# PyTorch computes these powers without `pow`, which is slower and treats -0 and infinities differently.
_POWERS: dict[float, Callable[[Scalar], Scalar]] = {
    1: lambda x: x,
    2: lambda x: x * x,
    3: lambda x: x * x * x,
    0.5: partial(apply, "math.sqrt"),
    -0.5: partial(apply, "math.rsqrt"),
    -1: lambda x: 1 / x,
    -2: lambda x: 1 / (x * x),
}


def _formula(function: Callable[..., Scalar], site: Site, *operands: Any) -> SSAValue:
    return site.map(function, *operands)


def _add(site: Site, x: Any, y: Any, alpha: float) -> SSAValue:
    return site.map(lambda x, y: x + (y if alpha == 1 else y * alpha), x, y)


def _subtract(site: Site, x: Any, y: Any, alpha: float) -> SSAValue:
    return site.map(lambda x, y: x - (y if alpha == 1 else y * alpha), x, y)


def _power(site: Site, x: Any, exponent: Any) -> SSAValue:
    if isinstance(exponent, int | float) and exponent in _POWERS:
        return site.map(_POWERS[exponent], x)
    return site.map(partial(apply, "math.powf"), x, exponent)


def _clamp(site: Site, x: Any, low: Any, high: Any) -> SSAValue:
    if low is not None:
        x = site.map(maximum, x, low)
    return x if high is None else site.map(minimum, x, high)


def _gelu(site: Site, x: Any, approximate: str) -> SSAValue:
    return site.map(activations.gelu_tanh if approximate == "tanh" else activations.gelu, x)


def _compare(predicate: str, site: Site, *operands: Any) -> SSAValue:
    """PyTorch first rounds both sides to their common type, so a bf16 can equal the number 0.1."""
    common = torch.result_type(*(hint(traced(x)) if isinstance(x, fx.Node) else x for x in site.node.args))
    if common not in STORED_TYPES:
        raise ArgumentError(f"it compares in {common}")

    def rounded(value: Any) -> SSAValue:
        known = not isinstance(value, SSAValue)
        tensor = site.tensor(torch.as_tensor(value).to(common) if known else value)
        return site.builder.convert(tensor, STORED_TYPES[common])

    return site.map(partial(compare, predicate), *map(rounded, operands))


def converted(site: Site, x: SSAValue | Tensor, *_: object) -> SSAValue:
    """`x` in the type of the op's result. Its order in memory is not the handlers' concern."""
    return x if isinstance(x, SSAValue) and dtype_of(x) is site.dtype else site.map(lambda x: x, x)


def _copy(site: Site, target: Any, source: Any, _non_blocking: bool) -> SSAValue:
    return site.builder.broadcast(converted(site, source), shape_of(site.tensor(target)))


def _filled(site: Site, shape: Any, value: Any) -> SSAValue:
    element = value if isinstance(value, SSAValue) else torch.as_tensor(value)
    return site.builder.broadcast(converted(site, element), shape)


def _full_like(site: Site, x: Any, value: Any, *_: object) -> SSAValue:
    return _filled(site, shape_of(site.tensor(x)), value)


HANDLERS: dict[str, Handler] = {
    **{f"aten.{name}": partial(_formula, function) for name, function in _FORMULAS.items()},
    **{f"aten.{name}": partial(_compare, predicate) for name, predicate in _PREDICATES.items()},
    "aten.add": _add,
    "aten.sub": _subtract,
    "aten.rsub": lambda site, x, y, alpha: _subtract(site, y, x, alpha),
    "aten.pow": _power,
    "aten.clamp": _clamp,
    "aten.gelu": _gelu,
    "aten._to_copy": converted,
    "prims.convert_element_type": converted,
    "aten.clone": converted,
    "aten.copy.default": _copy,
    "aten.fill": _full_like,
    "aten.full_like": _full_like,
    "aten.ones_like": lambda site, x, *_: _full_like(site, x, 1),
    "aten.zeros_like": lambda site, x, *_: _full_like(site, x, 0),
    "aten.new_full": lambda site, _x, shape, value, *_: _filled(site, shape, value),
    "aten.new_ones": lambda site, _x, shape, *_: _filled(site, shape, 1),
    "aten.new_zeros": lambda site, _x, shape, *_: _filled(site, shape, 0),
    "aten.new_empty": lambda site, _x, shape, *_: _filled(site, shape, 0),
}
