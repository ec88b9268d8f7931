"""The x86 instructions for what OpenCL C cannot say, or PoCL does lane by lane.

Each is guarded, with the portable form beside it. Building with `-D MIOPEN_IR_PORTABLE` picks the latter.
"""

from __future__ import annotations

from miopen_ir.codegen.c_types import plus, swizzle

Special = tuple[str, list[str]] | None  # the macro of an instruction set, and statements that need it
_BITS = "__builtin_ia32_cvtd2mask512"
_FLOAT_SETS = {"float16": "__AVX512DQ__", "float8": "__AVX2__"}


def guarded(condition: str, special: list[str], portable: list[str]) -> list[str]:
    return [f"#if {condition} && !defined(MIOPEN_IR_PORTABLE)", *special, "#else", *portable, "#endif"]


def or_else(special: Special, portable: list[str]) -> list[str]:
    if special is None:
        return portable
    return guarded(f"defined({special[0]}) && defined(__clang__)", special[1], portable)


def _raw(pointer: str) -> str:
    """The built-ins know no address spaces."""
    return f"(void *)(size_t)({pointer})"


def _doubled(lanes: int, half: str) -> str:
    return swizzle([(lane + lanes * (half == "high")) // 2 for lane in range(lanes)])


def _spread_masks(lanes: int) -> list[str]:
    """For stride 2: the masks of the two whole vectors that the lanes lie in."""
    even = f"(int{lanes})({', '.join(['-1, 0'] * (lanes // 2))})"
    return [f"const int{lanes} {half} = mask{_doubled(lanes, half)} & {even};" for half in ("low", "high")]


def masked_load(vector: str, lanes: int, stride: int) -> Special:
    """Of `p + at`, under `mask`, with `other` in the remaining lanes."""
    if vector == "ushort16" and stride == 1:
        loaded = f"__builtin_ia32_loaddquhi256_mask({_raw('p + at')}, as_short16(other), {_BITS}(mask))"
        return "__AVX512BW__", [f"return as_ushort16({loaded});"]
    if vector not in _FLOAT_SETS or stride not in (1, 2):
        return None

    def load(at: str, mask: str, other: str | None = None) -> str:
        if lanes == 16:
            return f"__builtin_ia32_loadups512_mask({_raw(at)}, {other or '(float16)(0)'}, {_BITS}({mask}))"
        loaded = f"as_float8(__builtin_ia32_maskloadps256({_raw(at)}, {mask}))"
        return f"{mask} ? {loaded} : {other}" if other else loaded

    if stride == 1:
        return _FLOAT_SETS[vector], [f"return {load('p + at', 'mask', 'other')};"]
    return _FLOAT_SETS[vector], [
        *_spread_masks(lanes),
        f"const {vector} first = {load('p + at', 'low')};",
        f"const {vector} second = {load(f'p + at + {lanes}', 'high')};",
        f"return mask ? ({vector})(first.even, second.even) : other;",
    ]


def masked_store(vector: str, lanes: int, stride: int) -> Special:
    """Of `value` to `p + at`, under `mask`."""
    if vector == "ushort16" and stride == 1:
        arguments = f"{_raw('p + at')}, as_short16(value), {_BITS}(mask)"
        return "__AVX512BW__", [f"__builtin_ia32_storedquhi256_mask({arguments});"]
    if vector not in _FLOAT_SETS or stride not in (1, 2):
        return None
    return _FLOAT_SETS[vector], _store_16(stride) if lanes == 16 else _store_8(stride)


def _store_16(stride: int) -> list[str]:
    def store(at: str, mask: str, value: str) -> str:
        return f"__builtin_ia32_storeups512_mask({_raw(at)}, {value}, {_BITS}({mask}));"

    if stride == 1:
        return [store("p + at", "mask", "value")]
    places = {"low": "p + at", "high": "p + at + 16"}
    return _spread_masks(16) + [store(at, half, "value" + _doubled(16, half)) for half, at in places.items()]


def _store_8(stride: int) -> list[str]:
    """On AMD's AVX2 cores, a masked store takes longer than eight plain ones."""
    places = [f"p[{plus('at', lane * stride)}] = value.s{lane};" for lane in range(8)]
    whole = [f"__builtin_memcpy({_raw('p + at')}, {_raw('&value')}, 32);"] if stride == 1 else places
    return [
        "const int kept = __builtin_ia32_movmskps256(as_float8(mask));",
        "if (kept == 255) {",
        *(f"  {line}" for line in [*whole, "return;"]),
        "}",
        *(f"if (kept & {1 << lane}) {place}" for lane, place in enumerate(places)),
    ]


def widen_halves(lanes: int) -> Special:
    """Of `x`, which holds their bits."""
    if lanes == 16:
        return "__AVX512F__", ["return __builtin_ia32_vcvtph2ps512_mask(as_short16(x), (float16)(0), -1, 4);"]
    return None


def round_to_halves(lanes: int) -> Special:
    if lanes == 16:
        return "__AVX512F__", [
            "return as_ushort16(__builtin_ia32_vcvtps2ph512_mask(x, 0, (short16)(0), -1));"
        ]
    if lanes == 8:
        return "__F16C__", ["return as_ushort8(__builtin_ia32_vcvtps2ph256(x, 0));"]
    return None
