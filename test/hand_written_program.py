"""A small program with no compiler behind it, for the tests of the runtime."""

import numpy as np

from miopen_ir.model.dtypes import DType
from miopen_ir.model.plan import Buffer, Function, Launch, Plan, Program, Scalar

SOURCE = """
kernel void twice(global const float *from, global float *to) {
  to[get_global_id(0)] = 2 * from[get_global_id(0)];
}
kernel void add(global const float *a, global const float *b, global float *to, float alpha) {
  to[get_global_id(0)] = alpha * (a[get_global_id(0)] + b[get_global_id(0)]);
}
"""
ONE = {"alpha": 1}


def program(size=8, source=SOURCE):
    """y = alpha * (2 * w + 2 * x), with both terms in scratch."""
    roles = {"w": "in", "x": "in", "y": "out", "packed": "scratch", "staged": "scratch"}
    buffers = tuple(Buffer(name, role, DType.F32, (size,)) for name, role in roles.items())
    launches = (
        Launch("twice", ("w", "packed"), (size,), (1,), prepare=True),
        Launch("twice", ("x", "staged"), (size,), (1,)),
        Launch("add", ("packed", "staged", "y", "alpha"), (size,), (1,)),
    )
    return Program(source, Plan((Function("f", buffers, launches, (Scalar("alpha", DType.F32),)),)))


def arrays(w, x, size=8):
    return {name: np.full(size, value, np.float32) for name, value in (("w", w), ("x", x), ("y", np.nan))}
