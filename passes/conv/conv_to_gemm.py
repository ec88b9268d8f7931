"""-miopen-conv-to-gemm: the one pass that knows what a convolution is."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import StringAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block

from miopen_ir.algebra import View
from miopen_ir.dialect import types
from miopen_ir.dialect.annotations import BUFFERS, PROBLEM
from miopen_ir.dialect.attributes import TARGET_ATTRIBUTES
from miopen_ir.dialect.build import add_view, recover_problem
from miopen_ir.dialect.conv import SUFFIXES, TENSORS, ConvOp
from miopen_ir.dialect.declarations import (
    plain,
    plain_list,
)
from miopen_ir.dialect.gemm import FillOp, GemmOp
from miopen_ir.dialect.levels import Level
from miopen_ir.errors import ArgumentError
from miopen_ir.model.problem import Direction
from miopen_ir.model.problem_text import problem_to_text
from miopen_ir.model.target import MachineKind
from miopen_ir.passes.analysis.coverage import vouch_for
from miopen_ir.passes.analysis.hazards import check_hazards
from miopen_ir.passes.analysis.traits import ceil_div
from miopen_ir.passes.base import FunctionPass, ops_of, replacing, require_static
from miopen_ir.passes.conv import winograd
from miopen_ir.passes.conv.backward_data import Axis, phases_to_run, unwritten_boxes
from miopen_ir.passes.schedules.base import IMPLICIT_GEMM, schedule_of


@dataclass(frozen=True)
class ConvToGemm(FunctionPass):
    """Rewrites each convolution as views of its three tensors and a `miopen.gemm` of those.

    Forward has M = k, N = (n, ho, wo) and K = (c, y, x); backward weights has M = k, N = (c, y, x) and
    K = (n, ho, wo). Backward data gets a GEMM for each phase, and a `miopen.fill` for the pixels that no
    phase writes. Merged dimensions follow the activations' layouts, in the same order in both operands.
    With Winograd's `params`, G holds the points of a transformed tile, N the tiles and K the channels.
    """

    name = "miopen-conv-to-gemm"
    accepts = Level.CONVOLUTION

    def run(self, function: FuncOp) -> None:
        record_problem(function)
        for op in ops_of(function, ConvOp):
            one_phase = op.gemm_id is not None and max(plain_list(op.strides), default=1) > 1
            if op.DIRECTION is Direction.BACKWARD_DATA and not one_phase:
                vouch_for(op.input, function)
            with replacing(op) as block:
                require_static(op)
                check_hazards(op, TENSORS.index(op.written))
                if schedule := schedule_of(op):
                    lower_convolution(op, block, schedule.winograd_tile, schedule.machine)
                else:
                    lower_convolution(op, block, IMPLICIT_GEMM, None)


def record_problem(function: FuncOp) -> None:
    if PROBLEM.of(function) is None and (found := recover_problem(function)):
        PROBLEM.put(function, StringAttr(problem_to_text(found[0])))
        BUFFERS.put(function, BUFFERS.of(function) or types.string_array(found[1]))


def lower_convolution(op: ConvOp, block: Block, tile: int, machine: MachineKind | None) -> None:
    """Appends what replaces `op` to `block`. `tile` is Winograd's, or 0 for an implicit GEMM.

    `machine` is what the kernels will be shaped for, if that is known. For a CPU, phases of backward data
    that have equally many taps share a GEMM. That packs the output once for all of them, and writes each
    cache line of the input in one go.
    """
    chains = _Chains(op)
    attributes = {name: op.attributes.get(name) for name in TARGET_ATTRIBUTES}

    def add_gemm(views: Sequence[View], roles: str) -> None:
        values = {
            role: add_view(block, op.tensors[name], view) for role, name, view in zip(roles, TENSORS, views)
        }
        block.add_op(GemmOp(values["a"], values["b"], values["c"], attributes))

    gemm_id = plain(op.gemm_id)
    if tile:
        if obstacle := winograd.obstacle(op):
            raise ArgumentError(obstacle)
        winograd.lower(op, tile, block, attributes)
    elif op.DIRECTION is Direction.BACKWARD_DATA:
        axes = Axis.all_of(chains.problem)
        for box in unwritten_boxes(axes) if gemm_id is None else []:
            block.add_op(FillOp(add_view(block, op.input, chains.pixels_in(box)), attributes))
        for phases in phases_to_run(axes, gemm_id, join=machine is MachineKind.CPU):
            add_gemm(chains.backward_data(axes, phases), "acb")
    elif op.DIRECTION is Direction.FORWARD:
        add_gemm(chains.forward(), "abc")
    else:
        add_gemm(chains.backward_weight(), "cba")


class _Chains:
    """Each direction gives the views of the filter, the input and the output, in that order."""

    def __init__(self, op: ConvOp) -> None:
        self.problem = op.geometry()
        self.filter, self.input, self.output = (View.of(**op.sizes(tensor)) for tensor in TENSORS)
        self.pixels, self.taps = "dhw"[-op.RANK :], "zyx"[-op.RANK :]
        self.groups = {t: [name for name in op.sizes(t) if name == "g" + SUFFIXES[t]] for t in TENSORS}
        self.tap_of = dict(zip(self.pixels, self.taps))

    def _order(self, view: View, lead: str, spatial: str) -> list[str]:
        """The dimension `lead` and the spatial ones in the order of `view`, the latter named by `spatial`."""
        names = {pixel: spatial.format(pixel=pixel, tap=tap) for pixel, tap in self.tap_of.items()}
        return [(names | {lead[0]: lead})[name[0]] for name in view.names if name[0] in self.pixels + lead[0]]

    def _padded_input(self) -> View:
        return self.input.pad(**{f"{pixel}i": pair for pixel, pair in zip(self.pixels, self.problem.padding)})

    def _patches(self) -> View:
        """The input by tap and output pixel. A flipped filter meets its taps in reverse."""
        problem, parts, offsets = self.problem, {}, {}
        for axis, (pixel, tap) in enumerate(self.tap_of.items()):
            taps, dilation = problem.filter_size[axis], problem.dilation[axis]
            parts[f"{pixel}ipad"] = {
                tap: (taps, -dilation if problem.flip else dilation),
                f"{pixel}o": (self.output.size(f"{pixel}o"), problem.stride[axis]),
            }
            offsets[f"{pixel}ipad"] = (taps - 1) * dilation * problem.flip
        return self._padded_input().embed(offsets, **parts)

    def forward(self) -> list[View]:
        groups = self.groups
        return [
            self.filter.merge(
                gemmG=groups["filter"], gemmK=self._order(self.input, "c", "{tap}"), gemmM=["k"]
            ),
            self._patches().merge(
                gemmG=groups["input"],
                gemmK=self._order(self.input, "ci", "{tap}"),
                gemmN=self._order(self.output, "ni", "{pixel}o"),
            ),
            self.output.merge(
                gemmG=groups["output"], gemmM=["ko"], gemmN=self._order(self.output, "no", "{pixel}o")
            ),
        ]

    def backward_weight(self) -> list[View]:
        groups = self.groups
        return [
            self.filter.merge(
                gemmG=groups["filter"], gemmM=["k"], gemmN=self._order(self.input, "c", "{tap}")
            ),
            self._patches().merge(
                gemmG=groups["input"],
                gemmK=self._order(self.output, "ni", "{pixel}o"),
                gemmN=self._order(self.input, "ci", "{tap}"),
            ),
            self.output.merge(
                gemmG=groups["output"], gemmK=self._order(self.output, "no", "{pixel}o"), gemmM=["ko"]
            ),
        ]

    def backward_data(self, axes: Sequence[Axis], phases: Sequence[range]) -> list[View]:
        embeds: list[dict[str, dict[str, tuple[int, int]]]] = [{}, {}, {}]
        offsets: list[dict[str, int]] = [{}, {}, {}]
        bounds: dict[str, tuple[int, int]] = {}
        sign = -1 if self.problem.flip else 1
        for (pixel, tap), axis, phase in zip(self.tap_of.items(), axes, phases):
            dot, tilda, place = f"{tap}dot", f"{tap}tilda", f"{pixel}tilda"
            dots, window = ceil_div(axis.taps, axis.period), axis.window(phase)
            first = min(window.start, 0)  # a slice cannot start below 0, so the embeds start there instead
            places = window.stop - first
            embeds[0][tap] = {dot: (dots, sign * axis.period), tilda: (axis.period, sign)}
            embeds[1][f"{pixel}ipad"] = {tilda: (axis.period, axis.dilation), place: (places, axis.stride)}
            embeds[2][f"{pixel}o"] = {dot: (dots, -axis.step), place: (places, 1)}
            offsets[0][tap] = (axis.taps - 1) * self.problem.flip
            offsets[1][f"{pixel}ipad"], offsets[2][f"{pixel}o"] = first * axis.stride, first
            bounds |= {dot: (0, axis.tap_count(phase)), tilda: (phase.start, phase.stop)}
            bounds[place] = (window.start - first, places)
        embedded = [
            v.embed(o, **e)
            for v, o, e in zip((self.filter, self._padded_input(), self.output), offsets, embeds)
        ]
        filter, input, output = (v.slice(**{n: bounds[n] for n in v.names if n in bounds}) for v in embedded)
        groups = self.groups
        return [
            filter.merge(
                gemmG=groups["filter"],
                gemmK=self._order(self.output, "k", "{tap}dotslice"),
                gemmM=self._order(self.input, "c", "{tap}tildaslice"),
            ),
            input.merge(
                gemmG=groups["input"],
                gemmM=self._order(self.input, "ci", "{tap}tildaslice"),
                gemmN=self._order(self.input, "ni", "{pixel}tildaslice"),
            ),
            output.merge(
                gemmG=groups["output"],
                gemmK=self._order(self.output, "ko", "{tap}dotslice"),
                gemmN=self._order(self.input, "no", "{pixel}tildaslice"),
            ),
        ]

    def pixels_in(self, box: Sequence[range | None]) -> View:
        """The input pixels whose residues modulo the strides lie in `box`."""
        parts, offsets = {}, {}
        for pixel, stride, residues in zip(self.pixels, self.problem.stride, box):
            if residues is not None:
                repeats = ceil_div(self.input.size(f"{pixel}i") - residues.start, stride)
                parts[f"{pixel}i"] = {f"{pixel}tilda": (repeats, stride), f"{pixel}rest": (len(residues), 1)}
                offsets[f"{pixel}i"] = residues.start
        return self.input.embed(offsets, **parts)
