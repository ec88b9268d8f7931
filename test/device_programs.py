"""Compiles modules as `load` does, and runs them on a device."""

from miopen_ir.api.model import Model
from miopen_ir.model.options import Options
from miopen_ir.network.mlir_program import MlirProgram
from miopen_ir.syntax import Source, print_module


def run_on_device(module, arguments, device, arch):
    """The outputs of the module's function. It goes through text, so it must also print and parse."""
    program = MlirProgram(Source(print_module(module)), None)
    return Model(program, Options(arch=arch), device).run(arguments)
