"""Casts, choices and library functions in C. Its vectors have operators, but no `?:` and no functions."""

from __future__ import annotations

from miopen_ir.codegen import conversions
from miopen_ir.codegen.c import x86
from miopen_ir.codegen.common_ops import relu
from miopen_ir.codegen.language import Lanewise
from miopen_ir.codegen.writer import KernelWriter
from miopen_ir.dialect.flat_math import MathOp

# How one lane is computed, where that is not the function of the same name in C's library.
_FORMULAS = {"sigmoid": "1.0f / (1.0f + __builtin_expf(-{}))", "powf": "__builtin_powf({})"}
_OPERAND_NAMES = "xyz"


class CLanewise(Lanewise):
    def type(self, scalar: str) -> str:
        return scalar if self.lanes == 1 else f"{scalar}{self.lanes}"

    def splat(self, scalar: str, code: str) -> str:
        return f"({scalar})({code})" if self.lanes == 1 else f"splat({scalar}, {self.lanes}, {code})"

    def convert(self, scalar: str, code: str) -> str:
        if self.lanes == 1:
            return f"(({scalar})({code}))"
        return f"__builtin_convertvector({code}, {self.type(scalar)})"

    def resize(self, source: str, scalar: str, code: str) -> str:
        specials = x86.resize(source, scalar, self.lanes)
        if not specials:
            return self.convert(scalar, code)
        body = x86.or_else(specials, [f"return {self.convert(scalar, 'x')};"])
        name, parameter = f"{source}_to_{self.type(scalar)}", f"{self.type(source)} x"
        return f"{self.helpers.function(self.type(scalar), name, [parameter], body)}({code})"

    def bitcast(self, scalar: str, code: str) -> str:
        if self.lanes > 1:
            return f"(({self.type(scalar)})({code}))"
        source = "uint" if scalar == "float" else "float"
        body = [f"return (union {{ {source} given; {scalar} wanted; }}){{x}}.wanted;"]
        return f"{self.helpers.function(scalar, f'as_{scalar}', [f'{source} x'], body)}({code})"

    def choose(self, scalar: str, condition: str, chosen: str, other: str) -> str:
        if self.lanes == 1:
            return f"{condition} ? {chosen} : {other}"
        vector, mask = self.type(scalar), self.type("int")
        body = [f"return ({vector})((mask & ({mask})chosen) | (~mask & ({mask})other));"]
        parameters = [f"{mask} mask", f"{vector} chosen", f"{vector} other"]
        blend = self.helpers.function(vector, f"blend_{vector}", parameters, body)
        return f"{blend}({condition}, {chosen}, {other})"

    def widen_halves(self) -> list[str]:
        return x86.or_else(x86.widen_halves(self.lanes), conversions.widen_halves_by_their_bits(self))

    def round_to_halves(self) -> list[str]:
        return x86.or_else(x86.round_to_halves(self.lanes), conversions.round_to_halves_by_their_bits(self))


def math_function(writer: KernelWriter, op: MathOp) -> None:
    name, lanes = op.function.data, writer.lanewise(op.result).lanes
    if name == "relu":
        relu(writer, op)
        return
    formula, vector = _FORMULAS.get(name, f"__builtin_{name}f({{}})"), writer.type(op.result)
    operands = _OPERAND_NAMES[: len(op.operands)]
    if lanes == 1:
        body = [f"return {formula.format(', '.join(operands))};"]
    else:
        one_lane = formula.format(", ".join(f"{operand}[i]" for operand in operands))
        body = [f"for (int i = 0; i < {lanes}; i++) x[i] = {one_lane};", "return x;"]
    if name == "sqrt":
        body = x86.or_else(x86.square_root(lanes), body)
    parameters = [f"{vector} {operand}" for operand in operands]
    function = writer.helpers.function(vector, f"each_{name}_{vector}", parameters, body)
    writer.define(op.result, f"{function}({', '.join(map(writer.use, op.operands))})")
