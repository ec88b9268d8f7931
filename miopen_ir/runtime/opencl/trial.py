"""The trial that a device must pass, so that a faulty driver gives an error and not wrong numbers."""

from __future__ import annotations

import re

import numpy as np

from miopen_ir.runtime.cache import read_entry, write_entry
from miopen_ir.runtime.opencl import cl
from miopen_ir.runtime.opencl.build import BuildFailure, build_program

OLDEST_VERSION = (1, 2)

# Mesa's llvmpipe leaves any loop after 65,535 steps, with no error. The trial's loop is longer than that.
# It ends on a value from memory, so that no compiler can unroll it or work out its result.
_STEPS = 70_000
_SOURCE = f"""
kernel void trial(global uint *number) {{
  uint steps = 0;
  for (uint power = 1; power != *number && steps <= {_STEPS}; power *= 3) steps++;
  *number = steps;
}}
"""


def trial_failure(context: cl.Context, device: cl.Device) -> str | None:
    """Why the device cannot be used, or None if it can. A success is remembered on disk."""
    version = re.match(r"OpenCL (\d+)\.(\d+)", device.version)
    if version and (int(version[1]), int(version[2])) < OLDEST_VERSION:
        return f"it has {version[0]}, and the kernels need {OLDEST_VERSION[0]}.{OLDEST_VERSION[1]}"
    key = f"trial {device.platform.version} {device.name} {device.driver_version} {_SOURCE}"
    if read_entry(key) is not None:
        return None
    try:
        steps = _count_steps(context, device)
    except (BuildFailure, cl.Error) as error:
        first_line = str(error).partition("\n")[0]
        return f"it cannot build and run a trial kernel: {first_line}"
    if steps != _STEPS:
        return f"its results would be wrong: it ended a loop of {_STEPS:,} steps after {steps:,}"
    write_entry(key, b"")
    return None


def _count_steps(context: cl.Context, device: cl.Device) -> int:
    kernel = cl.Kernel(build_program(context, device, _SOURCE, ""), "trial")
    number = np.array([pow(3, _STEPS, 2**32)], np.uint32)
    buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR, 0, number)
    queue = cl.CommandQueue(context, device)
    kernel.set_arg(0, buffer)
    cl.enqueue_nd_range_kernel(queue, kernel, (1,), (1,))
    cl.enqueue_copy(queue, number, buffer)
    return int(number[0])
