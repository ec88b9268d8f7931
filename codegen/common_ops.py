"""The ops that all relatives of C spell alike. `COMMON_OPS`, at the end, is the table from op to text.

A language starts from that table, adds its own rows, and may replace any of these.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects import arith, scf, vector
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, FloatAttr, IntegerAttr
from xdsl.ir import BlockArgument, Operation, SSAValue

from miopen_ir.codegen import buffer_ops, conversions, dot_products, matrix_instructions
from miopen_ir.codegen.language import Spelling
from miopen_ir.codegen.sizes import RECIPROCAL_BITS, division_helper
from miopen_ir.codegen.text import Precedence, float_literal
from miopen_ir.codegen.writer import KernelWriter, Text
from miopen_ir.dialect import flat, flat_math
from miopen_ir.dialect.annotations import HOT, UNROLL
from miopen_ir.dialect.declarations import plain, plain_list
from miopen_ir.dialect.instructions import MultiplyAddOp
from miopen_ir.dialect.kernel import AllocOp
from miopen_ir.dialect.sizes import DivideBySizeOp, SizeOp
from miopen_ir.dialect.types import lanes_of
from miopen_ir.errors import IRError
from miopen_ir.instructions import Scope

_FLOAT_COMPARISONS = {"oeq": "==", "ogt": ">", "oge": ">=", "olt": "<", "ole": "<=", "une": "!="}
_RELATIONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_LEAST_I32 = -(2**31)


@dataclass(frozen=True)
class Infix:
    """A row for an op that is a binary operator. C's binary operators all group from the left."""

    symbol: str
    precedence: Precedence

    def __call__(self, writer: KernelWriter, op: Operation) -> None:
        # A comparison or a sum under & needs no brackets, but compilers warn if it has none.
        if self.precedence is Precedence.BITWISE:
            left_at_least = right_at_least = Precedence.PRODUCT
        else:
            left_at_least = max(self.precedence, Precedence.SUM)
            right_at_least = Precedence(left_at_least + 1)
        (lhs, rhs), (result,) = op.operands, op.results
        left, right = writer.use(lhs, left_at_least), writer.use(rhs, right_at_least)
        writer.define(result, f"{left} {self.symbol} {right}", self.precedence)


@dataclass(frozen=True)
class Formula:
    """A row for a pure op that is one expression, such as `Formula("fmax({0}, {1})")`.

    In `text`, {0}, {1}, ... are the operands.
    """

    text: str
    precedence: Precedence = Precedence.ATOM

    def __call__(self, writer: KernelWriter, op: Operation) -> None:
        (result,) = op.results
        operands = [writer.use(operand, Precedence.UNARY) for operand in op.operands]
        writer.define(result, self.text.format(*operands), self.precedence)


def _literal(number: float) -> str:
    if isinstance(number, float):
        return float_literal(number)
    # Written plainly, the least i32 would be the negative of a long.
    return f"({_LEAST_I32 + 1} - 1)" if number == _LEAST_I32 else str(number)


def _constant(writer: KernelWriter, op: arith.ConstantOp) -> None:
    numbers: Sequence[float]
    if isinstance(op.value, DenseIntOrFPElementsAttr):
        numbers = op.value.get_values()
    elif isinstance(op.value, IntegerAttr | FloatAttr):
        numbers = [op.value.value.data]
    else:
        raise IRError(op, f"the constant {op.value} has no {writer.language.name} form")
    words = [_literal(number) for number in numbers]
    if lanes_of(op.result) == 1:
        writer.inline(op.result, words[0], Precedence.UNARY if words[0].startswith("-") else Precedence.ATOM)
    elif len(set(words)) == 1:
        writer.inline(op.result, writer.splat(op.result, words[0]), Precedence.UNARY)
    else:
        writer.inline(op.result, writer.vector(op.result, words), Precedence.UNARY)


def _broadcast(writer: KernelWriter, op: vector.BroadcastOp) -> None:
    code = writer.splat(op.vector, writer.use(op.source))
    if isinstance(op.source.owner, arith.ConstantOp):
        writer.inline(op.vector, code, Precedence.UNARY)
    else:
        writer.define(op.vector, code, Precedence.UNARY)


def _lanes(writer: KernelWriter, op: flat.LanesOp) -> None:
    numbers = [str(lane) for lane in range(lanes_of(op.result))]
    writer.declare(op.result, writer.vector(op.result, numbers), "lane")


def _multiply_add(writer: KernelWriter, op: vector.FMAOp) -> None:
    """One expression, which the compiler fuses where the device can. `fma` is emulated where it cannot."""
    left, right = writer.use(op.lhs, Precedence.PRODUCT), writer.use(op.rhs, Precedence.UNARY)
    code = f"{left} * {right} + {writer.use(op.acc, Precedence.PRODUCT)}"
    _define_sum(writer, op.res, op.acc, code, Precedence.SUM)


def _instruction(writer: KernelWriter, op: MultiplyAddOp) -> None:
    arguments, language = list(map(writer.use, op.operands)), writer.language
    if op.instruction.scope is Scope.VECTOR:
        helper = dot_products.dot_product(writer, op)
    elif language.waves is None:
        raise IRError(op, f"{op.instruction.name} takes a whole wave, so it has no {language.name} form")
    else:
        helper = matrix_instructions.define_helper(op.instruction, language.waves, writer.helpers)
        # It waits for other items, so it may not be written where its result is used, such as in a branch.
        writer.declare(op.result, f"{helper}({', '.join([*arguments, writer.exchange, language.item_id])})")
        return
    code = f"{helper}({', '.join(arguments)})"
    _define_sum(writer, op.result, op.c, code, Precedence.ATOM)


def _define_sum(
    writer: KernelWriter, result: SSAValue, addend: SSAValue, code: str, precedence: Precedence
) -> None:
    if _updates_in_place(result, addend):
        # Assigning the sums only at the yield would keep all of a tile's loads in registers until then.
        writer.texts[result] = writer.texts[addend]
        writer.line(f"{writer.use(addend)} = {code};")
    else:
        writer.define(result, code, precedence)


def _updates_in_place(result: SSAValue, carried: SSAValue) -> bool:
    """Whether `result` is the next trip's value of `carried`, which nothing else in its loop uses."""
    op, end = result.owner, result.get_user_of_unique_use()
    if not isinstance(carried, BlockArgument) or not isinstance(end, scf.YieldOp):
        return False
    is_in_one_block = carried.block is op.parent is end.parent
    is_only_user = carried.get_user_of_unique_use() is op
    return is_in_one_block and is_only_user and end.operands[carried.index - 1] is result


def _compare_floats(writer: KernelWriter, op: arith.CmpfOp) -> None:
    predicate = arith.CMPF_COMPARISON_OPERATIONS[op.predicate.value.data]
    if predicate not in _FLOAT_COMPARISONS:
        known = ", ".join(_FLOAT_COMPARISONS)
        raise IRError(op, f"the predicate {predicate} has no {writer.language.name} form; use one of {known}")
    left, right = (writer.use(operand, Precedence.SUM) for operand in op.operands)
    writer.define(op.result, f"{left} {_FLOAT_COMPARISONS[predicate]} {right}", Precedence.COMPARISON)


def _compare(writer: KernelWriter, op: flat_math.CompareOp) -> None:
    Infix(_RELATIONS[op.relation.data], Precedence.COMPARISON)(writer, op)


def _negate(writer: KernelWriter, op: arith.NegfOp) -> None:
    writer.define(op.result, f"-{writer.use(op.operand, Precedence.ATOM)}", Precedence.UNARY)


def _in_range(writer: KernelWriter, op: flat.InRangeOp) -> None:
    value = writer.use(op.operand, Precedence.SUM)
    low, high = (None if bound is None else writer.size(bound, "bound") for bound in op.bounds)
    if low is None:
        code, precedence = f"{value} < {high}", Precedence.COMPARISON
    elif high is None:
        code, precedence = f"{value} >= {low}", Precedence.COMPARISON
    else:
        code, precedence = f"({value} >= {low}) & ({value} < {high})", Precedence.BITWISE
    if lanes_of(op.result) > 1 and writer.index_bits(op.operand) == 64:
        narrowed = writer.lanewise(op.result).convert(writer.language.condition_type, code)
        code, precedence = narrowed, Precedence.ATOM
    writer.define(op.result, code, precedence)


def _divide_by_size(writer: KernelWriter, op: DivideBySizeOp) -> None:
    size, operand = op.divisor.data, writer.use(op.operand, Precedence.PRODUCT)
    if not writer.has_narrow_indices:
        code = f"{operand} {'%' if op.remainder else '/'} {writer.size(size)}"
        writer.define(op.result, code, Precedence.PRODUCT)
        return
    scalar, wide = writer.scalar_type(op.result), writer.language.index_types[64]
    function = division_helper(writer.lanewise(op.result), scalar, wide, bool(op.remainder))
    divisor = writer.size(size)
    reciprocal = writer.at_the_start(f"{2**RECIPROCAL_BITS - 1} / {divisor}", f"{divisor}_reciprocal")
    writer.define(op.result, f"{function}({operand}, {divisor}, {reciprocal})")


def _select(writer: KernelWriter, op: flat.SelectOp) -> None:
    condition = writer.use(op.condition, Precedence.COMPARISON)
    chosen, other = writer.use(op.chosen), writer.use(op.other)
    code = writer.lanewise(op.condition).choose(writer.scalar_type(op.result), condition, chosen, other)
    writer.define(op.result, code, Precedence.CHOICE)


def _bitcast(writer: KernelWriter, op: flat_math.BitcastOp) -> None:
    operand = writer.use(op.operand, Precedence.UNARY)
    writer.define(op.result, writer.lanewise(op.result).bitcast(writer.scalar_type(op.result), operand))


def relu(writer: KernelWriter, op: flat_math.MathOp) -> None:
    """Unlike `fmax`, this keeps a NaN."""
    x, zero = writer.use(op.operand, Precedence.UNARY), writer.splat(op.result, "0")
    code = writer.lanewise(op.result).choose(writer.scalar_type(op.result), f"{x} < {zero}", zero, x)
    writer.define(op.result, code, Precedence.CHOICE)


def shuffle_by_lanes(writer: KernelWriter, op: flat.ShuffleOp, subscript: str) -> None:
    """Lists the picked lanes. `subscript` spells one lane of a vector, from {vector} and {lane}."""
    sources = [(writer.use(source, Precedence.ATOM), lanes_of(source)) for source in op.sources]
    available = [
        code if lanes == 1 else subscript.format(vector=code, lane=lane)
        for code, lanes in sources
        for lane in range(lanes)
    ]
    picked = [available[pick] for pick in plain_list(op.picks)]
    writer.define(op.result, picked[0] if len(picked) == 1 else writer.vector(op.result, picked))


def _for(writer: KernelWriter, op: scf.ForOp) -> None:
    """Each value that the loop carries becomes a variable, which holds the loop's result afterwards."""
    counter, *carried = op.body.block.args
    for argument, start, result in zip(carried, op.iter_args, op.results):
        variable = writer.new_variable(result, argument.name_hint or "carried")
        writer.line(f"{writer.type(argument)} {variable} = {writer.use(start)};")
        writer.texts[argument] = Text(variable, reads=frozenset([variable]))
        writer.texts[result] = Text(variable)
    name = writer.names.fresh(counter.name_hint or "i")
    writer.texts[counter] = Text(name)
    if trips := plain(UNROLL.of(op)):
        writer.line(writer.language.unroll.format(trips=trips))
    step = f"{name}++" if writer.use(op.step) == "1" else f"{name} += {writer.use(op.step)}"
    test = f"{name} < {writer.use(op.ub, Precedence.SUM)}"
    if HOT.of(op):
        test = writer.language.hot_condition(test, writer.helpers)
    with writer.braces(f"for ({writer.type(counter)} {name} = {writer.use(op.lb)}; {test}; {step})"):
        writer.write_block(op.body.block)


def _yield(writer: KernelWriter, op: scf.YieldOp) -> None:
    """Assigns the loop's variables one after the other, though the IR hands all values on at once."""
    assert op.parent is not None
    variables = [writer.texts[argument].code for argument in op.parent.args[1:]]
    codes = []
    for position, value in enumerate(op.operands):
        if writer.texts[value].reads.isdisjoint(variables[:position]):
            codes.append(writer.use(value))
        else:  # it reads a variable that is assigned before its own, so compute it first
            temporary = writer.names.fresh("next")
            writer.line(f"const {writer.type(value)} {temporary} = {writer.use(value)};")
            codes.append(temporary)
    for variable, code in zip(variables, codes):
        if code != variable:
            writer.line(f"{variable} = {code};")


def _if(writer: KernelWriter, op: scf.IfOp) -> None:
    if op.results:
        raise IRError(op, f"an scf.if with results has no {writer.language.name} form; use miopen.select")
    with writer.braces(f"if ({writer.use(op.cond)})"):
        writer.write_block(op.true_region.block)
    if op.false_region.blocks:
        with writer.braces("else"):
            writer.write_block(op.false_region.block)


COMMON_OPS: dict[type[Operation], Spelling] = {
    arith.AddiOp: Infix("+", Precedence.SUM),
    arith.SubiOp: Infix("-", Precedence.SUM),
    arith.MuliOp: Infix("*", Precedence.PRODUCT),
    arith.DivSIOp: Infix("/", Precedence.PRODUCT),
    arith.RemSIOp: Infix("%", Precedence.PRODUCT),
    arith.AndIOp: Infix("&", Precedence.BITWISE),
    arith.OrIOp: Infix("|", Precedence.BITWISE),
    arith.XOrIOp: Infix("^", Precedence.BITWISE),
    arith.ShLIOp: Infix("<<", Precedence.BITWISE),
    arith.ShRSIOp: Infix(">>", Precedence.BITWISE),
    arith.NegfOp: _negate,
    arith.AddfOp: Infix("+", Precedence.SUM),
    arith.SubfOp: Infix("-", Precedence.SUM),
    arith.MulfOp: Infix("*", Precedence.PRODUCT),
    arith.DivfOp: Infix("/", Precedence.PRODUCT),
    arith.ConstantOp: _constant,
    arith.CmpfOp: _compare_floats,
    vector.FMAOp: _multiply_add,
    MultiplyAddOp: _instruction,
    vector.BroadcastOp: _broadcast,
    flat.LanesOp: _lanes,
    flat_math.CompareOp: _compare,
    flat.InRangeOp: _in_range,
    flat.SelectOp: _select,
    SizeOp: lambda writer, op: writer.inline(op.result, writer.size(op.value.data)),
    DivideBySizeOp: _divide_by_size,
    flat.ConvertOp: conversions.convert,
    flat_math.BitcastOp: _bitcast,
    scf.ForOp: _for,
    scf.IfOp: _if,
    scf.YieldOp: _yield,
    AllocOp: buffer_ops.allocate,
    flat.FlattenOp: buffer_ops.flatten,
    flat.BufferLoadOp: buffer_ops.load,
    flat.BufferStoreOp: buffer_ops.store,
}
