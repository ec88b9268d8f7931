"""-miopen-share-kernels: names the kernels, and lets equal launches share one."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import BlockArgument, Operation, SSAValue

from miopen_ir.codegen.names import Names
from miopen_ir.dialect.function import functions_of
from miopen_ir.dialect.gemm import ScratchOp
from miopen_ir.dialect.kernel import LaunchOp, RelaunchOp
from miopen_ir.dialect.levels import Level
from miopen_ir.errors import IRError
from miopen_ir.passes.base import PipelinePass, replacing


@dataclass(frozen=True)
class ShareKernels(PipelinePass):
    """Gives each launch the name of its `kernel`, and turns each repeated launch into a `miopen.relaunch`.

    Two launches are equal when they run the same ops through the same views, and differ only in the
    arguments and scratch buffers under those views. They may be in different functions. A launch that
    reads two operands from one buffer differs from one that takes two buffers, so no kernel is ever given
    a buffer twice. The pass works at any level that has launches: the earlier, the less is lowered twice.
    """

    name = "miopen-share-kernels"
    accepts = Level.BLOCKWISE
    has_work_until = Level.FLAT
    only_for_emitting = True

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        launches = []
        for function in functions_of(op):
            self.check_level(function)
            launches += [inner for inner in function.body.blocks[0].ops if isinstance(inner, LaunchOp)]
        names = Names()
        for launch in launches:
            if launch.kernel is not None and names.fresh(launch.kernel.data) != launch.kernel.data:
                raise IRError(
                    launch, f"the kernel's name {launch.kernel} is taken, or is no plain identifier"
                )

        kernels: dict[Hashable, StringAttr] = {}
        for launch in launches:
            if launch.kernel is not None:
                continue  # an earlier run of this pass has seen it
            outline = _Outline(launch)
            if kernel := kernels.get(outline.key):
                with replacing(launch) as block:
                    block.add_op(RelaunchOp(kernel, outline.arguments))
            else:
                launch.kernel = kernels[outline.key] = StringAttr(names.fresh(launch.label.data))
                launch.operands = outline.arguments


class _Outline:
    """A launch and the views that it uses, with each value replaced by a number.

    Values are numbered in the order in which they are met, so equal launches get equal keys, and their
    `arguments` correspond one to one.
    """

    def __init__(self, launch: LaunchOp) -> None:
        self.arguments: list[SSAValue] = []
        self._numbers: dict[SSAValue, int] = {}
        self._from_outside: list[SSAValue] = []
        launch_attributes = frozenset(item for item in launch.attributes.items() if item[0] != "label")
        parts: list[Hashable] = [launch_attributes, self._describe_regions(launch)]
        for value in self._from_outside:  # describing a view adds the values under it to this list
            if isinstance(value, BlockArgument) or isinstance(value.owner, ScratchOp):
                self.arguments.append(value)
                parts.append(value.type)
            else:
                assert isinstance(value.owner, Operation)
                parts.append(self._describe(value.owner))
        self.key = tuple(parts)

    def _number(self, value: SSAValue) -> int:
        return self._numbers.setdefault(value, len(self._numbers))

    def _describe(self, op: Operation) -> Hashable:
        operands = []
        for operand in op.operands:
            if operand not in self._numbers:  # a value from inside is numbered where it is defined
                self._from_outside.append(operand)
            operands.append(self._number(operand))
        results = tuple((self._number(result), result.type) for result in op.results)
        attributes = frozenset(op.attributes.items()), frozenset(op.properties.items())
        return op.name, tuple(operands), results, attributes, self._describe_regions(op)

    def _describe_regions(self, op: Operation) -> Hashable:
        blocks = []
        for position, region in enumerate(op.regions):
            for block in region.blocks:
                arguments = tuple((self._number(argument), argument.type) for argument in block.args)
                blocks.append((position, arguments, tuple(map(self._describe, block.ops))))
        return tuple(blocks)
