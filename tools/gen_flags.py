"""Upstream's generator flags, and the convolution or GEMM that they describe."""

from __future__ import annotations

import argparse
import re
from dataclasses import replace
from typing import Any

from miopen_ir.dialect.conv import DIRECTION_SUFFIXES
from miopen_ir.errors import ArgumentError
from miopen_ir.model.dtypes import DType
from miopen_ir.model.layout import Layout
from miopen_ir.model.problem import ACTIVATIONS, ConvProblem, Direction, Epilogue, GemmProblem, Problem
from miopen_ir.tools.llvm_flags import LlvmStyleParser

Flags = dict[str, Any]
"""The values of the flags that were given, by the names that they are parsed to."""

# What each tensor's flags start with. A GEMM's A, B and C share the type flags of a convolution's tensors.
_PREFIXES = {"filter": "fil", "input": "in", "output": "out"}
_GEMM_PREFIXES = {"a": "fil", "b": "in", "c": "out"}
_DTYPE_ALIASES = {
    "fil": ("-a_dtype", "-tf", "-ta"),
    "in": ("-b_dtype", "-ti", "-tb"),
    "out": ("-c_dtype", "-to", "-tc", "-out_datatype"),
}
_DEFAULT_LAYOUTS = {"filter": "gkcyx", "input": "ngchw", "output": "ngkhw"}
_DIRECTIONS = {suffix: direction for direction, suffix in DIRECTION_SUFFIXES.items()}
# The sizes that -p fills in.
_POPULATED = {
    **{"batchsize": 128, "in_channels": 8, "out_channels": 128},
    **{f"in_{axis}": 32 for axis in "dhw"},
    **{f"fil_{axis}": 3 for axis in "dhw"},
    **{"m": 1024, "k": 769, "n": 512},
}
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
_EPILOGUE_SWITCHES = {
    "alpha": "scale the result by a scalar argument",
    "beta": "add the old result, scaled by a scalar argument",
    "bias": "add a bias per channel",
    "batch_norm": "apply batch norm, as in inference",
}
_GEMM_FLAGS = {"m", "n", "k", "transA", "transB", "transC"}
_CONVOLUTION_FLAGS = {
    *("batchsize", "in_channels", "out_channels", "kernel_id", "transposed", "flip"),
    *(flag.format(axis) for flag in _PER_AXIS for axis in "dhw"),
    *(f"{prefix}_{what}" for prefix in _PREFIXES.values() for what in ("layout", "type", "cast_type")),
}
# rocmlir-gen numbers three axes in the order height, width, depth.
_NUMBERED_AXES = "hwd"


class UsageError(ArgumentError):
    """Flags that are missing, or that do not go together."""


def add_problem_flags(parser: LlvmStyleParser) -> list[str]:
    """Returns the names that they are parsed to. Each is None or False unless its flag is given."""
    groups = [_add_shared_flags(parser), _add_convolution_flags(parser), _add_gemm_flags(parser)]
    return [action.dest for group in groups for action in group._group_actions]


def _add_shared_flags(parser: LlvmStyleParser) -> argparse._ArgumentGroup:
    group = parser.add_argument_group("the problem")
    group.add_argument(
        "--operation",
        metavar="OP",
        help="gemm, conv1d, conv2d (default) or conv3d; add _bwd_data, _bwd_weight or _bwd_bias",
    )
    parser.add_switch(
        "-p",
        group=group,
        help="fill in the sizes that are missing: N 128, C 8, K 128, 32x32 input, 3x3 filter",
    )
    group.add_argument("-t", "-dtype", dest="type", help="f32 (default), f16, bf16, i8, fp8 or bf8")
    for (tensor, prefix), matrix in zip(_PREFIXES.items(), "ABC"):
        meaning = f"the type of the {tensor}, or of {matrix}, where the types differ"
        group.add_argument(f"--{prefix}_dtype", metavar="TYPE", help=meaning)
        group.add_argument(*_DTYPE_ALIASES[prefix], dest=f"{prefix}_dtype", help=argparse.SUPPRESS)
    group.add_argument(
        "--groupsize", "-g", type=int, metavar="N", help="groups, or a GEMM's batch; default 1"
    )
    for name, meaning in _EPILOGUE_SWITCHES.items():
        parser.add_switch(f"--{name}", group=group, help=meaning)
    group.add_argument("--activation", choices=ACTIVATIONS)
    group.add_argument("--store-method", help=argparse.SUPPRESS)
    return group


def _add_convolution_flags(parser: LlvmStyleParser) -> argparse._ArgumentGroup:
    group = parser.add_argument_group("a convolution", "A flag that ends in _h also comes with _w and _d.")
    group.add_argument("--batchsize", type=int, metavar="N", help="N")
    group.add_argument("--in_channels", type=int, metavar="N", help="C, over all groups")
    group.add_argument("--out_channels", type=int, metavar="N", help="K, over all groups")
    for flag, meaning in _PER_AXIS.items():
        for axis in "hwd":
            shown = meaning if axis == "h" else argparse.SUPPRESS
            group.add_argument("--" + flag.format(axis), type=int, metavar="N", help=shown)
    for tensor, prefix in _PREFIXES.items():
        group.add_argument(f"--{prefix}_layout", metavar="ORDER", help=f"default {_DEFAULT_LAYOUTS[tensor]}")
        group.add_argument(f"--{prefix}_type", metavar="TYPE", help=f"the {tensor}'s, in place of -t")
        group.add_argument(f"--{prefix}_cast_type", metavar="TYPE", help=f"round the {tensor} to this first")
    group.add_argument("--kernel_id", "--gemm_id", type=int, metavar="N", help="one phase of backward data")
    group.add_argument(
        "-v4r1", type=int, choices=(0, 1), help="1: a function for each phase of backward data"
    )
    parser.add_switch("--transposed", group=group, help="a transposed convolution")
    parser.add_switch("--flip", group=group, help="reverse the filter: a true convolution")
    return group


def _add_gemm_flags(parser: LlvmStyleParser) -> argparse._ArgumentGroup:
    group = parser.add_argument_group("a GEMM", "A is G x M x K, B is G x K x N, and C is G x M x N.")
    for axis in "mnk":
        group.add_argument(
            f"-{axis}", type=int, metavar="N", help=f"{axis.upper()}; -p gives {_POPULATED[axis]}"
        )
    for matrix in "ABC":
        parser.add_switch(f"-trans{matrix}", group=group, help=f"{matrix} is stored transposed")
    return group


def problems_from_flags(arguments: argparse.Namespace) -> list[Problem]:
    """One problem, or with `-v4r1 1` one for each phase of backward data."""
    given = _given(arguments)
    if given.get("store_method", "set") != "set":
        raise UsageError("--store-method can only be set; to add to the old result, use --beta")
    if given.get("operation") == "gemm":
        _refuse(given, _CONVOLUTION_FLAGS, "describes a convolution, but the operation is gemm")
        return [_gemm(given)]
    _refuse(given, _GEMM_FLAGS, "needs --operation gemm")
    problem = _convolution(given)
    if given.get("v4r1") == 1 and problem.gemm_id is None and _has_phases(problem.direction, given):
        return _each_phase(problem)
    return [problem]


def mixed_types(arguments: argparse.Namespace, problem: Problem) -> dict[str, DType]:
    """The tensors to which the flags give another type than `problem`, which has only one, would."""
    stated = _stated_types(_given(arguments))
    prefixes = _GEMM_PREFIXES if isinstance(problem, GemmProblem) else _PREFIXES
    return {
        name: stated[prefixes[name]]
        for name, tensor in problem.tensors.items()
        if prefixes.get(name) in stated and stated[prefixes[name]] != tensor.dtype
    }


def _given(arguments: argparse.Namespace) -> Flags:
    return {
        name: value for name, value in vars(arguments).items() if value is not None and value is not False
    }


def _spelled(name: str) -> str:
    return f"-{name}" if name in _GEMM_FLAGS else f"--{name}"


def _refuse(given: Flags, names: set[str], reason: str) -> None:
    if stray := sorted(names & given.keys()):
        raise UsageError(f"{_spelled(stray[0])} {reason}")


def _with_sizes(given: Flags, required: list[str]) -> Flags:
    """The flags, with what -p fills in. Each of `required` is among them."""
    flags = _POPULATED | given if "p" in given else given
    if missing := [_spelled(name) for name in required if name not in flags]:
        raise UsageError(f"give {', '.join(missing)}, or -p, or --conv-config")
    return flags


def _epilogue(given: Flags) -> Epilogue:
    return Epilogue(**{name: given[name] for name in (*_EPILOGUE_SWITCHES, "activation") if name in given})


def _stated_types(given: Flags) -> dict[str, DType]:
    """Each tensor's type by its prefix, with rocmlir-gen's defaults. Empty if -t names one type for all."""
    names: dict[str, str] = {
        prefix: given[f"{prefix}_dtype"] for prefix in _DTYPE_ALIASES if f"{prefix}_dtype" in given
    }
    shared: str = given.get("type", "f32")
    # `-t fp8_bf8` names both operands. NumPy's names, such as float8_e4m3fnuz, are not such pairs.
    if "_" in shared and not shared.startswith("float8_"):
        first, _, second = shared.partition("_")
        names, shared = {"fil": first, "in": second} | names, "f32"
    if not names:
        return {}
    types = {prefix: DType.parse(names.get(prefix, shared)) for prefix in _DTYPE_ALIASES}
    if "out" not in names and types["fil"].is_integer:
        types["out"] = DType.I32
    return types


def _gemm(given: Flags) -> GemmProblem:
    flags = _with_sizes(given, ["m", "n", "k"])
    return GemmProblem(
        m=flags["m"],
        n=flags["n"],
        k=flags["k"],
        batch=flags.get("groupsize", 1),
        dtype=_stated_types(given).get("fil") or DType.parse(flags.get("type", "f32")),
        a_layout=Layout("gkm" if "transA" in flags else "gmk"),
        b_layout=Layout("gnk" if "transB" in flags else "gkn"),
        c_layout=Layout("gnm" if "transC" in flags else "gmn"),
        epilogue=_epilogue(given),
    )


def _convolution(given: Flags) -> ConvProblem:
    direction, axes = _direction_and_axes(given)
    per_axis_sizes = [f"{tensor}_{axis}" for tensor in ("in", "fil") for axis in axes]
    # With numbered layouts, rocmlir-gen lets the depth default to 1.
    depths = {"in_d": 1, "fil_d": 1} if axes == _NUMBERED_AXES else {}
    flags = _with_sizes(depths | given, ["batchsize", "in_channels", "out_channels", *per_axis_sizes])

    def per_axis(flag: str, default: int = 1) -> tuple[int, ...]:
        return tuple(flags.get(flag.format(axis), default) for axis in axes)

    def padding(axis: str, side: str) -> int:
        both_sides: int = flags.get(f"padding_{axis}", 0)
        return int(flags.get(f"padding_{axis}_{side}", both_sides))

    per_tensor: dict[str, Any] = {}
    for tensor, prefix in _PREFIXES.items():
        per_tensor[f"{tensor}_layout"] = _layout(flags.get(f"{prefix}_layout", ""), tensor, axes)
        per_tensor[f"{tensor}_cast"] = flags.get(f"{prefix}_cast_type")
    # The problem's type is that of a tensor which this direction reads.
    read = "fil" if direction is Direction.FORWARD else "out"
    dtype_name = flags.get("type") or flags.get(f"{read}_type") or flags.get("in_type") or "f32"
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
        dtype=_stated_types(given).get(read) or DType.parse(dtype_name),
        flip="flip" in flags,
        transposed="transposed" in flags,
        epilogue=_epilogue(given),
        gemm_id=_phase(direction, given),
        **per_tensor,
    )
    _check_what_is_implied(problem, given, axes)
    return problem


def _direction_and_axes(given: Flags) -> tuple[Direction, str]:
    """The axes are the letters in the flags' names, in the order of the problem's own axes."""
    name = given.get("operation", "conv")
    found = re.fullmatch(rf"conv(?:(?P<rank>[123])d)?(?P<direction>{'|'.join(_DIRECTIONS)})", name)
    if found is None:
        raise UsageError(
            f"unknown --operation '{name}'; choose gemm, or conv1d, conv2d or conv3d, "
            "alone or with _bwd_data, _bwd_weight or _bwd_bias"
        )
    orders = [given.get(f"{prefix}_layout", "").partition(":")[0] for prefix in _PREFIXES.values()]
    three_numbered = any("2" in order for order in orders)
    has_depth = three_numbered or "in_d" in given or "fil_d" in given
    rank = int(found["rank"] or (3 if has_depth else 2))
    axes = _NUMBERED_AXES if rank == 3 and three_numbered else "dhw"[-rank:]
    of_other_axes = {flag.format(axis) for flag in _PER_AXIS for axis in "dhw" if axis not in axes}
    _refuse(given, of_other_axes, f"does not fit a {rank}-D convolution, whose axes are {', '.join(axes)}")
    return _DIRECTIONS[found["direction"]], axes


def _has_phases(direction: Direction, given: Flags) -> bool:
    """A transposed convolution's forward direction is the backward data of an ordinary one."""
    return direction is (Direction.FORWARD if "transposed" in given else Direction.BACKWARD_DATA)


def _phase(direction: Direction, given: Flags) -> int | None:
    phase: int | None = given.get("kernel_id")
    if not _has_phases(direction, given):
        reason = "only backward data has more than one phase"
    elif given.get("v4r1") == 0:
        reason = "with -v4r1 0 one kernel does all phases"
    else:
        return phase
    if phase:
        raise ArgumentError(f"--kernel_id is {phase}, but {reason}")
    return None


def _each_phase(problem: ConvProblem) -> list[Problem]:
    from miopen_ir.passes.conv.backward_data import Axis, gemm_ids

    phases: list[Problem] = [replace(problem, gemm_id=phase) for phase in gemm_ids(Axis.all_of(problem))]
    return phases or [problem]


def _layout(name: str, tensor: str, axes: str) -> Layout:
    """Small letters are the IR's. Capitals and digits are MIOpen's and rocMLIR's."""
    if re.fullmatch("[a-z]*", name):
        layout = Layout(name)
    else:
        from miopen_ir.workloads.layout_names import read_layout

        layout = read_layout(name, tensor, len(axes))
    if axes == _NUMBERED_AXES and name and "2" not in name.partition(":")[0]:
        # The problem's first axis is now the height, so the letters have to move with their sizes.
        layout = layout.completed(tensor, {"filter": "gkczyx", "input": "ngcdhw", "output": "ngkdhw"}[tensor])
        return replace(layout, order=layout.order.translate(str.maketrans("hwdyxz", "dhwzyx")))
    return layout


def _check_what_is_implied(problem: ConvProblem, given: Flags, axes: str) -> None:
    for axis, size in zip(axes, problem.output_size):
        if given.get(f"out_{axis}", size) != size:
            raise ArgumentError(f"--out_{axis} is {given[f'out_{axis}']}, but the other sizes give {size}")
    for name, prefix in _PREFIXES.items():
        stated, tensor = given.get(f"{prefix}_type"), problem.tensors.get(name)
        if stated and tensor and DType.parse(stated) != tensor.dtype:
            raise ArgumentError(
                f"--{prefix}_type is {stated}, but with {problem.dtype} operands the {name} is "
                f"{tensor.dtype}; for mixed types, use --{prefix}_dtype"
            )
