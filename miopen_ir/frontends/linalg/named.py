"""Puts each linalg op in the structured form. A letter here names a loop, as in `numpy.einsum`."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from xdsl.ir import Attribute, Operation

from miopen_ir.dialect import types
from miopen_ir.dialect.fused import Combiner
from miopen_ir.dialect.scalar import scalar_type
from miopen_ir.errors import ArgumentError
from miopen_ir.frontends.importing import known
from miopen_ir.frontends.importing.importer import Handler, Importer, Value, attribute, integers, steps
from miopen_ir.frontends.importing.indexing import Linear, along
from miopen_ir.frontends.importing.loop_nest import Item, LoopNest
from miopen_ir.frontends.linalg.structured import (
    Body,
    Structured,
    Subscript,
    deliver,
    import_structured,
    indexing_maps,
)
from miopen_ir.model import scalar
from miopen_ir.model.dtypes import DType
from miopen_ir.model.scalar import Scalar

# The dimensions of the input and the filter, as the ops' names give them. The output's follow from those.
_CONVOLUTIONS = [
    "conv_1d_ncw_fcw",
    "conv_1d_nwc_wcf",
    "conv_2d_nchw_fchw",
    "conv_2d_nhwc_hwcf",
    "conv_2d_nhwc_fhwc",
    "conv_2d_ngchw_fgchw",
    "conv_2d_ngchw_gfchw",
    "conv_2d_nhwgc_gfhwc",
    "conv_3d_ncdhw_fcdhw",
    "conv_3d_ndhwc_dhwcf",
    "depthwise_conv_1d_ncw_cw",
    "depthwise_conv_1d_nwc_wc",
    "depthwise_conv_1d_nwc_wcm",
    "depthwise_conv_2d_nchw_chw",
    "depthwise_conv_2d_nhwc_hwc",
    "depthwise_conv_2d_nhwc_hwcm",
    "depthwise_conv_3d_ncdhw_cdhw",
    "depthwise_conv_3d_ndhwc_dhwc",
    "depthwise_conv_3d_ndhwc_dhwcm",
]
_CONVOLUTIONS_WITHOUT_CHANNELS = {"conv_1d": "w", "conv_2d": "hw", "conv_3d": "dhw"}
_POOLING_LAYOUTS = ("ncw", "nwc", "nchw", "nhwc", "ndhwc")
_SPATIAL = "dhw"

# An operand with no letters is a scalar zero point.
_MATRIX_PRODUCTS = {
    "matmul": "mk,kn,mn",
    "matmul_transpose_a": "km,kn,mn",
    "matmul_transpose_b": "mk,nk,mn",
    "quantized_matmul": "mk,kn,,,mn",
    "batch_matmul": "bmk,bkn,bmn",
    "batch_matmul_transpose_a": "bkm,bkn,bmn",
    "batch_matmul_transpose_b": "bmk,bnk,bmn",
    "quantized_batch_matmul": "bmk,bkn,,,bmn",
    "batch_reduce_matmul": "bmk,bkn,mn",
    "matvec": "mk,k,m",
    "vecmat": "k,kn,n",
    "batch_matvec": "bmk,bk,bm",
    "batch_vecmat": "bk,bkn,bn",
    "dot": "k,k,",
    "mmt4d": "MKmk,NKnk,MNmn",
    "batch_mmt4d": "bMKmk,bNKnk,bMNmn",
}


def _math(name: str) -> Callable[..., Scalar]:
    return lambda *operands: scalar.apply(f"math.{name}", *operands)


_ELEMENTWISE: dict[str, Callable[..., Scalar]] = {
    **{
        name: _math(name)
        for name in ["exp", "log", "ceil", "floor", "round", "sqrt", "rsqrt", "tanh", "erf", "powf"]
    },
    "abs": lambda x: scalar.apply("math.absf" if x.is_float else "math.absi", x),
    "negf": lambda x: -x,
    "reciprocal": lambda x: 1 / x,
    "square": lambda x: x * x,
    "add": lambda x, y: x + y,
    "sub": lambda x, y: x - y,
    "mul": lambda x, y: x * y,
    "div": lambda x, y: x / y,
    "max": scalar.maximum,
    "min": scalar.minimum,
    "select": scalar.select,
}


def _rank(op: Operation, position: int) -> int:
    operand = op.operands[position]
    is_scalar = types.element_type(operand.type) == operand.type
    return 0 if is_scalar else len(types.shape_of(operand))


def _loops(count: int) -> list[Subscript]:
    return [along(loop) for loop in range(count)]


def _enum_case(op: Operation, name: str) -> str:
    """The `add` of `#linalg.binary_fn<add>`."""
    return str(re.findall(r"\w+", str(attribute(op, name)))[-1])


def _require_signed_cast(op: Operation) -> None:
    if op.get_attr_or_prop("cast") is not None and _enum_case(op, "cast") != "cast_signed":
        raise ArgumentError("its operands can only be cast as signed numbers")


def _computing(op: Operation, function: Callable[..., Scalar], casts: bool = True) -> Body:
    """The body that a named op implies. With `casts`, each operand is converted to the output's type."""
    _require_signed_cast(op)
    element = types.element_type(op.operands[-1].type)

    def body(nest: LoopNest, items: Sequence[Item | None], wanted: Sequence[int]) -> list[Item]:
        scalar_type(element)  # This refuses an output that no kernel can write.
        present = [item for item in items if item is not None]
        return [function(*(nest.formula(_cast(item, element) if casts else item) for item in present))]

    return body


def _cast(item: Item, element: Attribute) -> Item:
    if isinstance(item, Scalar):
        return scalar.convert(item, scalar_type(element))
    return known.converted(item, element)


def _multiply_add(a: Scalar, b: Scalar, *rest: Scalar) -> Scalar:
    *zero_points, total = rest
    if any(zero.op != scalar.CONSTANT or zero.detail for zero in zero_points):
        a, b = a - zero_points[0], b - zero_points[1]
    return total + a * b


def _lettered(operands: Sequence[str], body: Body) -> tuple[Structured, dict[str, int]]:
    """The form in which each letter is a loop, and the loop of each letter."""
    loops = {letter: loop for loop, letter in enumerate(dict.fromkeys("".join(operands)))}
    subscripts = [[along(loops[letter]) for letter in letters] for letters in operands]
    return Structured(subscripts, len(loops), body), loops


def _matrix_product(op: Operation, operands: str) -> Structured:
    body = _computing(op, _multiply_add)
    if op.get_attr_or_prop("indexing_maps") is not None or not operands:
        return Structured(*indexing_maps(op), body)
    return _lettered(operands.split(","), body)[0]


def _sliding(op: Operation, input: str, window: str, output: str, body: Body, scalars: int = 0) -> Structured:
    """An op whose second operand slides over its first. A capital letter is a loop over the window."""
    window = "".join(letter.upper() if letter in _SPATIAL else letter for letter in window)
    form, loops = _lettered([input, window, *[""] * scalars, output], body)
    axes = [letter for letter in _SPATIAL if letter in input]
    strides, dilations = (
        [1] * len(axes) if op.get_attr_or_prop(name) is None else steps(op, name, len(axes))
        for name in ("strides", "dilations")
    )
    sliding = list(form.subscripts[0])
    for letter, stride, dilation in zip(axes, strides, dilations):
        sliding[input.index(letter)] = Linear({loops[letter]: stride, loops[letter.upper()]: dilation})
    return replace(form, subscripts=[sliding, *form.subscripts[1:]])


def _convolution(op: Operation, input: str, filter: str, zero_points: int = 0) -> Structured:
    multiplier = "m" if "m" in filter else ""
    output = input.replace("c", "f") if "f" in filter else input + multiplier
    return _sliding(op, input, filter, output, _computing(op, _multiply_add), zero_points)


def _pooling(op: Operation, layout: str, combiner: Combiner) -> Structured:
    body = _computing(op, lambda x, window, total: combiner.combine(total, x))
    return _sliding(op, layout, "".join(letter for letter in layout if letter in _SPATIAL), layout, body)


def _same_shape(op: Operation) -> list[list[Subscript]]:
    """Each operand has the output's shape, or is a scalar."""
    return [_loops(_rank(op, -1) if _rank(op, position) else 0) for position in range(len(op.operands))]


def _elementwise(op: Operation, name: str = "") -> Structured:
    """`linalg.add` and its like. The ops that come with no name give their function in an attribute."""
    name = name or _enum_case(op, "kind" if op.name == "linalg.elementwise" else "fun").removesuffix(
        "_signed"
    )
    if name not in _ELEMENTWISE:
        raise ArgumentError(f"no kernel can compute '{name}'")
    body = _computing(op, lambda *operands: _ELEMENTWISE[name](*operands[:-1]), casts=name != "select")
    if op.get_attr_or_prop("indexing_maps") is not None:
        return Structured(*indexing_maps(op), body)
    return Structured(_same_shape(op), _rank(op, -1), body)


def _copying(op: Operation, source: Sequence[Subscript]) -> Structured:
    """An op that only moves elements, which it reads at the indices `source`."""
    element = types.element_type(op.operands[-1].type)
    _require_signed_cast(op)

    def body(nest: LoopNest, items: Sequence[Item | None], wanted: Sequence[int]) -> list[Item]:
        assert items[0] is not None
        return [_cast(items[0], element)]

    return Structured([source, _loops(_rank(op, -1))], _rank(op, -1), body)


def _dimensions(op: Operation, name: str, rank: int) -> list[int]:
    dims = integers(op, name)
    if len(set(dims)) != len(dims) or not all(0 <= dim < rank for dim in dims):
        raise ArgumentError(f"'{name}' must name different dimensions from 0 to {rank - 1}, but is {dims}")
    return dims


def _without(op: Operation, rank: int) -> list[Subscript]:
    """The loops that the op's `dimensions` does not name."""
    dims = _dimensions(op, "dimensions", rank)
    return [along(loop) for loop in range(rank) if loop not in dims]


def _transpose(op: Operation) -> Structured:
    permutation = _dimensions(op, "permutation", _rank(op, -1))
    return _copying(op, [along(permutation.index(dim)) for dim in sorted(permutation)])


def _region(op: Operation) -> Body:
    """The body that the op spells out. That of `linalg.map` may leave out the argument for the output."""
    block = op.regions[0].block
    for argument, operand in zip(block.args, op.operands):
        if argument.type != types.element_type(operand.type):
            raise ArgumentError(f"its body takes {argument.type} for an element of {operand.type}")
    if block.last_op is None or list(block.last_op.operand_types) != [
        types.element_type(output.type) for output in op.operands[-len(block.last_op.operands) :]
    ]:
        raise ArgumentError("its body must yield an element of each output")
    return lambda nest, items, wanted: nest.run(block, items[: len(block.args)], wanted)


def _generic(op: Operation) -> Structured:
    return Structured(*indexing_maps(op), _region(op), integers(op, "operandSegmentSizes", 2)[1])


def _reduce(op: Operation) -> Structured:
    count, rank = len(op.operands) // 2, _rank(op, 0)
    return Structured([_loops(rank)] * count + [_without(op, rank)] * count, rank, _region(op), count)


def _softmax(importer: Importer, op: Operation) -> list[Value | None]:
    builder, x = importer.builder, importer.tensor(op.operands[0])
    axes, wide = _dimensions(op, "dimension", _rank(op, 0)), builder.convert(x, DType.F32)
    largest = builder.reduce(Combiner.MAX, wide, axes, keep_dims=True)
    powers = builder.map(lambda x, top: scalar.apply("math.exp", x - top), wide, largest)
    total = builder.reduce(Combiner.SUM, powers, axes, keep_dims=True)
    shares = builder.convert(builder.map(lambda power, sum: power / sum, powers, total), types.dtype_of(x))
    return deliver(importer, op.operands[1:], [shares])


def _forms() -> dict[str, Callable[[Operation], Structured]]:
    forms: dict[str, Callable[[Operation], Structured]] = {
        "generic": _generic,
        "reduce": _reduce,
        "map": lambda op: Structured(_same_shape(op), _rank(op, -1), _region(op)),
        "fill": lambda op: _copying(op, []),
        "copy": lambda op: _copying(op, _loops(_rank(op, -1))),
        "broadcast": lambda op: _copying(op, _without(op, _rank(op, -1))),
        "transpose": _transpose,
        "contract": partial(_matrix_product, operands=""),
        **dict.fromkeys(("elementwise", "elemwise_unary", "elemwise_binary"), _elementwise),
    }
    for name in _ELEMENTWISE:
        forms[name] = partial(_elementwise, name=name)
    for name, operands in _MATRIX_PRODUCTS.items():
        forms[name] = partial(_matrix_product, operands=operands)
    for name, letters in _CONVOLUTIONS_WITHOUT_CHANNELS.items():
        forms[name] = partial(_convolution, input=letters, filter=letters)
    for name in _CONVOLUTIONS:
        input, filter = name.split("_")[-2:]
        forms[name] = partial(_convolution, input=input, filter=filter)
        forms[f"{name}_q"] = partial(_convolution, input=input, filter=filter, zero_points=2)
    for layout in _POOLING_LAYOUTS:
        for combiner in Combiner:
            forms[f"pooling_{layout}_{combiner}"] = partial(_pooling, layout=layout, combiner=combiner)
    return forms


def _import_linalg_op(importer: Importer, op: Operation) -> list[Value | None]:
    return import_structured(importer, op, _FORMS[op.name](op))


_FORMS = {f"linalg.{name}": form for name, form in _forms().items()}
HANDLERS: dict[str, Handler] = {**dict.fromkeys(_FORMS, _import_linalg_op), "linalg.softmax": _softmax}
