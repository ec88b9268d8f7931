"""What the stock `xdsl-opt` finds through the `xdsl.universe` entry point.

Every xDSL tool loads this file as it starts, so nothing of the compiler is imported until it is named.
"""

from functools import partial

from xdsl.ir import Dialect
from xdsl.passes import ModulePass
from xdsl.universe import Universe

from miopen_ir.passes import order

_PASS_NAMES = (
    *map(order.pass_name, order.PASS_FILES),
    order.KERNEL_PIPELINE,
    order.EMIT_PIPELINE,
    *order.NAMES_OF_2021,
)


def _dialect() -> Dialect:
    from miopen_ir.dialect.registry import MIOpen

    return MIOpen


def _pass(name: str) -> type[ModulePass]:
    from miopen_ir.passes.registry import PASSES

    return PASSES[name]


UNIVERSE = Universe(
    all_dialects={"miopen": _dialect},
    all_passes={name: partial(_pass, name) for name in _PASS_NAMES},
)
