"""Winograd's F(m x m, 3 x 3), which gives an m x m tile of outputs for (m + 2)^2 multiplications, not 9 m^2.

    tile = A^T [(G filter G^T) * (B^T patch B)] A

The patch is the (m + 2) x (m + 2) input pixels under the tile, and `*` multiplies element by element. G, B^T
and A^T are small constant matrices. Summed over the channels, each of the (m + 2)^2 products is a GEMM. So
the convolution is one batched GEMM that carries the three matrices. They are applied where its operands are
packed and where its result is stored.

The filter's gradient uses the same matrices. There the tile and the filter trade places, and the sum runs
over the tiles:

    gradient = G^T [(A tile A^T) * (B^T patch B)] G
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from fractions import Fraction
from functools import cache
from math import isqrt, prod
from typing import NamedTuple

from xdsl.ir import Attribute, Block

from miopen_ir.algebra import View
from miopen_ir.dialect.build import add_view
from miopen_ir.dialect.conv import SUFFIXES, ConvOp
from miopen_ir.dialect.gemm import GemmOp
from miopen_ir.dialect.matrices import Matrix, matrix_attribute
from miopen_ir.errors import ArgumentError
from miopen_ir.model.problem import Direction
from miopen_ir.passes.conv.tensor_views import group_of
from miopen_ir.support.integers import ceil_div

TAPS = 3
# For each m, the points at which the polynomials are evaluated, besides infinity. For m = 4 these lose less
# precision than the textbook's 0, 1, -1, 2 and -2.
_POINTS = {2: ("0", "1", "-1"), 4: ("0", "5/8", "-5/8", "3/2", "-3/2")}


def obstacle(op: ConvOp) -> str | None:
    """Why Winograd's algorithm cannot compute `op`, or None if it can."""
    problem = op.geometry()
    needs = {
        "a 2-D 3x3 filter": problem.filter_size == (TAPS, TAPS),
        "stride and dilation 1": max(*problem.stride, *problem.dilation) == 1,
        "one group": problem.groups == 1,
        "floats": not problem.dtype.is_integer,
    }
    return next((f"Winograd needs {need}" for need, met in needs.items() if not met), None)


class Matrices(NamedTuple):
    of_filter: Matrix  # G
    of_patch: Matrix  # B^T
    of_sums: Matrix  # A^T


@cache
def matrices(tile: int) -> Matrices:
    """Derives the matrices from Toom-Cook multiplication: evaluate at the points, multiply, interpolate.

    G and B^T have a row for each point, and A^T a column. The last is for infinity, where the value of a
    polynomial is its highest coefficient.
    """
    points = [Fraction(point) for point in _POINTS[tile]]
    of_filter, of_patch = [], []
    for point in points:
        others = [other for other in points if other != point]
        scale = prod(point - other for other in others)
        of_filter.append([point**tap / scale for tap in range(TAPS)])
        of_patch.append([*_polynomial_with_roots(others), Fraction(0)])
    of_filter.append([Fraction(1 if tap == TAPS - 1 else 0) for tap in range(TAPS)])
    of_patch.append(_polynomial_with_roots(points))
    of_sums = [
        [*(point**row for point in points), Fraction(1 if row == tile - 1 else 0)] for row in range(tile)
    ]
    return Matrices(_as_floats(of_filter), _as_floats(of_patch), _as_floats(of_sums))


def _polynomial_with_roots(roots: Sequence[Fraction]) -> list[Fraction]:
    """The coefficients of the product of all (x - root), from the constant term up."""
    coefficients = [Fraction(1)]
    for root in roots:
        times_x = [Fraction(0), *coefficients]
        times_root = [*(root * coefficient for coefficient in coefficients), Fraction(0)]
        coefficients = [left - right for left, right in zip(times_x, times_root)]
    return coefficients


def _as_floats(rows: Iterable[Iterable[Fraction]]) -> Matrix:
    return tuple(tuple(map(float, row)) for row in rows)


class _Activation(NamedTuple):
    """The input or the output: its view, and what its layout calls things."""

    name: str
    view: View
    channel: str  # as the filter calls it: c or k
    suffix: str  # of its own dimensions' names: i or o


def tile_of(planes: int) -> int:
    """The side of the output tile, for a Winograd GEMM that has this many planes along G."""
    return isqrt(planes) - (TAPS - 1)


def lower(op: ConvOp, tile: int, block: Block, attributes: dict[str, Attribute | None]) -> None:
    """Appends the batched GEMM, whose G is the place in a tile.

    N is the tiles, and K and M are the channels. For backward weights, K and N trade places.
    """
    if reason := obstacle(op):
        raise ArgumentError(reason)
    problem = op.geometry()
    source = _Activation("input", View.of(**op.sizes("input")), "c", SUFFIXES["input"])
    target = _Activation("output", View.of(**op.sizes("output")), "k", SUFFIXES["output"])
    padding = {axis: before for axis, (before, _) in zip("hw", problem.padding)}
    reverses_filter = problem.flip
    if op.DIRECTION is Direction.BACKWARD_DATA:
        # At stride 1 this is a forward convolution of the output, with the filter reversed.
        source, target = target, source
        padding = {axis: TAPS - 1 - before for axis, before in padding.items()}
        reverses_filter = not reverses_filter
    tile_counts = {axis: ceil_div(target.view.size(axis + target.suffix), tile) for axis in "hw"}

    def tiles(operand: _Activation) -> list[str]:
        """The dimensions that count the tiles. Both operands merge them in the target's order."""
        names = {"n": "n" + operand.suffix, "h": "htile", "w": "wtile"}
        return [names[name[0]] for name in target.view.names if name[0] in names]

    def channels(operand: _Activation) -> list[str]:
        """There is one group. It has to be merged somewhere, and changes nothing here."""
        return [*group_of(operand.view), operand.channel + operand.suffix]

    filter = View.of(**op.sizes("filter"))
    filter_channels = [*group_of(filter), source.channel]
    patches = _patches(source, tile, tile_counts, padding)
    results = _whole_tiles(target, tile, tile_counts)
    in_filter, in_patch, in_tile = ["y", "x"], ["hpatch", "wpatch"], ["hpixel", "wpixel"]
    of_filter, of_patch, of_sums = matrices(tile)
    if reverses_filter:
        of_filter = tuple(row[::-1] for row in of_filter)

    if op.DIRECTION is Direction.BACKWARD_WEIGHT:
        tensors = (target.name, source.name, "filter")
        views = (
            results.merge(gemmG=in_tile, gemmK=tiles(target), gemmM=channels(target)),
            patches.merge(gemmG=in_patch, gemmK=tiles(source), gemmN=channels(source)),
            filter.merge(gemmG=in_filter, gemmM=[target.channel], gemmN=filter_channels),
        )
        applied = (_transposed(of_sums), of_patch, _transposed(of_filter))
    else:
        tensors = ("filter", source.name, target.name)
        views = (
            filter.merge(gemmG=in_filter, gemmK=filter_channels, gemmM=[target.channel]),
            patches.merge(gemmG=in_patch, gemmK=channels(source), gemmN=tiles(source)),
            results.merge(gemmG=in_tile, gemmM=channels(target), gemmN=tiles(target)),
        )
        applied = (of_filter, of_patch, of_sums)
    a, b, c = (add_view(block, op.tensors[name], view) for name, view in zip(tensors, views))
    gemm = GemmOp(a, b, c, attributes)
    gemm.a_matrix, gemm.b_matrix, gemm.c_matrix = map(matrix_attribute, applied)
    block.add_op(gemm)


def _transposed(matrix: Matrix) -> Matrix:
    return tuple(zip(*matrix))


def _patches(source: _Activation, tile: int, tile_counts: dict[str, int], padding: dict[str, int]) -> View:
    """The source as overlapping patches, one for each tile: `h = hpatch + htile * tile - padding`."""
    sums, offsets = {}, {}
    for axis, count in tile_counts.items():
        sums[axis + source.suffix] = {f"{axis}patch": (tile + TAPS - 1, 1), f"{axis}tile": (count, tile)}
        offsets[axis + source.suffix] = -padding[axis]
    return source.view.embed(offsets, **sums)


def _whole_tiles(target: _Activation, tile: int, tile_counts: dict[str, int]) -> View:
    """The target by tile and by pixel in the tile. What the last tiles write past its edge is dropped."""
    overhang, splits = {}, {}
    for axis, count in tile_counts.items():
        name = axis + target.suffix
        overhang[name] = (0, count * tile - target.view.size(name))
        splits[f"{name}pad"] = {f"{axis}tile": count, f"{axis}pixel": tile}
    return target.view.pad(**overhang).unmerge(**splits)
