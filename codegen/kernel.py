"""One launch as one OpenCL kernel. `_EMITTERS` is the table from op to text.

A pure value that is used once, in the block that defines it, is written where it is used.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from xdsl.dialects import arith, scf, vector
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, FloatAttr, IntegerAttr, i1
from xdsl.ir import Block, BlockArgument, Operation, SSAValue

from miopen_ir.codegen import conversions, hints, vector_memory
from miopen_ir.codegen.alignment import known_factor
from miopen_ir.codegen.c_types import STORAGE, float_literal, swizzle, vector_of
from miopen_ir.codegen.names import Names
from miopen_ir.dialect import flat, types
from miopen_ir.dialect.kernel import AllocOp, BarrierOp, LaunchOp
from miopen_ir.dialect.types import INDEX, dtype_of, lanes_of
from miopen_ir.errors import IRError

# C's precedence, loosest first.
_CHOICE, _AND, _COMPARE, _SUM, _PRODUCT, _CAST, _ATOM = range(7)
_OPERATORS: dict[type[Operation], tuple[str, int]] = {
    arith.AddiOp: ("+", _SUM),
    arith.SubiOp: ("-", _SUM),
    arith.MuliOp: ("*", _PRODUCT),
    arith.DivSIOp: ("/", _PRODUCT),
    arith.RemSIOp: ("%", _PRODUCT),
    arith.AndIOp: ("&", _AND),
    arith.AddfOp: ("+", _SUM),
    arith.SubfOp: ("-", _SUM),
    arith.MulfOp: ("*", _PRODUCT),
    arith.DivfOp: ("/", _PRODUCT),
}
_LONGEST_INLINED = 72


@dataclass(frozen=True)
class Text:
    code: str
    binding: int = _ATOM
    reads: frozenset[str] = frozenset()  # loop-carried variables, which a yield will overwrite


@dataclass(frozen=True)
class Parameter:
    name: str
    written: bool


class KernelWriter:
    def __init__(
        self, launch: LaunchOp, name: str, parameters: Mapping[SSAValue, Parameter], helpers: dict[str, str]
    ) -> None:
        self.helpers, self.names, self.lines, self.indent = helpers, Names(), list[str](), 1
        self.index = "long" if types.get_int(launch, "index_bits") != 32 else "int"
        self.many_items = launch.extents[1] > 1
        # For a CPU, LLVM spends seconds proving that 32-bit offsets can be widened, so they start wide.
        self.scalar_index = self.index if self.many_items else "long"
        self.texts: dict[SSAValue, Text] = {}
        self.spaces: dict[SSAValue, str] = {}
        self.read_only = {value for value, parameter in parameters.items() if not parameter.written}
        self._reads: set[str] = set()
        declared = [self._parameter(value, parameter) for value, parameter in parameters.items()]
        for value, query in zip(launch.ids, ("get_group_id", "get_local_id")):
            if value.first_use:
                self.declare(value, f"{query}(0)")
        self.write(launch.body.block)
        head = f"__kernel __attribute__((reqd_work_group_size({launch.extents[1]}, 1, 1)))\nvoid {name}("
        self.source = (
            head + ",".join(f"\n    {text}" for text in declared) + ") {\n" + "".join(self.lines) + "}\n"
        )

    def _parameter(self, value: SSAValue, parameter: Parameter) -> str:
        name = self.names.fresh(parameter.name)
        self.texts[value], self.spaces[value] = Text(name), "global"
        if not isinstance(value.owner, flat.FlattenOp):
            return f"const {self.type(value)} {name}"
        return f"{'' if parameter.written else 'const '}__global {STORAGE[dtype_of(value)]} *restrict {name}"

    def type(self, value: SSAValue) -> str:
        element = types.element_type(value.type)
        index = self.scalar_index if lanes_of(value) == 1 else self.index
        scalar = index if element == INDEX else "int" if element == i1 else STORAGE[dtype_of(value)]
        return vector_of(scalar, lanes_of(value))

    def line(self, text: str) -> None:
        self.lines.append("  " * self.indent * (not text.startswith("#")) + text + "\n")

    @contextmanager
    def braces(self, head: str) -> Iterator[None]:
        self.line(head + " {")
        self.indent += 1
        yield
        self.indent -= 1
        self.line("}")

    def use(self, value: SSAValue, binding: int = _CHOICE) -> str:
        text = self.texts[value]
        self._reads |= text.reads
        return text.code if text.binding >= binding else f"({text.code})"

    def declare(self, value: SSAValue, code: str) -> None:
        name = self.names.fresh(
            value.name_hint or ("index" if types.element_type(value.type) == INDEX else "value")
        )
        self.line(f"const {self.type(value)} {name} = {code};")
        self.texts[value] = Text(name)

    def define(self, value: SSAValue, code: str, binding: int = _ATOM, repeatable: bool = False) -> None:
        user = value.get_user_of_unique_use()
        used_once_here = user is not None and user.parent is value.owner.parent
        if repeatable or (
            used_once_here and len(code) <= _LONGEST_INLINED and not isinstance(user, _REPEATS_OPERANDS)
        ):
            self.texts[value] = Text(code, binding, frozenset(self._reads))
        else:
            self.declare(value, code)

    def write(self, block: Block) -> None:
        for op in block.ops:
            if type(op) not in _EMITTERS:
                raise IRError(op, f"{op.name} is not an op of the flat level, so it has no OpenCL form")
            self._reads = set()
            _EMITTERS[type(op)](self, op)

    def access(self, op: flat.BufferAccessOp, value: SSAValue) -> vector_memory.VectorAccess:
        if op.buffer not in self.spaces:
            raise IRError(op, "the buffer must come from a miopen.flatten")
        space, scalar = self.spaces[op.buffer], STORAGE[dtype_of(value)]
        lanes, read_only = lanes_of(value), op.buffer in self.read_only
        aligned = (
            self.many_items and space != "private" and lanes > 1 and known_factor(op.offset) % lanes == 0
        )
        index = self.scalar_index if lanes_of(op.offset) == 1 else self.index
        return vector_memory.VectorAccess(
            space, scalar, lanes, op.stride, index, read_only, self.helpers, aligned
        )


def _constant(w: KernelWriter, op: arith.ConstantOp) -> None:
    attribute = op.value
    if isinstance(attribute, DenseIntOrFPElementsAttr):
        numbers: Sequence[Any] = attribute.get_values()
    elif isinstance(attribute, IntegerAttr | FloatAttr):
        numbers = [attribute.value.data]
    else:
        raise IRError(op, f"the constant {attribute} has no OpenCL form")
    words = [float_literal(n) if isinstance(n, float) else str(n) for n in numbers]
    if lanes_of(op.result) == 1:
        w.define(op.result, words[0], _CAST if words[0].startswith("-") else _ATOM, repeatable=True)
    else:
        w.define(
            op.result,
            f"({w.type(op.result)})({', '.join(words if len(set(words)) > 1 else words[:1])})",
            _CAST,
            True,
        )


def _binary(w: KernelWriter, op: Operation) -> None:
    symbol, binding = _OPERATORS[type(op)]
    tight = _SUM if binding == _AND else binding  # comparisons under & read better in brackets
    w.define(
        op.results[0], f"{w.use(op.operands[0], tight)} {symbol} {w.use(op.operands[1], tight + 1)}", binding
    )


def _fma(w: KernelWriter, op: vector.FMAOp) -> None:
    # One expression, which OpenCL fuses where the device can. `fma` would be emulated where it cannot.
    code = f"{w.use(op.lhs, _PRODUCT)} * {w.use(op.rhs, _CAST)} + {w.use(op.acc, _PRODUCT)}"
    if _updates_in_place(op):  # put off until the yield, it would keep all of a tile's loads in registers
        w.texts[op.res] = w.texts[op.acc]
        w.line(f"{w.use(op.acc)} = {code};")
    else:
        w.define(op.res, code, _SUM)


def _updates_in_place(op: vector.FMAOp) -> bool:
    """Whether `op` takes a loop's carried value, which nothing else uses, and gives the next trip's."""
    carried, end = op.acc, op.res.get_user_of_unique_use()
    if not isinstance(carried, BlockArgument) or not isinstance(end, scf.YieldOp):
        return False
    alone = carried.get_user_of_unique_use() is op and carried.block is op.parent is end.parent
    return alone and end.operands[carried.index - 1] is op.res


def _compare_floats(w: KernelWriter, op: arith.CmpfOp) -> None:
    symbols = {"oeq": "==", "ogt": ">", "oge": ">=", "olt": "<", "ole": "<=", "une": "!="}
    predicate = arith.CMPF_COMPARISON_OPERATIONS[op.predicate.value.data]
    if predicate not in symbols:
        raise IRError(op, f"the predicate {predicate} has no OpenCL form; use one of {', '.join(symbols)}")
    w.define(op.result, f"{w.use(op.lhs, _SUM)} {symbols[predicate]} {w.use(op.rhs, _SUM)}", _COMPARE)


def _broadcast(w: KernelWriter, op: vector.BroadcastOp) -> None:
    constant = isinstance(op.source.owner, arith.ConstantOp)
    w.define(op.vector, f"({w.type(op.vector)})({w.use(op.source)})", _CAST, repeatable=constant)


def _lanes(w: KernelWriter, op: flat.LanesOp) -> None:
    name, numbers = w.names.fresh("lane"), ", ".join(map(str, range(lanes_of(op.result))))
    w.line(f"const {w.type(op.result)} {name} = ({w.type(op.result)})({numbers});")
    w.texts[op.result] = Text(name)


def _in_range(w: KernelWriter, op: flat.InRangeOp) -> None:
    value, (low, high), lanes = w.use(op.operand, _SUM), op.bounds, lanes_of(op.result)
    tests = [f"{value} >= {low}"] * (low is not None) + [f"{value} < {high}"] * (high is not None)
    code, binding = (tests[0], _COMPARE) if len(tests) == 1 else (f"({tests[0]}) & ({tests[1]})", _AND)
    if lanes > 1 and w.index == "long":
        code, binding = f"convert_int{lanes}({code})", _ATOM
    w.define(op.result, code, binding)


def _select(w: KernelWriter, op: flat.SelectOp) -> None:
    w.define(op.result, f"{w.use(op.condition, _COMPARE)} ? {w.use(op.chosen)} : {w.use(op.other)}", _CHOICE)


def _math(w: KernelWriter, op: flat.MathOp) -> None:
    x, zero = w.use(op.operand, _CAST), f"({w.type(op.result)})(0)"
    code, binding = {
        "relu": (f"{x} < {zero} ? {zero} : {x}", _CHOICE),
        "sigmoid": (f"1.0f / (1.0f + exp(-({x})))", _PRODUCT),
        "tanh": (f"tanh({x})", _ATOM),
        "sqrt": (f"sqrt({x})", _ATOM),
    }[op.function.data]
    w.define(op.result, code, binding)


def _convert(w: KernelWriter, op: flat.ConvertOp) -> None:
    source, target = dtype_of(op.operand), dtype_of(op.result)
    w.define(
        op.result, conversions.convert(w.use(op.operand), source, target, lanes_of(op.result), w.helpers)
    )


def _shuffle(w: KernelWriter, op: flat.ShuffleOp) -> None:
    lanes = [(source, lane) for source in op.sources for lane in range(lanes_of(source))]
    picks = [lanes[pick] for pick in types.get_ints(op, "picks")]
    by_source = {source: [lane for other, lane in picks if other is source] for source, _ in picks}
    uneven = any(len(chosen) not in (1, 2, 4, 8, 16) for chosen in by_source.values())
    if uneven and dtype_of(op.result).itemsize == 4 and min(map(lanes_of, by_source)) > 1:
        code = ""  # put each source's lanes in their places, and blend
        for source in by_source:
            placed = w.use(source, _ATOM) + swizzle([lane if other is source else 0 for other, lane in picks])
            mask = ", ".join(str(-(other is source)) for other, _ in picks)
            code = f"(int{len(picks)})({mask}) ? {placed} : {code}" if code else placed
        w.define(op.result, code, _CHOICE)
        return
    if uneven:
        groups, order = [(source, [lane]) for source, lane in picks], list(range(len(picks)))
    else:  # gather each source's lanes at once, and then put them in order
        groups = list(by_source.items())
        gathered = [(source, lane) for source, chosen in groups for lane in chosen]
        order = list(map(gathered.index, picks))
    parts = [w.use(source, _ATOM) + swizzle(chosen) * (lanes_of(source) > 1) for source, chosen in groups]
    code = parts[0] if len(parts) == 1 else f"(({w.type(op.result)})({', '.join(parts)}))"
    w.define(op.result, code + swizzle(order) * (order != sorted(set(order))))


def _alloc(w: KernelWriter, op: AllocOp) -> None:
    if op.space.data == "local" and not isinstance(op.parent_op(), LaunchOp):
        raise IRError(op, "OpenCL wants local memory at the top level of its kernel")
    name, space = w.names.fresh(op.result.name_hint or "buffer"), op.space.data
    size = op.result.type.element_count()
    w.line(f"__{space} {STORAGE[dtype_of(op.result)]} {name}[{size}] __attribute__((aligned(64)));")
    w.texts[op.result], w.spaces[op.result] = Text(name), space


def _flatten(w: KernelWriter, op: flat.FlattenOp) -> None:
    if not isinstance(op.source.owner, AllocOp):
        raise IRError(op, "only an alloc is flattened inside a launch; flatten other buffers before it")
    w.texts[op.result], w.spaces[op.result] = w.texts[op.source], w.spaces[op.source]


def _element(w: KernelWriter, op: flat.BufferLoadOp) -> str:
    """On a CPU, a row that a loop walks along gets a pointer of its own.

    Given four offsets `row + k` into one buffer, LLVM adds them as a vector, and spills sums to make room.
    """
    add = op.offset.owner
    plain = not (w.many_items or op.clauses) and w.spaces[op.buffer] == "global" and op.offset.has_one_use()
    if plain and isinstance(add, arith.AddiOp) and _is_counted(add.rhs, op.parent):
        return f"({w.use(op.buffer)} + {w.use(add.lhs, _PRODUCT)})[{w.use(add.rhs)}]"
    return f"{w.use(op.buffer)}[{w.use(op.offset)}]"


def _is_counted(value: SSAValue, block: Block | None) -> bool:
    """Whether `value` is the counter of the loop whose body is `block`, or a multiple of it."""
    counter = value.owner.lhs if isinstance(value.owner, arith.MuliOp) else value
    return isinstance(counter, BlockArgument) and counter.block is block and counter.index == 0


def _load(w: KernelWriter, op: flat.BufferLoadOp) -> None:
    access, buffer, clauses = w.access(op, op.result), w.use(op.buffer), op.clauses
    other = w.use(clauses["else"]) if "else" in clauses else f"({w.type(op.result)})(0)"
    conditions = [
        clauses[name] for name in ("if", "mask") if name in clauses and lanes_of(clauses[name]) == 1
    ]
    mask = w.use(clauses["mask"]) if "mask" in clauses else None
    if access.lanes == 1:
        code = _element(w, op)
    elif lanes_of(op.offset) > 1:
        code = access.gather(buffer, w.use(op.offset), mask, other)
    elif mask:
        code = access.masked_load(buffer, types.shape_of(op.buffer)[0], w.use(op.offset), mask, other)
    else:
        code = access.load(buffer, w.use(op.offset, _PRODUCT))
    if conditions:
        code = f"{' && '.join(w.use(condition, _COMPARE) for condition in conditions)} ? {code} : {other}"
    w.declare(op.result, code)


def _store(w: KernelWriter, op: flat.BufferStoreOp) -> None:
    access, buffer, clauses, value = w.access(op, op.value), w.use(op.buffer), op.clauses, w.use(op.value)
    conditions = [w.use(clause, _COMPARE) for clause in clauses.values() if lanes_of(clause) == 1]
    mask = w.use(clauses["mask"]) if "mask" in clauses else None
    if access.lanes == 1:
        code = f"{buffer}[{w.use(op.offset)}] = {value}"
    elif lanes_of(op.offset) > 1:
        code = access.scatter(buffer, w.use(op.offset), value, mask)
    else:
        code = access.store(buffer, w.use(op.offset, _PRODUCT), value, mask)
    w.line(f"if ({' && '.join(conditions)}) {code};" if conditions else f"{code};")


def _prefetch(w: KernelWriter, op: flat.BufferPrefetchOp) -> None:
    w.line(hints.prefetch(w.use(op.buffer), w.use(op.offset, _PRODUCT), w.helpers) + ";")


def _for(w: KernelWriter, op: scf.ForOp) -> None:
    counter, *carried = op.body.block.args
    for argument, start, result in zip(carried, op.iter_args, op.results):
        name = w.names.fresh(argument.name_hint or "carried")
        w.line(f"{w.type(argument)} {name} = {w.use(start)};")
        w.texts[argument], w.texts[result] = Text(name, reads=frozenset([name])), Text(name)
    name = w.names.fresh(counter.name_hint or "i")
    w.texts[counter] = Text(name)
    if unroll := types.get_int(op, "unroll"):
        w.line(f"#pragma unroll {unroll}")
    step = f"{name}++" if w.use(op.step) == "1" else f"{name} += {w.use(op.step)}"
    test = f"{name} < {w.use(op.ub, _SUM)}"
    if carried and not w.many_items:
        test = hints.hot(test, w.helpers)
    with w.braces(f"for ({w.type(counter)} {name} = {w.use(op.lb)}; {test}; {step})"):
        w.write(op.body.block)


def _yield(w: KernelWriter, op: scf.YieldOp) -> None:
    assert op.parent is not None
    variables = [w.texts[argument].code for argument in op.parent.args[1:]]
    codes = []
    for index, value in enumerate(op.operands):
        if not w.texts[value].reads.isdisjoint(variables[:index]):  # those are overwritten by then
            codes.append(w.names.fresh("next"))
            w.line(f"const {w.type(value)} {codes[-1]} = {w.use(value)};")
        else:
            codes.append(w.use(value))
    for variable, code in zip(variables, codes):
        if code != variable:
            w.line(f"{variable} = {code};")


def _if(w: KernelWriter, op: scf.IfOp) -> None:
    if op.results:
        raise IRError(op, "an scf.if with results has no OpenCL form; use miopen.select")
    with w.braces(f"if ({w.use(op.cond)})"):
        w.write(op.true_region.block)
    if op.false_region.blocks:
        with w.braces("else"):
            w.write(op.false_region.block)


_REPEATS_OPERANDS = (flat.InRangeOp, flat.MathOp)
_EMITTERS: dict[type[Operation], Callable[[KernelWriter, Any], None]] = {
    **dict.fromkeys(_OPERATORS, _binary),
    arith.ConstantOp: _constant,
    arith.CmpfOp: _compare_floats,
    vector.FMAOp: _fma,
    vector.BroadcastOp: _broadcast,
    scf.ForOp: _for,
    scf.IfOp: _if,
    scf.YieldOp: _yield,
    AllocOp: _alloc,
    BarrierOp: lambda w, _: w.line("barrier(CLK_LOCAL_MEM_FENCE);"),
    flat.FlattenOp: _flatten,
    flat.BufferLoadOp: _load,
    flat.BufferStoreOp: _store,
    flat.BufferPrefetchOp: _prefetch,
    flat.LanesOp: _lanes,
    flat.InRangeOp: _in_range,
    flat.SelectOp: _select,
    flat.MathOp: _math,
    flat.ConvertOp: _convert,
    flat.ShuffleOp: _shuffle,
}
