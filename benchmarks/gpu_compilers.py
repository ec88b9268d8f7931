"""Compiles kernels for a GPU that is not there, and reads from the compiler's output what each one uses."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from miopen_ir.errors import Error
from miopen_ir.model.target import CHIPS, KIB

Kernels = Mapping[str, int]
"""The items in a work-group of each kernel."""

# The most waves on one SIMD, and the local memory that four SIMDs share.
AMD_UNITS = {
    "gfx908": (10, 64 * KIB),
    "gfx90a": (8, 64 * KIB),
    "gfx942": (8, 64 * KIB),
    "gfx1100": (16, 128 * KIB),
}
NVIDIA_SHARED_MEMORY = {"sm_80": 164 * KIB, "sm_90": 228 * KIB}  # of one multiprocessor

# These patterns match the names of instructions, on AMD's chips and in PTX.
MULTIPLY_ADD = r"v_(dual_)?(fmac?|mac|mad)_f32|v_(fma|mad)_mix_f32|v_mad_i32_i24|fma\.rn\.f32"
MATRIX_INSTRUCTION = r"v_mfma|v_wmma|mma\.sync"
LOCAL_LOAD = r"ds_read|ds_load|ld\.shared"


@dataclass(frozen=True)
class Usage:
    """Of one kernel. `spills` counts the bytes of each item's data that did not fit where they belong."""

    registers: int
    spills: int
    local_memory: int
    occupancy: float  # of the waves that a compute unit can hold
    main_loop: list[str]  # the names of its instructions; empty if no loop multiplies
    whole: list[str]  # the same for the whole kernel


def count(pattern: str, instructions: list[str]) -> int:
    return sum(bool(re.match(pattern, name)) for name in instructions)


def find(what: str, package: str, *patterns: str) -> str:
    for pattern in filter(None, patterns):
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
    compiler = find("clang", "clang, or name one in CLANG", os.environ.get("CLANG", ""), "clang-15", "clang")
    return run(
        compiler, "-x", "cl", "-cl-std=CL1.2", "-O3", "-w", "-S", "-o", "-", *flags, "-", source=source
    )


def number(pattern: str, text: str) -> int:
    found = re.search(pattern, text)
    if not found:
        raise Error(f"the compiler's report has no '{pattern}'")
    return int(found[1])


def instructions_in(assembly: str) -> list[str]:
    return re.findall(r"^\t(?:@!?%p\d+ )?([a-z][\w.]+)", assembly, flags=re.MULTILINE)


def main_loop(assembly: str) -> list[str]:
    """The outermost loop with the most products. A loop runs from a label to the last jump back to it."""
    labels = {found[1]: found.start() for found in re.finditer(r"^(\S*BB\d+_\d+):", assembly, re.MULTILINE)}
    ends: dict[int, int] = defaultdict(int)
    for jump in re.finditer(r"(?:bra(?:\.uni)?|s_c?branch\w*)\s+([.$\w]*BB\d+_\d+)", assembly):
        if labels[jump[1]] < jump.start():
            ends[labels[jump[1]]] = jump.end()
    # A compiler may lay out one loop with several such jumps, whose stretches overlap.
    stretches: list[list[int]] = []
    for start, end in sorted(ends.items()):
        if stretches and start < stretches[-1][1]:
            stretches[-1][1] = max(stretches[-1][1], end)
        else:
            stretches.append([start, end])
    products = f"{MULTIPLY_ADD}|{MATRIX_INSTRUCTION}"
    loops = [instructions_in(assembly[start:end]) for start, end in stretches]
    return max(
        (loop for loop in loops if count(products, loop)), key=lambda loop: count(products, loop), default=[]
    )


def with_clang_for_amd(source: str, kernels: Kernels, chip: str) -> list[Usage]:
    libraries = find(
        "ROCm's device library",
        "rocm-device-libs, or name its folder in DEVICE_LIBS",
        os.environ.get("DEVICE_LIBS", ""),
        "/usr/lib/*/amdgcn/bitcode",
        "/opt/rocm/amdgcn/bitcode",
    )
    text = clang(
        source, "-target", "amdgcn-amd-amdhsa", f"-mcpu={chip}", f"--rocm-device-lib-path={libraries}"
    )
    most_waves, local_memory = AMD_UNITS[chip]
    usages = []
    for name, items in kernels.items():
        body = text[text.index(f"\n{name}:") :]
        code = body[: body.index(".Lfunc_end")]
        metadata = text[re.search(rf"\.name: +{name}\n +\.private_segment", text).start() :]  # type: ignore[union-attr]
        local = number(r"; LDSByteSize: (\d+)", body)
        waves_in_a_group = -(-items // CHIPS[chip].wave_size)
        waves = min(number(r"; Occupancy: (\d+)", body), local_memory // max(local, 1) * waves_in_a_group / 4)
        spills = max(
            number(r"; ScratchSize: (\d+)", body), 4 * number(r"\.vgpr_spill_count: +(\d+)", metadata)
        )
        # Without a matrix instruction, accumulation registers only take what the others have no room for.
        if "; NumAgprs:" in body and not count(MATRIX_INSTRUCTION, instructions_in(code)):
            spills = max(spills, 4 * number(r"; NumAgprs: (\d+)", body))
        registers = number(r"\.vgpr_count: +(\d+)", metadata)
        usages.append(
            Usage(registers, spills, local, waves / most_waves, main_loop(code), instructions_in(code))
        )
    return usages


def with_clang_for_nvidia(source: str, kernels: Kernels, chip: str) -> list[Usage]:
    library = find("libclc", "libclc-15", "/usr/lib/clc/nvptx64--nvidiacl.bc", "/usr/lib*/clc/nvptx64--*.bc")
    linked = ["-Xclang", "-mlink-builtin-bitcode", "-Xclang", library]
    ptx = clang(source, "-target", "nvptx64--nvidiacl", "-march=sm_80", *linked)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "kernels.ptx"
        path.write_text(ptx)
        assembler = find("ptxas", "the CUDA toolkit", "ptxas")
        report = run(assembler, "-v", f"-arch={chip}", "-o", str(path.with_suffix(".cubin")), str(path))
    return _nvidia_usages(ptx, report, kernels, chip)


def with_nvrtc(source: str, kernels: Kernels, chip: str) -> list[Usage]:
    if not (find_spec("cuda") and find_spec("cuda.bindings")):
        raise Error("NVRTC is missing; install cuda-bindings and nvidia-cuda-nvrtc")
    from cuda.bindings import nvrtc

    flags = [f"--gpu-architecture={chip}".encode(), b"--ptxas-options=-v"]
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernels.cu", 0, [], [])
    (status,) = nvrtc.nvrtcCompileProgram(program, len(flags), flags)
    log = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
    nvrtc.nvrtcGetProgramLog(program, log)
    if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
        raise Error(f"NVRTC failed:\n{log.decode()}")
    ptx = bytearray(nvrtc.nvrtcGetPTXSize(program)[1])
    nvrtc.nvrtcGetPTX(program, ptx)
    nvrtc.nvrtcDestroyProgram(program)
    return _nvidia_usages(ptx.decode(), log.decode(), kernels, chip)


def _nvidia_usages(ptx: str, report: str, kernels: Kernels, chip: str) -> list[Usage]:
    """Instructions are counted in PTX, because ptxas cannot print the machine code that it makes of it."""
    usages = []
    for name, items in kernels.items():
        own = report.split(f"Function properties for {name}\n")[1].split("Compiling entry")[0]
        code = ptx.split(f".entry {name}(")[1].split("\n}")[0]
        registers = number(r"Used (\d+) registers", own)
        local = number(r"(\d+) bytes smem", own) if "smem" in own else 0
        # A multiprocessor has 64 warps, 32 groups, and 4 x 16384 registers given out 256 at a time.
        warps = -(-items // 32)
        by_registers = 4 * (16384 // (-(-registers // 8) * 256)) // warps
        groups = min(32, 64 // warps, by_registers, NVIDIA_SHARED_MEMORY[chip] // (local + KIB))
        spills = number(r"(\d+) bytes stack frame", own)
        usages.append(
            Usage(registers, spills, local, groups * warps / 64, main_loop(code), instructions_in(code))
        )
    return usages
