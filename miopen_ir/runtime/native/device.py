"""This machine's processor, reached through a C compiler."""

from __future__ import annotations

import ctypes
import os
import shlex
from functools import cache, cached_property

from miopen_ir.errors import DeviceError
from miopen_ir.model.network import Network
from miopen_ir.model.plan import Function, Program
from miopen_ir.runtime.device import NATIVE, Device
from miopen_ir.runtime.native import machine
from miopen_ir.runtime.native.compiler import FOR_THIS_PROCESSOR, OPTIMIZING, WITH_THREADS, Compiler
from miopen_ir.runtime.native.executable import NativeExecutable
from miopen_ir.runtime.native.launches import runner_source
from miopen_ir.runtime.native.libraries import load_library, start_build
from miopen_ir.runtime.native.network import NativeNetwork

# Kernels find the few functions of C's library that they call in the process, which saves time in the linker.
_KERNEL_FLAGS = (*OPTIMIZING, FOR_THIS_PROCESSOR, "-nostdlib")
_RUNNER_FLAGS = ("-O1", *WITH_THREADS)


class NativeDevice(Device):
    shares_host_memory = True
    writes_in_place = True

    def __init__(self, compiler: Compiler, threads: int) -> None:
        """`threads` only guides the choice of tiles. Each run asks anew how many there are."""
        self._compiler = compiler
        self.name = machine.processor_name()
        self.driver = f"{NATIVE} {os.path.basename(os.path.realpath(compiler.command[0]))}"
        self.target = machine.describe(threads)
        self.memory = self.largest_buffer = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")

    def check_usable(self) -> None:
        """It always is. After a fork it works with one thread."""

    def expect_build(self, purpose: str) -> None:
        if "runner" not in vars(self):
            start_build(self._compiler, runner_source(), _RUNNER_FLAGS)

    def start_build(self, program: Program) -> None:
        self.expect_build("")
        start_build(self._compiler, program.source, _flags_of(program))

    def address(self) -> str:
        return NATIVE

    @cached_property
    def runner(self) -> ctypes.CDLL:
        """Building it also proves the compiler. The device is never dropped, and so OpenMP stays loaded."""
        return load_library(self._compiler, runner_source(), _RUNNER_FLAGS)

    def _build(self, program: Program, function: Function) -> NativeExecutable:
        return NativeExecutable(self.runner, self._built(program), function)

    def _build_network(self, network: Network) -> NativeNetwork:
        for program in network.programs.values():
            self.start_build(program)
        return NativeNetwork(self.runner, network, self._built)

    def _built(self, program: Program) -> ctypes.CDLL:
        if program.source.startswith("// OpenCL"):
            raise DeviceError("the program is OpenCL C; compile it with Options(device=device.target)")
        return load_library(self._compiler, program.source, _flags_of(program))


def _flags_of(program: Program) -> tuple[str, ...]:
    return (*_KERNEL_FLAGS, *shlex.split(program.plan.build_options))


def open_native_device(prove: bool) -> NativeDevice:
    device = _device_for(Compiler.find(), machine.expected_threads())
    if prove:
        _ = device.runner
    return device


@cache
def _device_for(compiler: Compiler, threads: int) -> NativeDevice:
    return NativeDevice(compiler, threads)
