"""The epilogue that a problem can ask for by name: scaling, a bias, batch norm, a residual, an activation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf
from numbers import Real
from typing import Any

from miopen_ir.errors import ArgumentError
from miopen_ir.model import activations, scalar
from miopen_ir.model.dtypes import DType
from miopen_ir.model.layout import Layout, Tensor
from miopen_ir.model.quantization import MULTIPLIER, W_ZERO_POINT, Requantization, check_zero_point
from miopen_ir.model.scalar import Scalar

Activation = str | tuple[str, *tuple[float, ...]]
"""The name of a function in `activations`, alone or with its parameters: `("clip", 0, 6)`."""

ACTIVATIONS = ("relu", "sigmoid", "tanh")
"""Those that MIOpen has too. The op `miopen.epilogue` and the driver's command lines name only these."""
PLAIN_ACTIVATIONS = (
    *ACTIVATIONS,
    *("relu6", "silu", "gelu", "gelu_tanh", "hardswish", "hardsigmoid", "mish", "leaky_relu", "elu"),
)
ACTIVATION_PARAMETERS = {"leaky_relu": ("slope",), "elu": ("alpha",), "clip": ("low", "high")}
BATCH_NORM_TENSORS = ("bn_scale", "bn_shift", "bn_mean", "bn_variance")
_LARGEST_F32 = (2 - 2**-23) * 2**127


@dataclass(frozen=True)
class Epilogue:
    """`result = activation(batch_norm(alpha * sum + beta * result + bias) + residual)`, rounded once.

    `alpha` and `beta` say whether the kernel takes that scalar; otherwise they are 1 and 0. Batch norm is
    `(x - bn_mean) / sqrt(bn_variance + epsilon) * bn_scale + bn_shift`, per channel like the bias.
    `residual` adds a tensor of the result's shape and type. `residual_in_place` adds what the result held.
    A `requantization` turns an integer sum and its bias into a byte, and leaves room for nothing else.
    """

    alpha: bool = False
    beta: bool = False
    bias: bool = False
    batch_norm: bool = False
    epsilon: float = 1e-5
    activation: Activation | None = None
    residual: bool = False
    residual_in_place: bool = False
    requantization: Requantization | None = None

    def __post_init__(self) -> None:
        if self.activation is not None:
            object.__setattr__(self, "activation", _checked_activation(self.activation))
        if self.residual and self.residual_in_place:
            raise ArgumentError("the residual is either a tensor of its own or in place, but not both")

    def __bool__(self) -> bool:
        return self != Epilogue(epsilon=self.epsilon)

    @property
    def scalars(self) -> tuple[str, ...]:
        return ("alpha",) * self.alpha + ("beta",) * self.beta

    @property
    def reads_result(self) -> bool:
        return self.beta or self.residual_in_place

    @property
    def has_residual(self) -> bool:
        return self.residual or self.residual_in_place

    def tensors(self, result: DType, channels: int) -> list[Tensor]:
        """The per-channel vectors. The bias has the result's type, or is i32; batch norm's are always f32."""
        types = {"bias": DType.I32 if self.requantization else result} if self.bias else {}
        if self.requantization:
            types[MULTIPLIER] = DType.F32
            if self.requantization.has_w_zero_point:
                types[W_ZERO_POINT] = DType.I32
        types |= dict.fromkeys(BATCH_NORM_TENSORS if self.batch_norm else (), DType.F32)
        return [Tensor(name, False, dtype, "k", (channels,), Layout("k")) for name, dtype in types.items()]

    def check(self, dtype: DType) -> None:
        if self.requantization:
            if not dtype.is_integer:
                raise ArgumentError(f"quantization needs int8 or uint8 operands, not {dtype.numpy_name}")
            if self.scalars or self.batch_norm or self.has_residual or self.activation:
                raise ArgumentError(
                    "quantization cannot be combined with alpha, beta, batch norm or a residual"
                )
            check_zero_point("x_zero_point", self.requantization.x_zero_point, dtype)
        inexact = self.alpha or self.beta or self.batch_norm or self.activation not in (None, "relu")
        if dtype.is_integer and inexact:
            raise ArgumentError(
                "integer results are exact: their epilogue may only have a bias and relu, and a residual"
            )

    def formula(self, accumulator: DType, inputs: Sequence[str]) -> Scalar:
        """The epilogue as a formula over the sum and then the named inputs, all widened to `accumulator`.

        The input "old" is the value that beta scales.
        """
        x, *arguments = scalar.arguments([accumulator] * (1 + len(inputs)))
        given = dict(zip(inputs, arguments))
        if self.alpha:
            x = given["alpha"] * x
        if self.beta:
            x = given["beta"] * given["old"] + x
        if self.bias:
            x = x + given["bias"]
        if self.batch_norm:
            scale, shift, mean, variance = (given[name] for name in BATCH_NORM_TENSORS)
            x = (x - mean) / scalar.apply("math.sqrt", variance + self.epsilon) * scale + shift
        if self.has_residual:
            x = x + given["residual"]
        if self.activation is not None:
            name, parameters = split_activation(self.activation)
            x = getattr(activations, name)(x, *parameters)
        return x


def split_activation(activation: Activation) -> tuple[str, tuple[float, ...]]:
    return (activation, ()) if isinstance(activation, str) else (activation[0], activation[1:])


def _checked_activation(given: Any) -> Activation:
    """The activation with plain floats for its parameters, so that equal ones have the same text."""
    name, *parameters = given if isinstance(given, tuple | list) and given else [given]
    if isinstance(name, str) and name in PLAIN_ACTIVATIONS and not parameters:
        return name
    wanted = ACTIVATION_PARAMETERS.get(name) if isinstance(name, str) else None
    if wanted is None or len(parameters) != len(wanted):
        forms = [f"({key!r}, {', '.join(names)})" for key, names in ACTIVATION_PARAMETERS.items()]
        raise ArgumentError(f"unknown activation {given!r}; choose {', '.join([*PLAIN_ACTIVATIONS, *forms])}")
    for label, value in zip(wanted, parameters):
        # An infinite bound leaves that side of a clip open.
        largest = inf if name == "clip" else _LARGEST_F32
        if not isinstance(value, Real) or not abs(float(value)) <= largest:
            raise ArgumentError(f"{name}'s {label} must be a number that float32 holds, but is {value!r}")
    if name == "clip" and parameters[0] > parameters[1]:
        raise ArgumentError(f"clip's low must not be above high, but they are {tuple(parameters)}")
    return (name, *map(float, parameters))
