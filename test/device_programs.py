"""Compiles modules as `load` does, and runs them on a device."""

from miopen_ir.api.model import Model
from miopen_ir.model.options import Options
from miopen_ir.network.mlir_program import MlirProgram
from miopen_ir.syntax import Source, print_module


def model_of(module, device, arch):
    """The module goes through text, so it must also print and parse."""
    return Model(MlirProgram(Source(print_module(module)), None), Options(arch=arch), device)


def run_on_device(module, arguments, device, arch):
    return model_of(module, device, arch).run(arguments)
