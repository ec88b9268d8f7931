"""The dot-product schedule's kernel. It is the CPU schedule's, with two additions for the tall operand."""

from __future__ import annotations

from xdsl.ir import Attribute, SSAValue

from miopen_ir.algebra import Expr, Kind, Transform
from miopen_ir.dialect import types
from miopen_ir.dialect.fused import FusedEpilogueOp
from miopen_ir.dialect.gemm import GridwiseGemmOp
from miopen_ir.dialect.kernel import BlockwiseGemmOp
from miopen_ir.dialect.views import SplatOp, TransformOp, chain_of
from miopen_ir.dialect.words import WordsOp
from miopen_ir.instructions import FLIPPED_ZERO
from miopen_ir.model import scalar
from miopen_ir.model.dtypes import DType
from miopen_ir.passes.builders.launcher import Launcher
from miopen_ir.passes.schedules.cpu.kernel import GemmKernel
from miopen_ir.passes.schedules.cpu.packing import packed_block
from miopen_ir.passes.schedules.cpu.params import CpuParams
from miopen_ir.support.integers import round_up


class DotKernel(GemmKernel):
    """With `line_up`, it first copies the bytes of the tall operand's block into rows of their own.

    In an image of three channels, neighbours along K lie side by side, but in runs that are no whole words.
    Putting each word together would take four gathers. A copy reads the runs as vectors, and leaves words.
    """

    def __init__(self, op: GridwiseGemmOp, params: CpuParams, launcher: Launcher, line_up: bool) -> None:
        super().__init__(op, params, launcher)
        self.lined_up = _padded_bytes(getattr(op, self.tall)) if line_up else None

    def _operand(self, role: str, slab: Expr) -> SSAValue:
        if role != self.tall or self.lined_up is None:
            return super()._operand(role, slab)
        b, params, source, packing = self.b, self.params, self.lined_up.source, self.lined_up.packing
        depth = params.k_per_block * packing.count
        row_length = round_up(depth, params.lanes)
        shape = (1, row_length, params.height)
        block = b.tile(source, (self.here.g, slab * depth, self._start(role, self.here)), shape, "bytes")
        rows = b.alloc(f"{role}_bytes", "local", (1, params.height, row_length), types.dtype_of(source))
        lined_up = b.window(rows, shape, lambda g, k, row: (g, row, k))
        self._copy(role, block, lined_up)
        all_words = b.value(WordsOp(lined_up, packing), f"{role}_words")
        words = b.tile(all_words, (0, 0, 0), (1, params.k_per_block, params.height))
        if b.resolver.resolve(words).packing is None:
            return words
        packed = packed_block(b, words, role, params)  # They still have to be flipped or widened.
        self._copy(role, words, packed)
        return packed


def _padded_bytes(operand: SSAValue) -> WordsOp | None:
    """The op that makes the operand's words of bytes, if nothing but padding at the ends lies above it."""
    for op in chain_of(operand):
        if isinstance(op, WordsOp):
            return op if types.dtype_of(op.source).is_integer else None
        if not isinstance(op, TransformOp):
            return None
        if not all(_keeps_coordinates(transform) for layer in op.layers for transform in layer.transforms):
            return None
    return None


def _keeps_coordinates(transform: Transform) -> bool:
    pads_the_end = transform.kind is Kind.PAD and all(before == 0 for before in transform.parameters[::2])
    keeps_order = transform.upper_dims == transform.lower_dims
    return keeps_order and (pads_the_end or transform.kind is Kind.PASS_THROUGH)


class FlippedKernel(DotKernel):
    """For a tall operand with flipped bytes, each of which is off by 128.

    What that adds to the sums is the same in every row. The kernel finds it by multiplying one more row, of
    flipped zeros, and subtracts it as it stores.
    """

    def result_block(self) -> SSAValue:
        b, result = self.b, super().result_block()
        shape = (1, 1, self.params.width)
        self.excess = b.alloc("excess", "local", shape, DType.I32)
        if self.slabs != 1:
            self.clear(self.excess)
        in_every_row = b.window(self.excess, types.shape_of(result), lambda _g, _row, column: (0, 0, column))
        total, excess = scalar.arguments([DType.I32, DType.I32])
        return b.value(FusedEpilogueOp(result, DType.I32, [in_every_row], total - excess), "corrected")

    def multiply(
        self,
        rows: SSAValue,
        columns: SSAValue,
        sums: SSAValue,
        attributes: dict[str, Attribute | None],
        ahead: list[SSAValue],
    ) -> None:
        zeros = self.b.value(
            SplatOp(FLIPPED_ZERO, (1, self.params.k_per_block, 1), DType.I32), "flipped_zeros"
        )
        self.b.add(BlockwiseGemmOp(zeros, columns, self.excess, attributes))
        super().multiply(rows, columns, sums, attributes, ahead)
