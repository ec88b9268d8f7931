"""Reads a user's program with the front end that suits it."""

from __future__ import annotations

import os
from contextlib import suppress

from miopen_ir.errors import ArgumentError
from miopen_ir.frontends.program import SourceProgram
from miopen_ir.support.files import ONNX_START_BYTES, starts_as_onnx


def read_program(source: object, function: str | None = None) -> SourceProgram:
    """`source` is a path or an `onnx.ModelProto`. `function` picks one of several in a file of IR."""
    is_path = isinstance(source, str | os.PathLike)
    if not is_path and type(source).__name__ != "ModelProto":
        raise ArgumentError(f"a model must be a path or an onnx.ModelProto, not {type(source).__name__}")
    if not isinstance(source, str | os.PathLike) or is_onnx_path(source):
        return _read_onnx(source, function)
    from miopen_ir.network.mlir_program import MlirProgram
    from miopen_ir.syntax import Source

    return MlirProgram(Source.read(source), function)


def is_onnx_path(path: str | os.PathLike[str]) -> bool:
    """Whether the file has ONNX's ending, or starts as a model does. Any other file is taken to hold IR."""
    if os.fspath(path).lower().endswith(".onnx"):
        return True
    # Only a regular file is looked into, since what is read from a pipe is gone.
    if path == "-" or not os.path.isfile(path):
        return False
    with suppress(OSError), open(path, "rb") as file:
        return starts_as_onnx(file.read(ONNX_START_BYTES))
    return False


def _read_onnx(source: object, function: str | None) -> SourceProgram:
    if function is not None:
        raise ArgumentError(f"an ONNX model has one graph, so there is no function '{function}' to choose")
    # This module needs NumPy, and the tools lower IR without it.
    from miopen_ir.network.remembered import read_onnx, remembered_onnx

    return remembered_onnx(source) if isinstance(source, str | os.PathLike) else read_onnx(source)
