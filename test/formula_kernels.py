"""Runs scalar formulas on the device, through a kernel that only loads, computes and stores."""

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp

from miopen_ir.compiler import compile_module
from miopen_ir.dialect.types import memref
from miopen_ir.model.dtypes import DType, numpy_type
from miopen_ir.model.options import Options
from miopen_ir.passes.analysis.resolver import Resolver
from miopen_ir.passes.builders.formulas import build_formula
from miopen_ir.passes.builders.launcher import Launcher
from miopen_ir.passes.schedules.direct.schedule import DirectSchedule
from miopen_ir.syntax import parse_module, print_module


def formula_kernel(device, formulas, argument_types, size, lanes):
    """A function from one array of `size` elements for each argument, to one array for each formula."""
    types = [*argument_types, *(formula.type for formula in formulas)]
    function = FuncOp("formulas", ([memref([size], dtype) for dtype in types], []))
    block = function.body.block
    sources, targets = block.args[: len(argument_types)], block.args[len(argument_types) :]
    params = DirectSchedule(lanes=lanes, vector="n", n=lanes)
    b, _, _ = Launcher(block, "formulas", params, Resolver()).launch(1, group=1)
    with b.loop("vector", size // lanes) as vector:
        values = [b.load(source, [vector * lanes], lanes) for source in sources]
        for formula, target in zip(formulas, targets):
            b.store(build_formula(b, formula, values, lanes), target, [vector * lanes])
    block.add_op(ReturnOp())
    # Going through text also checks that the new ops print, parse and verify.
    module = parse_module(print_module(ModuleOp([function])))
    executable = device.load(compile_module(module, Options(arch="cpu", device=device.target)))

    def run(*arguments):
        results = [np.empty(size, numpy_type(DType(formula.type))) for formula in formulas]
        names = [buffer.name for buffer in executable.function.buffers]
        executable.run(dict(zip(names, [*arguments, *results])), {})
        return results

    return run
