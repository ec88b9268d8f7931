"""Small constant matrices that an op applies while it reads or writes. Winograd's transforms are these."""

from __future__ import annotations

from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, TensorType, f32
from xdsl.ir import Attribute, Operation
from xdsl.utils.exceptions import VerifyException

Matrix = tuple[tuple[float, ...], ...]
MAX_SIDE = 16


def matrix_attribute(matrix: Matrix) -> Attribute:
    shaped = TensorType(f32, [len(matrix), len(matrix[0])])
    return DenseIntOrFPElementsAttr.from_list(shaped, [float(entry) for row in matrix for entry in row])


def get_matrix(op: Operation, name: str = "matrix") -> Matrix | None:
    found = op.attributes.get(name)
    if found is None:
        return None
    if isinstance(found, DenseIntOrFPElementsAttr) and found.get_element_type() == f32:
        shape = found.get_shape()
        if len(shape) == 2 and all(1 <= side <= MAX_SIDE for side in shape):
            entries = [float(entry) for entry in found.get_values()]
            return tuple(tuple(entries[row * shape[1] : (row + 1) * shape[1]]) for row in range(shape[0]))
    raise VerifyException(f"'{name}' must be a dense f32 matrix of at most {MAX_SIDE} x {MAX_SIDE}")
