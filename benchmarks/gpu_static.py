"""Compiles a workload's kernels for AMD's and NVIDIA's chips, with no GPU, and prints what they use.

AMD's need clang and ROCm's device libraries, which CLANG and DEVICE_LIBS can name. NVIDIA's need clang,
libclc and ptxas. With --matrix-instructions they need a clang that knows gfx942, and NVRTC.
"""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median

import gpu_compilers
from gpu_compilers import LOCAL_LOAD, MATRIX_INSTRUCTION, MULTIPLY_ADD, Usage, count

from miopen_ir.compiler import compile_problem
from miopen_ir.errors import Error
from miopen_ir.model.options import Options
from miopen_ir.model.problem import ConvProblem, Problem
from miopen_ir.model.target import CHIPS, SourceLanguage
from miopen_ir.tools.cli import ArgumentParser, run_tool
from miopen_ir.workloads import read_workload

RESNET50 = Path(__file__).resolve().parents[2] / "shared" / "workloads" / "resnet50_v1.5.sh"
TARGET_SHARE = 0.65  # of multiply-adds, as the median over the forward layers on gfx908
GENERAL_CHIPS = ("gfx908", "sm_90")
MATRIX_CHIPS = ("gfx90a", "gfx942", "gfx1100", "sm_80", "sm_90")


def options_for(chip: str, matrix_instructions: bool) -> Options:
    """The tiles that the real chip would get."""
    device = replace(CHIPS[chip], upstream_tiles=False)
    if matrix_instructions and chip in gpu_compilers.NVIDIA_SHARED_MEMORY:
        device = replace(device, language=SourceLanguage.CUDA)
    return Options(device=device, matrix_instructions=matrix_instructions, readable=False)


def measure(problem: Problem, chip: str, options: Options) -> tuple[str, list[Usage]]:
    """The perf_config, and what each kernel uses."""
    program = compile_problem(problem, options)
    (function,) = program.plan.functions
    kernels = {launch.kernel: launch.local_size[0] for launch in function.launches}
    if chip in gpu_compilers.AMD_UNITS:
        compile_for = gpu_compilers.with_clang_for_amd
    elif options.language is SourceLanguage.CUDA:
        compile_for = gpu_compilers.with_nvrtc
    else:
        compile_for = gpu_compilers.with_clang_for_nvidia
    return function.perf_config or "", compile_for(program.source, kernels, chip)


def density(usage: Usage, matrix_instructions: bool) -> float:
    """Matrix instructions for each load from local memory, or else the share of multiply-adds.

    It is counted in the main loop. A compiler leaves no loop over a few slabs, and then the kernel stands in.
    """
    if matrix_instructions:
        code = usage.main_loop or usage.whole
        return count(MATRIX_INSTRUCTION, code) / max(count(LOCAL_LOAD, code), 1)
    return count(MULTIPLY_ADD, usage.main_loop) / max(len(usage.main_loop), 1)


def describe(problem: Problem) -> tuple[str, str]:
    if not isinstance(problem, ConvProblem):
        return "gemm", ""
    image, taps = ("x".join(map(str, sizes)) for sizes in (problem.input_size, problem.filter_size))
    channels = f"{problem.in_channels}>{problem.out_channels}"
    return problem.direction.name.lower(), f"{channels} {image} {taps}/{problem.stride[0]}"


def survey(problems: Sequence[Problem], chip: str, options: Options) -> bool:
    """Prints a row for each problem's main kernel, and a summary. Returns whether the targets are met."""
    matrix = bool(options.matrix_instructions)
    title, shown = ("per load", "{:.2f}".format) if matrix else ("FMA", "{:.0%}".format)
    row = "{:16} {:24} {:>9} {:>6} {:>6} {:>9} {:>8} {:>5}  {}"
    print(
        row.format(chip, "layer", "registers", "spills", "local", "occupancy", title, "loop", "perf_config")
    )
    mains: dict[str, list[Usage]] = defaultdict(list)
    kernels: list[Usage] = []
    for problem in problems:
        perf_config, usages = measure(problem, chip, options)
        kernels += usages
        main = max(usages, key=lambda usage: (usage.local_memory, len(usage.main_loop)))
        direction, layer = describe(problem)
        mains[direction].append(main)
        memory = main.registers, max(usage.spills for usage in usages), main.local_memory
        figures = f"{main.occupancy:.0%}", shown(density(main, matrix)), len(main.main_loop)
        print(row.format(direction, layer, *memory, *figures, perf_config), flush=True)
    spilling = sum(usage.spills > 0 for usage in kernels)
    met = not spilling
    for direction, found in mains.items():
        densities = [value for usage in found if (value := density(usage, matrix))] or [0]
        registers, local = max(u.registers for u in found), max(u.local_memory for u in found)
        print(
            f"{chip} {direction}: {len(found)} layers, {title} {shown(median(densities))} (median; "
            f"{shown(min(densities))} to {shown(max(densities))}), at most {registers} registers and "
            f"{local} local bytes, median occupancy {median(u.occupancy for u in found):.0%}"
        )
        met &= matrix or (chip, direction) != ("gfx908", "forward") or median(densities) >= TARGET_SHARE
    if matrix:
        staging = [usage for usage in kernels if usage.local_memory]
        lacking = sum(not density(usage, matrix) for usage in staging)
        looping = sum(bool(usage.main_loop) for usage in staging)
        print(f"{chip}: {len(staging)} GEMM kernels, {looping} with a loop, {lacking} lack the instruction")
        met &= not lacking and all(usage.local_memory for found in mains.values() for usage in found)
    print(f"{chip}: {spilling} of {len(kernels)} kernels spill; targets {'met' if met else 'MISSED'}\n")
    return met


def main() -> int:
    parser = ArgumentParser(
        "gpu_static.py", __doc__, "python benchmarks/gpu_static.py --chip gfx908 --forward"
    )
    parser.add_argument("--commands-file", default=RESNET50, help="a workload file (default: ResNet-50)")
    parser.add_argument("--batch", type=int, default=64, help="default: 64")
    chips = [*gpu_compilers.AMD_UNITS, *gpu_compilers.NVIDIA_SHARED_MEMORY]
    parser.add_argument("--chip", choices=chips, help="default: gfx908 and sm_90, or all that follow gfx908")
    parser.add_argument("--matrix-instructions", action="store_true", help="use them, on ResNet-50 in fp16")
    parser.add_argument("--forward", action="store_true", help="leave out the backward directions")
    parser.add_argument("--nhwc", action="store_true", help="channels last")
    parser.add_argument(
        "--upstream-tiles", action="store_true", help="the tiles of --arch gfx908 with no device"
    )
    arguments = parser.parse_args()
    matrix = arguments.matrix_instructions
    defines = {"cmd": "convfp16" if matrix else "conv", "bs": str(arguments.batch)}
    layouts = [word for name in ("in", "fil", "out") for word in (f"--{name}_layout", "NHWC")]
    workload = read_workload(
        arguments.commands_file,
        defines if arguments.commands_file == RESNET50 else {},
        ["-n", str(arguments.batch), *layouts * arguments.nhwc],
    )
    if workload.broken:
        raise Error(workload.broken[0])
    problems = sorted(workload.problems, key=describe)
    if arguments.forward:
        problems = [problem for problem in problems if describe(problem)[0] == "forward"]
    results = []
    for chip in [arguments.chip] if arguments.chip else MATRIX_CHIPS if matrix else GENERAL_CHIPS:
        options = Options(arch="gfx908") if arguments.upstream_tiles else options_for(chip, matrix)
        results.append(survey(problems, chip, options))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(run_tool(main))
