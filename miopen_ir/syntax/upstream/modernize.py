"""Rewrites freshly parsed ops in today's terms."""

from __future__ import annotations

from collections.abc import Iterator

from xdsl.dialects.builtin import ArrayAttr, DenseArrayBase, ModuleOp, ShapedType, StringAttr, i64
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Operation
from xdsl.irdl import IRDLOperation
from xdsl.utils.exceptions import VerifyException

from miopen_ir.dialect import types
from miopen_ir.dialect.attributes import ScheduledOp, TransformMapAttr
from miopen_ir.dialect.build import named_after
from miopen_ir.dialect.conv import CONV_OPS, SUFFIXES, ConvOp
from miopen_ir.dialect.declarations import BOOLEAN, plain
from miopen_ir.dialect.gemm import GridwiseGemmOp
from miopen_ir.dialect.views import TransformOp
from miopen_ir.errors import ArgumentError, IRError
from miopen_ir.syntax.upstream.dictionaries import add_properties, rename, strings
from miopen_ir.syntax.upstream.dictionary_form import read_2021_tiles, read_2021_transform
from miopen_ir.syntax.upstream.names import RANKLESS_CONVOLUTIONS
from miopen_ir.syntax.upstream.requests import modernize_target, read_requests
from miopen_ir.syntax.upstream.rock_gemm import RockGemmOp, StoreMethod, expand_rock_gemm


def modernize(op: Operation, written_name: str) -> Operation:
    """The op in today's terms: the same object, or a new one. It has no parent yet."""
    if isinstance(op, IRDLOperation) and op.dialect_name() in ("miopen", "rock"):
        undeclared = op.properties.keys() - op.get_irdl_definition().properties.keys()
        add_properties(op.attributes, {name: op.properties.pop(name) for name in sorted(undeclared)})
    if isinstance(op, ScheduledOp | RockGemmOp | FuncOp | ModuleOp):
        modernize_target(op)
    # Storing is all that our ops do. The verifier refuses any other method.
    if isinstance(op, ScheduledOp) and op.attributes.get("storeMethod") == StringAttr(StoreMethod.SET):
        del op.attributes["storeMethod"]

    if isinstance(op, ConvOp):
        op = _with_the_rank_of_its_layouts(op) if written_name in RANKLESS_CONVOLUTIONS else op
        _name_axes_with_letters(op)
        _read_phase(op.attributes)
    elif isinstance(op, TransformOp):
        _modernize_transform(op, written_name)
    elif isinstance(op, GridwiseGemmOp):
        read_2021_tiles(op)
    elif op.name in ("memref.expand_shape", "tensor.expand_shape"):
        _add_output_shape(op)
    return op


def finish(module: ModuleOp) -> Iterator[tuple[Operation, str]]:
    """Completes a module that has been parsed, and yields the remarks about it, each with its op."""
    op: Operation = module
    try:
        for op in list(module.walk()):
            if isinstance(op, RockGemmOp):
                expand_rock_gemm(op)
        for op in module.walk():
            if isinstance(op, ScheduledOp):
                yield from ((op, remark) for remark in read_requests(op))
    except (ArgumentError, VerifyException) as error:
        raise IRError(op, str(error)) from None


def _with_the_rank_of_its_layouts(op: ConvOp) -> ConvOp:
    rank = len(set(strings(op.attributes, "filter_layout")) - {"g", "k", "c"})
    if rank == op.RANK:
        return op
    if (rank, op.DIRECTION) not in CONV_OPS:
        raise ArgumentError(f"filter_layout must name 1 to 3 spatial dimensions, but names {rank}")
    operands = tuple(op.operands)
    op.operands = ()  # Otherwise the discarded op would still count as a use of them.
    return CONV_OPS[rank, op.DIRECTION].create(operands=operands, attributes=op.attributes)


def _name_axes_with_letters(op: ConvOp) -> None:
    """Rock numbers the spatial axes in the order of `strides`: "0" or "0i" is our "y" or "hi" in 2-D."""
    for tensor, suffix in SUFFIXES.items():
        letters = op.tap_letters() if tensor == "filter" else op.pixel_letters()
        lettered = {f"{axis}{suffix}": letter + suffix for axis, letter in enumerate(letters)}
        if names := strings(op.attributes, f"{tensor}_layout"):
            op.attributes[f"{tensor}_layout"] = types.string_array(lettered.get(name, name) for name in names)


def _read_phase(attributes: dict[str, Attribute]) -> None:
    """`kernelId` picks one stride phase, as `gemm_id` does, unless `usesV4R1 = false` asks for all."""
    uses_phases = plain(BOOLEAN.find(attributes, "usesV4R1"))
    attributes.pop("usesV4R1", None)
    rename(attributes, {"kernelId": "gemm_id"})
    if uses_phases is not None and not uses_phases:
        attributes.pop("gemm_id", None)
    if uses_phases and "gemm_id" not in attributes:
        raise ArgumentError("with 'usesV4R1 = true' the op is one stride phase, so it needs a 'kernelId'")


def _modernize_transform(op: TransformOp, written_name: str) -> None:
    attributes = op.attributes
    if "transform" in attributes and "transforms" not in attributes:  # This is rock's generic form.
        attributes["transforms"] = ArrayAttr([attributes.pop("transform")])
    if "transforms" not in attributes:
        read_2021_transform(op)
    # We ask a layer to call its source's dimensions what the source calls them. Rock goes by position alone.
    if written_name == "rock.transform":
        match attributes["transforms"]:
            case ArrayAttr(data=[TransformMapAttr(data=layer)]):
                op.transforms = ArrayAttr([TransformMapAttr(named_after(op.source, layer))])


def _add_output_shape(op: Operation) -> None:
    """Older files leave it out, since the type of the result says the same."""
    if "static_output_shape" not in op.properties and isinstance(result := op.result_types[0], ShapedType):
        if min(result.get_shape(), default=0) < 0:
            raise ArgumentError(f"{op.name} needs an output_shape, since its result has a run-time size")
        op.properties["static_output_shape"] = DenseArrayBase.from_list(i64, result.get_shape())
