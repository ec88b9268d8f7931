"""Which instructions can multiply a GEMM's operands, and how an operand's words are fetched."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from miopen_ir.algebra import Expr
from miopen_ir.algebra.access import dimension_vars
from miopen_ir.dialect.views import SplatOp
from miopen_ir.dialect.words import shape_in_words
from miopen_ir.instructions import Instruction, Packing
from miopen_ir.model.dtypes import DType
from miopen_ir.passes.analysis.resolver import Resolved, in_words
from miopen_ir.passes.schedules.gpu import costs
from miopen_ir.passes.schedules.gpu.sharing import ROWS, Sharing, Source, share_copy
from miopen_ir.passes.schedules.matrix.params import MatrixParams

_EIGHT_BIT_FLOATS = (DType.FP8, DType.BF8)
_HOLDS_EXACTLY = {
    DType.F32: (DType.F32, DType.F16, DType.BF16, *_EIGHT_BIT_FLOATS),
    DType.F16: (DType.F16, *_EIGHT_BIT_FLOATS),
    DType.BF16: (DType.BF16, *_EIGHT_BIT_FLOATS),
    DType.I8: (DType.I8,),
}


def value_type(view: Resolved) -> DType:
    """The narrowest type that is known to hold all that can be read from the view."""
    dtype = view.casts[-1] if view.casts else view.dtype
    if dtype.is_integer:
        least, greatest = dtype.limits
        fills_fit = all(least <= fill.value <= greatest for fill in view.fills)
    else:
        fills_fit = not any(fill.value for fill in view.fills)
    is_splat = type(view.buffer.owner) is SplatOp
    return dtype if fills_fit and not is_splat else dtype.accumulator


def can_multiply(instruction: Instruction, views: Iterable[Resolved]) -> bool:
    """Whether the instruction's operands can take these values with no rounding."""
    return all(value_type(view) in _HOLDS_EXACTLY[instruction.a.dtype] for view in views)


def usable(instructions: Iterable[Instruction], views: Sequence[Resolved]) -> list[Instruction]:
    """The instructions of the narrowest type that can multiply the views. None that rounds is among them."""
    exact = [row for row in instructions if row.mantissa_bits is None and can_multiply(row, views)]
    narrowest = min(exact, key=lambda row: row.a.bits, default=None)
    return [row for row in exact if narrowest and row.a.dtype is narrowest.a.dtype]


def describe_types(views: Sequence[Resolved]) -> str:
    return " by ".join(map(value_type, views))


def require_operands(params: MatrixParams, views: Sequence[Resolved]) -> None:
    params.require(
        can_multiply(params.row, views), f"{params.instruction} cannot multiply {describe_types(views)}"
    )


@dataclass(frozen=True)
class Fetch:
    """How an operand gets from global memory to the registers in which it waits for its turn."""

    source: Source
    """It describes the operand in words."""
    packing: Packing
    dtype: DType
    """The type of those registers."""
    is_joined_late: bool
    """Whether the values of a word are fetched one by one, and joined on their way to local memory."""

    @staticmethod
    def of(view: Resolved, instruction: Instruction) -> Fetch:
        dtype, count = instruction.a.dtype, instruction.a.values_in_a_word
        packing = Packing(count, instruction.a.bits)
        if count == 1:
            return Fetch(Source.of(view), packing, dtype if view.casts else view.dtype, is_joined_late=False)
        if view.dtype is dtype and not view.casts and not (words := in_words(view, packing)).parts:
            return Fetch(Source.of(words), packing, DType.I32, is_joined_late=False)
        dims = dimension_vars(shape_in_words(view.shape, packing))
        plane, word, line = map(Expr.of, dims)
        first_values = view.placed([plane, word * count, line], dims=dims)
        return Fetch(Source.of(first_values), packing, dtype, is_joined_late=True)

    def share(self, shape: tuple[int, ...], pack_words: int, block_size: int) -> Sharing:
        """Shares out a slab of words. Each item stores whole packs, unless its loads along K are shorter."""
        if self.source.along == ROWS:
            return share_copy(
                replace(self.source, lanes=min(self.source.lanes, pack_words)), shape, block_size
            )
        by_pack = share_copy(self.source, (shape[0] // pack_words, shape[1]), block_size)
        return replace(by_pack, shape=shape, runs=(pack_words, by_pack.runs[1]))

    def cost(self, sharing: Sharing, block_size: int) -> float:
        """Roughly the instructions with which one item brings its part of a slab to local memory."""
        words_in_a_box = 1 if self.source.along == ROWS else sharing.runs[0]
        loads_for_a_word = self.packing.count if self.is_joined_late else 1
        # A pack is stored as one vector, so nothing is transposed.
        _, words, lines = sharing.part_shape
        transposing = costs.TRANSPOSED_LANE_INSTRUCTIONS * words * lines if self.source.along == ROWS else 0
        return (self.source.cost(sharing, block_size) - transposing) * words_in_a_box * loads_for_a_word

    def registers(self, sharing: Sharing) -> int:
        """Those that an item's part takes. A value that is loaded by itself takes a whole one."""
        _, words, lines = sharing.part_shape
        if not self.is_joined_late:
            return words * lines
        return words * lines * max(1, self.packing.count // sharing.lanes(self.source.along))
