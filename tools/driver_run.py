"""Runs one of the driver's problems: compile, fill the buffers, run, time, verify."""

from __future__ import annotations

import time
from dataclasses import dataclass
from typing import TYPE_CHECKING

from miopen_ir.errors import ArgumentError
from miopen_ir.model.layout import Tensor
from miopen_ir.model.plan import Function
from miopen_ir.support.files import display_name, read_bytes, write_whole
from miopen_ir.workloads import Entry, RunFlags
from miopen_ir.workloads.command import tensors_read

if TYPE_CHECKING:
    from miopen_ir.runtime import Device
    from miopen_ir.verification import Verdict
    from miopen_ir.verification.reference import Array

DUMP_FILES = {
    "output": "dump_fwd_out_gpu.bin",
    "input": "dump_bwd_din_gpu.bin",
    "filter": "dump_bwd_dwei_gpu.bin",
    "bias": "dump_bwd_db_gpu.bin",
    "c": "dump_fwd_out_gpu.bin",
}


@dataclass(frozen=True)
class Result:
    """What became of one problem. If it could not run, `function` is None and `refusal` says why.

    Times are in seconds. The kernel and wall-clock times are means over the timed runs.
    """

    entry: Entry
    function: Function | None = None
    kernel_time: float | None = None
    wall_time: float | None = None
    load_time: float = 0.0
    verdict: Verdict | None = None
    refusal: str = ""

    @property
    def status(self) -> str:
        if self.function is None:
            return "NOT RUN"
        if self.verdict is None:
            return "unverified"
        return "OK" if self.verdict.ok else "FAILED"

    @property
    def failed(self) -> bool:
        return self.status not in ("OK", "unverified")

    @property
    def gflops(self) -> float | None:
        return self.entry.problem.flops / self.kernel_time / 1e9 if self.kernel_time else None

    @property
    def algorithm(self) -> str:
        config = (self.function.perf_config or "") if self.function else ""
        return next((name for name in ("winograd", "direct") if config.startswith(name)), "implicit_gemm")

    @property
    def parameters(self) -> str:
        """Where the tile parameters came from."""
        if self.entry.command.options.perf_config:
            return "given"
        return "tuned" if self.function and self.function.tuned else "default"


def run_entry(entry: Entry, flags: RunFlags, device: Device) -> Result:
    from miopen_ir.loader import load_problem
    from miopen_ir.verification import verify

    problem, command = entry.problem, entry.command
    start = time.perf_counter()
    # This refuses a problem that is too large for the device, so it comes before any array is made.
    executable = load_problem(problem, command.options, device)
    load_time = time.perf_counter() - start

    before = _make_inputs(entry)
    name = problem.result.name
    after = before[name].copy()
    executable.run(before | {name: after}, command.scalars)

    kernel_time = wall_time = None
    if flags.time or flags.wall:
        # The first run has warmed the device up. The timed runs get a result array of their own, because
        # with a beta each of them would change the result that is to be verified.
        arrays = before | {name: before[name].copy()}
        start = time.perf_counter()
        kernel_time = sum(executable.run(arrays, command.scalars) for _ in range(flags.iter)) / flags.iter
        wall_time = (time.perf_counter() - start) / flags.iter
        del arrays

    if flags.dump_output:
        write_whole(DUMP_FILES[name], after.tobytes())
    function = executable.function
    verdict = verify(problem, before, after, command.scalars, function.perf_config) if flags.verify else None
    return Result(entry, function, kernel_time, wall_time, load_time, verdict)


def _make_inputs(entry: Entry) -> dict[str, Array]:
    """An array for each tensor: random, or read from the raw file that the command names."""
    import numpy as np

    from miopen_ir.verification import make_arrays

    problem, command = entry.problem, entry.command
    arrays = make_arrays(problem)
    if command.unit_filter:
        arrays["filter"][...] = 1
    for name in tensors_read(problem):
        if name in command.data_files:
            data = _read_raw(command.data_files[name], problem.tensors[name])
            arrays[name][...] = np.frombuffer(data, arrays[name].dtype)
    return arrays


def _read_raw(path: str, tensor: Tensor) -> bytes:
    size = tensor.span * tensor.dtype.itemsize
    needs = f"the {tensor.name} is {tensor.span} elements of {tensor.dtype}, {size} bytes"
    try:
        data = read_bytes(path, size)
    except ArgumentError as error:
        raise ArgumentError(f"{error} ({needs})") from None
    if len(data) != size:
        raise ArgumentError(f"{display_name(path)} has {len(data)} bytes, but {needs}")
    return data
