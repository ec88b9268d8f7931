"""Each CPU row of the table of instructions, in seeded problems. Where it is lacking, its portable form."""

import random
import re
from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest
from c_programs import ARM_GCC, CLANG, STRICT, StandaloneProgram, in_c, needs, on_x86, succeed
from quantized_cases import random_bytes
from random_problems import (
    KINDS_OF_DATA,
    random_cpu_tiles,
    random_depthwise,
    random_direct_tiles,
    random_problem,
)

import miopen_ir
from miopen_ir.dialect.build import build_module
from miopen_ir.dialect.function import functions_of
from miopen_ir.instructions import INSTRUCTIONS, Scope
from miopen_ir.loader import load_problem, load_program
from miopen_ir.model.dtypes import DType
from miopen_ir.model.options import Options
from miopen_ir.model.problem import ConvProblem, Direction, Epilogue, GemmProblem
from miopen_ir.model.problem_text import problem_to_text
from miopen_ir.model.quantization import Requantization
from miopen_ir.model.target import CHIPS
from miopen_ir.passes.conv.affix_params import AffixParams
from miopen_ir.passes.conv.conv_to_gemm import ConvToGemm
from miopen_ir.passes.gemm.gemm_to_gridwise import GemmToGridwise
from miopen_ir.passes.schedules.cpu.modes import tall_and_wide
from miopen_ir.passes.schedules.dot.direct import DirectDotSchedule
from miopen_ir.passes.schedules.dot.operands import packings
from miopen_ir.passes.schedules.dot.schedule import DotSchedule
from miopen_ir.runtime.native.compiler import FOR_THIS_PROCESSOR, OPTIMIZING, flags_for
from miopen_ir.verification.arrays import make_arrays
from miopen_ir.verification.evaluation import evaluate
from miopen_ir.verification.running import TEST_SCALARS, run_and_verify, verify_buffers

ROWS = [name for name, row in INSTRUCTIONS.items() if row.scope is Scope.VECTOR]
BYTES = (DType.I8, DType.U8)
# The default choice for each kind of processor.
DEFAULTS = [
    ("cpu:avx512vnni", DType.U8, "vpdpbusd"),
    ("cpu:avxvnni", DType.I8, "{vex} vpdpbusd"),
    ("cpu:avx2", DType.U8, "vpmaddwd"),
    ("cpu:avx512bf16", DType.BF16, "vdpbf16ps"),
]


def long(*values):
    return pytest.param(*values, marks=pytest.mark.long)


def with_bytes(rng, problem):
    """The problem on bytes of either sign. If it can be quantized, it mostly is."""
    dtype, result_type = rng.choice(BYTES), rng.choice(BYTES)
    epilogue, casts = Epilogue(bias=problem.epilogue.bias), {}
    if isinstance(problem, ConvProblem):
        casts = dict.fromkeys(["filter_cast", "input_cast", "output_cast"])
    is_forward = not casts or (problem.direction is Direction.FORWARD and not problem.transposed)
    if is_forward and rng.random() < 0.7:
        zero_points = rng.randint(*dtype.limits), rng.random() < 0.3, rng.randint(*result_type.limits)
        epilogue = replace(epilogue, requantization=Requantization(result_type, *zero_points))
    return replace(problem, dtype=dtype, filter_type=rng.choice(BYTES), epilogue=epilogue, **casts)


def operand_types(problem):
    """The types of the GEMM's A and B. A convolution's filter is A."""
    if isinstance(problem, GemmProblem):
        return {role: problem.tensors[role].dtype for role in "ab"}
    first = problem.operand_names[0]
    return {"a": problem.operand_type(first), "b": problem.dtype}


def case(name, seed):
    """A problem and tiles for the instruction `name`."""
    rng, row = random.Random(f"{name} {seed}"), INSTRUCTIONS[name]
    while True:
        problem = random_problem(rng.randrange(10**6))
        problem = with_bytes(rng, problem) if row.c.dtype.is_integer else problem
        tiles = random_cpu_tiles(rng, split_k=rng.choice([1, 1, 1, 2]))
        if tiles.lanes == row.lanes and packings(row, operand_types(problem), *tall_and_wide(tiles.vector)):
            line_up = int(tiles.read(tall_and_wide(tiles.vector)[0]) == "pack" and rng.random() < 0.5)
            schedule = DotSchedule(**vars(tiles), instruction=name, line_up=line_up)
            return problem, Options(perf_config=schedule.perf_config)


def check(problem, executable, seed):
    described = f"{problem_to_text(problem)}\n{executable.function.perf_config}"
    if not problem.dtype.is_integer:
        for data, settings in KINDS_OF_DATA.items():
            report = run_and_verify(problem, executable, seed=seed, **settings)
            assert report.ok, f"{described}\n{data}: {report}"
        return
    before, generator = make_arrays(problem, seed), np.random.default_rng(seed)
    for name, tensor in problem.tensors.items():
        if tensor.dtype in BYTES and not tensor.written:
            before[name] = random_bytes(generator, before[name].shape, before[name].dtype)
    after = {name: array.copy() for name, array in before.items()}
    executable.run(after, TEST_SCALARS)
    verdict = verify_buffers(problem, before, after, executable.function.perf_config)
    assert verdict.ok, f"{described}\n{verdict}"


def check_standalone(problem, options, seed, folder, compiler, emulator=()):
    program = load_program(problem, in_c(options))
    check(problem, StandaloneProgram(program, dict(TEST_SCALARS), folder, compiler, emulator), seed)


@needs("cc")
@pytest.mark.parametrize("seed", [0, *map(long, range(1, 12))])
@pytest.mark.parametrize("name", ROWS)
def test_natively(name, seed):
    problem, options = case(name, seed)
    check(problem, load_problem(problem, options, "native"), seed)


@pytest.mark.parametrize(
    "name", [name if "busd_512" in name or "bf16" in name else long(name) for name in ROWS]
)
def test_through_opencl(name):
    problem, options = case(name, 12)
    check(problem, load_problem(problem, options, "opencl"), 0)


@pytest.mark.parametrize("name", ROWS)
def test_numpy_evaluates_the_gridwise_level_as_the_problem_says(name):
    problem, options = case(name, 15)
    (function,) = functions_of(build_module(problem))
    for step in (AffixParams(options=options), ConvToGemm(), GemmToGridwise(options=options)):
        step.run(function)
    before = make_arrays(problem, integers=True)
    scalars = [TEST_SCALARS[scalar] for scalar in problem.epilogue.scalars]
    found = evaluate(function, [*before.values(), *scalars])
    after = {tensor: found[position].values for position, tensor in enumerate(before)}
    verdict = verify_buffers(problem, before, after, None)
    assert verdict.ok, verdict


@needs("gcc")
@pytest.mark.long
@pytest.mark.parametrize("name", ROWS)
def test_the_portable_form_under_address_sanitizer(name, tmp_path, monkeypatch):
    monkeypatch.setenv("ASAN_OPTIONS", "detect_leaks=0")
    flags = ["-O1", FOR_THIS_PROCESSOR, "-DMIOPEN_IR_PORTABLE", "-fsanitize=address", *STRICT]
    check_standalone(*case(name, 13), 0, tmp_path, ["gcc", *flags])


@needs("cc")
@pytest.mark.parametrize("seed", [0, 1, *map(long, range(2, 60))])
def test_the_default_tiles(seed):
    rng = random.Random(seed)
    problem = with_bytes(rng, random_depthwise(seed) if seed % 2 else random_problem(seed))
    options = Options(
        arch=rng.choice([None, "cpu:avx2", "cpu:avxvnni", "cpu:dotprod"]), constant_filter=seed % 3 == 0
    )
    check(problem, load_problem(problem, options, "native"), seed)


@needs("cc")
@pytest.mark.parametrize("seed", [0, 1, *map(long, range(2, 40))])
def test_with_nothing_staged(seed):
    rng = random.Random(seed)
    problem = with_bytes(rng, random_problem(seed) if seed % 2 else random_depthwise(seed))
    while True:
        row, tiles = INSTRUCTIONS[rng.choice(ROWS)], random_direct_tiles(rng, split_k=rng.choice([1, 1, 2]))
        packed = packings(row, operand_types(problem), "a", "b")
        if tiles.lanes == row.lanes and packed and not packed["a"].flipped:
            break
    schedule = DirectDotSchedule(**vars(tiles), instruction=row.name, k_pack=rng.choice([1, row.k_pack]))
    check(problem, load_problem(problem, Options(perf_config=schedule.perf_config), "native"), seed)


@pytest.mark.parametrize("seed", [long(seed) for seed in range(6)])
def test_quantized_problems_on_the_gpu_schedule(seed):
    problem = with_bytes(random.Random(seed), random_problem(seed))
    check(problem, load_problem(problem, Options(arch="gpu"), "opencl"), seed)


@needs(ARM_GCC, "qemu-aarch64")
@pytest.mark.parametrize("compiler", [ARM_GCC, pytest.param(CLANG, marks=[needs(CLANG), pytest.mark.long])])
@pytest.mark.parametrize("name", ["sdot", long("udot")])
def test_on_arm(name, compiler, tmp_path):
    target = ["--target=aarch64-linux-gnu"] if compiler == CLANG else []
    command = [compiler, *target, "-O2", "-static", *flags_for(CHIPS["cpu:dotprod"]), *STRICT]
    check_standalone(*case(name, 14), 0, tmp_path, command, ["qemu-aarch64"])
    assert f"{name}\tv".encode() in succeed("aarch64-linux-gnu-objdump", "-d", tmp_path / "main")


@needs("gcc")
@on_x86
@pytest.mark.parametrize(("arch", "dtype", "mnemonic"), [DEFAULTS[0], *(long(*row) for row in DEFAULTS[1:])])
def test_a_default_kernel_has_the_instruction_and_keeps_its_sums_in_registers(arch, dtype, mnemonic):
    problem = GemmProblem(m=96, n=64, k=256, dtype=dtype)
    source = load_program(problem, in_c(Options(arch=arch))).source
    command = ["gcc", *OPTIMIZING, *flags_for(CHIPS[arch]), "-S", "-o-", "-xc", "-"]
    lines = succeed(*command, input=source.encode()).decode().splitlines()
    lines = [line for line in lines if not line.startswith("#")]
    products = [at for at, line in enumerate(lines) if mnemonic in line]
    spills = [at for at in products if "mm" in lines[at + 1] and lines[at + 1].endswith(("(%rsp)", "(%rbp)"))]
    assert len(products) >= 8 and not spills


@needs("cc")
@pytest.mark.parametrize("compiler", ["cc", long("cc -DMIOPEN_IR_PORTABLE")])
def test_bf16_dot_products_take_subnormals_for_zero(compiler, monkeypatch):
    monkeypatch.setenv("CC", compiler)
    a = np.array([[2.0**-130, 0], [2.0**-126, 0]], ml_dtypes.bfloat16)
    b = np.full((2, 16), 2.0**100, ml_dtypes.bfloat16)
    tiles = "lanes=16,rows=2,vectors=1,m_per_block=2,n_per_block=16,k_per_block=1"
    c = miopen_ir.gemm(a, b, perf_config=f"dot:{tiles},instruction=vdpbf16ps_512", device="native")
    assert c[:, 0].tolist() == [0, 2.0**-26]


def test_three_channels_are_packed_with_no_gather():
    sizes = {"in_channels": 3, "out_channels": 64, "input_size": (37, 37), "filter_size": (7, 7)}
    problem = ConvProblem(
        batch=1, dtype="u8", input_layout="nhwgc", output_layout="nhwgk", stride=(2, 2), **sizes
    )
    source = load_program(problem, in_c(Options(arch="cpu:avx512vnni", constant_filter=True))).source
    product = source[source.rindex("KERNEL void") :]
    assert "line_up=1" in source and "multiply_add_vpdpbusd" in product
    assert not re.search(r"gather|uchar\d+_by_", product)


def test_an_instruction_that_cannot_take_the_operands_is_refused():
    tiles = "dot:lanes=4,rows=2,vectors=1,m_per_block=2,n_per_block=4,k_per_block=1,instruction=sdot"
    with pytest.raises(miopen_ir.ArgumentError, match="sdot cannot multiply broadcasts of f32"):
        miopen_ir.compile(GemmProblem(m=4, n=4, k=4), perf_config=tiles)
