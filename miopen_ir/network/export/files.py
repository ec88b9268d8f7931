"""Compiles a program, and writes its header, source, weights and library: all four, or none."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from miopen_ir.errors import ArgumentError, DeviceError, Error
from miopen_ir.frontends.program import SourceProgram, Specialization, TensorSpec
from miopen_ir.model.network import Network
from miopen_ir.model.options import Options
from miopen_ir.model.target import MachineKind, SourceLanguage, Target, choose_target
from miopen_ir.network.export.header import check_name, header_text
from miopen_ir.network.export.ports import Ports
from miopen_ir.network.export.sizes import CallersSizes
from miopen_ir.network.export.source import source_and_weights
from miopen_ir.network.opening import named_sizes, with_open_sizes
from miopen_ir.network.stored import load_network
from miopen_ir.runtime.cache import save_source
from miopen_ir.runtime.native import machine
from miopen_ir.runtime.native.compiler import (
    OPTIMIZING,
    WITH_THREADS,
    BuildFailure,
    Compiler,
    flags_for,
    narrowed_to,
)
from miopen_ir.support.progress import StatusLine

# OpenMP's threads outlive a call, so the library must not be unloaded from under them.
_LINKING = ("-lm", "-Wl,-z,nodelete")


def file_names(name: str) -> list[str]:
    return [f"{name}.h", f"{name}.c", f"{name}.weights", f"lib{name}.so"]


def export(
    program: SourceProgram,
    inputs: Sequence[TensorSpec],
    given: Specialization,
    options: Options,
    folder: Path,
    name: str,
) -> None:
    """The sizes that `inputs` name are run-time sizes, and tiles are chosen for their values in `given`.

    With no `options.arch`, the library is for processors like this machine's.
    """
    check_name(name)
    compiler, target = Compiler.find(), _target(options)
    missing = [path for path in (folder, *folder.parents) if not path.exists()]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if taken := [file for file in file_names(name) if (folder / file).is_dir()]:
            raise ArgumentError(f"cannot write {folder / taken[0]}: it is a folder")
        # The files are made beside their places, so that renaming them cannot fail for lack of room.
        with tempfile.TemporaryDirectory(prefix=".miopen-compile-", dir=folder) as temporary:
            made = [Path(temporary, file) for file in file_names(name)]
            _make(program, inputs, given, replace(options, device=target, arch=None), compiler, name, made)
            for file in made:
                file.replace(folder / file.name)
    except BaseException as error:
        for created in missing:
            with suppress(OSError):
                created.rmdir()
        if isinstance(error, OSError):
            raise Error(f"cannot write to {folder}: {error.strerror or error}") from None
        raise


def _target(options: Options) -> Target:
    if options.arch is None:
        return machine.describe(machine.usable_cores())
    target = choose_target(options.arch, None, None)
    if target.kind is not MachineKind.CPU:
        raise ArgumentError(f"C runs on a CPU, but the arch {options.arch} is a GPU")
    return replace(target, language=SourceLanguage.C)


def _compile(
    program: SourceProgram, inputs: Sequence[TensorSpec], given: Specialization, options: Options
) -> tuple[Specialization, Network]:
    names = named_sizes(inputs)
    try:
        return with_open_sizes(inputs, given, names, lambda x: (x, load_network(program, x, options)))
    except Error as error:
        if not names:
            raise
        shapes = ", ".join(f"{name}={'x'.join(map(str, shape))}" for name, shape in given.shapes.items())
        raise ArgumentError(
            f"{error}\nThe sizes {', '.join(map(repr, names))} were left open, typically {shapes}. "
            "--typical gives other values, and --shape fixes them."
        ) from None


def _make(
    program: SourceProgram,
    inputs: Sequence[TensorSpec],
    given: Specialization,
    options: Options,
    compiler: Compiler,
    name: str,
    files: Sequence[Path],
) -> None:
    assert options.device is not None
    header_file, source_file, weights_file, library_file = files
    general, network = _compile(program, inputs, given, options)
    ports = Ports.of(program, network, CallersSizes(inputs, general))
    instructions = flags_for(narrowed_to(options.device, network.programs))
    source, weights = source_and_weights(name, network, ports, ["-O2", *instructions])
    header_file.write_text(header_text(name, ports), encoding="utf-8")
    source_file.write_text(source, encoding="utf-8")
    weights_file.write_bytes(weights.content.data)
    try:
        with StatusLine() as status:
            status.show(f"Building {library_file.name}")
            compiler.build(source_file, library_file, [*OPTIMIZING, *instructions, *WITH_THREADS, *_LINKING])
    except BuildFailure as log:
        saved = save_source(source, ".c")
        raise DeviceError(f"the C compiler {compiler} cannot build the model; {saved}\n{log}") from None
