"""An ONNX file that is parsed only when something has to be compiled, and is then forgotten again.

If its network is in the cache, all that a `Model` needs of the file is its inputs and outputs, and those are
cached too. That spares a warm start the imports of `onnx` and xDSL. And a loaded model does not keep a second
copy of its weights in memory.
"""

from __future__ import annotations

import hashlib
import json
import os
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from importlib.util import find_spec
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from miopen_ir.errors import ArgumentError
from miopen_ir.frontends.program import SourceProgram, Specialization, TensorSpec
from miopen_ir.runtime.cache import read_entry, write_entry
from miopen_ir.support.files import FilePath, read_bytes
from miopen_ir.support.fingerprint import compiler_fingerprint

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

MAX_ONNX_BYTES = 2**31  # This is protobuf's limit. Larger models keep their weights in other files.


def read_onnx(source: object, contents: Callable[[], bytes] | None = None) -> SourceProgram:
    """Parses a `ModelProto`, or the file that has `contents`, at once."""
    if find_spec("onnx") is None:
        raise ArgumentError("to read an ONNX model, pip install 'miopen-ir[onnx]'")
    from miopen_ir.frontends.onnx.program import OnnxProgram

    return OnnxProgram(source, contents)


def remembered_onnx(path: FilePath) -> SourceProgram:
    """Works from a private copy of the file, since the user is free to change or delete theirs."""
    data = read_bytes(path, MAX_ONNX_BYTES)
    digest = hashlib.sha256(data).hexdigest()
    try:
        copy = tempfile.TemporaryFile()  # noqa: SIM115
        copy.write(data)
        copy.flush()
    except OSError:  # With no room for the copy, the program stays in memory.
        return read_onnx(path, partial(bytes, data))
    del data
    return _Remembered(path, copy, digest)


class _Remembered(SourceProgram):
    def __init__(self, path: FilePath, copy: IO[bytes], digest: str) -> None:
        self._path, self._copy, self._reading = path, copy, threading.Lock()
        weakref.finalize(self, copy.close)
        self._parsed: SourceProgram | None = None
        self.digest = digest
        key = "\n".join(["interface", compiler_fingerprint(), digest])
        stored = read_entry(key)
        with suppress(TypeError):  # NumPy knows the names of some types only after `onnx` is imported.
            if stored is not None:
                self._set_interface(json.loads(stored))
                return
        parsed = self._program()
        specs = (parsed.inputs, parsed.optional_inputs, parsed.outputs)
        described = [[(spec.name, spec.dtype.name, spec.shape) for spec in group] for group in specs]
        self.name, self.compiled_in = parsed.name, parsed.compiled_in
        self.inputs, self.optional_inputs, self.outputs = specs
        self.digest, self.data_files = parsed.digest, parsed.data_files
        if not self.data_files:
            write_entry(key, json.dumps([self.name, sorted(self.compiled_in), *described]).encode())

    def _set_interface(self, stored: list[Any]) -> None:
        self.name, compiled_in, *described = stored
        self.compiled_in = frozenset(compiled_in)
        self.inputs, self.optional_inputs, self.outputs = (
            [TensorSpec(name, np.dtype(dtype), tuple(shape)) for name, dtype, shape in group]
            for group in described
        )

    def _program(self) -> SourceProgram:
        with self._reading:
            self._parsed = self._parsed or read_onnx(self._path, self._contents)
            return self._parsed

    def _contents(self) -> bytes:
        return os.pread(self._copy.fileno(), os.fstat(self._copy.fileno()).st_size, 0)

    def forget(self) -> None:
        """Weights from other files were not copied, so a model that has those stays in memory."""
        if not self.data_files:
            self._parsed = None

    @contextmanager
    def locating(self) -> Iterator[None]:
        with self._program().locating():
            yield

    def build(self, given: Specialization) -> ModuleOp:
        return self._program().build(given)
