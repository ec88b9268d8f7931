"""Backward data as GEMMs, one for each stride phase.

Along one axis, input pixel h gets a term from tap y and output pixel ho where

    h + pad = y * dilation + ho * stride

With a stride above 1, only some taps reach a given pixel, so a GEMM of all taps would mostly multiply zeros.
With stride 2 and dilation 1, the even taps reach the even values of h + pad, and the odd taps the odd ones.
In general, taps that lie `period` apart reach the same pixels. Such a set of taps and pixels is a *phase*,
and each phase is a dense GEMM. The new coordinates have upstream's names:

    y       = ydot * period + ytilda                ytilda is the phase, and ydot counts its taps
    h + pad = ytilda * dilation + htilda * stride   htilda counts its pixels
    ho      = htilda - ydot * step

Pixels that no phase reaches have a gradient of zero, and get a fill.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from math import gcd, prod

from miopen_ir.algebra import View
from miopen_ir.algebra.rearrange import Span
from miopen_ir.errors import ArgumentError
from miopen_ir.model.problem import ConvProblem
from miopen_ir.model.sizes import highest, is_dynamic, surely_less
from miopen_ir.passes.conv.tensor_views import MatrixViews, TensorViews, group_of
from miopen_ir.support.integers import ceil_div

MAX_SEPARATE_PHASES = 9  # With more, compiling a kernel for each costs more time than it saves.


@dataclass(frozen=True)
class Axis:
    """One spatial axis. A `range` of phases stands for those that share a GEMM, and often has just one."""

    size: int  # of the input
    taps: int
    stride: int
    dilation: int
    pad: int  # before the input

    @staticmethod
    def all_of(problem: ConvProblem) -> list[Axis]:
        # A transposed convolution is the backward data of one whose input is its output.
        sizes = problem.output_size if problem.transposed else problem.input_size
        pads = [before for before, _ in problem.padding]
        return list(map(Axis, sizes, problem.filter_size, problem.stride, problem.dilation, pads))

    @property
    def period(self) -> int:
        """The number of phases, and so the distance between two taps of one phase."""
        return self.stride // gcd(self.stride, self.dilation)

    @property
    def step(self) -> int:
        """How many output pixels further back the next tap of a phase finds its term."""
        return self.dilation // gcd(self.stride, self.dilation)

    @property
    def phases_with_taps(self) -> int:
        return min(self.period, self.taps)

    def tap_count(self, phases: range) -> int:
        """The number of taps in each of these phases."""
        return ceil_div(self.taps - phases.start, self.period)

    def window(self, phases: range) -> Span:
        """The values of htilda at which one of these phases has a pixel inside the input."""
        first = ceil_div(self.pad - phases[-1] * self.dilation, self.stride)
        last = (self.size - 1 + self.pad - phases[0] * self.dilation) // self.stride
        if is_dynamic(last) and not surely_less(first, last + 1):
            # It is empty at some sizes, and a view cannot be. What a longer window adds is dropped.
            reach = self.size + (phases[-1] - phases[0]) * self.dilation
            return Span(first, first + ceil_div(reach, self.stride))
        return Span(first, last + 1)

    def has_pixels(self, phases: range) -> bool:
        window = self.window(phases)
        return window.start < window.stop

    def phases(self, joined: bool) -> list[range]:
        """The phases that have taps and pixels: one by one, or joined where they have equally many taps."""
        if joined:
            # If the period does not divide the taps, the first phases have one tap more than the others.
            longer = self.taps % self.period if self.taps > self.period else 0
            groups = [range(longer), range(longer, self.phases_with_taps)]
        else:
            groups = [range(phase, phase + 1) for phase in range(self.phases_with_taps)]
        return [group for group in groups if group and self.has_pixels(group)]

    def written_residues(self) -> list[range]:
        """The runs of h modulo the stride that some phase writes."""
        reached = {(phase * self.dilation - self.pad) % self.stride for phase in range(self.phases_with_taps)}
        return _runs(sorted(residue for residue in reached if residue < highest(self.size)))

    def unwritten_residues(self) -> list[range]:
        """The gaps between those runs."""
        written = self.written_residues()
        starts = [0, *(run.stop for run in written)]
        stops = [*(run.start for run in written), min(self.stride, highest(self.size))]
        return [range(start, stop) for start, stop in zip(starts, stops) if start < stop]


def _runs(rising: Iterable[int]) -> list[range]:
    runs: list[range] = []
    for value in rising:
        if runs and runs[-1].stop == value:
            runs[-1] = range(runs[-1].start, value + 1)
        else:
            runs.append(range(value, value + 1))
    return runs


def gemms(tensors: TensorViews, gemm_id: int | None, join: bool) -> list[MatrixViews]:
    """The operands of each GEMM: of all phases, or of the one that `gemm_id` names.

    With `join`, phases that have equally many taps share a GEMM, in which the phase is a part of M.
    """
    axes = Axis.all_of(tensors.problem)
    if gemm_id is not None:
        return [_matrices(tensors, axes, _phase_named_by(gemm_id, axes))]
    join = join or prod(axis.phases_with_taps for axis in axes) > MAX_SEPARATE_PHASES
    return [_matrices(tensors, axes, phases) for phases in product(*(axis.phases(join) for axis in axes))]


def gemm_ids(axes: Sequence[Axis]) -> list[int]:
    """The `gemm_id` of each phase that has work. Its digits are the phases along the axes, in order."""
    ids = [0]
    for axis in axes:
        ids = [higher * axis.period + phase.start for higher in ids for phase in axis.phases(joined=False)]
    return ids


def _phase_named_by(gemm_id: int, axes: Sequence[Axis]) -> list[range]:
    phases: list[range] = []
    rest = gemm_id
    for axis in reversed(axes):
        rest, digit = divmod(rest, axis.period)
        phases.insert(0, range(digit, digit + 1))
    has_work = all(phase.start < axis.taps and axis.has_pixels(phase) for axis, phase in zip(axes, phases))
    if rest or not has_work:
        periods, taps = [axis.period for axis in axes], [axis.taps for axis in axes]
        raise ArgumentError(
            f"gemm_id {gemm_id} names no phase that has work: there are {periods} phases along the axes, "
            f"and {taps} taps"
        )
    return phases


def _matrices(tensors: TensorViews, axes: Sequence[Axis], phases: Sequence[range]) -> MatrixViews:
    """M is the input's channels and the phases, N their pixels, K the output's channels and their taps."""
    filter, input, output = _by_phase(tensors, axes, phases)
    phase_taps = [f"{tap}dotslice" for tap in tensors.taps]
    phase_numbers = [f"{tap}tildaslice" for tap in tensors.taps]
    phase_pixels = [f"{axis}tildaslice" for axis in tensors.axes]
    return {
        "filter": filter.merge(
            gemmG=group_of(filter),
            gemmK=tensors.ordered_like(tensors.output, "k", phase_taps),
            gemmM=tensors.ordered_like(tensors.input, "c", phase_numbers),
        ),
        "input": input.merge(
            gemmG=group_of(input),
            gemmM=tensors.ordered_like(tensors.input, "ci", phase_numbers),
            gemmN=tensors.ordered_like(tensors.input, "ni", phase_pixels),
        ),
        "output": output.merge(
            gemmG=group_of(output),
            gemmK=tensors.ordered_like(tensors.output, "ko", phase_taps),
            gemmN=tensors.ordered_like(tensors.input, "no", phase_pixels),
        ),
    }


def _by_phase(tensors: TensorViews, axes: Sequence[Axis], phases: Sequence[range]) -> list[View]:
    """The filter, the input and the output in the coordinates at the top of this file, sliced to `phases`."""
    filter_sums, input_sums, output_sums = {}, {}, {}
    filter_offsets, input_offsets, output_offsets = {}, {}, {}
    kept: dict[str, tuple[int, int]] = {}
    for letter, tap, axis, phase in zip(tensors.axes, tensors.taps, axes, phases):
        ydot, ytilda, htilda = f"{tap}dot", f"{tap}tilda", f"{letter}tilda"
        most_taps = ceil_div(axis.taps, axis.period)
        window = axis.window(phase)
        # A slice cannot start below 0. If the window does, htilda is counted from there.
        origin = min(window.start, 0)
        pixels = window.stop - origin

        # A flipped filter is walked backwards from its last tap.
        first_tap, tap_step = (axis.taps - 1, -1) if tensors.problem.flip else (0, 1)
        filter_sums[tap] = {ydot: (most_taps, tap_step * axis.period), ytilda: (axis.period, tap_step)}
        filter_offsets[tap] = first_tap

        input_sums[f"{letter}ipad"] = {ytilda: (axis.period, axis.dilation), htilda: (pixels, axis.stride)}
        input_offsets[f"{letter}ipad"] = origin * axis.stride

        output_sums[f"{letter}o"] = {ydot: (most_taps, -axis.step), htilda: (pixels, 1)}
        output_offsets[f"{letter}o"] = origin

        kept[ydot] = (0, axis.tap_count(phase))
        kept[ytilda] = (phase.start, phase.stop)
        kept[htilda] = (window.start - origin, pixels)
    embedded = [
        tensors.filter.embed(filter_offsets, **filter_sums),
        tensors.padded_input().embed(input_offsets, **input_sums),
        tensors.output.embed(output_offsets, **output_sums),
    ]
    return [view.slice(**{name: kept[name] for name in view.names if name in kept}) for view in embedded]


def unwritten_pixels(tensors: TensorViews) -> list[View]:
    """Views of the input that together cover the pixels which no phase writes, each of them once.

    A pixel is unwritten if it lies in a gap on any axis. It is counted under the first such axis: so on the
    axes before that one it lies in a written run, and on those after it anywhere.
    """
    axes = Axis.all_of(tensors.problem)
    anywhere: list[range | None] = [None]
    views = []
    for index, axis in enumerate(axes):
        before = [
            other.written_residues() if other.unwritten_residues() else anywhere for other in axes[:index]
        ]
        for residues in product(*before, axis.unwritten_residues()):
            views.append(_pixels_with(tensors, residues))
    return views


def _pixels_with(tensors: TensorViews, residues: Sequence[range | None]) -> View:
    """The input pixels with these residues modulo the strides, on the first axes. None allows any."""
    sums, offsets = {}, {}
    for letter, stride, run in zip(tensors.axes, tensors.problem.stride, residues):
        if run is not None:
            size = tensors.input.size(f"{letter}i")
            repeats = ceil_div(size if is_dynamic(size) else size - run.start, stride)
            sums[f"{letter}i"] = {f"{letter}tilda": (repeats, stride), f"{letter}rest": (len(run), 1)}
            offsets[f"{letter}i"] = run.start
    return tensors.input.embed(offsets, **sums)
