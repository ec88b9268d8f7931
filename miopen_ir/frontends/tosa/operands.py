"""Reads what one version of TOSA gives as an operand and another as an attribute."""

from __future__ import annotations

import re

from xdsl.ir import Operation

from miopen_ir.errors import ArgumentError
from miopen_ir.frontends.importing import known
from miopen_ir.frontends.importing.importer import Importer, integers

_ZERO_POINT_ATTRIBUTES = ("input_zp", "input1_zp", "weight_zp", "output_zp", "a_zp", "b_zp")


def numbers(importer: Importer, op: Operation, position: int, name: str) -> list[int]:
    """The integers in the operand at `position`, or else in the attribute `name`."""
    if position < len(op.operands):
        return importer.integers(op.operands[position], f"'{name}'")
    return integers(op, name)


def zero_points(importer: Importer, op: Operation, first: int) -> tuple[float, float]:
    """The two zero points, which are the operands from `first` on. Without them, both are 0."""
    if len(op.operands) <= first:
        older = str(op.get_attr_or_prop("quantization_info"))
        if any(int(number) for number in re.findall(r"=\s*(-?\d+)", older)):
            raise ArgumentError("the zero points in 'quantization_info' must be 0, or be given as operands")
        for name in _ZERO_POINT_ATTRIBUTES:
            if op.get_attr_or_prop(name) is not None and any(integers(op, name)):
                raise ArgumentError(f"the zero point '{name}' must be 0, or be given as an operand")
        return 0, 0
    one, other = (importer.array(operand, "each zero point").item() for operand in op.operands[first:])
    return one, other


def require_no_zero_points(importer: Importer, op: Operation, first: int) -> None:
    if any(zero_points(importer, op, first)):
        raise ArgumentError("its zero points must be 0")


def ignores_nan(op: Operation) -> bool:
    """Whether a NaN gives way to the other operand. By default it propagates."""
    mode = str(op.get_attr_or_prop("nan_mode") or "PROPAGATE")
    if "IGNORE" not in mode and "PROPAGATE" not in mode:
        raise ArgumentError(f"'nan_mode' must be PROPAGATE or IGNORE, but is {mode}")
    return "IGNORE" in mode


def number(op: Operation, *names: str) -> float:
    """The number in the first of these attributes that the op has."""
    for name in names:
        if (found := op.get_attr_or_prop(name)) is not None:
            return float(known.array_of(found).item())
    raise ArgumentError(f"it needs the attribute '{names[0]}'")
