"""The launch of a map or a reduction, for the machine that its parameters name."""

from __future__ import annotations

from xdsl.ir import Block

from miopen_ir.dialect.attributes import get_params
from miopen_ir.dialect.fused import ElementwiseOp
from miopen_ir.errors import ArgumentError
from miopen_ir.model.target import MachineKind
from miopen_ir.passes.analysis.resolver import Resolver
from miopen_ir.passes.builders.launcher import Launcher
from miopen_ir.passes.schedules.maps import cpu, gpu
from miopen_ir.passes.schedules.maps.params import MapParams
from miopen_ir.passes.schedules.maps.space import Space


def build_map(op: ElementwiseOp, block: Block, label: str, resolver: Resolver) -> None:
    """Appends the launch that computes a map or a reduction."""
    params = get_params(op)
    if not isinstance(params, MapParams):
        raise ArgumentError(f"{op.name} needs 'params' of the kind map, as in #miopen.params<map, lanes = 8>")
    build = cpu.build if params.machine is MachineKind.CPU else gpu.build
    build(Space.of(op, resolver), params, Launcher(block, label, params, resolver))
