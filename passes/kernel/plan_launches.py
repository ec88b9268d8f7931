"""-miopen-plan-launches: decides everything that the launch plan will say."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod

from xdsl.context import Context
from xdsl.dialects.builtin import ArrayAttr, MemRefType, ModuleOp, StringAttr
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import SSAValue

from miopen_ir.dialect import types
from miopen_ir.dialect.annotations import PARTLY_WRITTEN, ROLES
from miopen_ir.dialect.declarations import plain_list
from miopen_ir.dialect.flat import FlattenOp, unflattened
from miopen_ir.dialect.function import argument_names, functions_of
from miopen_ir.dialect.gemm import ScratchOp
from miopen_ir.dialect.kernel import KernelCallOp, LaunchOp, RelaunchOp
from miopen_ir.dialect.levels import Level
from miopen_ir.dialect.sizes import SizeAttr
from miopen_ir.errors import IRError
from miopen_ir.model.layout import Role, least_offset, span
from miopen_ir.model.sizes import surely_less, symbols_of
from miopen_ir.passes.analysis.constants import prepare_launches
from miopen_ir.passes.analysis.launches import Effects, sizes_computed_in, values_from_outside
from miopen_ir.passes.base import PipelinePass, blaming
from miopen_ir.passes.builders.builder import flag


@dataclass(frozen=True)
class PlanLaunches(PipelinePass):
    """Writes into the IR all that a host must know to run it, which `--emit=plan` then only spells.

    Each launch gets its `arguments`, in the order in which the function defines them, and lists those that
    are `written`, and the run-time `sizes` that it takes after them. It gets `prepare` if it depends only on
    constant arguments. Each scratch buffer gets a name of its own. The function gets the `roles` of its
    arguments: "in" if it only reads one, "out" if it replaces every element, and "inout" if some of the old
    contents matter or stay.
    """

    name = "miopen-plan-launches"
    accepts = Level.FLAT
    only_for_emitting = True

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        kernels: dict[str, _Kernel] = {}
        for function in functions_of(op):
            self.check_level(function)
            with blaming(function):
                _check_function(function)
                _name_scratch_buffers(function)
                effects = _plan_calls(function, kernels)
                prepared = prepare_launches(function, effects)
                for call in effects:
                    call.prepare = flag(call in prepared)
                ROLES.put(function, types.string_array(_roles(function, list(effects.values()))))


@dataclass(frozen=True)
class _Kernel:
    """What a relaunch must know of the launch that it repeats. Values are those of the launch's function."""

    given: Sequence[SSAValue]  # the arguments that the launch had when it was shared
    taken: Sequence[SSAValue]  # those that it has now: the ones that it really uses, in their final order
    effects: Effects


def _check_function(function: FuncOp) -> None:
    if len(function.body.blocks) > 1 or function.function_type.outputs.data:
        raise IRError(function, "a function must be one block that returns nothing, to become a launch plan")
    for op in function.body.block.ops:
        if not isinstance(op, KernelCallOp | ScratchOp | FlattenOp | ReturnOp):
            raise IRError(op, f"{op.name} stands outside any launch, so it has no OpenCL form")
    for buffer in _provided_by_host(function):
        if not isinstance(buffer.type, MemRefType):
            continue
        if not types.has_sizes(buffer):
            raise IRError(function, f"a launch plan needs static sizes, but an argument is {buffer.type}")
        strides, offset = types.strides_of(buffer)
        if offset < least_offset(types.shape_of(buffer), strides):
            raise IRError(function, f"{buffer.type} reaches below the start of its buffer")


def _provided_by_host(function: FuncOp) -> list[SSAValue]:
    block = function.body.block
    return [*block.args, *(op.result for op in block.ops if isinstance(op, ScratchOp))]


def _name_scratch_buffers(function: FuncOp) -> None:
    """A label that an argument or an earlier buffer has taken gets a number."""
    taken, last_numbers = set(argument_names(function)), dict[str, int]()
    for op in function.body.block.ops:
        if isinstance(op, ScratchOp):
            name = label = op.label.data
            while name in taken:
                last_numbers[label] = last_numbers.get(label, 0) + 1
                name = f"{label}_{last_numbers[label]}"
            taken.add(name)
            op.label = StringAttr(name)


def _plan_calls(function: FuncOp, kernels: dict[str, _Kernel]) -> dict[KernelCallOp, Effects]:
    """Sets the arguments of each launch and relaunch, and adds the launches to `kernels`."""
    positions = {value: position for position, value in enumerate(_provided_by_host(function))}
    effects: dict[KernelCallOp, Effects] = {}
    for op in function.body.block.ops:
        if isinstance(op, LaunchOp):
            if op.kernel is None:
                raise IRError(op, "the launch has no 'kernel' yet: run -miopen-share-kernels first")
            kernels[op.kernel.data] = _plan_launch(op, positions)
            effects[op] = kernels[op.kernel.data].effects
        elif isinstance(op, RelaunchOp):
            if op.kernel is None or op.kernel.data not in kernels:
                raise IRError(op, f"no earlier launch has the kernel {op.kernel}")
            effects[op] = _plan_relaunch(op, kernels[op.kernel.data], positions)
    return effects


def _plan_launch(launch: LaunchOp, positions: Mapping[SSAValue, int]) -> _Kernel:
    given = [unflattened(value) for value in launch.arguments]
    used = values_from_outside(launch)
    flattened = all(isinstance(v.owner, FlattenOp) for v in used if isinstance(v.type, MemRefType))
    if not (flattened and _each_provided_once([unflattened(value) for value in used], positions)):
        raise IRError(launch, "a launch takes only arguments and scratch buffers, each flattened once")
    launch.operands = sorted(used, key=lambda value: positions[unflattened(value)])
    taken = [unflattened(value) for value in launch.arguments]
    effects = Effects.of(launch, used)
    launch.written = types.int_array(index for index, value in enumerate(taken) if value in effects.written)
    symbols = sorted(symbols_of(sizes_computed_in(launch)))
    launch.sizes = ArrayAttr(SizeAttr(found.size) for found in symbols) if symbols else None
    return _Kernel(given, taken, effects)


def _plan_relaunch(op: RelaunchOp, kernel: _Kernel, positions: Mapping[SSAValue, int]) -> Effects:
    """Follows the launch in dropping and reordering its arguments."""
    if not _each_provided_once(op.arguments, positions):
        raise IRError(op, "a relaunch takes only arguments and scratch buffers, each once")
    wanted = [value.type for value in kernel.given]
    if [value.type for value in op.arguments] != wanted:
        raise IRError(op, f"the kernel {op.kernel} takes ({', '.join(map(str, wanted))})")
    replacements = dict(zip(kernel.given, op.arguments))
    if not kernel.effects.used <= replacements.keys():
        raise IRError(op, f"the launch of {op.kernel} uses a value that is not among its arguments")
    op.operands = [replacements[value] for value in kernel.taken]
    return kernel.effects.on(replacements)


def _each_provided_once(values: Sequence[SSAValue], positions: Mapping[SSAValue, int]) -> bool:
    """Kernels promise their compiler that no two of their pointers reach the same memory."""
    return all(value in positions for value in values) and len(set(values)) == len(values)


def _roles(function: FuncOp, effects: Sequence[Effects]) -> list[Role]:
    read = {value for effect in effects for value in effect.read}
    written = {value for effect in effects for value in effect.written}
    partly_written = set(plain_list(PARTLY_WRITTEN.of(function)))
    roles: list[Role] = []
    for argument, name in zip(function.body.block.args, argument_names(function)):
        if argument not in written:
            roles.append("in")
        elif argument in read or name in partly_written or _has_gaps(argument):
            roles.append("inout")
        else:
            roles.append("out")
    return roles


def _has_gaps(buffer: SSAValue) -> bool:
    """Whether the buffer's strides or its offset skip memory, which must then keep its contents."""
    assert isinstance(buffer.type, MemRefType)
    shape = types.shape_of(buffer)
    return not surely_less(span(shape, *types.strides_of(buffer)), prod(shape) + 1)
