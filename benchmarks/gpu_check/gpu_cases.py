"""The cases of the GPU check. The checks are the test suite's seeded problems, and the races ResNet-50's."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count, cycle, islice, product, repeat
from typing import Any

import numpy as np
from map_cases import CASES as MAPS
from matrix_problems import DIRECTIONS, problem_of, tiles_for
from random_problems import KINDS_OF_DATA, random_depthwise, random_options, random_problem
from random_programs import random_program, tolerance_for
from random_sizes import randomly_opened, sizes_to_try
from tensor_programs import buffers_for
from xdsl.dialects.builtin import ModuleOp

from miopen_ir.dialect.build import build_module
from miopen_ir.instructions import Scope, instructions_of
from miopen_ir.model.dtypes import DType
from miopen_ir.model.layout import Layout
from miopen_ir.model.open_problems import problem_at
from miopen_ir.model.options import Options
from miopen_ir.model.problem import ConvProblem, Direction, Problem
from miopen_ir.model.problem_text import problem_to_text
from miopen_ir.model.target import Target
from miopen_ir.passes.pipeline import lower
from miopen_ir.verification import reference
from miopen_ir.verification.arrays import logical_view, make_arrays
from miopen_ir.verification.bounds import bounded_sums, through_epilogue
from miopen_ir.verification.running import TEST_SCALARS

MOST_ELEMENTS = 60_000  # in all of a check's tensors, which keeps a bundle small enough to send

Range = tuple[np.ndarray, np.ndarray]
"""The least and the greatest right value of each element of a flat buffer."""


@dataclass(frozen=True)
class Case:
    description: str
    module: ModuleOp
    """It has been through all passes."""
    sizes: Mapping[str, int] = field(default_factory=dict)
    before: Mapping[str, np.ndarray] = field(default_factory=dict)
    accepted: Mapping[str, Range] = field(default_factory=dict)


@dataclass(frozen=True)
class Recipe:
    """Makes a case for a target. It is cheap to list, and can be sent to another process."""

    kind: str
    make: Callable[[Target], Case]
    layer: Mapping[str, Any] | None = None
    """For a race, what PyTorch has to know to compute the same."""


def checks(total: int, target: Target) -> list[Recipe]:
    """The kinds take turns, so that a run that is cut short has seen all of them."""
    general = _recipes("without matrix instructions", _general, _small_seeds(random_problem))
    turns = [
        general,
        _recipes("default tiles", _with_default_tiles, _small_seeds(random_problem)),
        _recipes("maps and reductions", _map, iter(MAPS)),
        general,
        _recipes("run-time sizes", _with_run_time_sizes, _small_seeds(random_problem)),
        _recipes("depthwise layers", _depthwise, _small_seeds(random_depthwise)),
        general,
        _recipes("fused programs", _program, count()),
    ]
    for instruction in instructions_of(target, Scope.WAVE):
        if instruction.name not in target.failed_instructions:
            seeds = _small_seeds(partial(_matrix_problem, instruction.a.dtype))
            turns.append(_recipes(instruction.name, partial(_matrix, instruction.name), seeds))
    return list(islice(filter(None, (next(turn, None) for turn in cycle(turns))), total))


def _recipes(kind: str, make: Callable[[Any, Target], Case], seeds: Iterator[Any]) -> Iterator[Recipe]:
    return (Recipe(kind, partial(make, seed)) for seed in seeds)


def _small_seeds(draw: Callable[[int], Problem]) -> Iterator[int]:
    return (seed for seed in count() if _is_small(draw(seed)))


def _is_small(problem: Problem) -> bool:
    return sum(tensor.span for tensor in problem.tensors.values()) <= MOST_ELEMENTS


def _general(seed: int, target: Target) -> Case:
    options = replace(random_options(seed, "gpu"), device=target, matrix_instructions=False)
    return problem_case(random_problem(seed), options, seed)


def _with_default_tiles(seed: int, target: Target) -> Case:
    return problem_case(random_problem(seed), Options(device=target), seed)


def _depthwise(seed: int, target: Target) -> Case:
    return problem_case(random_depthwise(seed), Options(device=target), seed)


def _with_run_time_sizes(seed: int, target: Target) -> Case:
    general = randomly_opened(random_problem(seed), seed)
    *_, sizes = (found for found in sizes_to_try(general, seed, 4) if _is_small(problem_at(general, found)))
    return problem_case(general, Options(device=target), seed, sizes)


def _matrix_problem(dtype: DType, seed: int) -> Problem:
    return problem_of(random.Random(f"{dtype} {seed}"), dtype, DIRECTIONS[seed % len(DIRECTIONS)])


def _matrix(name: str, seed: int, target: Target) -> Case:
    """Random tiles for one instruction. One that rounds or flushes its operands gets whole numbers."""
    (row,) = (found for found in instructions_of(target, Scope.WAVE) if found.name == name)
    draws = map(partial(tiles_for, random.Random(seed)), repeat(row))
    tiles = next(
        drawn
        for drawn in draws
        if drawn.block_size <= target.max_work_group and drawn.local_memory({}) <= target.local_memory
    )
    is_lossy = row.mantissa_bits is not None or (target.flushes_halves and row.a.dtype is DType.F16)
    options = Options(device=target, perf_config=tiles.perf_config, matrix_instructions=True)
    return problem_case(_matrix_problem(row.a.dtype, seed), options, seed, whole_numbers=is_lossy)


def problem_case(
    problem: Problem, options: Options, seed: int, sizes: Mapping[str, int] = {}, whole_numbers: bool = False
) -> Case:
    module, sized = build_module(problem), problem_at(problem, sizes) if sizes else problem
    lower(module, options)
    data = "whole numbers" if whole_numbers else random.Random(seed).choice(list(KINDS_OF_DATA))
    settings = KINDS_OF_DATA[data]
    before = make_arrays(sized, seed, **settings)
    accepted = {sized.result.name: accepted_range(sized, before, exact="integers" in settings)}
    at = "".join(f", {name} = {size}" for name, size in sizes.items())
    return Case(f"{problem_to_text(problem)}{at}; seed {seed}, {data}", module, sizes, before, accepted)


@np.errstate(all="ignore")
def accepted_range(problem: Problem, before: Mapping[str, np.ndarray], exact: bool) -> Range:
    """The bounds of `miopen-run --verify`, rounded as the result is. Other elements must not change."""
    result, written = problem.result, reference.written_pixels(problem)
    views = {name: logical_view(tensor, before[name]) for name, tensor in problem.tensors.items()}
    low, high = before[result.name].copy(), before[result.name].copy()
    exact = exact or problem.dtype.is_integer
    for index, sums in bounded_sums(problem, views, exact=exact):
        inputs = reference.epilogue_inputs(problem, views, index)
        values, slack = through_epilogue(problem.epilogue, sums, inputs, TEST_SCALARS, exact)
        for flat, end in ((low, values - slack), (high, values + slack)):
            rounded = reference.round_to(end, result.dtype)
            np.copyto(logical_view(result, flat)[index], rounded, where=True if written is None else written)
    return low, high


def _map(name: str, target: Target) -> Case:
    arguments = MAPS[name].arguments()
    expected = [MAPS[name].expected(*arguments)]
    return _tensor_case(
        f"test/map_cases.py: {name}", MAPS[name].module(arguments), arguments, expected, target
    )


def _program(seed: int, target: Target) -> Case:
    return _tensor_case(f"test/random_programs.py: seed {seed}", *random_program(seed), target)


def _tensor_case(
    description: str, module: ModuleOp, arguments: list[Any], expected: list[Any], target: Target
) -> Case:
    lower(module, Options(device=target))
    before, results = buffers_for(module, arguments)
    accepted = {}
    for name, values in zip(results, map(np.ravel, expected), strict=True):
        accepted[name] = values - tolerance_for(values), values + tolerance_for(values)
    return Case(description, module, before=before, accepted=accepted)


def races(total: int, batch: int) -> list[Recipe]:
    """Each layer in each direction: in f32 as NCHW, and in f16 with channels last, as the peers prefer.

    They are shuffled, so that a run that is cut short has a fair sample.
    """
    recipes = [
        race_of(replace(layer, direction=direction, dtype=dtype))
        for layer, direction, dtype in product(resnet50_layers(batch), DIRECTIONS, (DType.F32, DType.F16))
        if (layer.in_channels, direction) != (3, Direction.BACKWARD_DATA)  # The image needs no gradient.
    ]
    random.Random(0).shuffle(recipes)
    return recipes[:total]


def resnet50_layers(batch: int) -> list[ConvProblem]:
    """The distinct convolutions of ResNet-50 v1.5."""
    layers = [(3, 64, 224, 7, 2)]  # channels in and out, the side of the input, the taps, and the stride
    for channels, width, side, stride in (
        (64, 64, 56, 1),
        (256, 128, 56, 2),
        (512, 256, 28, 2),
        (1024, 512, 14, 2),
    ):
        wide, after = 4 * width, side // stride
        layers += [
            (channels, width, side, 1, 1),
            (width, width, side, 3, stride),
            (channels, wide, side, 1, stride),
        ]
        layers += [(wide, width, after, 1, 1), (width, width, after, 3, 1), (width, wide, after, 1, 1)]
    return [
        ConvProblem(
            batch=batch,
            in_channels=channels_in,
            out_channels=channels_out,
            input_size=(side, side),
            filter_size=(taps, taps),
            stride=(stride, stride),
            padding=[(taps // 2, taps // 2)] * 2,
        )
        for channels_in, channels_out, side, taps, stride in dict.fromkeys(layers)
    ]


def race_of(problem: ConvProblem) -> Recipe:
    channels_last = problem.dtype is DType.F16
    if channels_last:
        layouts = {"input_layout": "nhwgc", "filter_layout": "gkyxc", "output_layout": "nhwgk"}
        problem = replace(problem, **{name: Layout(order) for name, order in layouts.items()})
    (side, _), (taps, _), (stride, _) = problem.input_size, problem.filter_size, problem.stride
    layer = {
        "name": f"{problem.in_channels}>{problem.out_channels} {side}x{side} {taps}x{taps}/{stride}",
        "dtype": problem.dtype,
        "channels_last": channels_last,
        "shapes": {
            "input": problem.input_shape,
            "filter": problem.filter_shape,
            "output": problem.output_shape,
        },
        "result": problem.result.name,
        "stride": problem.stride,
        "padding": [before for before, _ in problem.padding],
        "flops": problem.flops,
    }
    kind = f"{problem.dtype} {problem.direction.replace('_', ' ')}"
    return Recipe(kind, partial(_race, problem), layer)


def _race(problem: ConvProblem, target: Target) -> Case:
    """The peer uses matrix instructions for f16 even where they flush subnormals, so ours are asked for."""
    asked = problem.dtype is DType.F16 and bool(instructions_of(target, Scope.WAVE))
    module = build_module(problem)
    lower(module, Options(device=target, matrix_instructions=asked or None))
    return Case(problem_to_text(problem), module)
