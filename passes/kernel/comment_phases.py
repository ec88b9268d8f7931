"""-miopen-comment-phases: says in the generated source what each stretch of a kernel does."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

from xdsl.dialects import arith, scf, vector
from xdsl.dialects.builtin import StringAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue

from miopen_ir.dialect.annotations import COMMENT
from miopen_ir.dialect.flat import (
    BufferLoadOp,
    BufferPrefetchOp,
    BufferStoreOp,
    ConvertOp,
    FlattenOp,
    ShuffleOp,
)
from miopen_ir.dialect.function import names_in_plan
from miopen_ir.dialect.instructions import MultiplyAddOp
from miopen_ir.dialect.kernel import AllocOp, BarrierOp, LaunchOp
from miopen_ir.dialect.levels import Level
from miopen_ir.dialect.sizes import SizeOp
from miopen_ir.dialect.walking import all_ops
from miopen_ir.passes.analysis.launches import buffer_name, space_of
from miopen_ir.passes.base import FunctionPass, ops_of

_DECLARATIONS = {AllocOp, FlattenOp, SizeOp, arith.ConstantOp}
_PRODUCTS = {vector.FMAOp, MultiplyAddOp, arith.MulfOp, arith.MuliOp}
_LEAST_SETUP = 12  # fewer ops than this before a loop are read at a glance, and get no comment of their own


@dataclass(frozen=True)
class CommentPhases(FunctionPass):
    """Divides each launch into phases, and puts a `miopen.comment` on the first op of each.

    A phase is a run of stores that move data between the same buffers, with the arithmetic that leads up
    to them, or a loop that multiplies into registers. The comment names the buffers: "Fetch input into
    b_next", "Stage b_next in b_local", "Multiply a_values by b_values into sums". The phases are read off
    the flow of data, so they hold for every schedule, and for IR that was written by hand.
    """

    name = "miopen-comment-phases"
    accepts = Level.FLAT
    only_for_emitting = True
    only_for_readable_source = True

    def run(self, function: FuncOp) -> None:
        buffers = names_in_plan(function)
        for launch in ops_of(function, LaunchOp):
            for op in all_ops(launch.body.block):
                COMMENT.put(op, None)
            phases = _Phases(buffers)
            phases.trace(launch.body.block)
            phases.comment(launch.body.block)


class _Origin(NamedTuple):
    """Where a value's data comes from."""

    buffers: tuple[SSAValue, ...] = ()  # those that it was loaded from
    factors: tuple[SSAValue, ...] = ()  # the two buffers whose product it adds up, if it does
    from_registers: bool = False  # it is a sum that an earlier loop has left in registers


def _merged(origins: Sequence[_Origin]) -> _Origin:
    if origins.count(origins[0]) == len(origins):
        return origins[0]
    buffers = dict.fromkeys(buffer for origin in origins for buffer in origin.buffers)
    factors = next((origin.factors for origin in origins if origin.factors), ())
    return _Origin(tuple(buffers), factors, any(origin.from_registers for origin in origins))


class _Phases:
    def __init__(self, buffers: Mapping[SSAValue, str]) -> None:
        self._name = cache(partial(buffer_name, names=buffers))
        self._space = cache(space_of)
        self._origins: dict[SSAValue, _Origin] = {}
        self._sentences: dict[Operation, set[str]] = {}  # what an op does, or all that the ops inside it do

    def trace(self, block: Block) -> set[str]:
        """Follows the data through `block`, and returns a sentence for each different thing that it does."""
        found = set()
        for op in block.ops:
            sentences = self._trace_op(op)
            if sentences:
                self._sentences[op] = sentences
                found |= sentences
        return found

    def _trace_op(self, op: Operation) -> set[str]:
        if type(op) is BufferStoreOp:
            return {self._describe_store(op)}
        if type(op) is BufferPrefetchOp:
            return {"Prefetch what is needed next."}
        if type(op) is scf.ForOp:
            return self._trace_loop(op)
        if op.regions:
            return {sentence for block in _blocks(op) for sentence in self.trace(block)}
        if type(op) is BufferLoadOp:
            self._origins[op.result] = _Origin((op.buffer,))
        elif origins := list(filter(None, map(self._origins.get, op.operands))):
            origin = _merged(origins)
            if type(op) in _PRODUCTS and (factors := _loaded_from(list(op.operands)[:2])):
                origin = _Origin(origin.buffers, factors)
            self._origins.update(dict.fromkeys(op.results, origin))
        return set()

    def _trace_loop(self, loop: scf.ForOp) -> set[str]:
        sentences, end = self.trace(loop.body.block), loop.body.block.last_op
        assert end is not None
        for result, handed_on in zip(loop.results, end.operands):
            origin = self._origins.get(handed_on, _Origin())
            if origin.factors:
                sentences.add(f"Multiply {self._product(origin)}, keeping the sums in registers.")
                origin = _Origin(from_registers=True)
            self._origins[result] = origin
        return sentences

    def _describe_store(self, op: BufferStoreOp) -> str:
        origin, target = self._origins.get(op.value, _Origin()), self._name(op.buffer)
        if origin.factors:
            return f"Multiply {self._product(origin)} into {target}."
        sources = [self._name(buffer) for buffer in origin.buffers]
        if origin.from_registers:
            sources.insert(0, "the registers")
        if not sources:
            return f"Initialize {target}."
        source, *others = sources
        source += f", with {' and '.join(others)}," if others else ""
        source_space = "private" if origin.from_registers else self._space(origin.buffers[0])
        match source_space, self._space(op.buffer):
            case "global", "private":
                return f"Fetch {source} into {target}."
            case "global", "local":
                return f"Pack {source} into {target}."
            case "private", "local" if not origin.from_registers:
                return f"Stage {source} in {target}."
            case "local", "private":
                return f"Read {source} into {target}."
            case _:
                return f"Store {source} to {target}."

    def _product(self, origin: _Origin) -> str:
        return " by ".join(map(self._name, origin.factors))

    def comment(self, block: Block) -> None:
        """Comments on each run of ops that do the same. A loop that does several things is entered."""
        leading: list[Operation] = []  # the ops since the last store, which compute what the next one needs
        current = None
        for op in block.ops:
            sentences = self._sentences.get(op, set())
            if type(op) is BarrierOp:
                leading, current = [], None
            elif len(sentences) == 1:
                (sentence,) = sentences
                if sentence != current:
                    COMMENT.put(leading[0] if leading else op, StringAttr(sentence))
                leading, current = [], sentence
            elif sentences:
                if len(leading) >= _LEAST_SETUP:
                    COMMENT.put(leading[0], StringAttr(_describe_setup(op)))
                for inner in _blocks(op):
                    self.comment(inner)
                leading, current = [], None
            elif type(op) not in _DECLARATIONS:
                leading.append(op)
        only_indices = not any(result in self._origins for op in leading for result in op.results)
        if len(leading) >= _LEAST_SETUP and only_indices and isinstance(block.parent_op(), scf.ForOp):
            COMMENT.put(leading[0], StringAttr("Advance the carried indices for the next trip."))


def _blocks(op: Operation) -> list[Block]:
    return [block for region in op.regions for block in region.blocks]


def _loaded_from(values: Iterable[SSAValue]) -> tuple[SSAValue, ...]:
    """The buffer of each value, if all are loaded and then only widened or moved. Otherwise nothing."""
    buffers = []
    for value in values:
        owner = value.owner
        while type(owner) is ConvertOp or type(owner) is vector.BroadcastOp or type(owner) is ShuffleOp:
            owner = owner.operands[0].owner
        if type(owner) is not BufferLoadOp:
            return ()
        buffers.append(owner.buffer)
    return tuple(buffers)


def _describe_setup(op: Operation) -> str:
    if isinstance(op, scf.ForOp) and (counter := op.body.block.args[0].name_hint):
        return f"Work out the offsets and checks that the loop over {counter} starts from."
    return "Work out the offsets and checks for what follows."
