"""Winograd's F(m x m, 3 x 3): an m x m tile of outputs for (m + 2)^2 multiplications in place of 9 m^2.

    outputs = A^T [(G filter G^T) * (B^T patch B)] A

Summed over channels, each of the (m + 2)^2 elementwise products is a GEMM. So the convolution is one
batched GEMM whose operands carry these matrices, and packing and storing apply them.
"""

from __future__ import annotations

from fractions import Fraction
from functools import cache
from math import prod

from xdsl.ir import Attribute, Block

from miopen_ir.algebra import View
from miopen_ir.dialect.build import add_view
from miopen_ir.dialect.conv import ConvOp
from miopen_ir.dialect.gemm import GemmOp
from miopen_ir.dialect.matrices import Matrix, matrix_attribute
from miopen_ir.model.problem import Direction
from miopen_ir.passes.analysis.traits import ceil_div

TAPS = 3
# Where the polynomials are evaluated, besides at infinity. These lose less than the textbook's 1 and 2.
_POINTS = {2: ("0", "1", "-1"), 4: ("0", "5/8", "-5/8", "3/2", "-3/2")}
TILES = tuple(_POINTS)


def obstacle(op: ConvOp) -> str | None:
    """Why `op` has no Winograd form, if it has none."""
    problem = op.geometry()
    needs = {
        "a 2-D 3x3 filter": problem.filter_size == (TAPS, TAPS),
        "stride and dilation 1": max(*problem.stride, *problem.dilation) == 1,
        "one group": problem.groups == 1,
        "the forward or backward-data direction": problem.direction is not Direction.BACKWARD_WEIGHT,
        "floats": not problem.dtype.is_integer,
    }
    return next((f"Winograd needs {need}" for need, met in needs.items() if not met), None)


@cache
def matrices(tile: int) -> tuple[Matrix, Matrix, Matrix]:
    """G, B^T and A^T, by Toom-Cook: evaluate at the points, multiply, and interpolate."""
    points = [Fraction(point) for point in _POINTS[tile]]

    def with_roots(roots: list[Fraction]) -> list[Fraction]:
        coefficients = [Fraction(1)]
        for root in roots:
            pairs = zip([Fraction(0), *coefficients], [*coefficients, Fraction(0)])
            coefficients = [low - root * high for low, high in pairs]
        return coefficients + [Fraction(0)] * (len(points) - len(roots))

    others = {point: [other for other in points if other != point] for point in points}
    g = [[p**tap / prod(p - other for other in others[p]) for tap in range(TAPS)] for p in points]
    b = [*(with_roots(others[point]) for point in points), with_roots(points)]
    a = [[*(point**row for point in points), Fraction(row == tile - 1)] for row in range(tile)]
    g.append([Fraction(tap == TAPS - 1) for tap in range(TAPS)])
    first, second, third = (tuple(tuple(map(float, row)) for row in rows) for rows in (g, b, a))
    return first, second, third


def lower(op: ConvOp, tile: int, block: Block, attributes: dict[str, Attribute | None]) -> None:
    """Backward data at stride 1 is a forward convolution of the output, with the filter reversed."""
    problem = op.geometry()
    forward = op.DIRECTION is Direction.FORWARD
    read, written = ("input", "output") if forward else ("output", "input")
    (summed, kept), (r, w) = "ck" if forward else "kc", "io" if forward else "oi"
    filter, source, target = (View.of(**op.sizes(tensor)) for tensor in ("filter", read, written))
    tiles = {pixel: ceil_div(target.size(pixel + w), tile) for pixel in "hw"}
    order = [{"n": "n", "h": "htile", "w": "wtile"}[name[0]] for name in target.names if name[0] in "nhw"]

    def as_matrix(view: View, suffix: str, **groups: list[str]) -> View:
        """The one group joins the first merge after G, which it does not change."""
        (first, taps), (second, channels), (third, rest) = groups.items()
        group = [name for name in view.names if name == "g" + suffix]
        rest = [name + suffix if name == "n" else name for name in rest]
        return view.merge(**{first: taps, second: [*group, *channels], third: rest})

    before = {pixel: pad if forward else TAPS - 1 - pad for pixel, (pad, _) in zip("hw", problem.padding)}
    patches = source.embed(
        {pixel + r: -before[pixel] for pixel in "hw"},
        **{p + r: {f"{p}patch": (tile + TAPS - 1, 1), f"{p}tile": (tiles[p], tile)} for p in "hw"},
    )
    results = target.pad(**{p + w: (0, tiles[p] * tile - target.size(p + w)) for p in "hw"}).unmerge(
        **{f"{p}{w}pad": {f"{p}tile": tiles[p], f"{p}pixel": tile} for p in "hw"}
    )
    a = add_view(block, op.filter, as_matrix(filter, "", gemmG=["y", "x"], gemmK=[summed], gemmM=[kept]))
    patches = as_matrix(patches, r, gemmG=["hpatch", "wpatch"], gemmK=[summed + r], gemmN=order)
    b = add_view(block, op.tensors[read], patches)
    results = as_matrix(results, w, gemmG=["hpixel", "wpixel"], gemmM=[kept + w], gemmN=order)
    c = add_view(block, op.tensors[written], results)
    of_filter, of_patch, of_sums = matrices(tile)
    if problem.flip == forward:
        of_filter = tuple(row[::-1] for row in of_filter)
    applied = {
        f"{role}_matrix": matrix_attribute(m) for role, m in zip("abc", (of_filter, of_patch, of_sums))
    }
    block.add_op(GemmOp(a, b, c, attributes | applied))
