"""`miopen.multiply_add` for a GPU's matrix instructions: a helper function with two bodies.

One body is the vendor's instruction. The other is its twin, which runs on any device: the lanes put their
fragments into local memory, and each then works out its own sums. `-D MIOPEN_IR_PORTABLE` picks the twin
anywhere. It waits at barriers, so the whole work-group has to run each instruction together.

The twin is written from the same views as the kernel's loads, so it cannot show that those views are right.
The tests of the table do that, and so does the trial on a real device, which gets its source from here.
"""

from __future__ import annotations

from dataclasses import dataclass

from miopen_ir.algebra import Expr
from miopen_ir.codegen.text import Helpers
from miopen_ir.instructions import WORD_BITS, Fragment, Instruction
from miopen_ir.instructions.gpu import MMA_SYNC
from miopen_ir.model.dtypes import DType
from miopen_ir.model.target import CHIPS

_F32_MANTISSA_BITS = 23


@dataclass(frozen=True, kw_only=True)
class WaveSyntax:
    """What the helper needs to be told about a language."""

    vector: str  # {scalar}, {lanes}
    local_words: str  # the type of a pointer to words in local memory
    always_inline: str  # what stands before the result type of a function that must be inlined
    barrier: str
    as_float: str  # {}: the bits of an int, as a float
    as_int: str  # {}: the other way round
    asm: str  # the keyword of an assembly statement
    has_ptx: str  # the preprocessor's test for a compiler that takes `mma.sync`
    has_amd_builtins: bool


OPENCL_WAVES = WaveSyntax(
    vector="{scalar}{lanes}",
    local_words="__local int *",
    # Otherwise LLVM may move the address of the kernel's local array into the helper. PoCL does not find it
    # there, and lets all work-groups share one array.
    always_inline="__attribute__((always_inline)) ",
    barrier="barrier(CLK_LOCAL_MEM_FENCE);",
    as_float="as_float({})",
    as_int="as_int({})",
    asm="__asm__",
    # OpenCL's compilers need not say which of NVIDIA's chips they compile for.
    has_ptx="defined(__NV_CL_C_VERSION) || defined(__NVPTX__)",
    has_amd_builtins=True,
)


def register_type(fragment: Fragment, syntax: WaveSyntax) -> str:
    """The type in which an item holds its fragment."""
    scalar = _word_type(fragment)
    return syntax.vector.format(scalar=scalar, lanes=fragment.words) if fragment.words > 1 else scalar


def define_helper(instruction: Instruction, syntax: WaveSyntax, helpers: Helpers) -> str:
    """Defines `helper(a, b, c, exchange, item)`, which returns the new sums, and gives its name.

    Only the twin uses `exchange`, which has `instruction.exchanged_words` for each item of the work-group.
    """
    body = _twin(instruction, syntax, helpers)
    if instruction.family == MMA_SYNC:
        body = _either(syntax.has_ptx, _ptx(instruction, syntax), body)
    elif syntax.has_amd_builtins:
        chips = [name for name, chip in CHIPS.items() if instruction.family in chip.instructions]
        builtin = ["#pragma OPENCL EXTENSION cl_khr_fp16 : enable"] if "half" in instruction.spelling else []
        builtin.append(f"c = {instruction.spelling};")
        body = _either(" || ".join(f"defined(__{chip}__)" for chip in chips), builtin, body)
    parameters = [f"{register_type(getattr(instruction, role), syntax)} {role}" for role in "abc"]
    parameters += [f"{syntax.local_words}exchange", "int item"]
    sums = syntax.always_inline + register_type(instruction.c, syntax)
    return helpers.function(sums, f"multiply_add_{instruction.name}", parameters, [*body, "return c;"])


def _either(condition: str, vendors: list[str], twin: list[str]) -> list[str]:
    return [f"#if ({condition}) && !defined(MIOPEN_IR_PORTABLE)", *vendors, "#else", *twin, "#endif"]


def _word_type(fragment: Fragment) -> str:
    return "float" if fragment.dtype is DType.F32 else "int"


def _word(role: str, fragment: Fragment, position: int | str) -> str:
    """One word of the register `role`. Not every language has swizzles, but all have pointers."""
    return f"(({_word_type(fragment)} *)&{role})[{position}]"


def _ptx(instruction: Instruction, syntax: WaveSyntax) -> list[str]:
    """The statement is volatile, so that no compiler moves it into a branch that only some lanes take."""
    lines, inputs, groups, first = [], [], {}, 0
    for role in "cab":
        fragment = getattr(instruction, role)
        groups[role] = "{" + ", ".join(f"%{first + word}" for word in range(fragment.words)) + "}"
        first += fragment.words
    for role, fragment in (("a", instruction.a), ("b", instruction.b)):
        for position in range(fragment.words):
            word = _word(role, fragment, position)
            if instruction.mantissa_bits is not None:
                rounded = f"{role}{position}"
                rounding = f'{syntax.asm}("cvt.rna.tf32.f32 %0, %1;" : "=r"({rounded}) : "f"({word}));'
                lines.append(f"int {rounded}; {rounding}")
                word = rounded
            inputs.append(f'"r"({word})')
    constraint = "+r" if instruction.c.dtype.is_integer else "+f"
    outputs = [f'"{constraint}"({_word("c", instruction.c, word)})' for word in range(instruction.c.words)]
    text = f"{instruction.spelling} {', '.join(groups[role] for role in 'cabc')};"
    statement = [
        f'{syntax.asm} volatile("{text}"',
        f"    : {', '.join(outputs)}",
        f"    : {', '.join(inputs)});",
    ]
    return lines + statement


def _twin(instruction: Instruction, syntax: WaveSyntax, helpers: Helpers) -> list[str]:
    """In local memory, each row of A and each column of B is a line of words along K.

    Where a wave holds its operands more than once, each set of lanes works from its own copy.
    """
    depth, m, n = instruction.k_words, instruction.m, instruction.n
    lanes_of_a_copy = (m + n) * depth // instruction.exchanged_words
    lane = Expr.var("lane", instruction.lanes)
    lines = [
        f"const int lane = item % {instruction.lanes};",
        f"{syntax.local_words}rows = exchange + item / {lanes_of_a_copy} * {(m + n) * depth};",
        f"{syntax.local_words}columns = rows + {m * depth};",
    ]
    for role, fragment, target in (("a", instruction.a, "rows"), ("b", instruction.b, "columns")):
        for position in range(fragment.words):
            line, k = instruction.word_at(role, lane, position)
            word = _word(role, fragment, position)
            bits = syntax.as_int.format(word) if fragment.dtype is DType.F32 else word
            lines.append(f"{target}[{_spelled(line * depth + k)}] = {bits};")
    add_products = _define_products(instruction, syntax, helpers)
    return [*lines, syntax.barrier, f"c = {add_products}(c, rows, columns, lane);", syntax.barrier]


def _define_products(instruction: Instruction, syntax: WaveSyntax, helpers: Helpers) -> str:
    """The twin's arithmetic. Its loops stay loops, since a kernel holds it once for each instruction."""
    sums, depth, count = instruction.c, instruction.k_words, instruction.a.values_in_a_word
    row, column = sums.at(Expr.var("lane", instruction.lanes), Expr.var("element", sums.elements))
    value = _define_value(instruction, syntax, helpers)
    left, right = (f"{value}({line}[k / {count}], k % {count})" for line in ("row", "column"))
    body = [
        "#pragma unroll 1",
        f"for (int element = 0; element < {sums.elements}; element++) {{",
        f"  {syntax.local_words}row = rows + {_spelled(row * depth)};",
        f"  {syntax.local_words}column = columns + {_spelled(column * depth)};",
        f"  {_word_type(sums)} sum = 0;",
        "#pragma unroll 1",
        f"  for (int k = 0; k < {instruction.k}; k++) sum += {left} * {right};",
        f"  {_word('c', sums, 'element')} += sum;",
        "}",
        "return c;",
    ]
    vector = register_type(sums, syntax)
    parameters = [f"{vector} c", f"{syntax.local_words}rows", f"{syntax.local_words}columns", "int lane"]
    return helpers.function(
        syntax.always_inline + vector, f"multiply_add_lines_{instruction.name}", parameters, body
    )


def _define_value(instruction: Instruction, syntax: WaveSyntax, helpers: Helpers) -> str:
    """A function that gives the value at `position` in a `word`, as the instruction sees it."""
    dtype, bits, as_float = instruction.a.dtype, instruction.a.bits, syntax.as_float.format
    if dtype is DType.I8:
        body = [f"return (int)((unsigned int)word << ({WORD_BITS - bits} - {bits} * position)) >> 24;"]
    elif dtype is DType.BF16:
        body = [f"return {as_float('(word >> 16 * position) << 16')};"]
    elif dtype is DType.F16:
        # The exponent's bias grows by 112. That of an infinity or a NaN grows by twice as much.
        normal = as_float("(size << 13) + ((size >= 0x7c00 ? 224 : 112) << 23)")
        body = [
            "const int bits = word >> 16 * position, size = bits & 0x7fff;",
            f"const float value = size < 0x400 ? size / 16777216.0f : {normal};",
            "return bits & 0x8000 ? -value : value;",
        ]
    elif instruction.mantissa_bits is not None:
        step = 1 << (_F32_MANTISSA_BITS - instruction.mantissa_bits)
        rounded = as_float(f"(word + {step // 2}) & -{step}")
        body = [f"return (word & 0x7fffffff) > 0x7f800000 ? {as_float('word')} : {rounded};"]
    else:
        body = [f"return {as_float('word')};"]
    name = f"multiply_add_value_{instruction.name}"
    return helpers.function(_word_type(instruction.c), name, ["int word", "int position"], body)


def _spelled(index: Expr) -> str:
    """No index here is negative, so C's division rounds as the algebra's does."""
    return str(index).replace("floordiv", "/").replace("mod", "%")
