"""Runs emitted C as a program of its own, which may be built with a sanitizer or for another processor."""

import platform
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest

from miopen_ir.model.target import CHIPS, SourceLanguage

STRICT = ["-Wall", "-Wextra", "-Werror"]
CLANG = next(filter(shutil.which, ["clang", *(f"clang-{version}" for version in range(22, 14, -1))]), "clang")
ARM_GCC = "aarch64-linux-gnu-gcc"

_MAIN = """
#include <stdio.h>
#include <stdlib.h>

static void *read_buffer(size_t size) {{
  void *buffer = malloc(size);
  if (fread(buffer, 1, size, stdin) != size) abort();
  return buffer;
}}

static void write_buffer(void *buffer, size_t size) {{
  fwrite(buffer, 1, size, stdout);
  free(buffer);
}}

int main(void) {{
{body}
}}
"""


def needs(*programs):
    missing = [program for program in programs if not shutil.which(program)]
    return pytest.mark.skipif(bool(missing), reason=f"{' and '.join(missing)} is not installed")


on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="this is not an x86-64 machine")


def in_c(options):
    """The same options, for a device that takes C."""
    return replace(options, device=replace(CHIPS["cpu:avx2"], local_memory=2**21, language=SourceLanguage.C))


def succeed(*command, **keywords):
    """The command's output. It must end well, and say nothing on stderr."""
    done = subprocess.run(list(map(str, command)), capture_output=True, timeout=300, **keywords)
    assert done.returncode == 0 and not done.stderr, done.stderr.decode()[:3000]
    return done.stdout


class StandaloneProgram:
    """Stands in for an `Executable`. Each buffer is allocated at its exact size, and goes through a pipe."""

    def __init__(self, program, scalars, folder, compiler, emulator=()):
        (self.function,) = program.plan.functions
        buffers = self.function.buffers
        values = {buffer.name: f"buffer{index}" for index, buffer in enumerate(buffers)} | scalars
        body = [f"void *{values[x.name]} = read_buffer({x.nbytes});" for x in buffers]
        for launch in self.function.launches:
            body.append(f"run_{launch.kernel}({', '.join(str(values[name]) for name in launch.args)});")
        body += [f"write_buffer({values[x.name]}, {x.nbytes});" for x in buffers]
        (folder / "main.c").write_text(program.source + _MAIN.format(body="\n".join(body)))
        succeed(*compiler, folder / "main.c", "-o", folder / "main", "-lm")
        self._command = [*emulator, folder / "main"]

    def run(self, arrays, scalars):
        memory = [
            arrays[x.name].reshape(-1).view(np.uint8)
            if x.name in arrays
            else np.full(x.nbytes, 0xFF, np.uint8)
            for x in self.function.buffers
        ]
        after = np.frombuffer(succeed(*self._command, input=np.concatenate(memory).tobytes()), np.uint8)
        for array, values in zip(memory, np.split(after, np.cumsum([len(x) for x in memory]))):
            array[:] = values
        return 1.0
