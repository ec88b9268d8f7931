"""The schedules: short builders over the same ops. The class of an op's parameters picks one."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Protocol

from miopen_ir.algebra import Expr
from miopen_ir.dialect.gemm import GridwiseGemmOp
from miopen_ir.dialect.kernel import BlockwiseCopyOp, BlockwiseGemmOp
from miopen_ir.errors import ArgumentError
from miopen_ir.options import Options
from miopen_ir.params import CpuParams, DirectParams, GpuParams, Params
from miopen_ir.passes.lowering.builder import Builder
from miopen_ir.passes.lowering.launcher import Launcher
from miopen_ir.passes.lowering.traits import Gemm
from miopen_ir.passes.schedules import cpu, cpu_packing, cpu_tiles, direct, direct_tiles, gpu, gpu_tiles
from miopen_ir.target import Target


class Schedule(Protocol):
    """A module with these functions. `params` is of that schedule's own class."""

    def blocks(self, params: Any) -> dict[str, int]:
        """What each of g, m, n and k is padded to a multiple of."""

    def fit(self, params: Any, sizes: dict[str, int]) -> Params:
        """`params` for a GEMM of these sizes, which may be smaller than the one they were chosen for."""

    def local_memory(self, params: Any, sizes: dict[str, int]) -> int:
        """In bytes."""

    def to_blockwise(self, op: GridwiseGemmOp, params: Any, launcher: Launcher) -> None: ...

    def copy_to_threadwise(self, op: BlockwiseCopyOp, params: Any, b: Builder, item: Expr) -> None: ...

    def gemm_to_threadwise(self, op: BlockwiseGemmOp, params: Any, b: Builder, item: Expr) -> None: ...


_SCHEDULES: dict[type[Params], Schedule] = {CpuParams: cpu, DirectParams: direct, GpuParams: gpu}


def schedule_for(params: Params) -> Schedule:
    return _SCHEDULES[type(params)]


def candidate_params(gemm: Gemm, target: Target, options: Options) -> list[Params]:
    """Parameters that fit the target, best guess first."""
    found: list[Params] = []
    if direct_tiles.suits(gemm, target):
        found += direct_tiles.candidates(gemm, target, options)
    if target.schedule == "cpu":
        found += cpu_tiles.candidates(gemm, target, options)
    else:
        found += gpu_tiles.candidates(gemm, target, options)
    return found


def best_params(gemm: Gemm, target: Target, options: Options) -> Params:
    if direct_tiles.suits(gemm, target):
        return direct_tiles.candidates(gemm, target, options)[0]
    return candidate_params(gemm, target, options)[0]


def check_params(params: Params, gemm: Gemm, target: Target, options: Options) -> None:
    """Refuses parameters that the device or the workspace cannot hold."""
    schedule = schedule_for(params)
    fitted = schedule.fit(params, gemm.sizes)
    needs = [("bytes of scratch", scratch_bytes(fitted, gemm.sizes), options.workspace_limit)]
    if options.device is not None or (isinstance(params, GpuParams) and target.schedule == "gpu"):
        needs.append(
            ("bytes of local memory", schedule.local_memory(fitted, gemm.sizes), target.local_memory)
        )
    if options.device is not None:
        needs.append(("items in a work-group", params.block_size, target.max_work_group))
    for what, needed, limit in needs:
        if limit is not None and needed > limit:
            raise ArgumentError(
                f"invalid perf_config '{params.perf_config}': it needs {needed} {what}, and the limit is {limit}"
            )


def scratch_bytes(params: Params, sizes: dict[str, int]) -> int:
    partial = 4 * params.split_k * sizes["g"] * sizes["m"] * sizes["n"] * (params.split_k > 1)
    return partial + (cpu_packing.prepacked_bytes(params, sizes) if isinstance(params, CpuParams) else 0)


def without_scratch(params: Params) -> Params:
    if isinstance(params, CpuParams):
        params = replace(
            params, a=params.a.replace("prepack", "direct"), b=params.b.replace("prepack", "direct")
        )
    return replace(params, split_k=1)
