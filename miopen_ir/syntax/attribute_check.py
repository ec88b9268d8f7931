"""Holds an op's attributes against its declarations, so that none is ignored in silence.

- A declared attribute has its type checked.
- One with a prefix, such as `my.tag`, is kept quietly, as in MLIR. So are upstream's notes.
- A name that is nearly a declared one, or is known to change results, is an error.
- Any other name gets a warning.

This covers every op of our dialect, and the ops of other dialects that have `annotations`.
"""

from __future__ import annotations

from collections.abc import Iterable
from difflib import get_close_matches
from functools import cache

from xdsl.ir import Operation
from xdsl.irdl import AttrConstraint, IRDLOperation, OptionalDef
from xdsl.utils.exceptions import VerifyException

from miopen_ir.dialect.annotations import ANNOTATIONS
from miopen_ir.dialect.declarations import Expected
from miopen_ir.syntax import upstream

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
    }
)
_LEAST_SIMILARITY = 0.75  # this admits one wrong letter in a name of four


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
        if isinstance(constraint := declared.get(name), Expected):
            constraint.check(name, value)


def attribute_warnings(op: Operation) -> list[str]:
    """A message for each attribute that is ignored, and is not grave enough to be refused."""
    declared = _declared(type(op))
    if declared is None:
        return []
    return [
        f"'{op.name}' op ignores the unknown attribute '{name}'; "
        f"to keep it without this warning, give it a prefix, as in 'my.{name}'"
        for name in _unknown_names(op)
        if not _refusal(name, declared)
    ]


@cache
def _declared(op_type: type[Operation]) -> dict[str, AttrConstraint] | None:
    """The type of each attribute, or None for an op whose attributes are not our business."""
    if op_type in ANNOTATIONS:
        return {name: annotation.expected for name, annotation in ANNOTATIONS[op_type].items()}
    if issubclass(op_type, IRDLOperation) and op_type.dialect_name() == "miopen":
        definition = op_type.get_irdl_definition()
        return {name: field.constr for name, field in (definition.attributes | definition.properties).items()}
    return None


@cache
def _required(op_type: type[Operation]) -> list[str]:
    assert issubclass(op_type, IRDLOperation)
    fields = op_type.get_irdl_definition().attributes
    return [name for name, field in fields.items() if not isinstance(field, OptionalDef)]


def _unknown_names(op: Operation) -> list[str]:
    declared = _declared(type(op)) or {}
    bare = [name for name in op.attributes if name not in declared and "." not in name]
    return [name for name in bare if not upstream.is_note(op, name)]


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
