"""Reads a user's program with the front end that suits it."""

from __future__ import annotations

import os

from miopen_ir.errors import ArgumentError
from miopen_ir.frontends.program import SourceProgram


def read_program(source: object, function: str | None = None) -> SourceProgram:
    """`source` is the path of a file of IR. `function` picks one of several in it."""
    if not isinstance(source, str | os.PathLike):
        raise ArgumentError(f"a model must be the path of a file, not {type(source).__name__}")
    from miopen_ir.network.mlir_program import MlirProgram
    from miopen_ir.syntax import Source

    return MlirProgram(Source.read(source), function)


def is_onnx_path(path: str | os.PathLike[str]) -> bool:
    """Any other file is taken to hold IR."""
    return os.fspath(path).lower().endswith(".onnx")
