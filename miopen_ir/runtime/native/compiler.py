"""The system's C compiler."""

from __future__ import annotations

import os
import platform
import shlex
import shutil
import subprocess
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from miopen_ir.errors import DeviceError
from miopen_ir.model.target import Target, instructions_macro

_WHAT_TO_INSTALL = "install GCC or Clang (`apt install gcc`), or name a compiler in CC"
_LOG_LINES = 20

# The passes have already unrolled, vectorized and hoisted, so -O2 would only make the build take longer.
# GCC fuses multiply-adds only among its "expensive" optimizations. Clang ignores that flag, with a warning.
OPTIMIZING = ("-O1", "-fexpensive-optimizations", "-ffp-contract=fast", "-fno-math-errno", "-w")
FOR_THIS_PROCESSOR = "-march=native" if platform.machine() == "x86_64" else "-mcpu=native"
# Clang's own -fopenmp would bring in a second set of threads beside PyTorch's, from a library that few have.
WITH_THREADS = ("-DMIOPEN_IR_WITH_LIBGOMP", "-pthread", "-l:libgomp.so.1")
# The flags for each family in `Target.instructions` that not every processor of its kind has.
_INSTRUCTION_FLAGS = {
    "avx2": ("-mavx2", "-mfma", "-mf16c"),
    "avx512f": ("-mavx512f", "-mavx512vl", "-mavx512bw", "-mavx512dq"),
    "avxvnni": ("-mavxvnni",),
    "avx512vnni": ("-mavx512vnni",),
    "avx512bf16": ("-mavx512bf16",),
    "dotprod": ("-march=armv8.2-a+dotprod",),
}
# A compiler has no use for these families by itself. Kernels that use one also name its macro.
_DOT_PRODUCTS = {"avxvnni", "avx512vnni", "avx512bf16", "dotprod"}


def narrowed_to(target: Target, sources: Collection[str]) -> Target:
    """The target without the dot products that no source uses, so that a library runs on more processors."""
    unused = {x for x in _DOT_PRODUCTS if not any(instructions_macro(x) in source for source in sources)}
    return replace(target, instructions=tuple(x for x in target.instructions if x not in unused))


def flags_for(target: Target) -> list[str]:
    """What lets the compiler use the target's instructions and no others, for a library that is shipped."""
    return [flag for family in target.instructions for flag in _INSTRUCTION_FLAGS.get(family, ())]


class NoCompiler(DeviceError):
    """Callers that have another route take it without a word."""


class BuildFailure(DeviceError):
    """Its message is what the compiler said."""


@dataclass(frozen=True)
class Compiler:
    command: tuple[str, ...]
    """The program's full path, and the arguments that `CC` has after it."""

    @staticmethod
    def find() -> Compiler:
        """The compiler that `CC` names, or else `cc`."""
        chosen = os.environ.get("CC", "").strip()
        try:
            program, *arguments = shlex.split(chosen or "cc")
        except ValueError as error:
            raise DeviceError(f"cannot read the C compiler's name from CC={chosen}: {error}") from None
        if (path := shutil.which(program)) is None:
            missing = f"'{program}', which CC names," if chosen else "'cc'"
            raise NoCompiler(f"the C compiler {missing} was not found; {_WHAT_TO_INSTALL}")
        return Compiler((os.path.abspath(path), *arguments))

    def __str__(self) -> str:
        return shlex.join(self.command)

    @property
    def identity(self) -> str:
        """Changes when the compiler is upgraded. It does not run the compiler, so a warm start is quick."""
        status = os.stat(self.command[0])
        return f"{self} {os.path.realpath(self.command[0])} {status.st_size} {status.st_mtime_ns}"

    def build(self, source: Path, library: Path, flags: Sequence[str]) -> None:
        """Builds a shared library, or raises a `BuildFailure`. Arguments in `CC` take precedence."""
        program, *chosen = self.command
        # A launcher such as ccache must be followed by the compiler's name.
        names = next((at for at, word in enumerate(chosen) if word.startswith("-")), len(chosen))
        files = ["-shared", "-fPIC", "-pipe", "-o", str(library), str(source)]
        try:
            finished = subprocess.run(
                [program, *chosen[:names], *files, *flags, *chosen[names:]],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                errors="replace",
                process_group=0,  # A signal for the caller's whole job must not fail the build.
            )
        except OSError as error:
            raise BuildFailure(f"it cannot be started: {error.strerror}") from None
        if finished.returncode != 0 or not library.is_file():
            log = finished.stdout.strip().splitlines()[:_LOG_LINES]
            silent = f"it ended with status {finished.returncode}, and wrote no library"
            raise BuildFailure("\n".join(log) or silent)
