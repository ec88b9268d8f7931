"""From a module with one function to a `Network`. Each distinct step is compiled once, and kept on disk."""

from __future__ import annotations

import json
from dataclasses import replace

from xdsl.context import Context
from xdsl.dialects.builtin import MemRefType, ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument, SSAValue

from miopen_ir.compiler import compile_module
from miopen_ir.dialect.constants import constant_values
from miopen_ir.dialect.function import argument_names, functions_of
from miopen_ir.dialect.levels import Level
from miopen_ir.dialect.types import dtype_of, shape_of, strides_of
from miopen_ir.frontends.program import SourceProgram, Specialization
from miopen_ir.model.layout import Role, packed_strides
from miopen_ir.model.network import Network, Step
from miopen_ir.model.options import Options
from miopen_ir.model.plan import Buffer, Plan, Program
from miopen_ir.model.target import Target, choose_target
from miopen_ir.network.steps import StepIR, steps_of
from miopen_ir.passes.pipeline import remaining_passes
from miopen_ir.runtime.cache import read_entry, write_entry
from miopen_ir.support.fingerprint import compiler_fingerprint
from miopen_ir.syntax import print_module


def imported_module(program: SourceProgram, given: Specialization) -> ModuleOp:
    """The program in our own ops, before any pass has rewritten them."""
    with program.locating():
        module = program.build(given)
        _run_passes(module, Options(), before=Level.TENSOR)
    return module


def compile_network(program: SourceProgram, given: Specialization, options: Options) -> Network:
    module = imported_module(program, given)
    with program.locating():
        _run_passes(module, options, before=Level.CONVOLUTION)
        (function,) = functions_of(module)
        steps = list(steps_of(function))
        texts = [print_module(step.module) for step in steps]
        distinct = dict(zip(texts, steps))
        programs = {text: _program(text, step.module, options) for text, step in distinct.items()}
    return _link(function, steps, [programs[text] for text in texts])


def _run_passes(module: ModuleOp, options: Options, before: Level) -> None:
    for step in remaining_passes(module, options):
        if step.accepts < before:
            step.apply(Context(), module)


def _program(text: str, module: ModuleOp, options: Options) -> Program:
    """An entry of the cache also holds what the tuning records said, and counts only while they still do."""
    answers: list[tuple[str, bool, str | None]] = []

    def lookup(problem: str, target: Target, constant: bool) -> str | None:
        answer = options.lookup(problem, target, constant) if options.lookup else None
        answers.append((problem, constant, answer))
        return answer

    key = "\n".join(["step", compiler_fingerprint(), repr(replace(options, lookup=None)), text])
    if (stored := read_entry(key)) is not None:
        source, plan, earlier = json.loads(stored)
        target = choose_target(options.arch, options.num_cu, options.device)
        if all(lookup(problem, target, constant) == answer for problem, constant, answer in earlier):
            return Program(source, Plan.from_json(plan))
    program = compile_module(module, replace(options, lookup=lookup))
    write_entry(key, json.dumps([program.source, program.plan.to_json(), answers]).encode())
    return program


def _link(function: FuncOp, steps: list[StepIR], programs: list[Program]) -> Network:
    """Gives every buffer one name in the whole network."""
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
                buffers[name] = replace(
                    buffers[name], role=_role(buffers[name].role, own.role, name in touched)
                )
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
    shape, (strides, offset) = shape_of(value), strides_of(value)
    buffer = Buffer(name, "in" if isinstance(value, BlockArgument) else "scratch", dtype_of(value), shape)
    return (
        buffer
        if (strides, offset) == (packed_strides(shape), 0)
        else replace(buffer, strides=strides, offset=offset)
    )
