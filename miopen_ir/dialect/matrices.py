"""Small constant matrices that an op applies while it reads or writes. Winograd's transforms are these."""

from __future__ import annotations

from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, TensorType, f32
from xdsl.ir import Operation

from miopen_ir.dialect.declarations import Expected

Matrix = tuple[tuple[float, ...], ...]
MAX_SIDE = 16


def matrix_attribute(matrix: Matrix) -> DenseIntOrFPElementsAttr:
    shaped = TensorType(f32, [len(matrix), len(matrix[0])])
    return DenseIntOrFPElementsAttr.from_list(shaped, [float(entry) for row in matrix for entry in row])


def _is_small_matrix(found: DenseIntOrFPElementsAttr) -> bool:
    shape = found.get_shape()
    return (
        found.get_element_type() == f32 and len(shape) == 2 and all(1 <= side <= MAX_SIDE for side in shape)
    )


MATRIX: Expected[DenseIntOrFPElementsAttr] = Expected(
    f"a dense f32 matrix of at most {MAX_SIDE} x {MAX_SIDE}",
    DenseIntOrFPElementsAttr,
    _is_small_matrix,
    "{subject} must be {description}",
)


def get_matrix(op: Operation, name: str = "matrix") -> Matrix | None:
    """The rows of the matrix in the op's attribute `name`, or None if it has no such matrix."""
    found = op.attributes.get(name)
    if not isinstance(found, DenseIntOrFPElementsAttr):
        return None
    rows, columns = found.get_shape()
    entries = [float(entry) for entry in found.get_values()]
    return tuple(tuple(entries[row * columns : (row + 1) * columns]) for row in range(rows))
