"""Fused epilogues and fill values, on every schedule, against NumPy."""

from dataclasses import replace

import numpy as np
import pytest
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp

from miopen_ir.algebra import View
from miopen_ir.compiler import compile_module
from miopen_ir.dialect.build import add_view, convolution_op
from miopen_ir.dialect.fused import FillValueOp, FusedEpilogueOp
from miopen_ir.dialect.gemm import GemmOp
from miopen_ir.dialect.types import ELEMENT_TYPES, memref
from miopen_ir.errors import IRError
from miopen_ir.model import activations, scalar
from miopen_ir.model.dtypes import DType, numpy_type
from miopen_ir.model.options import Options
from miopen_ir.model.problem import ConvProblem, Direction
from miopen_ir.syntax import parse_module, print_module
from miopen_ir.verification import reference

F32, F16, I8, I32 = DType.F32, DType.F16, DType.I8, DType.I32
CPU = "cpu:lanes=8,rows=3,vectors=1,m_per_block=6,n_per_block=16,k_per_block=4"
SCHEDULES = [
    CPU,
    "cpu:lanes=8,vector=m,rows=3,vectors=1,m_per_block=8,n_per_block=6,k_per_block=4,split_k=2",
    "direct:lanes=4,vector=k,m=2",
    "16,16,16,4,4,4",
]


class Program:
    """Builds one function, whose arguments come with their data."""

    def __init__(self):
        self.function = FuncOp("fused", ([], []))
        self.block = self.function.body.block
        self.data = []
        self.random = np.random.default_rng(0)

    def argument(self, shape, dtype):
        """Holds small whole numbers, so that sums of products are exact."""
        self.data.append(self.random.integers(-4, 5, shape).astype(numpy_type(dtype)))
        return self.block.insert_arg(memref(shape, dtype), len(self.block.args)), self.data[-1]

    def number(self, value, dtype):
        self.data.append(value)
        return self.block.insert_arg(ELEMENT_TYPES[dtype], len(self.block.args))

    def add(self, op):
        self.block.add_op(op)
        return op.results[0] if op.results else None

    def view(self, source, view):
        return add_view(self.block, source, view)

    def compile(self, options):
        self.add(ReturnOp())
        self.function.update_function_type()
        return compile_module(parse_module(print_module(ModuleOp([self.function]))), options)

    def run(self, device, options):
        executable = device.load(self.compile(replace(options, device=device.target)))
        plan = executable.function
        arrays = [value for value in self.data if isinstance(value, np.ndarray)]
        numbers = [value for value in self.data if not isinstance(value, np.ndarray)]
        executable.run(
            {buffer.name: array for buffer, array in zip(plan.buffers, arrays)},
            {number.name: value for number, value in zip(plan.scalars, numbers)},
        )
        return plan


def pinned(perf_config):
    return Options(arch="cpu" if ":" in perf_config else "gfx908", perf_config=perf_config)


@pytest.mark.parametrize("perf_config", SCHEDULES)
def test_an_epilogue_between_views_with_another_result_type(device, perf_config):
    """C is transposed below the epilogue and padded above it, and one input has padding of its own."""
    p = Program()
    (a, a_data), (b, b_data) = p.argument((1, 9, 8), I8), p.argument((1, 9, 21), I8)
    stored, result = p.argument((21, 7), F16)
    bias, bias_data = p.argument((7,), I32)
    short, short_data = p.argument((7, 18), I8)
    scale, shift = p.number(0.25, F32), p.number(3, I32)

    target = p.view(stored, View.of(n=21, m=7).merge(m=["m"], n=["n"]))
    inputs = [
        p.view(bias, View.of(m=7).add_dim(n=21).merge(m=["m"], n=["n"])),
        p.add(FillValueOp(p.view(short, View.of(m=7, n=18).pad(n=(1, 2))), 100)),
        scale,
        shift,
        target,
    ]
    x, by_row, padded, factor, addend, old = scalar.arguments([I32, I32, I8, F32, I32, F16])
    whole = x + by_row + scalar.convert(padded, I32) + addend
    formula = scalar.convert(activations.relu(scalar.convert(whole, F32) * factor), F16) + old
    c = p.add(FusedEpilogueOp(target, I32, inputs, formula))
    c = p.view(c, View.of(m=7, n=21).pad(m=(1, 0)).merge(g=[], m=["mpad"], n=["n"]))
    p.add(GemmOp(a, b, c, {}))

    sums = (a_data[0].T.astype(int) @ b_data[0])[1:]
    total = sums + bias_data[:, None] + np.pad(short_data, [(0, 0), (1, 2)], constant_values=100) + 3
    wanted = np.maximum(total * 0.25, 0).T + result
    p.run(device, pinned(perf_config))
    np.testing.assert_array_equal(result, wanted)


@pytest.mark.parametrize("perf_config", SCHEDULES)
def test_fill_values_on_both_operands_do_not_reach_the_padding_of_tiles(device, perf_config):
    p = Program()
    (a, a_data), (b, b_data) = p.argument((1, 7, 5), F32), p.argument((1, 8, 11), F32)
    c, result = p.argument((1, 5, 13), F32)
    a = p.view(p.add(FillValueOp(a, 2)), View.of(g=1, k=7, m=5).pad(k=(2, 0)))
    b = p.add(FillValueOp(p.view(b, View.of(g=1, k=8, n=11).pad(k=(0, 1), n=(1, 1))), -3))
    p.add(GemmOp(a, b, c, {}))
    p.run(device, pinned(perf_config))
    left = np.pad(a_data[0], [(2, 0), (0, 0)], constant_values=2)
    np.testing.assert_array_equal(result[0], left.T @ np.pad(b_data[0], [(0, 1), (1, 1)], constant_values=-3))


SIZES = {"batch": 2, "in_channels": 3, "out_channels": 5, "input_size": (7, 9)}
CONVOLUTIONS = {
    "winograd": (
        ConvProblem(**SIZES, filter_size=(3, 3), padding=((1, 1), (1, 1))),
        pinned("winograd:tile=2,lanes=8,rows=3,vectors=1,m_per_block=6,n_per_block=16,k_per_block=4"),
    ),
    "unreached pixels": (
        ConvProblem(**SIZES, filter_size=(1, 2), stride=(2, 2), direction=Direction.BACKWARD_DATA),
        Options(arch="cpu"),
    ),
}


@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_a_convolution_that_stores_bytes(device, name):
    problem, options = CONVOLUTIONS[name]
    p, written = Program(), problem.result
    views, data = {}, {}
    for tensor in problem.tensors.values():
        views[tensor.name], data[tensor.name] = p.argument(tensor.memory_shape, I8 if tensor.written else F32)
    residual, residual_data = p.argument(written.memory_shape, F32)
    x, skip = scalar.arguments([F32, F32])
    formula = scalar.convert(scalar.apply("math.roundeven", (x + skip) * 3), I8)
    views[written.name] = p.add(FusedEpilogueOp(views[written.name], F32, [residual], formula))
    p.add(convolution_op(problem, views))
    sums = reference.compute(problem, data | {written.name: residual_data * 0})
    plan = p.run(device, options)
    assert plan.perf_config.startswith("winograd") == (name == "winograd")
    wanted = np.clip((sums.reshape(residual_data.shape) + residual_data) * 3, -128, 127)
    np.testing.assert_array_equal(data[written.name], wanted)


def test_an_input_that_shows_other_elements_of_the_result_is_refused():
    p = Program()
    (a, _), (c, _) = p.argument((1, 8, 8), F32), p.argument((1, 8, 8), F32)
    transposed = p.view(c, View.of(g=1, m=8, n=8).merge(g=["g"], n=["n"], m=["m"]))
    x, other = scalar.arguments([F32, F32])
    p.add(GemmOp(a, a, p.add(FusedEpilogueOp(c, F32, [transposed], x + other)), {}))
    with pytest.raises(IRError, match="in parts that may overlap"):
        p.compile(Options(arch="cpu"))
