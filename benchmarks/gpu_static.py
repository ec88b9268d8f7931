"""Compiles a workload's kernels for AMD gfx908 and NVIDIA sm_90, with no GPU, and prints what they use.

Needs clang (15 or later), with Debian's rocm-device-libs for gfx908, and libclc and ptxas for sm_90.
"""

from __future__ import annotations

import re
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from miopen_ir.compiler import compile_problem
from miopen_ir.errors import Error
from miopen_ir.model.options import Options
from miopen_ir.model.problem import ConvProblem, Problem
from miopen_ir.model.target import MachineKind, Target
from miopen_ir.tools.cli import ArgumentParser, run_tool
from miopen_ir.workloads import read_workload

RESNET50 = Path(__file__).resolve().parents[2] / "shared" / "workloads" / "resnet50_v1.5.sh"
TARGET_SHARE = 0.65  # the median over the forward layers on gfx908


@dataclass(frozen=True)
class Usage:
    """Of one kernel. `spills` counts the bytes of each item's private data that had to go to memory."""

    registers: int
    spills: int
    local_memory: int
    occupancy: float  # of the waves that a compute unit can hold
    share: float | None  # of multiply-adds among the main loop's instructions, if there is a loop


def find(what: str, package: str, *patterns: str) -> str:
    for pattern in patterns:
        found = sorted(Path("/").glob(pattern[1:])) if pattern.startswith("/") else [shutil.which(pattern)]
        if found and found[0]:
            return str(found[0])
    raise Error(f"{what} is missing; install {package}")


def run(*command: str, source: str = "") -> str:
    done = subprocess.run(command, input=source, capture_output=True, text=True, check=False)
    if done.returncode:
        raise Error(f"{command[0]} failed:\n{done.stderr}")
    return done.stdout + done.stderr


def clang(source: str, *flags: str) -> str:
    compiler = find("clang", "clang-15", "clang-15", "clang")
    return run(
        compiler, "-x", "cl", "-cl-std=CL1.2", "-O3", "-w", "-S", "-o", "-", *flags, "-", source=source
    )


def number(pattern: str, text: str) -> int:
    found = re.search(pattern, text)
    if not found:
        raise Error(f"the compiler's report has no '{pattern}'")
    return int(found[1])


def multiply_add_share(assembly: str, multiply_add: str) -> float | None:
    """In the outermost loop with the most multiply-adds. LLVM's comments name the loop of each block."""
    loops: dict[str, list[str]] = defaultdict(list)
    outermost: dict[str, str] = {}
    for block in re.split(r"^(?=(?:\.L|\$L__)BB\d+_\d+:|(?:;|//) %bb\.)", assembly, flags=re.MULTILINE):
        inside = re.search(r"(?:in Loop: Header=|Parent Loop )(BB\w+)", block)
        header = re.match(r"\S*?(BB\w+):", block) if "Loop Header" in block else None
        if header:
            outermost[header[1]] = inside[1] if inside else header[1]
        if member := header or inside:
            loops[member[1]] += re.findall(r"^\t(?:@!?%p\d+ )?([a-z][\w.]+)", block, flags=re.MULTILINE)
    nests: dict[str, list[str]] = defaultdict(list)
    for name, instructions in loops.items():
        nests[outermost.get(name, name)] += instructions
    counts = [
        (sum(bool(re.match(multiply_add, word)) for word in words), len(words)) for words in nests.values()
    ]
    products, total = max(counts, default=(0, 0))
    return products / total if products else None


def on_gfx908(source: str, kernels: dict[str, int]) -> list[Usage]:
    libraries = find(
        "ROCm's device library", "rocm-device-libs", "/usr/lib/*/amdgcn/bitcode", "/opt/rocm/amdgcn/bitcode"
    )
    text = clang(
        source, "-target", "amdgcn-amd-amdhsa", "-mcpu=gfx908", f"--rocm-device-lib-path={libraries}"
    )
    usages = []
    for name, items in kernels.items():
        body = text[text.index(f"\n{name}:") :]
        code = body[: body.index(".Lfunc_end")]
        local = number(r"; LDSByteSize: (\d+)", body)
        # A compute unit has 64 KiB and four SIMDs of ten waves. Accumulation registers here only take spills.
        groups = 65536 // local if local else 40
        waves = min(number(r"; Occupancy: (\d+)", body), groups * -(-items // 64) / 4)
        spills = number(r"; ScratchSize: (\d+)", body) + 4 * number(r"; NumAgprs: (\d+)", body)
        share = multiply_add_share(code, r"v_(fmac?|mac|mad)_f32|v_(fma|mad)_mix_f32|v_mad_i32_i24")
        usages.append(Usage(number(r"; NumVgprs: (\d+)", body), spills, local, waves / 10, share))
    return usages


def on_sm_90(source: str, kernels: dict[str, int]) -> list[Usage]:
    """The share is counted in PTX, because ptxas cannot print the machine code that it makes of it."""
    library = find("libclc", "libclc-15", "/usr/lib/clc/nvptx64--nvidiacl.bc", "/usr/lib*/clc/nvptx64--*.bc")
    linked = ["-Xclang", "-mlink-builtin-bitcode", "-Xclang", library]
    text = clang(source, "-target", "nvptx64--nvidiacl", "-march=sm_80", "-fverbose-asm", *linked)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "kernels.ptx"
        path.write_text(text)
        assembler = find("ptxas", "the CUDA toolkit", "ptxas")
        report = run(assembler, "-v", "-arch=sm_90", "-o", str(path.with_suffix(".cubin")), str(path))
    usages = []
    for name, items in kernels.items():
        own = report.split(f"Function properties for {name}\n")[1].split("Compiling entry")[0]
        code = text.split(f".entry {name}(")[1].split("\n}")[0]
        registers = number(r"Used (\d+) registers", own)
        local = number(r"(\d+) bytes smem", own) if "smem" in own else 0
        # A multiprocessor has 64 warps, 32 groups, 228 KiB, and 4 x 16384 registers given out 256 at a time.
        warps = -(-items // 32)
        by_registers = 4 * (16384 // (-(-registers // 8) * 256)) // warps
        groups = min(32, 64 // warps, by_registers, 228 * 1024 // (local + 1024))
        share = multiply_add_share(code, r"fma\.rn\.f32")
        usages.append(
            Usage(registers, number(r"(\d+) bytes stack frame", own), local, groups * warps / 64, share)
        )
    return usages


# Each with the limits that its driver reports: an MI100 and an H100 SXM.
CHIPS: dict[str, tuple[Callable[[str, dict[str, int]], list[Usage]], Target]] = {
    "gfx908": (on_gfx908, Target(MachineKind.GPU, 120, 64 * 1024, 256)),
    "sm_90": (on_sm_90, Target(MachineKind.GPU, 132, 48 * 1024, 1024, wave_size=32)),
}


def measure(problem: Problem, chip: str, options: Options) -> tuple[str, dict[str, Usage]]:
    """The perf_config, and what each kernel uses."""
    program = compile_problem(problem, options)
    (function,) = program.plan.functions
    kernels = {launch.kernel: launch.local_size[0] for launch in function.launches}
    return function.perf_config or "", dict(zip(kernels, CHIPS[chip][0](program.source, kernels)))


def describe(problem: Problem) -> tuple[str, str]:
    if not isinstance(problem, ConvProblem):
        return "gemm", ""
    image, taps = ("x".join(map(str, sizes)) for sizes in (problem.input_size, problem.filter_size))
    channels = f"{problem.in_channels}>{problem.out_channels}"
    return problem.direction.name.lower(), f"{channels} {image} {taps}/{problem.stride[0]}"


def survey(problems: Sequence[Problem], chip: str, options: Options) -> bool:
    """Prints a row for each problem's main kernel, and a summary. Returns whether the targets are met."""
    row = "{:16} {:24} {:26} {:>9} {:>6} {:>6} {:>9} {:>5}"
    print(row.format(chip, "layer", "perf_config", "registers", "spills", "local", "occupancy", "FMA"))
    mains: dict[str, list[Usage]] = defaultdict(list)
    spills = []
    for problem in problems:
        perf_config, usages = measure(problem, chip, options)
        spills += [usage.spills for usage in usages.values()]
        main = max(usages.values(), key=lambda usage: (usage.local_memory, usage.share or 0))
        direction, layer = describe(problem)
        mains[direction].append(main)
        spilled, share = max(u.spills for u in usages.values()), f"{main.share:.0%}" if main.share else "-"
        figures = main.registers, spilled, main.local_memory, f"{main.occupancy:.0%}", share
        print(row.format(direction, layer, perf_config, *figures), flush=True)
    met = not any(spills)
    for direction, found in mains.items():
        shares = [usage.share for usage in found if usage.share] or [0]
        registers, local = max(u.registers for u in found), max(u.local_memory for u in found)
        print(
            f"{chip} {direction}: {len(found)} layers, multiply-adds {median(shares):.1%} (median; "
            f"{min(shares):.0%} to {max(shares):.0%}), at most {registers} registers and "
            f"{local} local bytes, median occupancy {median(u.occupancy for u in found):.0%}"
        )
        met &= (chip, direction) != ("gfx908", "forward") or median(shares) >= TARGET_SHARE
    verdict = "met" if met else "MISSED"
    print(f"{chip}: {sum(map(bool, spills))} of {len(spills)} kernels spill; targets {verdict}\n")
    return met


def main() -> int:
    parser = ArgumentParser(
        "gpu_static.py", __doc__, "python benchmarks/gpu_static.py --chip gfx908 --forward"
    )
    parser.add_argument("--commands-file", default=RESNET50, help="a workload file (default: ResNet-50)")
    parser.add_argument("--batch", type=int, default=64, help="default: 64")
    parser.add_argument("--chip", choices=list(CHIPS), help="default: both")
    parser.add_argument("--forward", action="store_true", help="leave out the backward directions")
    parser.add_argument("--nhwc", action="store_true", help="channels last")
    parser.add_argument(
        "--upstream-tiles", action="store_true", help="the tiles of --arch gfx908 with no device"
    )
    arguments = parser.parse_args()
    defines = {"cmd": "conv", "bs": str(arguments.batch)} if arguments.commands_file == RESNET50 else {}
    layouts = [word for name in ("in", "fil", "out") for word in (f"--{name}_layout", "NHWC")]
    workload = read_workload(
        arguments.commands_file, defines, ["-n", str(arguments.batch), *layouts * arguments.nhwc]
    )
    if workload.broken:
        raise Error(workload.broken[0])
    problems = sorted(workload.problems, key=describe)
    if arguments.forward:
        problems = [problem for problem in problems if describe(problem)[0] == "forward"]
    results = []
    for chip in [arguments.chip] if arguments.chip else CHIPS:
        options = Options(arch="gfx908") if arguments.upstream_tiles else Options(device=CHIPS[chip][1])
        results.append(survey(problems, chip, options))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(run_tool(main))
