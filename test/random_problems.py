"""Seeded random problems, small in size and wide in features."""

import random
from dataclasses import replace
from math import prod

from miopen_ir.dialect.build import build_module
from miopen_ir.dialect.conv import ConvOp
from miopen_ir.errors import ArgumentError
from miopen_ir.model.dtypes import DType
from miopen_ir.model.epilogue import PLAIN_ACTIVATIONS
from miopen_ir.model.layout import Layout, least_offset
from miopen_ir.model.options import Options
from miopen_ir.model.params import CpuParams, DirectParams, GpuParams, WinogradParams
from miopen_ir.model.problem import ACTIVATIONS, ConvProblem, Direction, Epilogue, GemmProblem
from miopen_ir.passes.conv import reordered_input
from miopen_ir.passes.schedules.cpu.reordered import ReorderedSchedule
from miopen_ir.verification.arrays import Distribution
from miopen_ir.verification.reference import phase_counts

DTYPES = [DType.F32] * 4 + [DType.F16, DType.BF16, DType.I8, DType.F16, DType.BF16, DType.FP8, DType.BF8]
CASTS = [DType.F16, DType.BF16, DType.FP8, DType.BF8]
DIRECTIONS = [Direction.FORWARD, Direction.BACKWARD_DATA, Direction.BACKWARD_WEIGHT] * 4
DIRECTIONS += [Direction.BACKWARD_BIAS]
VECTOR_WIDTHS = ["cpu:avx512", "cpu:avx2", "cpu:neon", "cpu", "cpu:sse"]
# Each kernel runs once on each of these. They are arguments of `make_arrays` and `run_and_verify`.
KINDS_OF_DATA = {"whole numbers": {"integers": True}} | {
    str(distribution): {"distribution": distribution} for distribution in Distribution
}


def random_problem(seed):
    rng = random.Random(seed)
    dtype = rng.choice(DTYPES)
    problem = _gemm(rng, dtype) if rng.random() < 0.12 else _convolution(rng, dtype)
    return _decorated(rng, problem)


def _decorated(rng, problem):
    if rng.random() < 0.45:
        problem = replace(problem, epilogue=_epilogue(rng, problem))
    style = rng.choice(["default", "channels last", "any order", "any strides"])
    tensors = [tensor for tensor in problem.tensors.values() if len(tensor.dims) > 1]
    problem = replace(problem, **{f"{tensor.name}_layout": _layout(rng, tensor, style) for tensor in tensors})
    # This draws last, so that all else that a seed means stays as it is without it.
    return random_fusion(rng, problem) if problem.epilogue and rng.random() < 0.4 else problem


def random_fusion(rng, problem):
    """The problem with a residual, with any of the activations, or with both."""
    epilogue = problem.epilogue
    if not problem.dtype.is_integer:
        with_parameters = [("leaky_relu", 0.25), ("leaky_relu", -2), ("elu", 0.5), ("clip", -0.3, 1.5)]
        epilogue = replace(epilogue, activation=rng.choice([*PLAIN_ACTIVATIONS, *with_parameters]))
    if getattr(problem, "direction", Direction.FORWARD) is Direction.FORWARD:
        kind = rng.choice(["none", "apart", "apart", "in place"])
        epilogue = replace(epilogue, residual=kind == "apart", residual_in_place=kind == "in place")
    problem = replace(problem, epilogue=epilogue)
    if epilogue.residual and rng.random() < 0.6:
        style = rng.choice(["any order", "any strides"])
        problem = replace(problem, residual_layout=_layout(rng, problem.tensors["residual"], style))
    return problem


def random_scalars(problem, seed):
    """Values whose products with small integers are exact."""
    rng = random.Random(seed)
    return {name: rng.choice([-1.5, 0.5, 2.0]) for name in problem.epilogue.scalars}


def _gemm(rng, dtype):
    m, n, k = (rng.choice([1, rng.randint(2, 20), rng.randint(21, 150), 64]) for _ in range(3))
    k = rng.choice([k, k, rng.randint(300, 1500)])
    return GemmProblem(m=m, n=n, k=k, batch=rng.choice([1, 1, 2, 5]), dtype=dtype)


def _convolution(rng, dtype):
    direction = rng.choice(DIRECTIONS)
    while True:
        try:
            problem = ConvProblem(dtype=dtype, direction=direction, **_geometry(rng))
        except ArgumentError:  # the filter is larger than the padded input
            continue
        if problem.flops < 3e7 and prod(problem.output_shape) < 3e5:
            break
    if not dtype.is_integer and rng.random() < 0.2:
        casts = {f"{name}_cast": rng.choice([*CASTS, None]) for name in problem.operand_names}
        problem = replace(problem, **casts)
    if problem.result_name == ("output" if problem.transposed else "input") and rng.random() < 0.15:
        phase = 0
        for count, taps in zip(phase_counts(problem), problem.filter_size):
            phase = phase * count + rng.randrange(min(count, taps))
        problem = replace(problem, gemm_id=phase)
    return problem


def _geometry(rng):
    rank = rng.choice([1, 2, 2, 2, 3])
    kind = rng.choice(["any"] * 5 + ["depthwise", "depthwise", "3x3", "3x3", "pointwise"])
    rank = 2 if kind == "3x3" else rank

    def each_axis(*choices):
        return tuple(rng.choice(choices) for _ in range(rank))

    groups = rng.choice([1, 1, 1, 2, 3])
    c, k = (rng.choice([1, rng.randint(2, 9), rng.randint(10, 70), 16, 32]) for _ in range(2))
    filter_size, stride, dilation = (
        each_axis(1, 2, 3, 3, 4, 5),
        each_axis(1, 1, 2, 2, 3),
        each_axis(1, 1, 1, 2, 3),
    )
    padding = tuple(zip(each_axis(0, 0, 1, 1, 2, 5), each_axis(0, 0, 1, 1, 2, 5)))
    if kind == "depthwise":
        groups, c, k = rng.choice([2, 8, 19, 32]), 1, rng.choice([1, 1, 2, 3])
    elif kind == "3x3":
        filter_size, stride, dilation = (3, 3), (1, 1), (1, 1)
        c, k = max(c, rng.choice([1, 32])), max(k, rng.choice([1, 32]))
    elif kind == "pointwise":
        filter_size, stride, padding = (1,) * rank, (rng.choice([1, 1, 2]),) * rank, ()
        c = rng.choice([c, rng.randint(250, 600)])
    transposed = rng.random() < 0.2
    return {
        "batch": rng.choice([1, 1, 2, 3, 7]),
        "in_channels": groups * c,
        "out_channels": groups * k,
        "groups": groups,
        "input_size": each_axis(*range(1, {1: 100, 2: 24, 3: 9}[rank])),
        "filter_size": filter_size,
        "stride": stride,
        "dilation": dilation,
        "padding": padding,
        "flip": rng.random() < 0.2,
        "transposed": transposed,
        "output_padding": tuple(rng.randrange(max(pair)) for pair in zip(stride, dilation))
        if transposed
        else (),
    }


def _epilogue(rng, problem):
    per_channel = problem.result.name not in ("filter", "bias")
    bias = per_channel and rng.random() < 0.6
    if problem.dtype.is_integer:
        return Epilogue(bias=bias, activation=rng.choice([None, "relu"]))
    return Epilogue(
        alpha=rng.random() < 0.4,
        beta=rng.random() < 0.4,
        bias=bias,
        batch_norm=per_channel and rng.random() < 0.25,
        activation=rng.choice([None, None, "relu", *ACTIVATIONS]),
    )


def _layout(rng, tensor, style):
    dims = tensor.dims
    if style == "default":
        return Layout(dims)
    if style == "channels last":
        first = 2 if dims[0] == "g" else 1
        return Layout(dims[:first] + dims[3:] + dims[first:3] if len(dims) > 3 else "g" + dims[:0:-1])
    order = "".join(rng.sample(dims, len(dims))) if style == "any order" or rng.random() < 0.5 else dims
    if style == "any order":
        return Layout(order)
    shape = [tensor.shape[dims.index(dim)] for dim in order]
    strides, step = [], rng.choice([1, 1, 1, 2])
    for size in reversed(shape):
        broadcast = not tensor.written and rng.random() < 0.08
        strides.insert(0, 0 if broadcast else step * rng.choice([1, 1, 1, 1, -1]))
        step = step * size + rng.choice([0, 0, 1, 3])
    return Layout(order, tuple(strides), least_offset(shape, strides) + rng.choice([0, 0, 5]))


def random_options(seed, schedule):
    """Even seeds leave the tiles to the compiler. Odd ones draw them, as a tuner might."""
    rng = random.Random(f"options {seed}")
    arch = "gpu" if schedule == "gpu" else VECTOR_WIDTHS[seed % len(VECTOR_WIDTHS)]
    if seed % 2 == 0:
        # Many compute units bring out split K.
        return Options(
            arch=arch, num_cu=rng.choice([None, 1, 64]), workspace_limit=rng.choice([None, None, 0])
        )
    tiles = (
        _gpu_tiles
        if schedule == "gpu"
        else rng.choice([random_cpu_tiles, random_cpu_tiles, random_direct_tiles])
    )
    return Options(arch=arch, perf_config=tiles(rng, split_k=rng.choice([1, 1, 1, 2, 3])).perf_config)


def random_cpu_tiles(rng, split_k):
    lanes, vector = rng.choice([4, 8, 16]), rng.choice("mn")
    block = dict.fromkeys("mn", rng.randint(1, 40)) | {vector: lanes * rng.randint(1, 6)}
    staging = {name: rng.choice(CpuParams.choices[name]) for name in "abc"}
    sizes = {
        "m_per_block": block["m"],
        "n_per_block": block["n"],
        "k_per_block": rng.choice([7, 16, 64, 256]),
    }
    tile = {"rows": rng.randint(1, 6), "vectors": rng.randint(1, 3)}
    staging["prefetch"] = rng.choice(CpuParams.choices["prefetch"])
    return CpuParams(lanes=lanes, vector=vector, split_k=split_k, **tile, **sizes, **staging)


def random_direct_tiles(rng, split_k):
    lanes, vector = rng.choice([1, 4, 8, 16]), rng.choice("gmnk")
    tile = {axis: rng.randint(1, 2) * (lanes if axis == vector else 1) for axis in "gmn"}
    loops = {"repeat": rng.randint(1, 3), "unroll": rng.randint(0, 1), "a": rng.choice(["direct", "prepack"])}
    prefetch = "bc" if loops["repeat"] == 2 else "none"
    return DirectParams(lanes=lanes, vector=vector, split_k=split_k, prefetch=prefetch, **loops, **tile)


def _gpu_tiles(rng, split_k):
    rows, columns = rng.choice([(8, 8), (4, 16), (16, 8)])
    m, n = rng.choice([1, 2, 4]), rng.choice([1, 2, 4])
    return GpuParams(
        block_size=rows * columns,
        m_per_block=rows * m * rng.randint(1, 2),
        n_per_block=columns * n * rng.randint(1, 2),
        k_per_block=rng.choice([4, 8, 16]),
        m_per_thread=m,
        n_per_thread=n,
        split_k=split_k,
    )


def random_winograd(seed):
    """A problem that Winograd applies to, and options that force it."""
    rng = random.Random(f"winograd {seed}")
    transposed = rng.random() < 0.25
    padding = [0, 1, 1] if transposed else [0, 1, 1, 2, 4]
    problem = ConvProblem(
        batch=rng.choice([1, 2, 3]),
        in_channels=rng.choice([1, rng.randint(2, 40), 32]),
        out_channels=rng.choice([1, rng.randint(2, 40), 32]),
        input_size=(rng.randint(3, 15), rng.choice([rng.randint(3, 15), 70])),
        filter_size=(3, 3),
        padding=[rng.choices(padding, k=2) for _ in "hw"],
        direction=rng.choice([Direction.FORWARD, Direction.BACKWARD_DATA, Direction.BACKWARD_WEIGHT]),
        dtype=rng.choice([dtype for dtype in DTYPES if not dtype.is_integer]),
        flip=rng.random() < 0.3,
        transposed=transposed,
        filter_cast=rng.choice([*CASTS, *[None] * 20]),
        input_cast=rng.choice([*CASTS, *[None] * 20]),
    )
    staging = {name: rng.choice(WinogradParams.choices[name]) for name in ("a", "b", "c", "tile")}
    tiles = vars(random_cpu_tiles(rng, split_k=1)) | staging | {"k_per_block": rng.choice([5, 16, 24])}
    options = Options(arch="cpu", perf_config=WinogradParams(**tiles).perf_config)
    return _decorated(rng, problem), options


def random_reordered(seed):
    """A forward convolution whose filter and input differ in order, and options that reorder the input."""
    rng = random.Random(f"reordered {seed}")
    while True:
        problem = _convolution(rng, DType.F32)
        if problem.direction is Direction.FORWARD and not problem.transposed:
            problem = _decorated(rng, problem)
            (op,) = (op for op in build_module(problem).walk() if isinstance(op, ConvOp))
            if reordered_input.applies_to(op):
                tiles = vars(random_cpu_tiles(rng, split_k=rng.choice([1, 1, 2])))
                return problem, Options(arch="cpu", perf_config=ReorderedSchedule(**tiles).perf_config)


def random_depthwise(seed):
    """Small taps over whole rows, where a tile shares its loads between outputs."""
    rng = random.Random(f"depthwise {seed}")
    channels, taps = rng.randint(2, 20), [rng.choice([1, 3, 3, 5]) for _ in "hw"]
    problem = ConvProblem(
        batch=rng.randint(1, 3),
        in_channels=channels,
        out_channels=channels * rng.choice([1, 1, 2]),
        groups=channels,
        input_size=[rng.choice([9, 12, 14, 16, 28, 37]) for _ in "hw"],
        filter_size=taps,
        stride=[rng.choice([1, 1, 2])] * 2,
        dilation=[rng.choice([1, 1, 1, 2])] * 2,
        padding=[rng.choice([(size // 2, size // 2), (0, size // 2)]) for size in taps],
        direction=rng.choice([Direction.FORWARD, Direction.FORWARD, Direction.BACKWARD_DATA]),
        flip=rng.random() < 0.2,
    )
    return _decorated(rng, problem) if seed % 2 else problem
