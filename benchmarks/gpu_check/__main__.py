"""Checks our kernels on a GPU, races them against cuDNN or MIOpen through PyTorch, and writes a report.

With --pack it needs no GPU. It then writes one file that does the same on a machine without this project.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[2] / "test"))  # for the generators of random problems

from gpu_cases import checks, races
from gpu_packing import pack
from gpu_runner.hosts import CudaHost, Host
from gpu_runner.main import ROUTES, CannotRun, add_run_flags, find_host, positive, run_bundle

from miopen_ir import __version__
from miopen_ir.errors import ArgumentError, DeviceError
from miopen_ir.model.target import CHIPS, MachineKind, Target, choose_target, known_chip
from miopen_ir.runtime import open_device
from miopen_ir.support.fingerprint import compiler_fingerprint
from miopen_ir.tools.cli import FAILURE, ArgumentParser, run_tool

EXAMPLE = """
    python benchmarks/gpu_check
    python benchmarks/gpu_check --pack h100.pyz --arch sm_90    # and at the GPU: python h100.pyz
"""


def how_many(text: str) -> int:
    if int(text) < 0:
        raise ValueError(text)
    return int(text)


def read_arguments() -> argparse.Namespace:
    parser = ArgumentParser("gpu_check", __doc__, EXAMPLE)
    add = parser.add_argument_group("compiling").add_argument
    add("--pack", type=Path, metavar="FILE", help="only compile, into a file that Python can run")
    add("--arch", help="the chip to pack for, such as sm_90 or gfx942")
    add("--num_cu", type=positive(int), metavar="N", help="its compute units, if not those of our table")
    add("--checks", type=how_many, default=300, metavar="N", help="default: 300")
    add("--races", type=how_many, default=136, metavar="N", help="default: all 136")
    add("--batch", type=positive(int), default=64, help="of the races (default: 64)")
    add_run_flags(parser)
    arguments = parser.parse_args()
    if bool(arguments.pack) != bool(arguments.arch) or (arguments.num_cu and not arguments.pack):
        parser.error("--pack needs --arch, and without it the GPU itself says what chip and units it has")
    return arguments


def chip_target(arch: str, units: int | None) -> Target:
    """The chip as its driver would describe it. An NVIDIA chip newer than our table passes for sm_80."""
    number = arch.removeprefix("sm_")
    is_newer = known_chip(arch) is None and number.isdecimal() and int(number) > 80
    target = choose_target("sm_80" if is_newer else arch, units, None)
    if target.kind is not MachineKind.GPU:
        raise ArgumentError(f"the arch must be a GPU, such as sm_90 or gfx942, not {arch}")
    return replace(target, upstream_tiles=False)


def host_target(host: Host) -> Target:
    """Opening an OpenCL device runs the trials of its matrix instructions. A CPU can stand in for a GPU."""
    if isinstance(host, CudaHost):
        return chip_target(host.chip, host.units)
    target = open_device(host.device).target
    return target if target.kind is MachineKind.GPU else CHIPS["gpu"]


def pack_for(
    path: Path, name: str, target: Target, languages: list[str], arguments: argparse.Namespace
) -> int:
    """Returns how many cases did not compile."""
    facts = {
        "Compiled for": f"{name}, {target.compute_units} compute units",
        "Compiler": f"miopen-ir {__version__}, fingerprint {compiler_fingerprint()[:12]}",
        "Batch of the races": str(arguments.batch),
    }
    if target.failed_instructions:
        facts["Matrix instructions that FAILED their trial"] = ", ".join(target.failed_instructions)
    recipes = checks(arguments.checks, target) + races(arguments.races, arguments.batch)
    print(f"compiling {len(recipes)} cases for {name}", file=sys.stderr)
    cases = pack(path, recipes, target, languages, facts, arguments.jobs)
    failures = [f"case {index}: {case['failure']}" for index, case in enumerate(cases) if "failure" in case]
    sys.stderr.writelines(f"{failure}\n" for failure in failures)
    return len(failures)


def main() -> int:
    started, arguments = time.monotonic(), read_arguments()
    routes = [arguments.route] if arguments.route else list(ROUTES)
    if arguments.pack:
        target = chip_target(arguments.arch, arguments.num_cu)
        languages = [route for route in routes if route != "cuda" or arguments.arch.startswith("sm_")]
        if not languages:
            raise ArgumentError(f"CUDA needs an NVIDIA chip, such as sm_90, not {arguments.arch}")
        failures = pack_for(arguments.pack, arguments.arch, target, languages, arguments)
        print(f"On the machine with the GPU, run: python {arguments.pack.name}")
        return FAILURE if failures else 0
    try:
        host = find_host(routes)
    except CannotRun as error:
        raise DeviceError(f"{error}. With no GPU here, --pack compiles for one elsewhere") from None
    arguments.report.touch()  # A path that cannot be written should fail before the long wait.
    arguments.route, target = host.language, host_target(host)
    with tempfile.TemporaryDirectory() as folder:
        bundle = Path(folder) / "bundle.pyz"
        pack_for(bundle, host.name, target, [host.language], arguments)
        status = run_bundle(bundle, arguments, started)
    return FAILURE if target.failed_instructions else status


if __name__ == "__main__":
    sys.exit(run_tool(main))
