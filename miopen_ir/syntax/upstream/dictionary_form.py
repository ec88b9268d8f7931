"""The form of 2021, in which a transform is a list of dictionaries and a GEMM's tiles are loose attributes.

%1 = miopen.transform(%0) {layout = [{transformation = "Merge", upper_layer_names = ...}, ...]} : T to U
miopen.gridwise_gemm(%a, %b, %c) {block_size = 64, m_per_block = 64, ...} : A, B, C
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, ModuleOp, StringAttr
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.printer import Printer

from miopen_ir.algebra import Kind, Transform, TransformMap
from miopen_ir.dialect import types
from miopen_ir.dialect.attributes import ParamsAttr, TransformMapAttr, get_params, kind_named
from miopen_ir.dialect.declarations import INTEGER, plain
from miopen_ir.dialect.gemm import GridwiseGemmOp
from miopen_ir.dialect.views import TransformOp, chain_of
from miopen_ir.errors import ArgumentError
from miopen_ir.model.params import UPSTREAM_FIELDS, make_params
from miopen_ir.syntax.upstream.dictionaries import integers, rename, strings

_KEYS_OF_EARLY_2021 = {
    "dimensions": "upper_layer_dimensions",
    "names": "upper_layer_names",
    "source_dimensions": "lower_layer_dimensions",
    "source_names": "lower_layer_names",
    "output_layout": "upper_layer_layout",
    "source_layout": "lower_layer_layout",
    "intermediate_layout": "lower_layer_layout",
}
_POSITION = "gridwise_gemm_argument_position"
# These follow from the chains. The printer derives them, so the parser drops them.
_DERIVED_KEYS = (_POSITION, "extraPad", "gemmMExtra", "gemmNExtra", "gemmKExtra")
_MATRIX_AXES = ("KM", "KN", "MN")  # of A, B and C


def read_2021_tiles(op: GridwiseGemmOp) -> None:
    attributes = op.attributes
    if op.params is None and all(key in attributes for key in UPSTREAM_FIELDS):
        tiles = {key: plain(INTEGER.find(attributes, key)) for key in UPSTREAM_FIELDS}
        op.params = ParamsAttr(make_params("gpu", tiles))
        for key in UPSTREAM_FIELDS:
            del attributes[key]


def read_2021_transform(op: TransformOp) -> None:
    attributes = op.attributes
    rename(attributes, _KEYS_OF_EARLY_2021)
    entries = attributes.pop("layout", None)
    if not isinstance(entries, ArrayAttr) or not all(isinstance(entry, DictionaryAttr) for entry in entries):
        raise ArgumentError("a transform needs `by [...]`, or a 'layout' that is a list of dictionaries")
    upper_shape, lower_shape = types.shape_of(op.result), types.shape_of(op.source)
    transforms = [_read_entry(dict(entry.data), upper_shape, lower_shape) for entry in entries]
    layer = TransformMap(tuple(transforms), upper_shape, lower_shape)
    for key, names in (("upper_layer_layout", layer.upper_names), ("lower_layer_layout", layer.lower_names)):
        if key in attributes and (stated := strings(attributes, key)) != names:
            raise ArgumentError(f"{key} is {list(stated)}, but the entries of 'layout' give {list(names)}")
    for key in ("upper_layer_layout", "lower_layer_layout", *_DERIVED_KEYS):
        attributes.pop(key, None)
    op.transforms = ArrayAttr([TransformMapAttr(layer)])


def _read_entry(
    entry: dict[str, Attribute], upper_shape: Sequence[int], lower_shape: Sequence[int]
) -> Transform:
    rename(entry, _KEYS_OF_EARLY_2021)
    name = entry.get("transformation")
    if not isinstance(name, StringAttr):
        raise ArgumentError("each entry of 'layout' needs a 'transformation' that is a string")
    kind = kind_named(name.data)
    dims, sizes = {}, {}
    for side, shape in (("upper", upper_shape), ("lower", lower_shape)):
        dims[side] = integers(entry, f"{side}_layer_dimensions")
        if not all(0 <= dim < len(shape) for dim in dims[side]):
            raise ArgumentError(
                f"{kind} names the {side} dimensions {list(dims[side])}, but there are {len(shape)}"
            )
        sizes[side] = tuple(shape[dim] for dim in dims[side])
    parameters = _read_parameters(entry, kind, sizes["upper"], sizes["lower"])
    upper_names, lower_names = strings(entry, "upper_layer_names"), strings(entry, "lower_layer_names")
    return Transform(kind, parameters, upper_names, dims["upper"], lower_names, dims["lower"])


def _read_parameters(
    entry: Mapping[str, Attribute], kind: Kind, upper_sizes: tuple[int, ...], lower_sizes: tuple[int, ...]
) -> tuple[int, ...]:
    stated = integers(entry, "parameters")
    if kind is Kind.SLICE:
        begins, ends = integers(entry, "begins"), integers(entry, "ends")
        if len(begins) != len(ends):
            raise ArgumentError(f"Slice has {len(begins)} begins, but {len(ends)} ends")
        return tuple(bound for pair in zip(begins, ends) for bound in pair)
    if kind is Kind.PAD and len(stated) == len(upper_sizes):  # One amount served both sides at first.
        return tuple(amount for amount in stated for _ in ("before", "after"))
    if kind is Kind.EMBED and stated[len(upper_sizes) :] == (0,):  # The constant was written even if 0.
        return stated[:-1]
    if kind in (Kind.UNMERGE, Kind.ADD_DIM):
        return integers(entry, "dimension_lengths") or stated or upper_sizes
    if kind in (Kind.MERGE, Kind.BROADCAST):
        return stated or lower_sizes
    return stated


def has_2021_form(op: Operation) -> bool:
    """The dictionary form holds one layer, so a transform with more stays compact."""
    return isinstance(op, GridwiseGemmOp) or (isinstance(op, TransformOp) and len(op.layers) == 1)


def print_2021_form(printer: Printer, op: Operation, derived: Mapping[str, Attribute]) -> None:
    attributes = {**op.attributes, **derived}
    if isinstance(op, TransformOp):
        (layer,) = op.layers
        del attributes["transforms"]
        attributes["layout"] = ArrayAttr(map(_entry, layer.transforms))
        attributes["upper_layer_layout"] = types.string_array(layer.upper_names)
        attributes["lower_layer_layout"] = types.string_array(layer.lower_names)
    elif (params := get_params(op)) and (tiles := params.upstream_attributes):
        del attributes["params"]
        attributes |= {key: types.i32(value) for key, value in tiles.items()}
    printer.print_string(op.name)
    printer.print_operands(op.operands)
    printer.print_op_attributes(attributes)
    printer.print_string(" : ")
    printer.print_list(op.operand_types, printer.print_attribute)
    for result in op.result_types:
        printer.print_string(" to ")
        printer.print_attribute(result)


def _entry(transform: Transform) -> DictionaryAttr:
    kind, parameters = transform.kind, transform.parameters
    numbers = {"upper_layer_dimensions": transform.upper_dims, "lower_layer_dimensions": transform.lower_dims}
    if kind in (Kind.PAD, Kind.EMBED, Kind.CONST_DIM):
        numbers["parameters"] = parameters
    elif kind is Kind.SLICE:
        numbers["begins"], numbers["ends"] = parameters[::2], parameters[1::2]
    elif kind is Kind.UNMERGE:
        numbers["dimension_lengths"] = parameters
    entry: dict[str, Attribute] = {key: types.int_array(values) for key, values in numbers.items()}
    entry["upper_layer_names"] = types.string_array(transform.upper_names)
    entry["lower_layer_names"] = types.string_array(transform.lower_names)
    entry["transformation"] = StringAttr("UnMerge" if kind is Kind.UNMERGE else kind.value)
    return DictionaryAttr(entry)


def derived_attributes(module: ModuleOp) -> dict[Operation, dict[str, Attribute]]:
    """What 2021 recorded on the merge of each GEMM operand: its position, and how much padding follows."""
    derived: dict[Operation, dict[str, Attribute]] = {}
    gemms = [op for op in module.walk() if isinstance(op, GridwiseGemmOp)]
    for gemm in gemms:
        for position, operand in enumerate(gemm.operands):
            chain = _chain_down_to_the_merge(operand)
            if chain:
                *pads, merge = chain
                extra = _gemm_padding(pads, _MATRIX_AXES[position])
                attributes: dict[str, Attribute] = {
                    _POSITION: types.i32(position),
                    "extraPad": StringAttr("true" if any(extra.values()) else "false"),
                    **{f"gemm{axis}Extra": types.i32(amount) for axis, amount in extra.items()},
                }
                derived.setdefault(merge, attributes)
    return derived


def _chain_down_to_the_merge(operand: SSAValue) -> list[TransformOp]:
    """The merge is the lowest transform whose dimensions all have a GEMM's names, or else the top one."""
    chain = [op for op in chain_of(operand) if isinstance(op, TransformOp)]
    in_gemm_terms = [
        depth
        for depth, op in enumerate(chain)
        if all(name.startswith("gemm") for name in op.layers[-1].upper_names)
    ]
    return chain[: max(in_gemm_terms, default=0) + 1]


def _gemm_padding(ops: Sequence[TransformOp], axes: str) -> dict[str, int]:
    """How much these ops add after each of the axes."""
    extra = dict.fromkeys(axes, 0)
    transforms = [transform for op in ops for layer in op.layers for transform in layer.transforms]
    for pad in (transform for transform in transforms if transform.kind is Kind.PAD):
        for name, after in zip(pad.lower_names, pad.parameters[1::2]):
            if found := re.fullmatch(f"gemm([{axes}])", name):
                extra[found[1]] += after
    return extra
