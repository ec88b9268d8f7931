"""Checks emitted CUDA with no GPU: NVRTC compiles it, and a stand-in for CuPy runs it on the CPU."""

import json
import sys
from dataclasses import replace
from functools import cache
from importlib.util import find_spec
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import pytest
from cuda_on_cpu import cupy
from gpu_runner.hosts import BoundFunction, CudaHost
from tensor_programs import buffers_for

from miopen_ir.compiler import compile_module
from miopen_ir.model.options import Options
from miopen_ir.model.target import CHIPS, SourceLanguage
from miopen_ir.verification.arrays import poisoned

needs_nvrtc = pytest.mark.skipif(
    not (find_spec("cuda") and find_spec("cuda.bindings")), reason="NVRTC is not installed"
)


def in_cuda(options, chip="sm_90"):
    """The same options, for a device that takes CUDA."""
    return replace(options, device=replace(CHIPS[chip], language=SourceLanguage.CUDA))


class Compiled(NamedTuple):
    ptx: str
    log: str


def compile_with_nvrtc(source, chip="sm_90", *flags):
    """Compiles down to machine code. With `--ptxas-options=-v`, the log has each kernel's registers."""
    from cuda.bindings import nvrtc

    options = [flag.encode() for flag in (f"--gpu-architecture={chip}", *flags)]
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernels.cu", 0, [], [])

    def text(get_size, get_text):
        buffer = bytearray(get_size(program)[1])
        get_text(program, buffer)
        return buffer.decode().rstrip("\0")

    (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
    log = text(nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog)
    assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS, log
    ptx = text(nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX)
    nvrtc.nvrtcDestroyProgram(program)
    return Compiled(ptx, log)


@cache
def _built(source):
    with patch.dict(sys.modules, cupy=cupy):
        host = CudaHost()
    return host, host.build(source, "")


class CudaOnCpu:
    """Stands in for an `Executable`. It launches through the host that the GPU check uses."""

    def __init__(self, program):
        self._program = program
        (self.function,) = program.plan.functions
        self.general = self.function

    def at(self, sizes):
        return CudaOnCpu(self._program.at(sizes))

    def run(self, arrays, scalars):
        (function,) = json.loads(self._program.plan.to_json())["functions"]
        given = {name: array.reshape(-1).view(np.uint8) for name, array in arrays.items()}
        poison = {buffer.name: np.full(buffer.nbytes, 0xFF, np.uint8) for buffer in self.function.buffers}
        bound = BoundFunction(*_built(self._program.source), function, poison | given, scalars)
        bound.start()
        for name, memory in given.items():
            memory[:] = bound.read(name)
        return 1.0


def run_module(module, arguments, chip="sm_90"):
    """Compiles a function on tensors as CUDA, and returns its results and its source."""
    program = compile_module(module, in_cuda(Options(), chip))
    arrays, results = buffers_for(module, arguments)
    for buffer in program.plan.functions[0].buffers:
        if buffer.name in results:
            arrays[buffer.name] = poisoned(buffer.dtype, buffer.elements).reshape(buffer.shape)
    CudaOnCpu(program).run(arrays, {})
    return [arrays[name] for name in results], program.source
