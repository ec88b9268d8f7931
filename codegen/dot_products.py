"""`miopen.multiply_add` for a CPU's instructions: a helper function with two bodies.

One body is the instruction, as assembly, which GCC and Clang read alike and never regroup. The other is its
portable form, for every other device. `-D MIOPEN_IR_PORTABLE` picks the latter anywhere.
"""

from __future__ import annotations

from typing import NamedTuple

from miopen_ir.codegen.language import Lanewise
from miopen_ir.codegen.writer import KernelWriter
from miopen_ir.dialect.instructions import MultiplyAddOp
from miopen_ir.instructions import WORD_BITS, Fragment, Instruction
from miopen_ir.model.dtypes import DType
from miopen_ir.model.target import instructions_macro


class _Family(NamedTuple):
    """What a C compiler needs to be told about a family of instructions."""

    macro: str
    """The compiler defines this if it was asked to use the family."""
    registers_macro: str
    """It defines this if it can at least put a value into the family's registers."""
    constraint: str
    """What such a register is called in an `asm` statement."""
    directive: str = ""
    """Lets the assembler take the instruction although the compiler was not asked to use it."""


_FAMILIES = {
    "avx2": _Family("__AVX2__", "__AVX2__", "x"),
    "avxvnni": _Family("__AVXVNNI__", "__AVX2__", "x"),
    "avx512f": _Family("__AVX512BW__", "__AVX512F__", "v"),
    "avx512vnni": _Family("__AVX512VNNI__", "__AVX512F__", "v"),
    "avx512bf16": _Family("__AVX512BF16__", "__AVX512F__", "v"),
    "dotprod": _Family("__ARM_FEATURE_DOTPROD", "__aarch64__", "w", r".arch armv8.4-a\n"),
}
_LEAST_NORMAL = "0x1p-126f"
_SUMS_STAY_IN_REGISTERS = [
    "// Without these, GCC at -O1 spills sums. It keeps two copies of each one that an `asm` updates,",
    "// and it hoists constants into registers that the sums need.",
    "#if defined(__GNUC__) && !defined(__clang__)",
    '#pragma GCC optimize("no-tree-coalesce-vars", "ira-loop-pressure")',
    "#endif",
]


def dot_product(writer: KernelWriter, op: MultiplyAddOp) -> str:
    """Defines the helper for the op's instruction, and returns its name."""
    instruction, lanewise, sums = op.instruction, writer.lanewise(op.result), writer.type(op.result)
    family = _FAMILIES[instruction.family]
    # PoCL compiles for the nearest processor that its LLVM knows, so the runtime says what the real one has.
    told = f"defined({instructions_macro(instruction.family)}) && defined({family.registers_macro})"
    body = [
        f"#if defined({family.macro}) && !defined(MIOPEN_IR_PORTABLE)",
        *_assembly(instruction.spelling, family.constraint, sums),
        f"#elif {told} && !defined(MIOPEN_IR_PORTABLE)",
        *_assembly(family.directive + instruction.spelling, family.constraint, sums),
        "#else",
        *_portable(instruction, lanewise),
        "#endif",
        "return c;",
    ]
    writer.helpers.define("sums_stay_in_registers", _SUMS_STAY_IN_REGISTERS)
    parameters = [f"{writer.type(operand)} {role}" for role, operand in zip("abc", op.operands)]
    return writer.helpers.function(sums, f"multiply_add_{instruction.name}", parameters, body)


def _assembly(text: str, constraint: str, vector: str) -> list[str]:
    outputs, inputs = f'[c] "+{constraint}"(c)', f'[a] "{constraint}"(a), [b] "{constraint}"(b)'
    if "%[t]" not in text:
        return [f'__asm__("{text}" : {outputs} : {inputs});']
    return [f"{vector} t;", f'__asm__("{text}" : {outputs}, [t] "=&{constraint}"(t) : {inputs});']


def _portable(instruction: Instruction, v: Lanewise) -> list[str]:
    """Gives the same bits as the instruction. That of bf16 starts with the last pair, and flushes to zero."""
    lines = []
    for position in reversed(range(instruction.k_pack)):
        left, right = _value(instruction.a, "a", position, v), _value(instruction.b, "b", position, v)
        if instruction.c.dtype.is_integer:
            lines.append(f"c += {left} * {right};")
        else:
            lines.append(f"c = {_flushed(f'{_flushed(left, v)} * {_flushed(right, v)} + c', v)};")
    return lines


def _value(fragment: Fragment, words: str, position: int, v: Lanewise) -> str:
    """The value at `position` in each word, as i32 or f32."""
    bits = fragment.bits
    at_the_top = f"{v.convert('uint', words)} << {WORD_BITS - bits * (position + 1)}"
    if fragment.dtype is DType.BF16:
        return v.bitcast("float", f"({at_the_top}) & 0xffff0000u")
    if fragment.dtype is DType.U8:
        return f"({words} >> {bits * position} & {2**bits - 1})"
    return f"({v.bitcast('int', at_the_top)} >> {WORD_BITS - bits})"


def _flushed(code: str, v: Lanewise) -> str:
    """The floats of `code`, with zero in place of each subnormal."""
    floats = v.type("float")
    is_subnormal = f"(x < {_LEAST_NORMAL}) & (x > -{_LEAST_NORMAL})"
    body = [f"return {v.choose('float', is_subnormal, 'x * 0.0f', 'x')};"]
    return f"{v.helpers.function(floats, f'flush_{floats}', [f'{floats} x'], body)}({code})"
