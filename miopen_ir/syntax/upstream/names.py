"""The names that upstream has used for ops and attributes."""

from __future__ import annotations

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from miopen_ir.dialect.conv import CONV_OPS, ConvOp
from miopen_ir.dialect.gemm import GridwiseGemmOp, ProductOp
from miopen_ir.dialect.views import TransformOp
from miopen_ir.syntax.upstream.rock_gemm import RockGemmOp

# These convolutions have no rank in their name. They are parsed as 2-D, and then get their layouts' rank.
RANKLESS_CONVOLUTIONS = {
    f"{dialect}.conv{direction}": f"miopen.conv2d{direction}"
    for dialect in ("miopen", "rock")
    for direction in ("", "_bwd_data", "_bwd_weight")
}
_SAME_IN_ROCK: list[type[Operation]] = [*CONV_OPS.values(), TransformOp, GridwiseGemmOp]
OP_NAMES = {
    **{op.name.replace("miopen", "rock"): op.name for op in _SAME_IN_ROCK},
    **RANKLESS_CONVOLUTIONS,
    # The old ops kept a NaN, as these do.
    "arith.maxf": "arith.maximumf",
    "arith.minf": "arith.minimumf",
}
# Ops that exist only until the parser has finished.
TRANSIENT_OPS: dict[str, type[Operation]] = {RockGemmOp.name: RockGemmOp}

ATTRIBUTE_NAMES = {"rock.transform": "miopen.transform", "rock.transform_map": "miopen.transform_map"}
# `#rock<StoreMethod set>` and the like are read as strings.
ENUM_NAMES = {"rock.GemmFeatures", "rock.StoreMethod"}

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
    FuncOp: {
        *("enable_splitk_for_tuning", "original_func", "wave_size", "num_chiplets"),
        *("waves_per_eu", "output_swizzle", "schedule_version"),
    },
}


def is_note(op: Operation, name: str) -> bool:
    """Whether upstream writes this attribute on such an op, and it never changes a result."""
    return any(isinstance(op, op_type) and name in names for op_type, names in _NOTES.items())
