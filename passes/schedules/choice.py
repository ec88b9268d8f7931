"""Where an op's parameters come from: a perf_config, a tuning record, or the schedule's own choice."""

from __future__ import annotations

import warnings
from dataclasses import replace
from math import prod

from xdsl.dialects.builtin import StringAttr, UnitAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from miopen_ir.dialect import types
from miopen_ir.dialect.annotations import ARCH, BLOCK_SIZE, GRID_SIZE, NUM_CU, PERF_CONFIG, PROBLEM, TUNED
from miopen_ir.dialect.attributes import ParamsAttr, get_params
from miopen_ir.dialect.declarations import plain
from miopen_ir.dialect.function import enclosing_function, filter_argument
from miopen_ir.dialect.gemm import GridwiseGemmOp, ProductOp
from miopen_ir.dialect.kernel import LaunchOp
from miopen_ir.errors import ArgumentError
from miopen_ir.model.options import Options
from miopen_ir.model.params import DirectParams, Params, WinogradParams, parse_perf_config, winograd_tile
from miopen_ir.model.target import Target, choose_target
from miopen_ir.passes.analysis.traits import Gemm, ceil_div
from miopen_ir.passes.base import ops_of, require_static
from miopen_ir.passes.schedules import Forms, best_params, check_params, schedule_for


def target_of(op: Operation, options: Options) -> Target:
    """With a device, the IR's `arch` and `num_cu` are passed over: they describe another machine."""
    if options.device is not None:
        return choose_target(options.arch, options.num_cu, options.device)
    num_cu = options.num_cu if options.num_cu is not None or options.arch else plain(NUM_CU.around(op))
    return choose_target(options.arch or plain(ARCH.around(op)), num_cu, None)


def affix_to_gemm(op: ProductOp, options: Options) -> None:
    require_static(op)
    affix(op, {_tile_of(op): Gemm.of(op, filter_argument(enclosing_function(op)))}, options)


def _tile_of(op: ProductOp) -> int:
    return len(op.matrices["c"]) if "c" in op.matrices else 0


def check_algorithm(params: Params, op: ProductOp) -> None:
    fits = params.planes == op.sizes["g"] if isinstance(params, WinogradParams) else not op.matrices
    if not fits or winograd_tile(params) != _tile_of(op):
        raise ArgumentError(f"'{params.perf_config}' is for another algorithm than this {op.name} has")


def affix(op: Operation, forms: Forms, options: Options) -> None:
    """Sets `params` on `op`. Without `forms`, its work is nothing but fills."""
    present = get_params(op)
    if present is not None and options.arch is None and options.perf_config is None:
        if forms and options.device is not None:
            check_params(present, forms, options.device, options)
        return
    target, function = target_of(op, options), enclosing_function(op)
    perf_config = options.perf_config or plain(PERF_CONFIG.of(op))
    params: Params
    if not forms:
        params = DirectParams(
            lanes=1, vector="n", block_size=min(64, target.max_work_group) if target.schedule == "gpu" else 1
        )
    elif perf_config:
        params = parse_perf_config(perf_config)
        check_params(params, forms, target, options)
    elif stored := _tuning_record(function, forms, target, options):
        params = stored
        TUNED.put(function, UnitAttr())
    elif isinstance(op, GridwiseGemmOp):  # it is too late to split K, or to pack ahead
        params = best_params(forms, target, replace(options, workspace_limit=0))
    else:
        params = best_params(forms, target, options)
    op.attributes["params"] = ParamsAttr(params)
    PERF_CONFIG.put(function, StringAttr(params.perf_config))
    if options.arch:
        op.attributes["arch"] = StringAttr(options.arch)


def _tuning_record(function: FuncOp, forms: Forms, target: Target, options: Options) -> Params | None:
    problem = plain(PROBLEM.of(function))
    text = options.lookup(problem, target) if options.lookup and problem else None
    if text is None:
        return None
    try:
        params = parse_perf_config(text)
        if winograd_tile(params) and not options.winograd:
            return None
        check_params(params, forms, target, options)
    except ArgumentError as error:
        warnings.warn(f"passing over the tuning record of '{problem}': {error}", stacklevel=1)
        return None
    return params


def warn_if_too_late(function: FuncOp, options: Options) -> None:
    """Launches are past choosing, so options that ask for something else must not pass unnoticed."""
    chosen = plain(PERF_CONFIG.of(function))
    launches = ops_of(function, LaunchOp) if options.arch or options.perf_config else []
    if not launches:
        return
    if options.perf_config:
        option = "perf_config"
        agrees = parse_perf_config(options.perf_config).perf_config in (chosen or "").split(" + ")
    else:
        option, for_cpu = "arch", all(launch.extents[1] == 1 for launch in launches)
        agrees = for_cpu == (target_of(function, options).schedule == "cpu")
    if not agrees:
        tiles = f" with '{chosen}'" if chosen else ""
        name = function.sym_name.data
        warnings.warn(f"{option} has no effect on @{name}, which is already lowered{tiles}", stacklevel=1)


def record_launch_sizes(function: FuncOp) -> None:
    """Upstream's `block_size` and `grid_size`, which are those of the function's first gridwise GEMM."""
    for op in ops_of(function, GridwiseGemmOp)[:1]:
        if (params := get_params(op)) is not None:
            blocks = schedule_for(params).blocks(params)
            grid = prod(ceil_div(op.sizes[axis], blocks[axis]) for axis in "gmn")
            BLOCK_SIZE.put(function, types.i32(params.block_size))
            GRID_SIZE.put(function, types.i32(grid))
