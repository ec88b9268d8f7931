"""Reads a user's program with the front end that suits it."""

from __future__ import annotations

import os
from contextlib import suppress

from miopen_ir.errors import ArgumentError
from miopen_ir.frontends.program import SourceProgram
from miopen_ir.support.files import ONNX_START_BYTES, starts_as_onnx

# What to tell someone who gives a model in a format that we do not read, by the ending of its file.
_OTHER_FORMATS = {
    (".pt", ".pth", ".safetensors"): "is for PyTorch; use torch.compile, or export the model to ONNX",
    (".ort",): "is in ONNX Runtime's own format; give the ONNX model that it was made from",
    (".tflite", ".h5", ".keras"): "is for TensorFlow; convert it to ONNX",
    (".onnxtxt", ".textproto"): "is ONNX as text; read it with onnx.load, and save it as an .onnx file",
    (".onnx.data", ".onnx_data"): "holds only the weights; give the .onnx file that refers to it",
    (".gz", ".zip", ".tar", ".tgz"): "is an archive; unpack it first",
}


def read_program(source: object, function: str | None = None) -> SourceProgram:
    """`source` is a path or an `onnx.ModelProto`. `function` picks one of several in a file of IR."""
    is_path = isinstance(source, str | os.PathLike)
    if not is_path and type(source).__name__ != "ModelProto":
        raise ArgumentError(f"a model must be a path or an onnx.ModelProto, not {type(source).__name__}")
    if not isinstance(function, str | None):
        raise ArgumentError(f"function must be a name, but is {function!r}")
    if not isinstance(source, str | os.PathLike) or is_onnx_path(source):
        return _read_onnx(source, function)
    refuse_other_formats(source)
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


def refuse_other_formats(path: str | os.PathLike[str]) -> None:
    for endings, advice in _OTHER_FORMATS.items():
        if os.fspath(path).lower().endswith(endings) and os.path.isfile(path):
            raise ArgumentError(f"{os.fspath(path)} {advice}")


def _read_onnx(source: object, function: str | None) -> SourceProgram:
    if function is not None:
        raise ArgumentError(f"an ONNX model has one graph, so there is no function '{function}' to choose")
    # This module needs NumPy, and the tools lower IR without it.
    from miopen_ir.network.remembered import read_onnx, remembered_onnx

    return remembered_onnx(source) if isinstance(source, str | os.PathLike) else read_onnx(source)
