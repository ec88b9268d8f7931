"""The dot-product schedule's kernel. It is the CPU schedule's, plus a correction for a flipped operand."""

from __future__ import annotations

from xdsl.ir import Attribute, SSAValue

from miopen_ir.dialect import types
from miopen_ir.dialect.fused import FusedEpilogueOp
from miopen_ir.dialect.kernel import BlockwiseCopyOp, BlockwiseGemmOp
from miopen_ir.dialect.views import SplatOp
from miopen_ir.instructions import FLIPPED_ZERO
from miopen_ir.model import scalar
from miopen_ir.model.dtypes import DType
from miopen_ir.passes.schedules.cpu.kernel import GemmKernel


class FlippedKernel(GemmKernel):
    """Multiplies a row of flipped zeros by each slab too, and subtracts that row from all the sums."""

    def result_block(self) -> SSAValue:
        b, result = self.b, super().result_block()
        shape = (1, 1, self.params.width)
        self.excess = b.alloc("excess", "local", shape, DType.I32)
        if self.slabs != 1:
            b.add(BlockwiseCopyOp(b.value(SplatOp(0, shape, DType.I32), "zeros"), self.excess, {}))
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
