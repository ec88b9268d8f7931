"""Stands in for the few calls of CuPy that launch a kernel. It builds with g++, and runs on the CPU.

This shows that the source and its launches compute the right values. It shows nothing about a GPU: there are
no warps, and inline PTX gives way to its portable form. A misaligned vector stops the process.
"""

import ctypes
import re
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np

__version__ = "(a stand-in on the CPU)"

_ALIGNMENT = 256  # bytes, as cudaMalloc gives
_FAULTS = {1: "the arguments do not fit the kernel", 2: "the threads of a block wait at different barriers"}
_FLAGS = ["-std=c++17", "-Og", "-shared", "-fPIC", "-U_FORTIFY_SOURCE", "-fcf-protection=none"]
_CHECKS = ["-fsanitize=alignment", "-fsanitize-undefined-trap-on-error"]
_PROPERTIES = {"name": b"No GPU", "major": 8, "minor": 0, "multiProcessorCount": 4}

cuda = SimpleNamespace(
    runtime=SimpleNamespace(
        getDeviceProperties=lambda device: _PROPERTIES,
        driverGetVersion=lambda: 0,
        deviceSynchronize=lambda: None,
    )
)


class _DeviceArray:
    def __init__(self, array):
        roomy = np.empty(array.nbytes + _ALIGNMENT, np.uint8)
        self.memory = roomy[-roomy.ctypes.data % _ALIGNMENT :][: array.nbytes].view(array.dtype)
        self.memory[:] = array

    def get(self):
        return self.memory.copy()


asarray = _DeviceArray


class RawModule:
    def __init__(self, *, code, options=()):
        self._code = code

    def compile(self):
        bounds = re.findall(r"__launch_bounds__\((\d+)(?:, 1)?\)\nvoid (\w+)", self._code)
        self._most_threads = {name: int(threads) for threads, name in bounds}
        source = self._code + "".join(f"LAUNCHER({name})\n" for name in self._most_threads)
        with tempfile.TemporaryDirectory() as folder:
            library, header = Path(folder) / "kernels.so", Path(__file__).with_name("threads.h")
            command = ["g++", *_FLAGS, *_CHECKS, "-include", header, "-x", "c++", "-", "-o", library]
            done = subprocess.run(command, input=source, capture_output=True, text=True)
            if done.returncode:
                raise RuntimeError(done.stderr)
            self._library = ctypes.CDLL(str(library))

    def get_function(self, name):
        def launch(grid, block, arguments):
            (blocks,), (threads,) = grid, block
            if not (blocks >= 1 and 1 <= threads <= self._most_threads[name]):
                raise RuntimeError(f"{name} cannot run as {blocks} blocks of {threads}")
            values = [
                np.array(x.memory.ctypes.data, np.uintp) if isinstance(x, _DeviceArray) else np.array(x)
                for x in arguments
            ]
            pointers = np.array([value.ctypes.data for value in values], np.uintp)
            sizes = np.array([*(value.nbytes for value in values), 0], np.uintp)
            if fault := self._library[f"Launch_{name}"](blocks, threads, pointers.ctypes, sizes.ctypes):
                raise RuntimeError(_FAULTS[fault])

        return launch
