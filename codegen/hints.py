"""Hints to Clang on a CPU. Each is a macro that changes no result, and does nothing elsewhere."""

from __future__ import annotations

from miopen_ir.codegen.x86 import guarded

CLANG_ON_A_CPU = "(defined(__x86_64__) || defined(__aarch64__)) && defined(__clang__)"


def _call(name: str, hint: str, plain: str, argument: str, helpers: dict[str, str]) -> str:
    lines = guarded(CLANG_ON_A_CPU, *([f"#define {name}(x) {body}".rstrip()] for body in (hint, plain)))
    helpers.setdefault(name, "\n".join(lines) + "\n")
    return f"{name}({argument})"


def prefetch(buffer: str, offset: str, helpers: dict[str, str]) -> str:
    """OpenCL's own `prefetch` does nothing on PoCL, and must stay inside its buffer."""
    hint = "__builtin_prefetch((void *)(size_t)(x), 0, 2)"
    return _call("prefetch_ahead", hint, "", f"{buffer} + {offset}", helpers)


def hot(condition: str, helpers: dict[str, str]) -> str:
    """LLVM gives registers to the deepest loops first. Told nothing, it spills a tile's sums for a copy."""
    return _call("hot_loop", "__builtin_expect(x, 1)", "(x)", condition, helpers)
