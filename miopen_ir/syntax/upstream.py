"""Upstream's other spellings, normalized on parsing and derived on printing, so that no pass sees them."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import fields

from xdsl.dialects.builtin import ArrayAttr, BoolAttr, DictionaryAttr, IntegerAttr, ModuleOp, StringAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Operation
from xdsl.irdl import IRDLOperation
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer

from miopen_ir.algebra import Kind, Transform, TransformMap
from miopen_ir.dialect import types
from miopen_ir.dialect.attributes import ParamsAttr, ScheduledOp, TransformMapAttr, get_params, kind_named
from miopen_ir.dialect.conv import CONV_OPS, SUFFIXES, ConvOp
from miopen_ir.dialect.declarations import BOOLEAN
from miopen_ir.dialect.gemm import GridwiseGemmOp, ProductOp
from miopen_ir.dialect.views import TransformOp, chain_of
from miopen_ir.errors import ArgumentError
from miopen_ir.model.params import GpuParams, make_params

# `rock.gemm` is left out on purpose: its A is M x K, so reading it as `miopen.gemm` would be wrong.
_ROCK_OPS: list[type[Operation]] = [*CONV_OPS.values(), TransformOp, GridwiseGemmOp]
OP_NAMES = {op.name.replace("miopen", "rock"): op.name for op in _ROCK_OPS}
_RANKLESS = {
    f"{dialect}.conv{suffix}": f"miopen.conv2d{suffix}"
    for dialect in ("miopen", "rock")
    for suffix in ("", "_bwd_data", "_bwd_weight")
}
OP_NAMES |= _RANKLESS
ATTRIBUTE_NAMES = {f"rock.{name}": f"miopen.{name}" for name in ("transform", "transform_map")}

MATRIX_ATTRIBUTE = "xdlopsV2"
MATRIX_REMARK = "AMD's matrix instructions (xdlops) are not generated; the general schedule is used"
_MATRIX_FEATURES = {"xdlops", "mfma", "wmma"}
_TRUE = BoolAttr.from_bool(True)

_OLDER_KEYS = {
    "dimensions": "upper_layer_dimensions",
    "names": "upper_layer_names",
    "source_dimensions": "lower_layer_dimensions",
    "source_names": "lower_layer_names",
    "output_layout": "upper_layer_layout",
    "source_layout": "lower_layer_layout",
    "intermediate_layout": "lower_layer_layout",
}
_POSITION = "gridwise_gemm_argument_position"
_DERIVED_KEYS = (_POSITION, "extraPad", "gemmMExtra", "gemmNExtra", "gemmKExtra")
_TILE_KEYS = [field.name for field in fields(GpuParams) if field.name != "split_k"]

# Upstream's hints to its own code generator, and its records of where an op came from.
_HINTS = {
    *("blockSize", "derivedBlockSize", "gridSize", "kBlocks", "kpack", "numChiplets", "num_chiplets"),
    *("ignore_tuning", "xdlops"),
}
_NOTES: dict[type[Operation], set[str]] = {
    ConvOp: _HINTS,
    ProductOp: _HINTS,
    GridwiseGemmOp: {
        *("filter_layout", "input_layout", "output_layout", "strides", "dilations", "padding", "gemm_id"),
        *("filter_dimension", "input_dimension", "output_dimension", "kernel_algorithm", "data_operation"),
        *(f"{axis}_level{level}_cluster" for axis in "mn" for level in "01"),
        *(f"matrix_{role}_source_{what}" for role in "ab" for what in ("data_per_read", "vector_read_dim")),
        *("matrix_a_dest_data_per_write_dim_m", "matrix_b_dest_data_per_write_dim_n"),
        *("matrix_c_dest_data_per_write", "matrix_c_source_dest_vector_read_write_dim"),
    },
    TransformOp: {"lower_layer_bounds", "upper_layer_bounds"},
    FuncOp: {"enable_splitk_for_tuning", "original_func", "wave_size", "num_chiplets"},
}


def is_note(op: Operation, name: str) -> bool:
    """Whether upstream writes this attribute on such an op, and it never changes a result."""
    return any(isinstance(op, op_type) and name in names for op_type, names in _NOTES.items())


def wants_matrix_instructions(op: Operation) -> bool:
    return op.attributes.get(MATRIX_ATTRIBUTE) == _TRUE


def parse_old_form(parser: Parser, op_type: type[Operation]) -> Operation | None:
    """Parses an op that upstream wrote in several ways, after its name. None if it is no such op."""
    if not issubclass(op_type, ConvOp | TransformOp | GridwiseGemmOp):
        return None
    start = parser.pos
    listed = parser.parse_optional_comma_separated_list(
        parser.Delimiter.PAREN, parser.parse_unresolved_operand
    )
    if op_type is TransformOp:
        return _parse_transform(parser, listed)
    if listed is None and op_type is GridwiseGemmOp:
        return _parse_product(parser)
    if listed is None or len(listed) != 3:
        parser.raise_error(f"{op_type.name} takes three operands in brackets", start)
    attributes = _parse_attributes(parser)
    start = parser.pos
    operand_types = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
    return op_type.create(
        operands=parser.resolve_operands(listed, operand_types, start), attributes=attributes
    )


def _parse_attributes(parser: Parser) -> dict[str, Attribute]:
    """`features = a|b {...} :`, where both the features and the dictionary may be absent."""
    features: list[str] = []
    if parser.parse_optional_keyword("features"):
        parser.parse_punctuation("=")
        features = parser.parse_list(parser.Delimiter.NONE, parser.parse_identifier, "|")
    attributes = parser.parse_optional_properties_dict()
    _merge(attributes, parser.parse_optional_attr_dict())
    parser.parse_punctuation(":")
    return attributes | ({MATRIX_ATTRIBUTE: _TRUE} if _MATRIX_FEATURES.intersection(features) else {})


def _parse_product(parser: Parser) -> Operation:
    c = parser.parse_unresolved_operand()
    parser.parse_punctuation("=")
    a = parser.parse_unresolved_operand()
    parser.parse_punctuation("*")
    b = parser.parse_unresolved_operand()
    attributes = _parse_attributes(parser)
    result = parser.resolve_operand(c, parser.parse_type())
    parser.parse_punctuation("=")
    left = parser.resolve_operand(a, parser.parse_type())
    parser.parse_punctuation("*")
    return GridwiseGemmOp(left, parser.resolve_operand(b, parser.parse_type()), result, attributes)


def _parse_transform(parser: Parser, listed: list[UnresolvedOperand] | None) -> Operation:
    attributes: dict[str, Attribute] = {}
    if listed is None:
        listed = [parser.parse_unresolved_operand()]
        parser.parse_keyword("by")
        maps = parser.parse_attribute()
        attributes["transforms"] = maps if isinstance(maps, ArrayAttr) else ArrayAttr([maps])
    attributes |= _parse_attributes(parser)
    start = parser.pos
    operands = parser.resolve_operands(listed, [parser.parse_type()], start)
    parser.parse_keyword("to")
    return TransformOp.create(operands=operands, result_types=[parser.parse_type()], attributes=attributes)


def modernize(op: Operation, name: str) -> Operation:
    """The op in today's terms, given the name that it was written with. It has no parent yet."""
    attributes = op.attributes
    if isinstance(op, IRDLOperation) and op.dialect_name() == "miopen":
        # MLIR now prints declared attributes as properties, in `<{...}>`. Ours stay in the dictionary.
        moved = op.properties.keys() - op.get_irdl_definition().properties.keys()
        _merge(attributes, {key: op.properties.pop(key) for key in sorted(moved)})
    if isinstance(op, ScheduledOp | FuncOp | ModuleOp):
        _rename(attributes, dict.fromkeys(("numCu", "numCU", "rock.num_cu"), "num_cu"))
        for spelling in ("rock.arch", "mhal.arch"):
            if spelling in attributes and attributes.get("arch", StringAttr("")) == StringAttr(""):
                attributes["arch"] = attributes.pop(spelling)
    if isinstance(op, ScheduledOp) and attributes.get("perf_config") == StringAttr(""):
        del attributes["perf_config"]
    if isinstance(op, ConvOp):
        return _modernize_convolution(op, name in _RANKLESS)
    if isinstance(op, TransformOp) and "transforms" not in attributes:
        _modernize_transform(op)
    if isinstance(op, GridwiseGemmOp) and "params" not in attributes and attributes.keys() >= {*_TILE_KEYS}:
        attributes["params"] = ParamsAttr(
            make_params("gpu", {key: types.get_int(op, key) for key in _TILE_KEYS})
        )
        for key in _TILE_KEYS:
            del attributes[key]
    return op


def _merge(attributes: dict[str, Attribute], others: Mapping[str, Attribute]) -> None:
    for name, value in others.items():
        if attributes.setdefault(name, value) != value:
            raise ArgumentError(f"'{name}' is both a property and an attribute, and their values differ")


def _rename(attributes: dict[str, Attribute], names: Mapping[str, str]) -> None:
    for old, new in names.items():
        if old in attributes:
            value = attributes.pop(old)
            if attributes.setdefault(new, value) != value:
                raise ArgumentError(f"'{old}' is another spelling of '{new}', but their values differ")


def _modernize_convolution(op: ConvOp, rankless: bool) -> ConvOp:
    rank = len(set(types.get_strings(op, "filter_layout")) - set("gkc")) if rankless else op.RANK
    if rank != op.RANK:
        if (rank, op.DIRECTION) not in CONV_OPS:
            raise ArgumentError(f"filter_layout must name 1 to 3 spatial dimensions, but names {rank}")
        operands, op.operands = tuple(op.operands), ()
        op = CONV_OPS[rank, op.DIRECTION].create(operands=operands, attributes=op.attributes)
    _read_phase(op.attributes)
    for tensor, suffix in SUFFIXES.items():
        letters = ("dhw" if suffix else "zyx")[-rank:]
        lettered = {f"{axis}{suffix}": letter + suffix for axis, letter in enumerate(letters)}
        if names := types.get_strings(op, f"{tensor}_layout"):
            op.attributes[f"{tensor}_layout"] = types.string_array(lettered.get(name, name) for name in names)
    return op


def _read_phase(attributes: dict[str, Attribute]) -> None:
    """`kernelId` picks one stride phase, as `gemm_id` does, unless `usesV4R1 = false` asks for all."""
    one_phase = attributes.pop("usesV4R1", None)
    if one_phase is not None:
        BOOLEAN.check("usesV4R1", one_phase)
    if one_phase == BoolAttr.from_bool(False):
        attributes.pop("kernelId", None)
    _rename(attributes, {"kernelId": "gemm_id"})
    if one_phase == _TRUE and "gemm_id" not in attributes:
        raise ArgumentError("with 'usesV4R1 = true' the op is one stride phase, so it needs a 'kernelId'")


def _modernize_transform(op: TransformOp) -> None:
    attributes = op.attributes
    _rename(attributes, _OLDER_KEYS)
    entries = attributes.pop("layout", None)
    if not isinstance(entries, ArrayAttr) or not all(isinstance(entry, DictionaryAttr) for entry in entries):
        raise ArgumentError("a transform needs `by [...]`, or a 'layout' that is a list of dictionaries")
    upper, lower = types.shape_of(op.result), types.shape_of(op.source)
    layer = TransformMap(
        tuple(_read_entry(dict(entry.data), upper, lower) for entry in entries), upper, lower
    )
    for key, names in (("upper_layer_layout", layer.upper_names), ("lower_layer_layout", layer.lower_names)):
        if key in attributes and (stated := _strings(attributes, key)) != names:
            raise ArgumentError(f"{key} is {list(stated)}, but the entries of 'layout' give {list(names)}")
    for key in ("upper_layer_layout", "lower_layer_layout", *_DERIVED_KEYS):
        attributes.pop(key, None)
    attributes["transforms"] = ArrayAttr([TransformMapAttr(layer)])


def _read_entry(entry: dict[str, Attribute], upper: Sequence[int], lower: Sequence[int]) -> Transform:
    _rename(entry, _OLDER_KEYS)
    name = entry.get("transformation")
    if not isinstance(name, StringAttr):
        raise ArgumentError("each entry of 'layout' needs a 'transformation' that is a string")
    kind, parameters = kind_named(name.data), _ints(entry, "parameters")
    dims, sizes = {}, {}
    for side, shape in (("upper", upper), ("lower", lower)):
        dims[side] = _ints(entry, f"{side}_layer_dimensions")
        if not all(0 <= dim < len(shape) for dim in dims[side]):
            raise ArgumentError(
                f"{kind} names the {side} dimensions {list(dims[side])}, but there are {len(shape)}"
            )
        sizes[side] = tuple(shape[dim] for dim in dims[side])
    if kind is Kind.SLICE:
        begins, ends = _ints(entry, "begins"), _ints(entry, "ends")
        if len(begins) != len(ends):
            raise ArgumentError(f"Slice has {len(begins)} begins, but {len(ends)} ends")
        parameters = tuple(bound for pair in zip(begins, ends) for bound in pair)
    elif kind is Kind.PAD and len(parameters) == len(dims["upper"]):
        parameters = tuple(amount for amount in parameters for _ in ("left", "right"))
    elif kind is Kind.EMBED and parameters[len(dims["upper"]) :] == (0,):
        parameters = parameters[:-1]
    elif kind in (Kind.UNMERGE, Kind.ADD_DIM):
        parameters = _ints(entry, "dimension_lengths") or parameters or sizes["upper"]
    elif kind is Kind.MERGE:
        parameters = parameters or sizes["lower"]
    upper_names, lower_names = _strings(entry, "upper_layer_names"), _strings(entry, "lower_layer_names")
    return Transform(kind, parameters, upper_names, dims["upper"], lower_names, dims["lower"])


def _ints(entry: Mapping[str, Attribute], key: str) -> tuple[int, ...]:
    return tuple(item.value.data for item in types.list_of(entry, key, IntegerAttr, "integers"))


def _strings(entry: Mapping[str, Attribute], key: str) -> tuple[str, ...]:
    return tuple(item.data for item in types.list_of(entry, key, StringAttr, "strings"))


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
    elif isinstance(params := get_params(op), GpuParams) and params.split_k == 1:
        del attributes["params"]
        attributes |= {key: types.i32(getattr(params, key)) for key in _TILE_KEYS}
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
    numbers = {
        Kind.PAD: {"parameters": parameters},
        Kind.EMBED: {"parameters": parameters},
        Kind.SLICE: {"begins": parameters[::2], "ends": parameters[1::2]},
        Kind.UNMERGE: {"dimension_lengths": parameters},
    }.get(kind, {})
    numbers |= {
        "upper_layer_dimensions": transform.upper_dims,
        "lower_layer_dimensions": transform.lower_dims,
    }
    entry: dict[str, Attribute] = {key: types.int_array(values) for key, values in numbers.items()}
    entry["upper_layer_names"] = types.string_array(transform.upper_names)
    entry["lower_layer_names"] = types.string_array(transform.lower_names)
    entry["transformation"] = StringAttr("UnMerge" if kind is Kind.UNMERGE else kind.value)
    return DictionaryAttr(entry)


def derived_attributes(module: ModuleOp) -> dict[Operation, dict[str, Attribute]]:
    """What 2021 recorded on the merge of each GEMM operand: its position, and how much padding follows."""
    derived: dict[Operation, dict[str, Attribute]] = {}
    for gemm in module.walk():
        for position, operand in enumerate(gemm.operands if isinstance(gemm, GridwiseGemmOp) else ()):
            chain = [op for op in chain_of(operand) if isinstance(op, TransformOp)]
            in_gemm_terms = [
                op for op in chain if all(name.startswith("gemm") for name in op.layers[-1].upper_names)
            ]
            if chain:
                merge = in_gemm_terms[-1] if in_gemm_terms else chain[0]
                extra = _gemm_padding(chain[: chain.index(merge)], ("KM", "KN", "MN")[position])
                attributes = {f"gemm{axis}Extra": types.i32(amount) for axis, amount in extra.items()}
                padded = StringAttr(str(any(extra.values())).lower())
                derived.setdefault(merge, {_POSITION: types.i32(position), "extraPad": padded, **attributes})
    return derived


def _gemm_padding(ops: Sequence[TransformOp], axes: str) -> dict[str, int]:
    extra = dict.fromkeys(axes, 0)
    for transform in (transform for op in ops for layer in op.layers for transform in layer.transforms):
        if transform.kind is Kind.PAD:
            for name, amount in zip(transform.lower_names, transform.parameters[1::2]):
                if found := re.fullmatch(f"gemm([{axes}])", name):
                    extra[found[1]] += amount
    return extra
