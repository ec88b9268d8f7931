"""The x86 instructions for what the vector extensions cannot say.

The functions here give bodies of a helper function, best first. In the source each stands under an `#if`,
with the portable one last. `-D MIOPEN_IR_PORTABLE` picks the latter. Where GCC and Clang have no built-in
function in common, the instruction is written as assembly.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

_AVX512 = "defined(__AVX512VL__) && defined(__AVX512BW__) && defined(__AVX512DQ__)"
_AVX2 = "defined(__AVX2__)"
_F16C = "defined(__F16C__)"
_BY_FLOAT_LANES = {4: _AVX2, 8: _AVX2, 16: _AVX512}


class Special(NamedTuple):
    """Statements that need an instruction set, and the preprocessor's test for it."""

    condition: str
    body: list[str]


class _Move(NamedTuple):
    """AVX-512's masked move of one kind of element."""

    suffix: str  # in the names of the built-in functions
    element: str  # the type that they take
    bits: int


_MOVES = {
    "float": _Move("ups", "float", 32),
    "int": _Move("dqusi", "int", 32),
    "ushort": _Move("dquhi", "short", 16),
    "schar": _Move("dquqi", "char", 8),
    "uchar": _Move("dquqi", "char", 8),
}
_LEAST_REGISTER_BITS = 128


def or_else(specials: Sequence[Special], portable: list[str]) -> list[str]:
    lines: list[str] = []
    for condition, body in specials:
        lines += [f"#{'elif' if lines else 'if'} {condition} && !defined(MIOPEN_IR_PORTABLE)", *body]
    return [*lines, "#else", *portable, "#endif"] if lines else portable


def _masked_move(verb: str, scalar: str, lanes: int, vector: str) -> list[Special]:
    """AVX-512's "load" or "store" at `p + at`, under `mask`. The other operand is `vector`."""
    suffix, element, bits = _MOVES[scalar]
    width = bits * lanes
    if width < _LEAST_REGISTER_BITS:
        return []
    kept = f"__builtin_ia32_cvtd2mask{32 * lanes}(mask)"
    move = f"__builtin_ia32_{verb}{suffix}{width}_mask((void *)(p + at), (raw){vector}, {kept});"
    typedef = f"typedef {element} raw __attribute__((vector_size({width // 8})));"
    return [Special(_AVX512, [typedef, f"return ({scalar}{lanes}){move}" if verb == "load" else move])]


def masked_load(scalar: str, lanes: int) -> list[Special]:
    """Loads packed lanes from `p + at`, under `mask`, with `other` in the remaining ones."""
    specials = _masked_move("load", scalar, lanes, "other")
    if _MOVES[scalar].bits == 32 and lanes in (4, 8):
        loaded = f"__builtin_ia32_maskloadps{'256' if lanes == 8 else ''}((const void *)(p + at), mask)"
        merged = f"(int{lanes}){loaded} | (~mask & (int{lanes})other)"
        specials.append(Special(_AVX2, [f"return ({scalar}{lanes})({merged});"]))
    return specials


def masked_store(scalar: str, lanes: int) -> list[Special]:
    """Stores `value` to `p + at`. AVX2's masked store is left out: AMD's cores do eight plain ones sooner."""
    return _masked_move("store", scalar, lanes, "value")


def with_masked_moves(lanes: int, body: list[str], stores: bool) -> list[Special]:
    """`body`, for the processors on which a masked load, or store, of 32-bit lanes is one instruction."""
    if lanes not in _BY_FLOAT_LANES:
        return []
    return [Special(_AVX512 if stores else _BY_FLOAT_LANES[lanes], body)]


def all_lanes_kept(lanes: int) -> list[Special]:
    """Whether `mask` keeps every lane."""
    signs = {
        4: "__builtin_ia32_movmskps((float4)mask)",
        8: "__builtin_ia32_movmskps256((float8)mask)",
        16: "__builtin_ia32_cvtd2mask512(mask)",
    }
    if lanes not in signs:
        return []
    return [Special(_BY_FLOAT_LANES[lanes], [f"return {signs[lanes]} == {2**lanes - 1};"])]


def _instruction(text: str, result: str, operand: str = "x") -> list[str]:
    return [f"{result} y;", f'__asm__("{text} %1, %0" : "=x"(y) : "x"({operand}));', "return y;"]


def square_root(lanes: int) -> list[Special]:
    if lanes not in _BY_FLOAT_LANES:
        return []
    return [Special(_BY_FLOAT_LANES[lanes], _instruction("vsqrtps", f"float{lanes}"))]


def extreme(which: str, lanes: int) -> list[Special]:
    """The "max" or "min" of `a` and `b`."""
    if lanes not in _BY_FLOAT_LANES:
        return []
    instruction = f'__asm__("v{which}ps %2, %1, %0" : "=v"(a) : "v"(a), "v"(b));'
    return [Special(f"{_BY_FLOAT_LANES[lanes]} && !defined(__clang__)", [instruction, "return a;"])]


def resize(source: str, target: str, lanes: int) -> list[Special]:
    """Widens the integers in `x` to 32 bits, or cuts them from 32. GCC would do that lane by lane."""
    if lanes not in (8, 16):
        return []
    condition, result = f"{_BY_FLOAT_LANES[lanes]} && !defined(__clang__)", f"{target}{lanes}"
    widening = {"uchar": "vpmovzxbd", "schar": "vpmovsxbd", "ushort": "vpmovzxwd"}.get(source)
    if widening or lanes == 16:
        instruction = widening or ("vpmovdw" if target == "ushort" else "vpmovdb")
        statement = f'__asm__("{instruction} %1, %0" : "=v"(y) : "{"vm" if widening else "v"}"(x));'
        return [Special(condition, [f"{result} y;", statement, "return y;"])]
    # AVX2 has no such instruction, but GCC finds the shuffles that pick the low bytes.
    size = 2 if target == "ushort" else 1
    picks = [4 * lane + byte for lane in range(lanes) for byte in range(size)]
    body = [
        "typedef char bytes __attribute__((vector_size(32)));",
        f"const bytes picked = __builtin_shuffle((bytes)x, (bytes){{{', '.join(map(str, picks))}}});",
        f"return (union {{ bytes all; {result} first; }}){{picked}}.first;",
    ]
    return [Special(condition, body)]


def widen_halves(lanes: int) -> list[Special]:
    """Widens the f16 values whose bits are in `x`."""
    if lanes == 1:
        return [Special(_F16C, _instruction("vcvtph2ps", "float", "(ushort8){x}"))]
    conditions = {8: _F16C, 16: _AVX512}
    return (
        [Special(conditions[lanes], _instruction("vcvtph2ps", f"float{lanes}"))]
        if lanes in conditions
        else []
    )


def round_to_halves(lanes: int) -> list[Special]:
    """Rounds `x` to f16, and gives the bits."""
    conditions = {8: _F16C, 16: _AVX512}
    if lanes not in conditions:
        return []
    return [Special(conditions[lanes], _instruction("vcvtps2ph $0,", f"ushort{lanes}"))]
