"""Upstream's generator flags, and the convolution that they describe."""

from __future__ import annotations

import argparse
import re
from typing import Any

from miopen_ir.errors import ArgumentError
from miopen_ir.model.dtypes import DType
from miopen_ir.model.layout import Layout
from miopen_ir.model.problem import ACTIVATIONS, ConvProblem, Direction, Epilogue
from miopen_ir.tools.llvm_flags import LlvmStyleParser

_PREFIXES = {"filter": "fil", "input": "in", "output": "out"}
_DIRECTIONS = dict(zip(("", "_bwd_data", "_bwd_weight", "_bwd_bias"), Direction))
_POPULATED = {"batchsize": 128, "in_channels": 8, "out_channels": 128}
_POPULATED |= {f"in_{axis}": 32 for axis in "dhw"} | {f"fil_{axis}": 3 for axis in "dhw"}
_EPILOGUE = ("alpha", "beta", "bias", "batch_norm", "activation")
_PER_AXIS = {
    "in_{}": "the input's size",
    "fil_{}": "the filter's size",
    "out_{}": "the output's size; computed, and checked if given",
    "conv_stride_{}": "default 1",
    "dilation_{}": "default 1",
    "padding_{}": "on both sides; default 0",
    "padding_{}_l": "before",
    "padding_{}_r": "after",
    "output_padding_{}": "of a transposed convolution",
}
_SWITCHES = {
    "-p": "fill in the sizes that are missing: N 128, C 8, K 128, 32x32 input, 3x3 filter",
    "--transposed": "a transposed convolution",
    "--flip": "reverse the filter: a true convolution",
    "--alpha": "scale the result by a scalar argument",
    "--beta": "add the old result, scaled by a scalar argument",
    "--bias": "add a bias per channel",
    "--batch_norm": "apply batch norm, as in inference",
}


class UsageError(ArgumentError):
    """Flags that are missing, or that do not go together."""


def add_problem_flags(parser: LlvmStyleParser) -> list[str]:
    """Returns the names that they are parsed to. Each is None or False unless its flag is given."""
    group = parser.add_argument_group("the convolution", "A flag that ends in _h also comes with _w and _d.")
    group.add_argument(
        "--operation",
        metavar="OP",
        help="conv1d, conv2d (default) or conv3d; add _bwd_data, _bwd_weight or _bwd_bias",
    )
    group.add_argument("-t", dest="type", help="f32 (default), f16, bf16, i8, fp8 or bf8")
    for flag, meaning in (
        ("--batchsize", "N"),
        ("--in_channels", "C, over all groups"),
        ("--out_channels", "K, over all groups"),
        ("--groupsize", "the number of groups; default 1"),
    ):
        group.add_argument(flag, type=int, metavar="N", help=meaning)
    for flag, meaning in _PER_AXIS.items():
        for axis in "hwd":
            shown = meaning if axis == "h" else argparse.SUPPRESS
            group.add_argument("--" + flag.format(axis), type=int, metavar="N", help=shown)
    for (tensor, prefix), order in zip(_PREFIXES.items(), ("gkcyx", "ngchw", "ngkhw")):
        group.add_argument(f"--{prefix}_layout", metavar="ORDER", help=f"default {order}")
        group.add_argument(f"--{prefix}_type", metavar="TYPE", help=f"the {tensor}'s, in place of -t")
        group.add_argument(f"--{prefix}_cast_type", metavar="TYPE", help=f"round the {tensor} to this first")
    group.add_argument("--kernel_id", "--gemm_id", type=int, metavar="N", help="one phase of backward data")
    group.add_argument("--activation", choices=ACTIVATIONS)
    for flag, meaning in _SWITCHES.items():
        parser.add_switch(flag, help=meaning, group=group)
    return [action.dest for action in group._group_actions]


def problem_from_flags(arguments: argparse.Namespace) -> ConvProblem:
    given = {name: value for name, value in vars(arguments).items() if value is not None}
    direction, axes = _operation(given)
    flags: dict[str, Any] = (_POPULATED if arguments.p else {}) | given
    sizes = [
        "batchsize",
        "in_channels",
        "out_channels",
        *(f"{of}_{axis}" for of in ("in", "fil") for axis in axes),
    ]
    if missing := [f"--{name}" for name in sizes if name not in flags]:
        raise UsageError(f"give {', '.join(missing)}, or -p, or --conv-config")
    phase = flags.get("kernel_id")
    if direction is not (Direction.FORWARD if arguments.transposed else Direction.BACKWARD_DATA):
        if phase:
            raise ArgumentError(f"--kernel_id is {phase}, but only backward data has more than one phase")
        phase = None

    def per_axis(flag: str, default: int = 1) -> tuple[int, ...]:
        return tuple(flags.get(flag.format(axis), default) for axis in axes)

    def padding(axis: str, side: str) -> int:
        return int(flags.get(f"padding_{axis}_{side}", flags.get(f"padding_{axis}", 0)))

    per_tensor: dict[str, Any] = {}
    for tensor, prefix in _PREFIXES.items():
        per_tensor[f"{tensor}_layout"] = _layout(flags.get(f"{prefix}_layout", ""), tensor, len(axes))
        per_tensor[f"{tensor}_cast"] = flags.get(f"{prefix}_cast_type")
    read = "fil_type" if direction is Direction.FORWARD else "out_type"
    problem = ConvProblem(
        batch=flags["batchsize"],
        in_channels=flags["in_channels"],
        out_channels=flags["out_channels"],
        groups=flags.get("groupsize", 1),
        input_size=per_axis("in_{}"),
        filter_size=per_axis("fil_{}"),
        stride=per_axis("conv_stride_{}"),
        dilation=per_axis("dilation_{}"),
        padding=tuple((padding(axis, "l"), padding(axis, "r")) for axis in axes),
        output_padding=per_axis("output_padding_{}", 0),
        direction=direction,
        dtype=DType.parse(flags.get("type") or flags.get(read) or flags.get("in_type") or "f32"),
        flip=arguments.flip,
        transposed=arguments.transposed,
        epilogue=Epilogue(**{name: getattr(arguments, name) for name in _EPILOGUE}),
        gemm_id=phase,
        **per_tensor,
    )
    _check_what_is_implied(problem, given, axes)
    return problem


def _operation(given: dict[str, Any]) -> tuple[Direction, str]:
    name = given.get("operation", "conv")
    found = re.fullmatch(rf"conv(?:([123])d)?({'|'.join(_DIRECTIONS)})", name)
    if found is None:
        raise UsageError(
            f"unknown --operation '{name}'; choose conv1d, conv2d or conv3d, "
            "alone or with _bwd_data, _bwd_weight or _bwd_bias"
        )
    axes = "dhw"[-int(found[1] or (3 if "in_d" in given or "fil_d" in given else 2)) :]
    for flag in (flag.format(axis) for axis in "dhw" if axis not in axes for flag in _PER_AXIS):
        if flag in given:
            raise UsageError(
                f"--{flag} does not fit a {len(axes)}-D convolution, whose axes are {', '.join(axes)}"
            )
    return _DIRECTIONS[found[2]], axes


def _layout(name: str, tensor: str, rank: int) -> Layout:
    """Small letters are the IR's. Capitals and digits are MIOpen's and rocMLIR's."""
    if re.fullmatch("[a-z]*", name):
        return Layout(name)
    from miopen_ir.workloads.layout_names import read_layout

    return read_layout(name, tensor, rank)


def _check_what_is_implied(problem: ConvProblem, given: dict[str, Any], axes: str) -> None:
    for axis, size in zip(axes, problem.output_size):
        if given.get(f"out_{axis}", size) != size:
            raise ArgumentError(f"--out_{axis} is {given[f'out_{axis}']}, but the other sizes give {size}")
    for name, prefix in _PREFIXES.items():
        stated, tensor = given.get(f"{prefix}_type"), problem.tensors.get(name)
        if stated and tensor and DType.parse(stated) != tensor.dtype:
            raise ArgumentError(
                f"--{prefix}_type is {stated}, but with {problem.dtype} operands the {name} is {tensor.dtype}"
            )
