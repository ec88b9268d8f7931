"""The trial that a GPU's matrix instruction must pass before any kernel uses it.

Our layouts come from the vendors' tables, and assume that a wave is the items of a work-group in order. A
chip or a driver that differs in either would compute wrong sums and report nothing.
"""

from __future__ import annotations

import warnings
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from miopen_ir.instructions import Fragment, Instruction, Scope, instructions_of
from miopen_ir.instructions.gpu import GPU_INSTRUCTIONS
from miopen_ir.model.dtypes import DType
from miopen_ir.model.target import Target
from miopen_ir.runtime.cache import read_entry, write_entry
from miopen_ir.runtime.opencl import cl
from miopen_ir.runtime.opencl.build import BuildFailure, build_program
from miopen_ir.support.fingerprint import compiler_fingerprint

TWINS_ONLY = "-D MIOPEN_IR_PORTABLE"
_WAVES = 2
_LARGEST_VALUE = 100  # Every type holds whole numbers up to here, and f32 holds their sums.


def after_trials(target: Target, context: cl.Context, device: cl.Device) -> Target:
    """The target with its `failed_instructions`. Each of those gets a warning."""
    failed = []
    for instruction in instructions_of(target, Scope.WAVE):
        if reason := instruction_failure(instruction, context, device):
            failed.append(instruction.name)
            warnings.warn(
                f"{device.name.strip()} failed the trial of the matrix instruction {instruction.name}: "
                f"{reason}. The general schedule, or an instruction that passed, takes its place",
                stacklevel=1,
            )
    return replace(target, failed_instructions=tuple(failed))


def needs_twins(source: str, target: Target) -> bool:
    """Whether the source has a matrix instruction that the device has not passed the trial of."""
    passed = {row.name for row in instructions_of(target, Scope.WAVE)} - set(target.failed_instructions)
    return any(row.name not in passed and f"{row.name}(" in source for row in GPU_INSTRUCTIONS)


def instruction_failure(instruction: Instruction, context: cl.Context, device: cl.Device) -> str | None:
    """How the instruction differs from its twin, or None if it does not. A success is remembered on disk."""
    driver = f"{device.platform.version} {device.name} {device.driver_version}"
    key = f"trial {instruction.name} {driver} {compiler_fingerprint()}"
    if read_entry(key) is not None:
        return None
    source, items = trial_source(instruction), _WAVES * instruction.lanes
    random = np.random.default_rng(0)
    registers = [_random_registers(getattr(instruction, role), items, random) for role in "abc"]
    try:
        own, twins = (_run(context, device, source, flags, registers) for flags in ("", TWINS_ONLY))
    except (BuildFailure, cl.Error) as error:
        first_line = str(error).partition("\n")[0]
        return f"it cannot be built and run ({first_line})"
    if wrong := np.count_nonzero(own != twins):
        return f"{wrong} of {own.size} sums differ from those of its portable twin"
    write_entry(key, b"")
    return None


def trial_source(instruction: Instruction) -> str:
    """A kernel that runs the instruction once, through the helper that every other kernel calls."""
    # The package of the code generator loads xDSL, which a process with cached kernels does without.
    from miopen_ir.codegen.matrix_instructions import OPENCL_WAVES, define_helper, register_type
    from miopen_ir.codegen.text import Helpers

    helpers = Helpers("static inline")
    helper = define_helper(instruction, OPENCL_WAVES, helpers)
    parameters = [
        f"global {register_type(getattr(instruction, role), OPENCL_WAVES)} *{role}" for role in "abc"
    ]
    items = _WAVES * instruction.lanes
    kernel = f"""
kernel __attribute__((reqd_work_group_size({items}, 1, 1))) void trial({", ".join(parameters)}) {{
  local int exchange[{items * instruction.exchanged_words}];
  const int item = get_local_id(0);
  c[item] = {helper}(a[item], b[item], c[item], exchange, item);
}}
"""
    return "\n".join([*helpers.definitions.values(), kernel])


def _random_registers(fragment: Fragment, items: int, random: np.random.Generator) -> NDArray[np.generic]:
    """Each item's fragment of a random matrix. Lanes that hold the same element get the same value."""
    lanes, elements = fragment.view.shape
    rows, columns = fragment.matrix_shape
    shape = (items // lanes, rows * columns // elements, elements)
    values = random.integers(-_LARGEST_VALUE, _LARGEST_VALUE, shape, endpoint=True)
    values = np.tile(values, (1, lanes // shape[1], 1)).reshape(items, elements)
    if fragment.dtype is DType.BF16:
        return (values.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)
    return values.astype(fragment.dtype.numpy_name)


def _run(
    context: cl.Context, device: cl.Device, source: str, flags: str, registers: list[NDArray[np.generic]]
) -> NDArray[np.generic]:
    kernel = cl.Kernel(build_program(context, device, source, flags), "trial")
    memory = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
    buffers = [cl.Buffer(context, memory, 0, array) for array in registers]
    queue, sums = cl.CommandQueue(context, device), np.empty_like(registers[-1])
    for position, buffer in enumerate(buffers):
        kernel.set_arg(position, buffer)
    cl.enqueue_nd_range_kernel(queue, kernel, (len(sums),), (len(sums),))
    cl.enqueue_copy(queue, sums, buffers[-1])
    return sums
