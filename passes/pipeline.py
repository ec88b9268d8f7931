"""The whole pipeline, and why each pass stands where it does."""

from __future__ import annotations

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from miopen_ir.dialect.function import functions_of
from miopen_ir.dialect.levels import Level, level_within
from miopen_ir.model.options import Options
from miopen_ir.passes.analysis.limits import check_launches
from miopen_ir.passes.conv.affix_params import AffixParams
from miopen_ir.passes.conv.conv_to_gemm import ConvToGemm
from miopen_ir.passes.gemm.affine_transform import AffineTransform
from miopen_ir.passes.gemm.gemm_to_gridwise import GemmToGridwise
from miopen_ir.passes.gemm.gridwise_gemm_to_blockwise import GridwiseGemmToBlockwise
from miopen_ir.passes.kernel.blockwise_gemm_to_threadwise import BlockwiseGemmToThreadwise
from miopen_ir.passes.kernel.resolve_views import ResolveViews
from miopen_ir.passes.kernel.threadwise_gemm_lowering import ThreadwiseGemmLowering
from miopen_ir.passes.schedules.choice import warn_if_too_late

# Each pass, with the last level at which it still has work.
_STEPS: dict[type[ModulePass], Level] = {
    # First, because the parameters also choose the algorithm that the next pass lowers to.
    AffixParams: Level.GRIDWISE,
    # After this, nothing knows about convolution.
    ConvToGemm: Level.CONVOLUTION,
    # Padding is one more transform, so it must come before anything reads the chains.
    GemmToGridwise: Level.GEMM,
    # The chains are complete here, and no window hides them yet.
    AffineTransform: Level.GRIDWISE,
    # Three steps of dividing the work: among work-groups, among items, and among loops and lanes.
    GridwiseGemmToBlockwise: Level.GRIDWISE,
    BlockwiseGemmToThreadwise: Level.BLOCKWISE,
    ThreadwiseGemmLowering: Level.THREADWISE,
    # Last, because only now is the range of every index known, and with it which checks can go.
    ResolveViews: Level.LOOPS,
}
PIPELINE = tuple(_STEPS)


def remaining_passes(module: ModuleOp, options: Options = Options()) -> list[ModulePass]:
    """The passes that take `module` from its level to the flat one."""
    level = level_within(module)
    if level > _STEPS[AffixParams]:
        for function in functions_of(module):
            warn_if_too_late(function, options)
    choosing = (AffixParams, GemmToGridwise, GridwiseGemmToBlockwise)
    wanted = [step for step, last in _STEPS.items() if level <= last]
    return [step(options=options) if issubclass(step, choosing) else step() for step in wanted]


def lower(module: ModuleOp, options: Options = Options()) -> None:
    for step in remaining_passes(module, options):
        step.apply(Context(), module)
    if options.device is not None:
        check_launches(module, options.device)
