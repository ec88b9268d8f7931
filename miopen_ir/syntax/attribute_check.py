"""Holds an op's attributes against its declarations, so that none is ignored in silence.

- A declared attribute has its type checked.
- One with a prefix, such as `my.tag`, is kept quietly, as in MLIR. So are upstream's notes.
  But a known or nearly known name behind our own prefix, such as `miopen.activation`, gets a warning.
- A name that is nearly a declared one, or is known to change results, is an error.
- Any other name gets a warning.

This covers the ops of our dialect and of those that we compile, and the arguments of functions.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from functools import cache

from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, UnitAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Operation
from xdsl.irdl import AttrConstraint, IRDLOperation, OptionalDef
from xdsl.utils.exceptions import VerifyException

from miopen_ir.dialect.annotations import ANNOTATIONS, COMMENT, PERF_CONFIG, VARIABLE_NAMES
from miopen_ir.dialect.conv import ConvOp
from miopen_ir.dialect.declarations import Expected, plain
from miopen_ir.dialect.function import CONSTANT
from miopen_ir.model.problem import Direction
from miopen_ir.syntax import foreign_attributes, upstream

# Names that change the result of some op: ours, upstream's, or one of linalg, TOSA, ONNX or BLAS.
# Whoever writes one on an op that does not declare it expects a result that the op would not give.
CHANGE_RESULTS = frozenset(
    {
        *("accumulate", "storeMethod", "atomic_add", "atomic_max", "alpha", "beta", "scale"),
        *("activation", "relu", "bias", "residual", "epilogue", "epsilon", "batch_norm"),
        *("strides", "dilations", "padding", "pad", "pads", "auto_pad", "output_padding", "groups", "flip"),
        *("filter_layout", "input_layout", "output_layout", "gemm_id", "kernelId", "usesV4R1"),
        *("transpose", "transA", "transB", "transC", "transpose_a", "transpose_b"),
        *("aTransposed", "bTransposed", "cTransposed", "matrix", "a_matrix", "b_matrix", "c_matrix"),
        *("input_zp", "weight_zp", "output_zp", "quantization_info", "input_unsigned", "output_unsigned"),
        "fused_activation_function",
    }
)
_LEAST_SIMILARITY = 0.75  # this admits one wrong letter in a name of four
_OUR_PREFIX = "miopen."
_ON_ANY_OP = {annotation.name: annotation.expected for annotation in (COMMENT, VARIABLE_NAMES)}

_CONSTANT_MARK: Expected[Attribute] = Expected(
    "a flag, or the argument's values",
    Attribute,
    lambda found: isinstance(found, UnitAttr | DenseIntOrFPElementsAttr),
)


def check_attributes(op: Operation) -> None:
    """Raises a `VerifyException` if an attribute is misspelled, misplaced, missing or of a wrong type."""
    declared = _declared(type(op))
    if declared is None:
        return
    for name in _unknown_names(op):
        if refusal := _refusal(name, declared):
            raise VerifyException(refusal)
    for name in _required(type(op)):
        if name not in op.attributes:
            raise VerifyException(f"needs the attribute '{name}'")
    for name, value in op.attributes.items():
        if isinstance(constraint := declared.get(name) or _ON_ANY_OP.get(name), Expected):
            constraint.check(name, value)
    for position, name, value in _argument_attributes(op):
        if name == CONSTANT:
            _CONSTANT_MARK.check(name, value)
        elif _misspells_constant(name):
            raise VerifyException(f"has '{name}' on argument #{position}; did you mean '{CONSTANT}'?")


def attribute_warnings(op: Operation) -> Iterator[str]:
    """A message for each attribute that is ignored, and is not grave enough to be refused."""
    declared = _declared(type(op))
    if declared is None:
        return
    ignores = f"'{op.name}' op ignores"
    for name in _unknown_names(op):
        if not _refusal(name, declared):
            yield f"{ignores} the unknown attribute '{name}'; {_how_to_keep(name)}"
    for name in op.attributes:
        # Our own prefix makes an attribute look as if it were read.
        bare = name.removeprefix(_OUR_PREFIX)
        if bare != name and name not in _ON_ANY_OP and _near_miss(bare, [*declared, *sorted(CHANGE_RESULTS)]):
            yield f"{ignores} '{name}', because the attributes that it reads have no prefix"
    for position, name, _ in _argument_attributes(op):
        if "." not in name and not _misspells_constant(name):
            yield f"{ignores} the unknown attribute '{name}' of argument #{position}; {_how_to_keep(name)}"
    if out_of_place := _without_effect(op):
        yield f"{ignores} {out_of_place}"


def _how_to_keep(name: str) -> str:
    return f"to keep it without this warning, give it a prefix, as in 'my.{name}'"


def _without_effect(op: Operation) -> str | None:
    """Names an attribute that the op declares but that means nothing here, and says why."""
    if isinstance(op, ConvOp) and op.DIRECTION is not Direction.BACKWARD_DATA and plain(op.gemm_id):
        return "'gemm_id' and 'kernelId': only backward data has phases, so this op computes its whole result"
    if isinstance(op, FuncOp) and PERF_CONFIG.name in op.attributes:
        has_chosen = any("params" in inner.attributes for inner in op.walk())
        if not has_chosen:
            return "'perf_config', which only records a choice; to choose tiles, write it on the op"
    return None


@cache
def _declared(op_type: type[Operation]) -> dict[str, AttrConstraint | None] | None:
    """The type of each attribute, if we check it. None for an op whose attributes are not our business."""
    if _is_ours(op_type):
        assert issubclass(op_type, IRDLOperation)
        definition = op_type.get_irdl_definition()
        return {name: field.constr for name, field in (definition.attributes | definition.properties).items()}
    its_own = foreign_attributes.attribute_names(op_type)
    if its_own is None and op_type not in ANNOTATIONS:
        return None
    annotations = {name: annotation.expected for name, annotation in ANNOTATIONS.get(op_type, {}).items()}
    return {**dict.fromkeys(sorted(its_own or ())), **annotations}


def _is_ours(op_type: type[Operation]) -> bool:
    return issubclass(op_type, IRDLOperation) and op_type.dialect_name() == "miopen"


@cache
def _required(op_type: type[Operation]) -> list[str]:
    if not issubclass(op_type, IRDLOperation):
        return []
    fields = op_type.get_irdl_definition().attributes
    return [name for name, field in fields.items() if not isinstance(field, OptionalDef)]


def _unknown_names(op: Operation) -> list[str]:
    declared = _declared(type(op)) or {}
    # xDSL itself refuses a property that its class does not declare.
    written = op.attributes if isinstance(op, IRDLOperation) else op.properties | op.attributes
    bare = [name for name in written if name not in declared and "." not in name]
    return [name for name in bare if not upstream.is_note(op, name)]


def _argument_attributes(op: Operation) -> Iterator[tuple[int, str, Attribute]]:
    """If the op is a function, each attribute of an argument, after the argument's position."""
    if isinstance(op, FuncOp) and op.arg_attrs:
        for position, attributes in enumerate(op.arg_attrs.data):
            yield from ((position, name, value) for name, value in attributes.data.items())


def _misspells_constant(name: str) -> bool:
    bare = name.removeprefix(_OUR_PREFIX)
    return "." not in bare and _near_miss(bare, [CONSTANT.removeprefix(_OUR_PREFIX)]) is not None


def _refusal(name: str, declared: Iterable[str]) -> str | None:
    """Why an undeclared name is an error, or None if it only deserves a warning."""
    if meant := _near_miss(name, declared):
        return f"has no attribute '{name}'; did you mean '{meant}'?"
    if name in CHANGE_RESULTS:
        return f"does not support '{name}', and ignoring it could change the result"
    if meant := _near_miss(name, sorted(CHANGE_RESULTS)):
        return f"supports neither '{name}' nor '{meant}', and ignoring it could change the result"
    return None


def _near_miss(name: str, known: Iterable[str]) -> str | None:
    """The known name that `name` misspells. Case and underscores do not count."""
    typed = _letters(name)
    by_letters = {_letters(candidate): candidate for candidate in known}
    similar_length = [word for word in by_letters if abs(len(word) - len(typed)) <= max(1, len(word) // 4)]
    closest = get_close_matches(typed, similar_length, n=1, cutoff=_LEAST_SIMILARITY)
    return by_letters[closest[0]] if closest else None


def _letters(name: str) -> str:
    return name.lower().replace("_", "")
