"""The schedules: short builders over the same ops. The class of an op's parameters picks one."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Protocol

from miopen_ir.algebra import Expr
from miopen_ir.dialect.gemm import GridwiseGemmOp
from miopen_ir.dialect.kernel import BlockwiseCopyOp, BlockwiseGemmOp
from miopen_ir.errors import ArgumentError
from miopen_ir.model.options import Options
from miopen_ir.model.params import CpuParams, DirectParams, GpuParams, Params, WinogradParams, winograd_tile
from miopen_ir.model.target import Target
from miopen_ir.passes.analysis.traits import Gemm, round_up
from miopen_ir.passes.builders.builder import Builder
from miopen_ir.passes.builders.launcher import Launcher
from miopen_ir.passes.schedules.cpu import packing as cpu_packing
from miopen_ir.passes.schedules.cpu import schedule as cpu
from miopen_ir.passes.schedules.cpu import tiles as cpu_tiles
from miopen_ir.passes.schedules.direct import schedule as direct
from miopen_ir.passes.schedules.direct import tiles as direct_tiles
from miopen_ir.passes.schedules.gpu import schedule as gpu
from miopen_ir.passes.schedules.gpu import tiles as gpu_tiles
from miopen_ir.passes.schedules.winograd import tiles as winograd_tiles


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


_SCHEDULES: dict[type[Params], Schedule] = {
    CpuParams: cpu,
    WinogradParams: cpu,
    DirectParams: direct,
    GpuParams: gpu,
}
Forms = dict[int, Gemm]
"""The GEMMs that an op can become, by Winograd's tile. 0 is the implicit GEMM."""

WINOGRAD_MARGIN = 1.15  # it rounds worse, so it has to win clearly


def schedule_for(params: Params) -> Schedule:
    return _SCHEDULES[type(params)]


def candidate_params(forms: Forms, target: Target, options: Options) -> Iterator[Params]:
    """Parameters that fit the target, best guess first. Only what is asked for is worked out."""
    plain = forms.get(0)
    if plain and direct_tiles.suits(plain, target):
        yield from direct_tiles.candidates(plain, target, options)
    if plain and target.schedule == "gpu":
        yield from gpu_tiles.candidates(plain, target, options)
        return
    choices: list[tuple[float, type[CpuParams], dict[str, Any]]] = []
    for tile, gemm in forms.items():
        if not tile:
            choices += [
                (cycles, CpuParams, fields) for cycles, fields in cpu_tiles.choices(gemm, target, options)
            ]
        elif options.winograd or not plain:
            found = winograd_tiles.choices(gemm, target, options)
            choices += [(cycles * WINOGRAD_MARGIN, WinogradParams, fields) for cycles, fields in found]
    for _, kind, fields in sorted(choices, key=lambda choice: choice[0]):
        params = kind(**fields)
        sizes, limit = forms[winograd_tile(params)].sizes, options.workspace_limit
        fits = cpu.local_memory(params, sizes) <= target.local_memory
        if fits and (limit is None or scratch_bytes(params, sizes) <= limit):
            yield params


def best_params(forms: Forms, target: Target, options: Options) -> Params:
    best = next(candidate_params(forms, target, options), None)
    if best is None:
        raise ArgumentError(f"no tiles fit the target's {target.local_memory} bytes of local memory")
    return best


def check_params(params: Params, forms: Forms, target: Target, options: Options) -> None:
    """Refuses parameters that the op, the device or the workspace cannot take."""
    gemm = forms.get(winograd_tile(params))
    if gemm is None:
        raise ArgumentError(
            f"invalid perf_config '{params.perf_config}': it is for another algorithm than this op allows; "
            "Winograd takes a 2-D 3x3 convolution of floats in one group, at stride and dilation 1, "
            "forward or backward data"
        )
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
                f"invalid perf_config '{params.perf_config}': it needs {needed} {what}, "
                f"and the limit is {limit}"
            )


def scratch_bytes(params: Params, sizes: dict[str, int]) -> int:
    partial = 4 * params.split_k * sizes["g"] * sizes["m"] * sizes["n"] * (params.split_k > 1)
    if isinstance(params, DirectParams) and params.a == "prepack":
        return partial + 4 * sizes["g"] * sizes["m"] * round_up(sizes["k"], params.split_k)
    return partial + (cpu_packing.prepacked_bytes(params, sizes) if isinstance(params, CpuParams) else 0)


def without_scratch(params: Params) -> Params:
    if isinstance(params, CpuParams):
        params = replace(
            params, a=params.a.replace("prepack", "direct"), b=params.b.replace("prepack", "direct")
        )
    elif isinstance(params, DirectParams):
        params = replace(params, a="direct")
    return replace(params, split_k=1)
