"""The epilogue that a problem can ask for by name: scaling, a bias, batch norm and an activation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from miopen_ir.errors import ArgumentError
from miopen_ir.model import activations, scalar
from miopen_ir.model.dtypes import DType
from miopen_ir.model.layout import Layout, Tensor
from miopen_ir.model.scalar import Scalar

ACTIVATIONS = ("relu", "sigmoid", "tanh")
BATCH_NORM_TENSORS = ("bn_scale", "bn_shift", "bn_mean", "bn_variance")


@dataclass(frozen=True)
class Epilogue:
    """`result = activation(batch_norm(alpha * sum + beta * result + bias))`, rounded once when stored.

    `alpha` and `beta` say whether the kernel takes that scalar; otherwise they are 1 and 0. Batch norm is
    `(x - bn_mean) / sqrt(bn_variance + epsilon) * bn_scale + bn_shift`, per channel like the bias.
    """

    alpha: bool = False
    beta: bool = False
    bias: bool = False
    batch_norm: bool = False
    epsilon: float = 1e-5
    activation: str | None = None

    def __post_init__(self) -> None:
        if self.activation is not None and self.activation not in ACTIVATIONS:
            raise ArgumentError(f"unknown activation {self.activation!r}; choose {', '.join(ACTIVATIONS)}")

    def __bool__(self) -> bool:
        return self.alpha or self.beta or self.bias or self.batch_norm or self.activation is not None

    @property
    def scalars(self) -> tuple[str, ...]:
        return ("alpha",) * self.alpha + ("beta",) * self.beta

    def tensors(self, result: DType, channels: int) -> list[Tensor]:
        """The bias has the result's type; batch norm's vectors are always f32."""
        types = {"bias": result} if self.bias else {}
        types |= dict.fromkeys(BATCH_NORM_TENSORS if self.batch_norm else (), DType.F32)
        return [Tensor(name, False, dtype, "k", (channels,), Layout("k")) for name, dtype in types.items()]

    def check(self, dtype: DType) -> None:
        inexact = self.alpha or self.beta or self.batch_norm or self.activation not in (None, "relu")
        if dtype.is_integer and inexact:
            raise ArgumentError("integer results are exact: their epilogue may only have a bias and relu")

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
        return getattr(activations, self.activation)(x) if self.activation else x
