"""-miopen-gemm-to-gridwise: pads each GEMM to whole blocks."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from math import prod

from xdsl.dialects.builtin import FloatAttr, f32
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Block, Operation, SSAValue

from miopen_ir.algebra import View
from miopen_ir.dialect import types
from miopen_ir.dialect.annotations import GEMM_PADDING
from miopen_ir.dialect.attributes import ParamsAttr
from miopen_ir.dialect.build import add_view
from miopen_ir.dialect.gemm import GemmOp, GridwiseGemmOp, ReduceOp, ScratchOp
from miopen_ir.dialect.levels import Level
from miopen_ir.dialect.naming_sizes import name_sizes
from miopen_ir.dialect.views import TransformOp
from miopen_ir.model.options import Options
from miopen_ir.model.sizes import highest, is_dynamic, surely_less, typical
from miopen_ir.passes.analysis.hazards import check_hazards
from miopen_ir.passes.analysis.traits import AXES
from miopen_ir.passes.base import FunctionPass, ops_of, replacing, require_sizes
from miopen_ir.passes.builders.fills import pad_with_zeros
from miopen_ir.passes.conv.affix_params import AffixParams
from miopen_ir.passes.schedules.base import Schedule, schedule_of
from miopen_ir.passes.schedules.choice import record_launch_sizes
from miopen_ir.support.integers import round_up


@dataclass(frozen=True)
class GemmToGridwise(FunctionPass):
    """Turns each `miopen.gemm` into a `miopen.gridwise_gemm` whose M, N and K are whole blocks.

    An operand that has to grow gets a Pad transform, so nothing is copied. A split K becomes part of G, its
    partial sums go to scratch, and a `miopen.reduce` adds them up in a fixed order. An operand that is packed
    ahead gets a `miopen.copy` to scratch. If a GEMM has no `params`, `-miopen-affix-params` runs on it first.
    """

    name = "miopen-gemm-to-gridwise"
    accepts = Level.GEMM

    options: Options = field(default=Options(), repr=False)

    def run(self, function: FuncOp) -> None:
        name_sizes(function)
        gemms = ops_of(function, GemmOp)
        if lacking := [op for op in gemms if op.params is None]:
            AffixParams(options=self.options).run_on(function, lacking)
        useful = padded = 0  # the multiplications without the padding, and with it
        scratch = 0  # the bytes that the GEMMs so far have taken
        for op in gemms:
            require_sizes(op)
            pad_with_zeros(op)
            with replacing(op) as block:
                check_hazards(op)
                schedule = self._within_workspace(op, function, scratch)
                schedule.convert_operands(op)
                schedule = _fitted(schedule, op)  # K is shorter now if the operands have become words.
                useful += typical(prod(op.sizes.values()))
                scratch += schedule.scratch_bytes(op.sizes)
                gridwise = _lower(op, schedule, block)
                padded += typical(prod(gridwise.sizes.values()))
        if padded:
            GEMM_PADDING.put(function, FloatAttr(round(1 - useful / padded, 4), f32))
        record_launch_sizes(function)

    def _within_workspace(self, op: GemmOp, function: FuncOp, taken: int) -> Schedule:
        """The op's schedule, cut back if its scratch does not fit beside the bytes of earlier GEMMs."""
        schedule, limit = _fitted_schedule(op), self.options.workspace_limit
        if limit is None or surely_less(taken + schedule.scratch_bytes(op.sizes), limit + 1):
            return schedule
        if frugal := schedule.without_scratch():
            return frugal
        op.params = None  # The choice is made again, for the workspace that is left.
        left = 0 if is_dynamic(taken, *op.sizes.values()) else limit - taken
        AffixParams(options=replace(self.options, workspace_limit=left)).run_on(function, [op])
        return _fitted_schedule(op)


def _fitted_schedule(op: GemmOp) -> Schedule:
    schedule = schedule_of(op)
    assert schedule is not None
    schedule.check_algorithm(op)
    return _fitted(schedule, op)


def _fitted(schedule: Schedule, op: GemmOp) -> Schedule:
    return schedule.fitted_to({axis: highest(size) for axis, size in op.sizes.items()})


def _lower(op: GemmOp, schedule: Schedule, block: Block) -> GridwiseGemmOp:
    """Appends the ops that replace `op` to `block`, and returns the GEMM among them."""
    is_split, multiples = schedule.split_k > 1, schedule.block
    if is_split:
        # The parts join G. That is left unpadded, and the kernel checks for its end.
        multiples = multiples | {"g": 1, "k": multiples["k"] * schedule.split_k}
    padding = {axis: round_up(size, multiples[axis]) - size for axis, size in op.sizes.items()}
    params = ParamsAttr(schedule.with_fields(split_k=1))  # The kernel sees the split only as a larger G.
    attributes: dict[str, Attribute] = op.attributes | {"params": params}

    operands = {"a": _pad(op.a, "a", padding, op), "b": _pad(op.b, "b", padding, op)}
    result = op.c
    if is_split:
        operands = {role: _split_k(block, operand, role, schedule) for role, operand in operands.items()}
        partial_sums = _PartialSums(op, schedule, block)
        result = partial_sums.as_result()
    result = _pad(result, "c", padding, op)
    for role in "ab":
        if (packed := schedule.prepack(block, operands[role], role, op.matrices.get(role))) is not None:
            operands[role] = packed
            attributes.pop(f"{role}_matrix", None)  # The copy has applied it.
    gemm = GridwiseGemmOp(operands["a"], operands["b"], result, attributes)
    block.add_op(gemm)
    if is_split:
        block.add_op(ReduceOp(partial_sums.by_part(), op.c, {"params": params}))
    return gemm


class _PartialSums:
    """The scratch of a split K. It lies as the kernel's vectors do, so that storing needs no transpose."""

    def __init__(self, op: GemmOp, schedule: Schedule, block: Block) -> None:
        self.schedule, self.block = schedule, block
        self.sizes = {"split": schedule.split_k} | {f"gemm{axis.upper()}": op.sizes[axis] for axis in "gmn"}
        matrix = ["gemmN", "gemmM"] if schedule.stores_along_m(op.c) else ["gemmM", "gemmN"]
        self.stored = View.of(**{name: self.sizes[name] for name in ["split", "gemmG", *matrix]})
        self.scratch = ScratchOp("partial", self.stored.shape, types.dtype_of(op.c).accumulator)
        block.add_op(self.scratch)

    def as_result(self) -> SSAValue:
        """The view that the GEMM writes, with the parts in G."""
        view = self.stored.merge(gemmG=_with_split("gemmG", self.schedule), gemmM=["gemmM"], gemmN=["gemmN"])
        return add_view(self.block, self.scratch.result, view)

    def by_part(self) -> SSAValue:
        """The view that the reduction reads: parts x G x M x N."""
        view = self.stored.merge(**{name: [name] for name in self.sizes})
        return add_view(self.block, self.scratch.result, view)


def _usual_names(role: str) -> list[str]:
    return [f"gemm{axis.upper()}" for axis in AXES[role]]


def _dimension_names(value: SSAValue, role: str) -> list[str]:
    owner = value.owner
    return list(owner.layers[-1].upper_names) if isinstance(owner, TransformOp) else _usual_names(role)


def _pad(value: SSAValue, role: str, padding: dict[str, int], user: Operation) -> SSAValue:
    """Pads the end of each axis. The Pad goes right after the operand's own chain, as upstream's does."""
    names = _dimension_names(value, role)
    amounts = {name: (0, padding[axis]) for name, axis in zip(names, AXES[role]) if padding[axis]}
    if not amounts:
        return value
    suffix = "Pad"
    while any(name + suffix in names for name in amounts):
        suffix += "Pad"
    unpadded = View.of(**dict(zip(names, types.shape_of(value))))
    layer = unpadded.pad(suffix, False, **amounts).layers[0]
    pad, owner = TransformOp(value, layer), value.owner
    if isinstance(owner, Operation):
        assert owner.parent is not None
        owner.parent.insert_op_after(pad, owner)
        pad.location = owner.location
    else:
        assert user.parent is not None
        user.parent.insert_op_before(pad, user)
    return pad.result


def _with_split(name: str, schedule: Schedule) -> list[str]:
    """The dimension `name` and the number of the part, slowest first."""
    return [name, "split"] if schedule.interleaves_k else ["split", name]


def _split_k(block: Block, value: SSAValue, role: str, schedule: Schedule) -> SSAValue:
    """A view of the operand A or B in which K is cut into parts, and the parts have moved to G."""
    # Names that a user gave, such as those of a transposed matrix, could collide with the new ones.
    pairs = zip(_dimension_names(value, role), _usual_names(role))
    g, k, free = (name if name.startswith(usual) else usual for name, usual in pairs)
    view = View.of(**dict(zip((g, k, free), types.shape_of(value))))
    sizes = {"split": schedule.split_k, "gemmKPart": view.size(k) // schedule.split_k}
    view = view.unmerge(**{k: {name: sizes[name] for name in _with_split("gemmKPart", schedule)}})
    view = view.merge(gemmG=_with_split(g, schedule), gemmK=["gemmKPart"], **{free: [free]})
    return add_view(block, value, view)
