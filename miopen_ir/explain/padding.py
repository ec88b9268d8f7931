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

MAX_COUNTED = 2**20  # Up to this many points are counted. A larger set is sampled.
_SAMPLES = 2**18


@dataclass(frozen=True)
class Share:
    fraction: float
    exact: bool

    def __str__(self) -> str:
        return f"{self.fraction * 100:.4g}%" if self.exact else f"about {self.fraction * 100:.1f}%"


def holds(check: Check, points: Mapping[str, Any]) -> Any:
    """Whether the check passes. The coordinates in `points` may be numbers or NumPy arrays."""
    value = check.value.evaluate(points)
    return (value >= 0) & (value < check.extent)


def failing_share(checks: Iterable[Check]) -> Share:
    """The share of a view's points that fail at least one of the checks.

    Checks with no variable in common are independent, so each group is counted on a grid of its own.
    """
    passing, exact = 1.0, True
    for variables, group in _independent_groups(checks):
        ordered = sorted(variables, key=str)
        extents = [variable.high + 1 for variable in ordered]
        axes: Sequence[Any]
        if prod(extents) <= MAX_COUNTED:
            axes = np.ix_(*map(np.arange, extents))
        else:
            exact = False
            rng = np.random.default_rng(0)
            axes = [rng.integers(extent, size=_SAMPLES) for extent in extents]
        points = dict(zip(map(str, ordered), axes))
        inside = np.True_
        for check in group:
            inside = inside & holds(check, points)
        passing *= float(np.mean(inside))
    return Share(1 - passing, exact)


def gemm_share(operands: Mapping[str, Chain], mixes_planes: bool = False) -> Share:
    """The share of a GEMM's multiply-adds that read padding, or whose sum is dropped.

    The keys of `operands` are the axes of each view, such as `gkm`.
    """
    checks: list[Check] = []
    for axes, chain in operands.items():
        shared = dict(zip(chain.top.variables, map(Expr.of, dimension_vars(chain.top.shape, axes))))
        checks += chain.access.substitute(shared).checks
    if mixes_planes:  # Padding along G is mixed with real pixels, so it wastes no whole multiply-add.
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
