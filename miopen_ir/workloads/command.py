"""What one driver command asks for."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field

from miopen_ir.errors import ArgumentError
from miopen_ir.model.layout import Layout
from miopen_ir.model.options import Options
from miopen_ir.model.problem import ConvProblem, Direction, Epilogue, GemmProblem, Problem
from miopen_ir.workloads.flags import COMPILE_FLAGS, CONV, FUSED, GEMM, RUN_FLAGS, Invocation, UsageError
from miopen_ir.workloads.layout_names import read_layout

DRIVER_NAME = r"(?:MIOpenDriver|miopen-driver)(?:\.exe|\.EXE)?"
# The bits of -F.
FORWARD, BACKWARD_DATA, BACKWARD_WEIGHT, BACKWARD_BIAS = 1, 2, 4, 8
DIRECTION_BITS = dict(zip(Direction, (FORWARD, BACKWARD_DATA, BACKWARD_WEIGHT, BACKWARD_BIAS)))
FLAG_PREFIXES = {"input": "in", "filter": "fil", "output": "out"}
CAST_FLAGS = {"input": "in_cast_type", "filter": "wei_cast_type", "output": "out_cast_type"}
DATA_FLAGS = {"input": "in_data", "filter": "weights", "output": "dout_data", "bias": "in_bias"}
DATA_FLAGS |= {matrix: f"{matrix}_data" for matrix in "abc"}
# The steps of each fusion mode: c is convolution, b bias, n batch norm and a activation.
FUSIONS = ("cbna", "cna", "na", "cn", "cba", "ca", "cb")
ACTIVATION_MODES = (None, "sigmoid", "tanh", "relu")


@dataclass(frozen=True, kw_only=True)
class RunFlags:
    """How to run a problem. The fields have the names of the driver's flags."""

    iter: int = 10
    verify: bool = True
    time: bool = False
    wall: int = 0
    search: bool = False
    dump_output: bool = False


@dataclass(frozen=True, kw_only=True)
class Command:
    """A command has a problem for each direction. `scalars` has alpha and beta, unless they are 1 and 0."""

    problems: list[Problem]
    scalars: dict[str, float] = field(default_factory=dict)
    data_files: dict[str, str] = field(default_factory=dict)  # by the name of the tensor
    options: Options = field(default_factory=Options)
    run: RunFlags = field(default_factory=RunFlags)
    unit_filter: bool = False  # the fusion has no convolution, so a depthwise filter of ones stands in
    warnings: tuple[str, ...] = ()  # flags that have no effect here, as in MIOpenDriver


def parse_command(command: str | Sequence[str]) -> Command:
    """Reads `conv -n 8 ...`, with or without the driver's name in front."""
    try:
        words = shlex.split(command) if isinstance(command, str) else list(command)
    except ValueError as error:
        raise UsageError(f"cannot split the command into words: {str(error).lower()}") from None
    if words and re.search(DRIVER_NAME + "$", words[0]):
        del words[0]
    return build_command(Invocation.read(words))


def build_command(flags: Invocation) -> Command:
    """Turns flags into problems, and refuses those that make no sense."""
    warnings: list[str] = []
    scalars: dict[str, float] = {
        name: flags[name]
        for name in ("alpha", "beta")
        if name in flags.given and flags[name] != flags.family.defaults[name]
    }
    problems: list[Problem]
    if flags.family is FUSED:
        problems = [_fused_problem(flags, warnings)]
    else:
        epilogue = Epilogue(
            alpha="alpha" in scalars,
            beta="beta" in scalars,
            bias=flags["bias"],
            batch_norm=flags["batch_norm"],
            epsilon=_epsilon(flags, flags["batch_norm"]),
            activation=None if flags["activation"] == "none" else flags["activation"],
        )
        if flags.family is GEMM:
            problems = [_gemm_problem(flags, epilogue)]
        else:
            problems = _conv_problems(flags, epilogue, warnings)
    data_files = _data_files(flags, problems, warnings)
    return Command(
        problems=problems,
        scalars=scalars,
        data_files=data_files,
        options=Options(**{flag.name: flags[flag.name] for flag in COMPILE_FLAGS}),
        run=RunFlags(**{flag.name: flags[flag.name] for flag in RUN_FLAGS}),
        unit_filter=flags.family is FUSED and "c" not in FUSIONS[flags["fusion_mode"]],
        warnings=tuple(warnings),
    )


def tensors_read(problem: Problem) -> list[str]:
    """The tensors whose contents matter: the operands and, with a beta, the old result."""
    return [
        name
        for name, tensor in problem.tensors.items()
        if problem.epilogue.reads_result or not tensor.written
    ]


def _epsilon(flags: Invocation, batch_norm: bool) -> float:
    if flags["epsilon"] < 0:
        raise ArgumentError(f"--epsilon must not be negative, but is {flags['epsilon']}")
    return float(flags["epsilon"]) if batch_norm else Epilogue().epsilon


def _data_files(flags: Invocation, problems: list[Problem], warnings: list[str]) -> dict[str, str]:
    named = {tensor: flags[flag] for tensor, flag in DATA_FLAGS.items() if flags.given.get(flag)}
    vectorized = flags.given.get("tensor_vect") or flags.given.get("vector_length", 1) > 1
    if vectorized and (named or flags["dump_output"]):
        raise ArgumentError("raw files in a vectorized layout (-Z, -L) are not supported")
    if "bias" in named and not any("bias" in problem.tensors for problem in problems):
        raise ArgumentError("--in_bias names a file, but the problem has no bias: add --bias 1")
    for tensor in list(named):
        if not any(tensor in tensors_read(problem) for problem in problems):
            warnings.append(f"--{DATA_FLAGS[tensor]} has no effect: nothing here reads that tensor")
            del named[tensor]
    return named


def _gemm_problem(flags: Invocation, epilogue: Epilogue) -> GemmProblem:
    by_column = flags["isColMajor"]
    problem = GemmProblem(
        m=flags["a_h"],
        n=flags["b_w"],
        k=flags["a_w"],
        batch=flags["batch_count"],
        dtype=flags.dtype,
        a_layout=Layout("gkm" if flags["transA"] != by_column else "gmk"),
        b_layout=Layout("gnk" if flags["transB"] != by_column else "gkn"),
        c_layout=Layout("gnm" if by_column else "gmn"),
        epilogue=epilogue,
    )
    strides = {matrix: flags[f"{matrix}_strides"] for matrix in "abc" if flags[f"{matrix}_strides"]}
    for matrix, given in strides.items():
        if len(given) != 3:
            raise ArgumentError(f"--{matrix}_strides takes 3 strides (batch, row, column), not {len(given)}")
        if flags.given.get(f"trans{matrix.upper()}"):
            raise ArgumentError(f"--{matrix}_strides already says how {matrix.upper()} is stored: drop -u/-v")
    return problem.with_strides(strides)


def _conv_problems(flags: Invocation, epilogue: Epilogue, warnings: list[str]) -> list[Problem]:
    mask = flags["forw"] or (FORWARD if flags.dtype.is_integer else FORWARD | BACKWARD_DATA | BACKWARD_WEIGHT)
    if flags.dtype.is_integer and mask != FORWARD:
        raise ArgumentError(f"convint8 is forward only, but -F is {mask}")
    if (epilogue.activation or epilogue.batch_norm) and not mask & FORWARD:
        raise ArgumentError(f"--activation and --batch_norm are for the forward direction, but -F is {mask}")
    if epilogue.bias and mask & (BACKWARD_DATA | BACKWARD_WEIGHT):
        mask |= BACKWARD_BIAS
    scaling = Epilogue(alpha=epilogue.alpha, beta=epilogue.beta)
    return [
        _convolution(flags, direction, epilogue if direction is Direction.FORWARD else scaling, warnings)
        for direction, bit in DIRECTION_BITS.items()
        if mask & bit
    ]


def _fused_problem(flags: Invocation, warnings: list[str]) -> ConvProblem:
    steps, mode = FUSIONS[flags["fusion_mode"]], flags["activMode"]
    if "a" in steps and not 0 <= mode < len(ACTIVATION_MODES):
        raise ArgumentError(f"activation -m {mode} is not supported: 0 none, 1 sigmoid, 2 tanh, 3 ReLU")
    activation = ACTIVATION_MODES[mode] if "a" in steps else None
    if activation == "tanh" and (flags["activ_alpha"], flags["activ_beta"]) != (1, 1):
        raise ArgumentError("a scaled tanh is not supported: -A and -B must be 1")
    if "n" in steps and flags["bnMode"] == 0:
        raise ArgumentError("per-activation batch norm (-M 0) is not supported; -M 1 is per channel")
    if "c" not in steps:
        if flags["weights"]:
            raise ArgumentError("fusion 2 (na) has no convolution, so it takes no --weights")
        # A depthwise 1x1 convolution stands in. Its filter will be all ones.
        identity = {"out_channels": flags["in_channels"], "group_count": flags["in_channels"]}
        for axis in "dhw":
            identity |= dict.fromkeys([f"fil_{axis}", f"conv_stride_{axis}", f"dilation_{axis}"], 1)
            identity |= dict.fromkeys([f"pad_{axis}", f"pad_{axis}_end"], 0)
        flags = flags.updated(identity)
    epilogue = Epilogue(
        bias="b" in steps,
        batch_norm="n" in steps,
        epsilon=_epsilon(flags, "n" in steps),
        activation=activation,
    )
    # The two families have different defaults for the batch size, so that one is spelled out.
    as_conv = Invocation(CONV, flags.dtype, {"batchsize": flags["batchsize"]} | flags.given)
    return _convolution(as_conv, Direction.FORWARD, epilogue, warnings)


def _convolution(
    flags: Invocation, direction: Direction, epilogue: Epilogue, warnings: list[str]
) -> ConvProblem:
    rank = flags["spatial_dim"]

    def per_axis(stem: str) -> tuple[int, ...]:
        return tuple(flags[f"{stem}_{axis}"] for axis in "dhw"[-rank:])

    notes = [
        f"--in_{axis} {flags[f'in_{axis}']} has no effect with --spatial_dim {rank}"
        for axis in "dhw"[:-rank]
        if flags.given.get(f"in_{axis}", 1) > 1
    ]
    if flags["pad_val"]:
        notes.append("--pad_val has no effect: padding is always zero")
    per_tensor, strides = {}, {}
    for tensor, prefix in FLAG_PREFIXES.items():
        if flags[CAST_FLAGS[tensor]] not in (None, "none", "-1"):
            per_tensor[f"{tensor}_cast"] = flags[CAST_FLAGS[tensor]]
        if flags[f"{prefix}_strides"]:
            strides[tensor] = flags[f"{prefix}_strides"]
            if flags[f"{prefix}_layout"]:
                notes.append(f"--{prefix}_layout has no effect beside --{prefix}_strides")
        elif flags[f"{prefix}_layout"]:
            per_tensor[f"{tensor}_layout"] = read_layout(flags[f"{prefix}_layout"], tensor, rank)
    problem = ConvProblem(
        batch=flags["batchsize"],
        in_channels=flags["in_channels"],
        out_channels=flags["out_channels"],
        groups=flags["group_count"],
        input_size=per_axis("in"),
        filter_size=per_axis("fil"),
        stride=per_axis("conv_stride"),
        dilation=per_axis("dilation"),
        padding=_padding(flags, "dhw"[-rank:], notes),
        transposed=flags["mode"] == "trans",
        output_padding=per_axis("trans_output_pad"),
        flip=flags["flip"],
        direction=direction,
        dtype=flags.dtype,
        epilogue=epilogue,
        **per_tensor,
    )
    warnings += [note for note in notes if note not in warnings]
    return problem.with_strides(strides) if strides else problem


def _padding(flags: Invocation, axes: str, notes: list[str]) -> tuple[tuple[int, int], ...]:
    """The padding before and after the data on each axis, by MIOpenDriver's rules for --pad_mode."""
    given = tuple((flags[f"pad_{a}"], flags.given.get(f"pad_{a}_end", flags[f"pad_{a}"])) for a in axes)
    mode = flags["pad_mode"]
    if mode == "default":
        return given
    dilated = any(flags[f"dilation_{a}"] != 1 for a in axes) and any(flags[f"fil_{a}"] != 1 for a in axes)
    if dilated or flags["mode"] == "trans":
        notes.append(f"--pad_mode {mode} has no effect with {'dilation' if dilated else '-m trans'}")
        return given
    padding = []
    for axis in axes:
        stride = max(flags[f"conv_stride_{axis}"], 1)  # the problem itself refuses a smaller one
        total = max(flags[f"fil_{axis}"] - (flags[f"in_{axis}"] % stride or stride), 0)
        padding.append((total // 2, total // 2) if mode == "same" else (0, 0))
    if any(f"pad_{axis}" in flags.given for axis in axes) and given != tuple(padding):
        notes.append(f"--pad_mode {mode} replaces the padding that was given")
    return tuple(padding)
