"""What the stock `xdsl-opt` finds through the `xdsl.universe` entry point.

Every xDSL tool loads this file as it starts, so nothing of the compiler is imported until it is named.
"""

from functools import partial

from xdsl.ir import Dialect
from xdsl.passes import ModulePass
from xdsl.universe import Universe

_PASS_NAMES = (
    "affix-params",
    "conv-to-gemm",
    "gemm-to-gridwise",
    "affine-transform",
    "gridwise-gemm-to-blockwise",
    "blockwise-gemm-to-threadwise",
    "threadwise-gemm-lowering",
    "resolve-views",
    "kernel-pipeline",
    "lowering",
    *(f"lowering-step{step}" for step in range(2, 6)),
)


def _dialect() -> Dialect:
    from miopen_ir.dialect.registry import MIOpen

    return MIOpen


def _pass(name: str) -> type[ModulePass]:
    from miopen_ir.passes.registry import PASSES

    return PASSES[name]


UNIVERSE = Universe(
    all_dialects={"miopen": _dialect},
    all_passes={f"miopen-{name}": partial(_pass, f"miopen-{name}") for name in _PASS_NAMES},
)
