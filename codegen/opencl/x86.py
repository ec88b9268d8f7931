"""The x86 instructions for what OpenCL C cannot say, or what PoCL would do one lane at a time.

The functions here give the body of a helper function, or None if x86 has nothing better. In the source,
that body stands under an `#if`, with the portable one beside it. `-D MIOPEN_IR_PORTABLE` picks the latter.
"""

from __future__ import annotations

from typing import NamedTuple

from miopen_ir.codegen.opencl.vectors import swizzle
from miopen_ir.codegen.text import plus

_BITS = "__builtin_ia32_cvtd2mask512"  # packs a vector of conditions into one bit for each lane
_FLOAT_SETS = {"float16": "__AVX512DQ__", "float8": "__AVX2__"}
# For each vector of integers, the name of AVX-512's masked move, and the type that it takes.
_INTEGER_MOVES = {
    "int16": ("dqusi512", "int16"),
    "ushort16": ("dquhi256", "short16"),
    "char16": ("dquqi128", "char16"),
    "uchar16": ("dquqi128", "char16"),
}


class Special(NamedTuple):
    """Statements that need an instruction set, and the macro that is defined where there is one."""

    macro: str
    body: list[str]


def guarded(condition: str, special: list[str], portable: list[str]) -> list[str]:
    """`special` where the preprocessor finds that `condition` holds, and `portable` elsewhere."""
    return [f"#if {condition} && !defined(MIOPEN_IR_PORTABLE)", *special, "#else", *portable, "#endif"]


def or_else(special: Special | None, portable: list[str]) -> list[str]:
    if special is None:
        return portable
    return guarded(f"defined({special.macro}) && defined(__clang__)", special.body, portable)


def _raw(pointer: str) -> str:
    """Casts away the address space, which the built-in functions do not take."""
    return f"(void *)(size_t)({pointer})"


def _doubled(lanes: int, half: str) -> str:
    """The swizzle that takes each lane of a vector's "low" or "high" half twice."""
    first = lanes // 2 if half == "high" else 0
    return swizzle([first + lane // 2 for lane in range(lanes)])


def _spread_masks(lanes: int) -> list[str]:
    """At stride 2, the lanes lie in two packed vectors. This declares their masks, `low` and `high`."""
    even = f"(int{lanes})({', '.join(['-1, 0'] * (lanes // 2))})"
    return [f"const int{lanes} {half} = mask{_doubled(lanes, half)} & {even};" for half in ("low", "high")]


def masked_load(vector: str, lanes: int, stride: int) -> Special | None:
    """Loads from `p + at`, under `mask`, with `other` in the remaining lanes."""
    if vector in _INTEGER_MOVES and stride == 1:
        suffix, signed = _INTEGER_MOVES[vector]
        loaded = f"__builtin_ia32_load{suffix}_mask({_raw('p + at')}, as_{signed}(other), {_BITS}(mask))"
        return Special("__AVX512BW__", [f"return as_{vector}({loaded});"])
    if vector == "int8" and stride == 1:
        loaded = f"as_int8(__builtin_ia32_maskloadps256({_raw('p + at')}, mask))"
        return Special("__AVX2__", [f"return mask ? {loaded} : other;"])
    if vector not in _FLOAT_SETS or stride not in (1, 2):
        return None

    def load(at: str, mask: str, other: str | None = None) -> str:
        if lanes == 16:
            return f"__builtin_ia32_loadups512_mask({_raw(at)}, {other or '(float16)(0)'}, {_BITS}({mask}))"
        loaded = f"as_float8(__builtin_ia32_maskloadps256({_raw(at)}, {mask}))"
        return f"{mask} ? {loaded} : {other}" if other else loaded

    if stride == 1:
        return Special(_FLOAT_SETS[vector], [f"return {load('p + at', 'mask', 'other')};"])
    body = [
        *_spread_masks(lanes),
        f"const {vector} first = {load('p + at', 'low')};",
        f"const {vector} second = {load(f'p + at + {lanes}', 'high')};",
        f"return mask ? ({vector})(first.even, second.even) : other;",
    ]
    return Special(_FLOAT_SETS[vector], body)


def masked_store(vector: str, lanes: int, stride: int) -> Special | None:
    """Stores `value` to `p + at`, under `mask`."""
    if vector in _INTEGER_MOVES and stride == 1:
        suffix, signed = _INTEGER_MOVES[vector]
        arguments = f"{_raw('p + at')}, as_{signed}(value), {_BITS}(mask)"
        return Special("__AVX512BW__", [f"__builtin_ia32_store{suffix}_mask({arguments});"])
    if vector not in _FLOAT_SETS or stride not in (1, 2):
        return None
    return Special(_FLOAT_SETS[vector], _store_16(stride) if lanes == 16 else _store_8(stride))


def _store_16(stride: int) -> list[str]:
    def store(at: str, mask: str, value: str) -> str:
        return f"__builtin_ia32_storeups512_mask({_raw(at)}, {value}, {_BITS}({mask}));"

    if stride == 1:
        return [store("p + at", "mask", "value")]
    places = {"low": "p + at", "high": "p + at + 16"}
    return _spread_masks(16) + [store(at, half, "value" + _doubled(16, half)) for half, at in places.items()]


def _store_8(stride: int) -> list[str]:
    """Avoids AVX2's masked store, which on AMD's cores takes longer than eight plain ones."""
    places = [f"p[{plus('at', lane * stride)}] = value.s{lane};" for lane in range(8)]
    whole = [f"__builtin_memcpy({_raw('p + at')}, {_raw('&value')}, 32);"] if stride == 1 else places
    return [
        "const int kept = __builtin_ia32_movmskps256(as_float8(mask));",
        "if (kept == 255) {",
        *(f"  {line}" for line in [*whole, "return;"]),
        "}",
        *(f"if (kept & {1 << lane}) {place}" for lane, place in enumerate(places)),
    ]


def widen_halves(lanes: int) -> Special | None:
    """Widens the f16 values whose bits are in `x`."""
    if lanes == 16:
        return Special(
            "__AVX512F__", ["return __builtin_ia32_vcvtph2ps512_mask(as_short16(x), (float16)(0), -1, 4);"]
        )
    return None


def round_to_halves(lanes: int) -> Special | None:
    """Rounds `x` to f16, and gives the bits."""
    if lanes == 16:
        return Special(
            "__AVX512F__", ["return as_ushort16(__builtin_ia32_vcvtps2ph512_mask(x, 0, (short16)(0), -1));"]
        )
    if lanes == 8:
        return Special("__F16C__", ["return as_ushort8(__builtin_ia32_vcvtps2ph256(x, 0));"])
    return None
