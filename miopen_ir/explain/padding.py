"""How much of a view, or of a GEMM, fails its bounds checks."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from miopen_ir.algebra import Check, Expr, Var
from miopen_ir.algebra.access import dimension_vars
from miopen_ir.explain.chain import Chain

MAX_COUNTED = 2**20  # points; a larger set is sampled
_SAMPLES = 2**18


@dataclass(frozen=True)
class Share:
    fraction: float
    exact: bool

    def __str__(self) -> str:
        return f"{self.fraction * 100:.4g}%" if self.exact else f"about {self.fraction * 100:.1f}%"


def holds(check: Check, points: Mapping[str, Any]) -> Any:
    value = check.value.evaluate(points)
    return (value >= 0) & (value < check.extent)


def failing_share(checks: Iterable[Check]) -> Share:
    """Checks with no variable in common are independent, so each group is counted on a grid of its own."""
    passing, exact = 1.0, True
    for variables, group in _independent_groups(checks):
        ordered = sorted(variables, key=str)
        extents = [variable.high + 1 for variable in ordered]
        axes: Sequence[Any]
        if prod(extents) <= MAX_COUNTED:
            axes = np.ix_(*map(np.arange, extents))
        else:
            rng, exact = np.random.default_rng(0), False
            axes = [rng.integers(extent, size=_SAMPLES) for extent in extents]
        points, inside = dict(zip(map(str, ordered), axes)), np.True_
        for check in group:
            inside = inside & holds(check, points)
        passing *= float(np.mean(inside))
    return Share(1 - passing, exact)


def gemm_share(operands: Mapping[str, Chain], mixes_planes: bool = False) -> Share:
    """Of the multiply-adds that read padding, or whose sum is dropped. The keys are axes, such as `gkm`."""
    checks: list[Check] = []
    for axes, chain in operands.items():
        shared = dict(zip(chain.top.variables, map(Expr.of, dimension_vars(chain.top.shape, axes))))
        checks += chain.access.substitute(shared).checks
    if mixes_planes:
        checks = [check for check in checks if "g" not in map(str, check.value.variables)]
    return failing_share(dict.fromkeys(checks))


def _independent_groups(checks: Iterable[Check]) -> list[tuple[frozenset[Var], list[Check]]]:
    groups: list[tuple[frozenset[Var], list[Check]]] = []
    for check in checks:
        variables, members = check.value.variables, [check]
        for other in [group for group in groups if group[0] & check.value.variables]:
            groups.remove(other)
            variables, members = variables | other[0], members + other[1]
        groups.append((variables, members))
    return groups
