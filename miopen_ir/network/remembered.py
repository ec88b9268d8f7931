"""An ONNX file that is parsed only when something has to be compiled, and is then forgotten again.

If its network is in the cache, all that a `Model` needs of the file is its inputs and outputs, and those are
cached too. That spares a warm start the imports of `onnx` and xDSL. And a loaded model does not keep a second
copy of its weights in memory.
"""

from __future__ import annotations

import json
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np

from miopen_ir.errors import ArgumentError
from miopen_ir.frontends.program import SourceProgram, Specialization, TensorSpec
from miopen_ir.runtime.cache import read_entry, write_entry
from miopen_ir.support.files import FilePath, read_bytes
from miopen_ir.support.fingerprint import compiler_fingerprint
from miopen_ir.support.private_copy import PrivateCopy

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

MAX_ONNX_BYTES = 2**31  # This is protobuf's limit. Larger models keep their weights in other files.


def read_onnx(
    source: object, contents: Callable[[], bytes] | None = None, data: Mapping[str, PrivateCopy] | None = None
) -> SourceProgram:
    """Parses a model at once. The arguments are those of `frontends.onnx.graph.read_model`."""
    if find_spec("onnx") is None:
        raise ArgumentError("to read an ONNX model, pip install 'miopen-ir[onnx]'")
    from miopen_ir.frontends.onnx.program import OnnxProgram

    return OnnxProgram(source, contents, data)


def remembered_onnx(path: FilePath) -> SourceProgram:
    """Works from private copies of the model and its data files, since users are free to change theirs."""
    try:
        return _Remembered(path)
    except OSError:  # With no room for the copies, the program stays in memory.
        return read_onnx(path, partial(read_bytes, path, MAX_ONNX_BYTES))


class _Remembered(SourceProgram):
    def __init__(self, path: FilePath) -> None:
        self._path, self._folder = path, os.path.dirname(os.path.abspath(path))
        self._copy, self._reading = PrivateCopy(path, MAX_ONNX_BYTES), threading.Lock()
        self._parsed: SourceProgram | None = None
        key = "\n".join(["interface", compiler_fingerprint(), self._copy.digest])
        if not self._recall(read_entry(key)):
            write_entry(key, self._read())
        self.data_files = [os.path.join(self._folder, location) for location in self._data]
        self.digest = " ".join(copy.digest for copy in (self._copy, *self._data.values()))

    def _read(self) -> bytes:
        """Parses the user's own files, with every check. Returns what `_recall` needs."""
        parsed = read_onnx(self._path, self._copy.read)
        self.name, self.compiled_in = parsed.name, parsed.compiled_in
        specs = (parsed.inputs, parsed.optional_inputs, parsed.outputs)
        self.inputs, self.optional_inputs, self.outputs = specs
        self._copy_data(os.path.relpath(file, self._folder) for file in parsed.data_files)
        # A data file may have changed since it was parsed, and only the copy is sure to match its digest.
        self._parsed = None if self._data else parsed
        described = [[(spec.name, spec.dtype.name, spec.shape) for spec in group] for group in specs]
        return json.dumps([self._data_digests(), self.name, sorted(self.compiled_in), *described]).encode()

    def _recall(self, stored: bytes | None) -> bool:
        """Takes the interface from the cache, if these very files have been read before."""
        if stored is None:
            return False
        data_digests, self.name, compiled_in, *described = json.loads(stored)
        self.compiled_in = frozenset(compiled_in)
        if not all(map(self._lies_with_the_model, data_digests)):
            return False
        # NumPy knows the names of some types only after `onnx` is imported.
        with suppress(TypeError):
            self.inputs, self.optional_inputs, self.outputs = map(_specs, described)
            self._copy_data(data_digests)
            return bool(self._data_digests() == data_digests)
        return False

    def _lies_with_the_model(self, location: str) -> bool:
        """False for a data file that is missing, or is a link to elsewhere. The parser then refuses it."""
        file = os.path.realpath(os.path.join(self._folder, location))
        has_no_link = file == os.path.join(os.path.realpath(self._folder), location)
        is_beside = os.path.dirname(file) == os.path.dirname(os.path.realpath(self._path))
        return os.path.isfile(file) and (has_no_link or is_beside)

    def _copy_data(self, locations: Iterable[str]) -> None:
        self._data = {name: PrivateCopy(os.path.join(self._folder, name), sys.maxsize) for name in locations}

    def _data_digests(self) -> dict[str, str]:
        return {location: copy.digest for location, copy in self._data.items()}

    def _program(self) -> SourceProgram:
        with self._reading:
            self._parsed = self._parsed or read_onnx(self._path, self._copy.read, self._data)
            return self._parsed

    def forget(self) -> None:
        self._parsed = None

    @contextmanager
    def locating(self) -> Iterator[None]:
        with self._program().locating():
            yield

    def build(self, given: Specialization) -> ModuleOp:
        return self._program().build(given)


def _specs(described: Iterable[Any]) -> list[TensorSpec]:
    return [TensorSpec(name, np.dtype(dtype), tuple(shape)) for name, dtype, shape in described]
