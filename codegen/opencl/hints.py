"""Hints to Clang on a CPU. Each is a macro that changes no result, and does nothing on other devices."""

from __future__ import annotations

from miopen_ir.codegen.opencl.x86 import guarded
from miopen_ir.codegen.text import Helpers, Precedence
from miopen_ir.codegen.writer import KernelWriter
from miopen_ir.dialect.flat import BufferPrefetchOp

CLANG_ON_A_CPU = "(defined(__x86_64__) || defined(__aarch64__)) && defined(__clang__)"


def prefetch(writer: KernelWriter, op: BufferPrefetchOp) -> None:
    """OpenCL's own `prefetch` will not do: PoCL ignores it, and it must stay inside its buffer."""
    macro = _define(writer.helpers, "prefetch_ahead", "__builtin_prefetch((void *)(size_t)(x), 0, 2)", "")
    writer.line(f"{macro}({writer.use(op.buffer)} + {writer.use(op.offset, Precedence.PRODUCT)});")


def hot_condition(condition: str, helpers: Helpers) -> str:
    return f"{_define(helpers, 'hot_loop', '__builtin_expect(x, 1)', '(x)')}({condition})"


def _define(helpers: Helpers, name: str, on_a_cpu: str, elsewhere: str) -> str:
    """Defines the macro `name(x)`, and returns its name."""
    hint, plain = (f"#define {name}(x) {body}".rstrip() for body in (on_a_cpu, elsewhere))
    return helpers.define(name, guarded(CLANG_ON_A_CPU, [hint], [plain]))
