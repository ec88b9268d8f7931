"""The matrix schedule's kernel. Its loop is the GPU schedule's, and this file says where the data lies.

Local memory holds words, in packs. The sums stay in the registers in which the instruction leaves them, until
they go through the epilogue.
"""

from __future__ import annotations

from dataclasses import replace
from math import prod

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import SSAValue

from miopen_ir.algebra import Expr
from miopen_ir.dialect import types
from miopen_ir.dialect.declarations import plain, plain_list
from miopen_ir.dialect.gemm import GridwiseGemmOp
from miopen_ir.dialect.instructions import WavewiseGemmOp
from miopen_ir.dialect.kernel import BlockwiseCopyOp, BlockwiseGemmOp, BlockwiseOp
from miopen_ir.dialect.views import buffer_of
from miopen_ir.dialect.words import WordsOp
from miopen_ir.errors import ArgumentError
from miopen_ir.passes.analysis.traits import free_axis
from miopen_ir.passes.builders.builder import Builder
from miopen_ir.passes.builders.launcher import Launcher
from miopen_ir.passes.schedules.gpu import kernel as general
from miopen_ir.passes.schedules.gpu.kernel import Staging, Sums
from miopen_ir.passes.schedules.matrix.banks import lay_out
from miopen_ir.passes.schedules.matrix.fragments import Reading, share_sums, sums_in_registers
from miopen_ir.passes.schedules.matrix.operands import Fetch, require_operands
from miopen_ir.passes.schedules.matrix.params import MatrixParams


def build_gemm(op: GridwiseGemmOp, params: MatrixParams, launcher: Launcher) -> None:
    require_operands(params, [launcher.resolver.resolve(operand) for operand in (op.a, op.b)])
    kernel = general.SlabLoop(op, params.block, params.block_size, launcher)
    staging = {role: _staging(kernel.b, kernel.item, getattr(op, role), role, params) for role in "ab"}
    kernel.build(staging, _sums(kernel.b, kernel.item, params))


def _staging(b: Builder, item: Expr, operand: SSAValue, role: str, params: MatrixParams) -> Staging:
    instruction, count = params.row, params.row.a.values_in_a_word
    fetch = Fetch.of(b.resolver.resolve(operand), instruction)
    shape = (params.depth // count, params.block[free_axis(role)])
    sharing = fetch.share(shape, params.pack_words, params.block_size)
    layout = lay_out(sharing, Reading(instruction, role, params.pack_words))
    words = b.alloc(f"{role}_local", "local", [layout.words], instruction.a.word_type)
    local = b.window(words, (1, *shape), lambda _, word, line: [layout.address(word, line)], f"{role}_block")

    def in_words(view: SSAValue) -> SSAValue:
        return b.value(WordsOp(view, fetch.packing), f"{role}_words") if count > 1 else view

    if not fetch.is_joined_late:
        registers = sharing.in_registers(b, item, fetch.dtype, f"{role}_next")
        return Staging(sharing, registers, sharing, registers, local, in_words)
    # Joining values into words while fetching them would make the item wait for the loads.
    by_value = replace(
        sharing, shape=(params.depth, shape[1]), runs=(sharing.runs[0] * count, sharing.runs[1])
    )
    registers = by_value.in_registers(b, item, fetch.dtype, f"{role}_next")
    return Staging(by_value, registers, sharing, in_words(registers), local)


def _sums(b: Builder, item: Expr, params: MatrixParams) -> Sums:
    instruction, tile = params.row, (params.m_per_wave, params.n_per_wave)
    own = sums_in_registers(b, instruction, tile, item % instruction.lanes)
    top, left = _wave_origin(item // instruction.lanes, params.waves, tile)
    shape = (1, params.m_per_block, params.n_per_block)
    block = b.window(own, shape, lambda _, row, column: [0, row - top, column - left], "sums_block")
    waves = {"waves": types.int_array(params.waves)}
    product = waves | {"instruction": StringAttr(instruction.name)}
    copy = waves | share_sums(instruction, tile).attributes
    return Sums(block, buffer_of(own), instruction.c.elements, copy, product)


def _wave_origin(wave: Expr, waves: tuple[int, ...], tile: tuple[int, ...]) -> tuple[Expr, Expr]:
    return wave // waves[1] * tile[0], wave % waves[1] * tile[1]


def _wave_tile(
    op: BlockwiseOp, block: SSAValue, params: MatrixParams, item: Expr
) -> tuple[tuple[Expr, Expr], tuple[int, int]]:
    """Where the item's wave has its tile of `block`, and the tile's rows and columns."""
    general.require_one_matrix(block)
    waves, (_, m, n) = tuple(plain_list(op.waves)) or params.waves, types.shape_of(block)
    count = prod(params.waves)
    if len(waves) != 2 or min(waves) < 1 or prod(waves) != count or m % waves[0] or n % waves[1]:
        raise ArgumentError(
            f"'waves' must lay the work-group's {count} waves evenly over a block of {m} x {n}"
        )
    tile = m // waves[0], n // waves[1]
    return _wave_origin(item // params.row.lanes, waves, tile), tile


def copy_own_part(op: BlockwiseCopyOp, params: MatrixParams, b: Builder, item: Expr) -> None:
    """With `waves`, each wave copies its own tile, and its lanes share that out."""
    if op.waves is None:
        general.copy_own_part(op, op.source, op.target, params.block_size, b, item)
        return
    origin, tile = _wave_tile(op, op.source, params, item)
    source, target = (b.tile(view, (0, *origin), (1, *tile), "wave_tile") for view in (op.source, op.target))
    general.copy_own_part(op, source, target, params.row.lanes, b, item % params.row.lanes)


def multiply_own_tile(op: BlockwiseGemmOp, params: MatrixParams, b: Builder, item: Expr) -> None:
    """Each wave multiplies its rows of A by its columns of B."""
    if plain(op.instruction) != params.instruction:
        raise ArgumentError(
            f"the launch's 'params' need the attribute instruction = \"{params.instruction}\" here"
        )
    (top, left), (m, n) = _wave_tile(op, op.c, params, item)
    from_a = b.tile(op.a, (0, 0, top), (1, op.sizes["k"], m), "a_wave")
    from_b = b.tile(op.b, (0, 0, left), (1, op.sizes["k"], n), "b_wave")
    sums = b.tile(op.c, (0, top, left), (1, m, n), "c_wave")
    attributes = {"instruction": op.instruction, "accumulate": op.accumulate}
    b.add(WavewiseGemmOp(from_a, from_b, sums, attributes | {"pack_words": types.i32(params.pack_words)}))
