"""Writes a problem as the driver command that reads back as it.

A flag that MIOpenDriver lacks is used only where the problem needs it, so most commands run there too.
"""

from __future__ import annotations

import shlex
from dataclasses import replace

from miopen_ir.errors import ArgumentError
from miopen_ir.model.dtypes import DType
from miopen_ir.model.problem import ConvProblem, Direction, Epilogue, GemmProblem, Problem
from miopen_ir.workloads.command import (
    ACTIVATION_MODES,
    CAST_FLAGS,
    DATA_FLAGS,
    DIRECTION_BITS,
    FLAG_PREFIXES,
    FUSIONS,
    Command,
    tensors_read,
)
from miopen_ir.workloads.flags import COMPILE_FLAGS, CONV, FUSED, GEMM, TYPE_SUFFIXES, Invocation, Values
from miopen_ir.workloads.layout_names import layout_name

_ANY_SCALARS = {"alpha": 2.0, "beta": 1.0}  # every value but 1 and 0 gives the same problem
_SHORT_IN_LOGS = frozenset("ncHWkyxpquvljmgFbABCM")  # MIOpen's logs spell out the other flags


def format_command(problem: Problem, command: Command | None = None) -> str:
    """The command line for a problem. With `command`, it has that one's scalars, files and options too."""
    flags = describe(problem, command)
    words = [flags.family.name + TYPE_SUFFIXES[flags.dtype]]
    for name, value in flags.given.items():
        letter = flags.family.flags[name].letter
        short = letter in _SHORT_IN_LOGS and (flags.family is not CONV or letter not in "AB")
        words += [f"-{letter}" if short else f"--{name}", _text(value)]
    return shlex.join(words)


def describe(problem: Problem, command: Command | None = None) -> Invocation:
    """The flags that give this problem."""
    command = command or Command(problems=[problem], scalars=_ANY_SCALARS)
    epilogue = problem.epilogue
    if epilogue.has_residual or epilogue.activation not in ACTIVATION_MODES:
        raise ArgumentError("no driver command has a residual, or an activation but relu, sigmoid and tanh")
    if isinstance(problem, GemmProblem):
        family, values = GEMM, _gemm_flags(problem) | _epilogue_flags(epilogue)
    elif _is_fusion(problem, command):
        family, values = FUSED, _conv_flags(problem) | _fusion_flags(epilogue, command.unit_filter)
    else:
        _check_expressible(problem)
        family, values = CONV, _conv_flags(problem) | _epilogue_flags(epilogue)
        values |= {"mode": "trans" if problem.transposed else "conv"}
        values |= {"forw": DIRECTION_BITS[problem.direction]}
    optional: Values = {name: command.scalars[name] for name in epilogue.scalars}
    optional["epsilon"] = epilogue.epsilon
    if command.data_files:
        read = tensors_read(problem)
        optional |= {DATA_FLAGS[name]: path for name, path in command.data_files.items() if name in read}
    optional |= {flag.name: getattr(command.options, flag.name) for flag in COMPILE_FLAGS}
    values |= {name: value for name, value in optional.items() if value != family.defaults[name]}
    return Invocation(family, problem.dtype, values)


def _text(value: object) -> str:
    if isinstance(value, tuple):
        return ",".join(map(str, value))
    return str(int(value) if isinstance(value, bool) else value)


def _is_fusion(problem: ConvProblem, command: Command) -> bool:
    """Whether the problem is written as `CBAInfer`."""
    epilogue = problem.epilogue
    fits = problem.direction is Direction.FORWARD and not (problem.transposed or epilogue.scalars)
    return fits and bool(epilogue.batch_norm or epilogue.activation or command.unit_filter)


def _check_expressible(problem: ConvProblem) -> None:
    if problem.gemm_id is not None:
        raise ArgumentError("no driver command runs a single phase of backward data")
    fused = replace(problem.epilogue, alpha=False, beta=False)
    if problem.direction is not Direction.FORWARD and (fused or problem.dtype.is_integer):
        raise ArgumentError(f"no driver command runs {problem.direction} in int8 or with a fused step")


def _epilogue_flags(epilogue: Epilogue) -> Values:
    values = {"bias": epilogue.bias, "batch_norm": epilogue.batch_norm, "activation": epilogue.activation}
    return {name: value for name, value in values.items() if value}


def _fusion_flags(epilogue: Epilogue, unit_filter: bool) -> Values:
    present = {"c": not unit_filter, "b": epilogue.bias, "n": epilogue.batch_norm, "a": True}
    steps = "".join(step for step, is_present in present.items() if is_present)
    values = {"fusion_mode": FUSIONS.index(steps), "activMode": ACTIVATION_MODES.index(epilogue.activation)}
    return values | ({"bnMode": 1} if epilogue.batch_norm else {})


def _gemm_flags(problem: GemmProblem) -> Values:
    values: Values = {"a_h": problem.m, "a_w": problem.k, "b_w": problem.n, "batch_count": problem.batch}
    by_column = str(problem.c_layout) == "gnm"
    values["isColMajor"] = by_column
    for matrix in "abc":
        tensor = problem.tensors[matrix]
        batch, row, column = tuple(tensor.dims)
        if str(tensor.layout) in (batch + row + column, batch + column + row):
            if matrix != "c":
                values[f"trans{matrix.upper()}"] = (tensor.layout.order != tensor.dims) != by_column
        else:
            values[f"{matrix}_strides"] = tensor.strides
    return values


def _conv_flags(problem: ConvProblem) -> Values:
    def per_axis(stem: str, sizes: tuple[int, ...]) -> Values:
        return {f"{stem}_{axis}": size for axis, size in zip(axes, sizes)}

    axes = "dhw"[-problem.rank :]
    values: Values = {"batchsize": problem.batch, "in_channels": problem.in_channels}
    values |= per_axis("in", problem.input_size) | {"out_channels": problem.out_channels}
    values |= per_axis("fil", problem.filter_size)
    values |= per_axis("pad", tuple(before for before, _ in problem.padding))
    values |= {f"pad_{a}_end": after for a, (before, after) in zip(axes, problem.padding) if after != before}
    values |= per_axis("conv_stride", problem.stride) | per_axis("dilation", problem.dilation)
    if any(problem.output_padding):
        values |= per_axis("trans_output_pad", problem.output_padding)
    if problem.rank != 2:
        values["spatial_dim"] = problem.rank
    values["group_count"] = problem.groups
    if problem.flip:
        values["flip"] = True
    for tensor, prefix in FLAG_PREFIXES.items():
        name = layout_name(getattr(problem, f"{tensor}_layout"), tensor, problem.rank)
        if ":" in name and (strides := _plain_strides(problem, tensor)):
            values[f"{prefix}_strides"] = strides
        elif name != "NC" + axes.upper():
            values[f"{prefix}_layout"] = name
        if cast := getattr(problem, f"{tensor}_cast"):
            values[CAST_FLAGS[tensor]] = "fp16" if cast is DType.F16 else str(cast)
    return values


def _plain_strides(problem: ConvProblem, tensor: str) -> tuple[int, ...] | None:
    """The strides for --in_strides and its like, which have no group, or None if those cannot say it."""
    layout = getattr(problem, f"{tensor}_layout")
    stride = dict(zip(layout.order, layout.strides))
    dims = {"input": "ncdhw", "output": "nkdhw", "filter": "kczyx"}[tensor]
    strides = [stride[dim] for dim in dims if dim in stride]
    divided = 0 if tensor == "filter" else 1  # the dimension that the groups divide
    if problem.grouped_shape(tensor)[divided + 1] == 1:  # depthwise: the channels are the groups
        strides[divided] = stride["g"]
    try:
        return tuple(strides) if problem.with_strides({tensor: strides}) == problem else None
    except ArgumentError:
        return None
