"""The names of the attributes that the ops of MLIR's own dialects have, in any version that is read.

`attribute_check` holds an op against these. The front ends check the values, when they read them.
"""

from __future__ import annotations

import re

from xdsl.ir import Operation
from xdsl.irdl import IRDLOperation

# xDSL's classes declare the attributes of these dialects' ops.
_DECLARED_BY_XDSL = (
    "arith",
    "bufferization",
    "cf",
    "func",
    "linalg",
    "math",
    "memref",
    "scf",
    "tensor",
    "vector",
)

# Each pattern matches the names of some ops. Such an op has the attributes of every pattern that it matches.
_BY_OP_NAME = {
    r"arith\..*": "fastmath overflowFlags predicate roundingmode isExact nonNeg",
    r"bufferization\.to_.*": "restrict writable read_only",
    r"linalg\..*": "operandSegmentSizes indexing_maps cast fun kind",
    r"linalg\..*(conv|pooling).*": "strides dilations",
    r"linalg\.(transpose|broadcast|reduce|softmax)": "permutation dimensions dimension",
    r"linalg\.index": "dim",
    r"linalg\.(un)?pack": "inner_dims_pos outer_dims_perm inner_tiles static_inner_tiles",
    r"tosa\.(depthwise_)?conv[23]d": "pad stride dilation",
    r"tosa\.conv[23]d": "group",  # This one is rocMLIR's addition.
    r"tosa\.transpose_conv2d": "out_pad out_shape stride",
    r"tosa\.(.*conv[23]d|fully_connected)": "acc_type local_bound quantization_info input_zp weight_zp",
    r"tosa\.matmul": "acc_type quantization_info a_zp b_zp",
    r"tosa\.(avg|max)_pool2d": "kernel stride pad",
    r"tosa\.avg_pool2d": "acc_type quantization_info input_zp output_zp",
    r"tosa\.(argmax|clamp|maximum|minimum|max_pool2d|reduce_max|reduce_min)": "nan_mode",
    r"tosa\.(argmax|concat|reverse|reduce_.*)": "axis",
    r"tosa\.clamp": "min_val max_val min_fp max_fp min_int max_int",
    r"tosa\.mul": "shift",
    r"tosa\.negate": "quantization_info input1_zp output_zp",
    r"tosa\.const(_shape)?": "value values",
    r"tosa\.reshape": "new_shape",
    r"tosa\.transpose": "perms",
    r"tosa\.slice": "start size",
    r"tosa\.pad": "padding quantization_info input_zp",
    r"tosa\.tile": "multiples",
    r"tosa\.arithmetic_right_shift": "round",
    r"tosa\.resize": "scale offset border mode",
    # These are not compiled. They are listed so that the error names the op, and not one of its attributes.
    r"tosa\.r?fft2d": "inverse local_bound",
    r"tosa\.rescale": (
        "input_zp output_zp multiplier shift scale32 double_round rounding_mode per_channel "
        "input_unsigned output_unsigned"
    ),
    r"tosa\.custom": "operator_name domain_name implementation_attrs",
}


def attribute_names(op_type: type[Operation]) -> set[str] | None:
    """The attributes that such an op has, or None if it belongs to a dialect that is not compiled."""
    dialect = op_type.name.partition(".")[0]
    if dialect not in (*_DECLARED_BY_XDSL, "tosa"):
        return None
    if issubclass(op_type, IRDLOperation):
        definition = op_type.get_irdl_definition()
        return {*definition.attributes, *definition.properties}
    matching = (names for pattern, names in _BY_OP_NAME.items() if re.fullmatch(pattern, op_type.name))
    return {name for names in matching for name in names.split()}
