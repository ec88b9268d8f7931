"""The device's multiply-add peak: a loop of independent vector sums, with no memory traffic."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from miopen_ir.model.dtypes import DType
from miopen_ir.model.plan import Buffer, Function, Launch, Plan, Program
from miopen_ir.runtime import open_device

_SUMS, _STEPS = 12, 400_000


def peak_call() -> tuple[Callable[[], object], int]:
    """A call, and the floating-point operations that it does."""
    device = open_device()
    lanes, groups = device.target.lanes, device.target.compute_units
    sums = [f"s{index}" for index in range(_SUMS)]
    source = f"""__kernel void peak(__global float *out) {{
      const float{lanes} a = out[0], b = out[1];
      float{lanes} {", ".join(f"{name} = out[{index}]" for index, name in enumerate(sums))};
      for (int step = 0; step < {_STEPS}; step++) {{
        {" ".join(f"{name} = {name} * a + b;" for name in sums)}
      }}
      vstore{lanes}({" + ".join(sums)}, {_SUMS} + get_group_id(0), out);
    }}"""
    out = np.zeros((_SUMS + groups) * lanes, np.float32)
    buffer, launch = Buffer("out", "inout", DType.F32, out.shape), Launch("peak", ("out",), (groups,), (1,))
    executable = device.load(Program(source, Plan((Function("peak", (buffer,), (launch,)),))))
    return lambda: executable.run({"out": out}), 2 * _SUMS * _STEPS * lanes * groups
