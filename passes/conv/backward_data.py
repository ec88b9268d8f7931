"""The phases of backward data, one spatial axis at a time.

Input pixel h gets the tap y of output pixel ho where `h + pad = y * dilation + ho * stride`. Taps that are
`period` apart reach the same residue of h modulo the stride. So each residue is a dense GEMM of its own:

    y = ydot * period + ytilda
    h + pad = ytilda * dilation + htilda * stride
    ho = htilda - ydot * step
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from math import gcd, prod

from miopen_ir.errors import ArgumentError
from miopen_ir.model.problem import ConvProblem
from miopen_ir.passes.analysis.traits import ceil_div

MAX_SEPARATE_PHASES = 9  # beyond this, compiling a kernel for each costs more than it saves


@dataclass(frozen=True)
class Axis:
    size: int
    taps: int
    stride: int
    dilation: int
    pad: int

    @staticmethod
    def all_of(problem: ConvProblem) -> list[Axis]:
        before = (pair[0] for pair in problem.padding)
        return list(
            map(Axis, problem.input_size, problem.filter_size, problem.stride, problem.dilation, before)
        )

    @property
    def period(self) -> int:
        return self.stride // gcd(self.stride, self.dilation)

    @property
    def step(self) -> int:
        return self.dilation // gcd(self.stride, self.dilation)

    def tap_count(self, phases: range) -> int:
        return ceil_div(self.taps - phases.start, self.period)

    def window(self, phases: range) -> range:
        """The values of htilda that give some pixel of these phases."""
        first = ceil_div(self.pad - phases[-1] * self.dilation, self.stride)
        return range(first, (self.size - 1 + self.pad - phases[0] * self.dilation) // self.stride + 1)

    def phases(self, joined: bool) -> list[range]:
        """Those that have taps and pixels: each by itself, or joined where they have equally many taps."""
        count = min(self.period, self.taps)
        split = self.taps % self.period if self.taps > self.period else 0
        groups = [range(split), range(split, count)] if joined else [range(i, i + 1) for i in range(count)]
        return [group for group in groups if group and self.window(group)]

    def residues(self) -> tuple[list[range], list[range]]:
        """Runs of h modulo the stride: those that some phase writes, and those that none does."""
        limit = min(self.stride, self.size)
        reached = {(i * self.dilation - self.pad) % self.stride for i in range(min(self.period, self.taps))}
        written = _runs(sorted(residue for residue in reached if residue < limit))
        edges = [0, *(edge for run in written for edge in (run.start, run.stop)), limit]
        return written, [range(*gap) for gap in zip(edges[::2], edges[1::2]) if gap[0] < gap[1]]


def _runs(values: Iterable[int]) -> list[range]:
    runs: list[range] = []
    for value in values:
        if runs and runs[-1].stop == value:
            runs[-1] = range(runs[-1].start, value + 1)
        else:
            runs.append(range(value, value + 1))
    return runs


def phases_to_run(axes: Sequence[Axis], gemm_id: int | None, join: bool) -> list[tuple[range, ...]]:
    """For each GEMM, the phases that it covers on each axis. With `join`, all that can share one do."""
    if gemm_id is None:
        joined = join or prod(min(axis.period, axis.taps) for axis in axes) > MAX_SEPARATE_PHASES
        return list(product(*(axis.phases(joined) for axis in axes)))
    rest, chosen = gemm_id, []
    for axis in reversed(axes):
        rest, phase = divmod(rest, axis.period)
        chosen.append(range(phase, phase + 1))
    chosen.reverse()
    if rest or any(phase.start >= axis.taps or not axis.window(phase) for axis, phase in zip(axes, chosen)):
        periods, taps = [axis.period for axis in axes], [axis.taps for axis in axes]
        raise ArgumentError(
            f"gemm_id {gemm_id} names no phase that has work: there are {periods} phases along the axes, "
            f"and {taps} taps"
        )
    return [tuple(chosen)]


def unwritten_boxes(axes: Sequence[Axis]) -> list[tuple[range | None, ...]]:
    """Disjoint boxes of residues that cover the pixels which no phase writes. None is a whole axis."""
    boxes: list[tuple[range | None, ...]] = []
    for index, axis in enumerate(axes):
        earlier = [other.residues()[0] if other.residues()[1] else [None] for other in axes[:index]]
        later = [None] * (len(axes) - index - 1)
        boxes += [(*box, *later) for box in product(*earlier, axis.residues()[1])]
    return boxes
