"""The three tensors of a convolution as views, from which every direction's GEMM operands are built."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from dataclasses import replace

from miopen_ir.algebra import View
from miopen_ir.dialect.conv import ConvOp

MatrixViews = dict[str, View]
"""The filter, the input and the output, by those names, each viewed as a batch of matrices."""


class TensorViews:
    """Each view has the dimension names of its tensor's layout, such as `ni`, `gi`, `ci`, `hi` and `wi`.

    A *tap* is a position in the filter, and a *pixel* a position in the input or the output.
    """

    def __init__(self, op: ConvOp) -> None:
        self.problem = op.geometry()
        self.filter = View.of(**op.sizes("filter"))
        self.input = View.of(**op.sizes("input"))
        self.output = View.of(**op.sizes("output"))
        self.axes = list(op.pixel_letters())  # in 2-D, h and w
        self.taps = list(op.tap_letters())  # in 2-D, y and x

    def padded_input(self) -> View:
        """The input with its zeros around it. `hi` becomes `hipad`, and so on."""
        amounts = {f"{axis}i": pair for axis, pair in zip(self.axes, self.problem.padding)}
        return self.input.pad(**amounts)

    def with_padded_input(self, padded: View) -> TensorViews:
        """The same convolution, for an input that has its zeros stored around it."""
        views = copy(self)
        sizes = tuple(padded.size(f"{axis}i") for axis in self.axes)
        views.input, views.problem = padded, replace(self.problem, input_size=sizes, padding=())
        return views

    def ordered_like(self, tensor: View, first: str, spatial: Sequence[str]) -> list[str]:
        """Sorts dimensions for a merge, into the order in which `tensor` has their counterparts in memory.

        `first` is a batch or channel dimension, and `spatial` has a dimension for each axis. Following
        memory makes the merged dimension contiguous. Two operands that share a GEMM dimension have to merge
        it in the same order, so they follow the same tensor.
        """
        by_letter = {first[0]: first, **dict(zip(self.axes, spatial))}
        return [by_letter[name[0]] for name in tensor.names if name[0] in by_letter]


def group_of(tensor: View) -> list[str]:
    """The tensor's group dimension as a list, which is empty if the layout has none."""
    return [name for name in tensor.names if name in ("g", "gi", "go")]
