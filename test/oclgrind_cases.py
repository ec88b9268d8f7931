"""Runs small problems on the device, which test_oclgrind.py makes Oclgrind: `oclgrind_cases.py NAME...`.

Before each case, its name goes to stderr, so that Oclgrind's reports can be told apart.
"""

import re
import sys
from dataclasses import replace
from functools import partial

import map_cases
import numpy as np
from device_programs import run_on_device
from random_programs import random_program

from miopen_ir.compiler import compile_problem
from miopen_ir.model.open_problems import opened, problem_at
from miopen_ir.model.options import Options
from miopen_ir.model.problem_text import problem_from_text
from miopen_ir.runtime import open_device
from miopen_ir.runtime.opencl import cl
from miopen_ir.verification.running import run_and_verify

# No size is a whole number of tiles, and the images are padded, so every kind of check is there.
IMAGE = "conv batch=2 in_channels=3 out_channels=10 input_size=5,6 filter_size=3,3 padding=1,1,1,1"
TINY = "conv batch=1 in_channels=2 out_channels=3 input_size=7 filter_size=3 padding=1,1"
VECTORS = "conv batch=1 in_channels=12 out_channels=12 input_size=3,4 filter_size=1,1"
DEPTHWISE = (
    "conv batch=2 in_channels=3 out_channels=3 groups=3 input_size=5,9 filter_size=3,3 padding=1,1,1,1"
)
DIRECTIONS = {
    "forward": "",
    "data": " direction=backward_data stride=2,2",
    "weight": " direction=backward_weight",
}
TILES = {
    "gpu": (IMAGE, "gpu", "8,8,16,8,2,2"),
    "cpu": (IMAGE, "cpu", "cpu:lanes=4,rows=3,vectors=2,m_per_block=6,n_per_block=8,k_per_block=8"),
    "direct_gpu": (DEPTHWISE, "gpu", None),
    "direct_cpu": (DEPTHWISE, "cpu:8", None),
}
# A twin is slow under Oclgrind, so these have fewer pixels. Each block has two waves.
SMALL = "conv batch=1 in_channels=3 out_channels=5 input_size=3,6 filter_size=2,3 padding=0,1,1,1 dtype="
WAVES = "m_per_block=16,n_per_block=32,m_per_wave=16,n_per_wave=16,kpack_per_block="
TILES |= {
    "mfma": (SMALL + "f16", "gpu", f"matrix:instruction=mfma_f32_16x16x16f16,{WAVES}4"),
    "wmma": (SMALL + "bf16", "gpu", f"matrix:instruction=wmma_f32_16x16x16_bf16,{WAVES}2,kpack=8"),
    "mma": (SMALL + "f16", "gpu", f"matrix:instruction=mma_m16n8k16_f16,{WAVES}4"),
}
CASES = {
    f"{schedule}_{direction}": (text + words, arch, perf_config)
    for schedule, (text, arch, perf_config) in TILES.items()
    for direction, words in DIRECTIONS.items()
} | {
    # The faults are planted in this one, since each report takes time.
    "gpu_tiny": (TINY, "gpu", "4,4,4,4,2,2"),
    "gpu_default": (IMAGE + " bias activation=relu", "gpu", None),
    "cpu_default": (IMAGE + " bias activation=relu", "cpu:8", None),
    "gpu_split": (IMAGE + DIRECTIONS["weight"], "gpu", "v2:8,8,16,8,2,2,3"),
    "gpu_idle_items": (IMAGE, "gpu", "15,12,10,7,2,2"),
    "gpu_vectors": (VECTORS, "gpu", "4,8,8,8,4,4"),
    # Wrong with Oclgrind's optimizer on, which the runtime therefore turns off.
    "joined_masks": (
        "conv batch=2 in_channels=3 out_channels=4 input_size=7,6 filter_size=3,3 stride=2,2 padding=1,1,1,1 "
        "direction=backward_data",
        "cpu:8",
        "direct:lanes=8,vector=n,m=3,n=24,unroll=1",
    ),
    "mma_vectors": (
        "conv batch=1 in_channels=80 out_channels=5 input_size=3 filter_size=1 input_layout=nwgc dtype=i8",
        "gpu",
        f"matrix:instruction=mma_m16n8k32_s8,{WAVES}4,kpack=16",
    ),
    "gpu_half": (VECTORS + " dtype=bf16", "gpu", "4,8,8,8,4,4"),
}

# The same with run-time sizes. Each runs at the least sizes, at its own, and at two others.
OPEN_CASES = {
    f"open_{name}": CASES[name]
    for name in [
        *(f"{schedule}_{direction}" for schedule in TILES for direction in DIRECTIONS),
        "gpu_default",
        "gpu_split",
    ]
} | {
    "open_winograd": (
        IMAGE,
        "cpu",
        "winograd:lanes=4,rows=3,vectors=2,m_per_block=6,n_per_block=8,k_per_block=8,tile=2",
    ),
    "open_reordered": (
        IMAGE + " input_layout=nhwgc",
        "cpu",
        "reordered:lanes=4,rows=3,vectors=2,m_per_block=6,n_per_block=8,k_per_block=9,a=direct,b=direct",
    ),
}
OPEN_SIZES = [
    {"n": 1, "h": 1, "w": 1},
    {"n": 2, "h": 5, "w": 6},
    {"n": 3, "h": 2, "w": 9},
    {"n": 1, "h": 4, "w": 8},
]


def without_barrier(which):
    def plant(source):
        start, end = list(re.finditer(r"barrier\(\w+\);", source))[which].span()
        return source[:start] + source[end:]

    return plant


def replacing(pattern, replacement):
    def plant(source):
        changed, count = re.subn(pattern, replacement, source)
        assert count, f"the kernel has no {pattern}"
        return changed

    return plant


FAULTS = {
    "no_first_barrier": without_barrier(0),
    "no_second_barrier": without_barrier(1),
    "unchecked_load": replacing(r"= [^;]*\? (input\[[^;]*\]) : [^;]*;", r"= \1;"),
    "unchecked_store": replacing(r"if \([^;{]*\) (\w+\(output|output\[)", r"\1"),
    "misaligned_vector": replacing(r"(aligned_local_float2\(a_local) \+ \([^()]*\)", r"\1 + 1"),
    "sums_not_cleared": replacing(r"\w+\(sums[^;]*\(0\.0f\)\);", ""),
}


def map_program(case):
    arguments = case.arguments()
    return case.module(arguments), arguments, [case.expected(*arguments)]


# Whole programs. Each gives its module, its arguments and the results to expect.
_BUILDERS = {name: partial(map_program, case) for name, case in map_cases.CASES.items()}
_BUILDERS |= {f"random_{seed}": partial(random_program, seed, steps=5) for seed in range(12)}
PROGRAMS = {
    f"{name}_{machine}": (build, arch)
    for name, build in _BUILDERS.items()
    for machine, arch in (("cpu", "cpu:8"), ("gpu", "gpu"))
}


def program_is_right(name, device):
    build, arch = PROGRAMS[name]
    module, arguments, expected = build()
    pairs = zip(run_on_device(module, arguments, device, arch), expected, strict=True)
    return all(np.allclose(found, wanted, rtol=1e-4, atol=1e-4) for found, wanted in pairs)


def open_case_is_right(name, device):
    text, arch, perf_config = OPEN_CASES[name]
    general = opened(problem_from_text(text), "nhw")
    program = compile_problem(general, Options(device=device.target, arch=arch, perf_config=perf_config))
    return all(
        run_and_verify(problem_at(general, sizes), anew(device).load(program, sizes=sizes)).ok
        for sizes in OPEN_SIZES
    )


def anew(device):
    """Within one context, Oclgrind lets a new buffer inherit what it knew of a freed one."""
    return open_device(cl.Context([device.queue.device]))


def run(name, device):
    text, arch, perf_config = CASES["gpu_tiny" if name in FAULTS else name]
    problem = problem_from_text(text)
    program = compile_problem(problem, Options(device=device.target, arch=arch, perf_config=perf_config))
    if name in FAULTS:
        program = replace(program, source=FAULTS[name](program.source))
    return run_and_verify(problem, device.load(program))


if __name__ == "__main__":
    simulator = open_device("Oclgrind", prove=False)
    for case in sys.argv[1:]:
        print(f"\n== {case}", file=sys.stderr, flush=True)
        fresh = anew(simulator)
        if case in OPEN_CASES:
            is_right = open_case_is_right(case, fresh)
        else:
            is_right = program_is_right(case, fresh) if case in PROGRAMS else run(case, fresh).ok
        print(case, "right" if is_right else "wrong", flush=True)
