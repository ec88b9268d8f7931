"""Imports functions of MLIR's own dialects, by way of the front ends for linalg and TOSA."""

from miopen_ir.frontends.mlir.sizes import fix_sizes

__all__ = ["fix_sizes"]
