"""From a module with one function to a `Network`. Each distinct step is compiled once, and kept on disk."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from xdsl.context import Context
from xdsl.dialects.builtin import MemRefType, ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument, SSAValue

from miopen_ir.dialect.constants import constant_values
from miopen_ir.dialect.function import argument_names, functions_of
from miopen_ir.dialect.levels import Level
from miopen_ir.dialect.types import dtype_of, shape_of, strides_of
from miopen_ir.frontends.program import SourceProgram, Specialization
from miopen_ir.model.layout import Role, packed_strides
from miopen_ir.model.network import Network, Step
from miopen_ir.model.options import Options
from miopen_ir.model.plan import Buffer, Program
from miopen_ir.model.sizes import UndecidedSize, is_dynamic
from miopen_ir.network.answers import Answer
from miopen_ir.network.step_programs import compile_steps
from miopen_ir.network.steps import StepIR, steps_of
from miopen_ir.passes.pipeline import remaining_passes
from miopen_ir.support.garbage import without_garbage_collection
from miopen_ir.syntax import print_module


def imported_module(program: SourceProgram, given: Specialization) -> ModuleOp:
    """The program in our own ops, before any pass has rewritten them."""
    with program.locating():
        module = program.build(given)
        _run_passes(module, Options(), before=Level.TENSOR)
    return module


def compile_network(
    program: SourceProgram,
    given: Specialization,
    options: Options,
    when_ready: Callable[[Program], None] = lambda _: None,
    answers: list[Answer] | None = None,
) -> Network:
    """`when_ready` gets each distinct step's program as soon as it exists, so that its build can start.

    Each lookup of a tuning record is appended to `answers`, so that a cache can tell when it is outdated.
    """
    function, steps, texts = cut_into_steps(program, given, options)
    with program.locating():
        modules = {text: step.module for text, step in zip(texts, steps)}
        compiled = compile_steps(program.name, modules, options, when_ready)
    if answers is not None:
        answers += [answer for step in compiled.values() for answer in step.answers]
    network = link(function, steps, [compiled[text].program for text in texts])
    if any(launch.sizes or is_dynamic(*launch.global_size) for _, launch in network.launches(prepare=True)):
        raise UndecidedSize("a constant that is packed beforehand has a run-time size")
    return network


def cut_into_steps(
    program: SourceProgram, given: Specialization, options: Options
) -> tuple[FuncOp, list[StepIR], list[str]]:
    """Runs the graph passes. Returns the whole function, its steps, and the text of each step."""
    module = imported_module(program, given)
    with program.locating(), without_garbage_collection():
        _run_passes(module, options, before=Level.CONVOLUTION)
        (function,) = functions_of(module)
        steps = list(steps_of(function))
        return function, steps, [print_module(step.module) for step in steps]


def _run_passes(module: ModuleOp, options: Options, before: Level) -> None:
    for step in remaining_passes(module, options):
        if step.accepts < before:
            step.apply(Context(), module)


def link(function: FuncOp, steps: list[StepIR], programs: Sequence[Program]) -> Network:
    """Joins the compiled steps into a network, in which every buffer has one name."""
    names: dict[SSAValue, str] = dict(zip(function.body.block.args, argument_names(function)))
    buffers = {name: _buffer(name, x) for x, name in names.items() if isinstance(x.type, MemRefType)}
    linked: list[Step] = []
    touched: set[str] = set()
    for index, (step, program) in enumerate(zip(steps, programs)):
        renamed = {}
        for own in program.plan.functions[0].buffers:
            value, name = step.buffers.get(own.name), f"step{index}.{own.name}"
            if value is None:  # The step's lowering made this scratch buffer.
                buffers[name] = replace(own, name=name)
            elif value not in names:
                names[value], buffers[name] = name, _buffer(name, value)
            else:
                name = names[value]
                role = _role(buffers[name].role, own.role, used_before=name in touched)
                buffers[name] = replace(buffers[name], role=role)
            renamed[own.name] = name
            touched.add(name)
        linked.append(Step(program, renamed, step.origins, step.layout))
    constants = {names[argument]: values for argument, values in constant_values(function).items()}
    return Network(function.sym_name.data, buffers, constants, linked)


def _role(so_far: Role, in_this_step: Role, used_before: bool) -> Role:
    """An argument that is written needs its old values, unless the first step to use it replaces them all."""
    if so_far != "in" or in_this_step == "in":
        return so_far
    return "inout" if used_before else in_this_step


def _buffer(name: str, value: SSAValue) -> Buffer:
    shape = shape_of(value)
    buffer = Buffer(name, "in" if isinstance(value, BlockArgument) else "scratch", dtype_of(value), shape)
    if 0 in shape:
        return buffer
    strides, offset = strides_of(value)
    if strides == packed_strides(shape) and offset == 0:
        return buffer
    return replace(buffer, strides=strides, offset=offset)
