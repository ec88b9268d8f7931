"""Casts, choices, shuffles and library functions in CUDA. The prelude has the templates that they call."""

from __future__ import annotations

from collections.abc import Callable

from miopen_ir.codegen import conversions
from miopen_ir.codegen.common_ops import relu
from miopen_ir.codegen.language import Lanewise
from miopen_ir.codegen.writer import KernelWriter
from miopen_ir.dialect.flat_math import MathOp

ON_THE_DEVICE = "defined(__CUDA_ARCH__)"
"""Where inline PTX may stand. Every use has a portable form beside it, which any C++ compiler takes."""

# How one lane is computed, where that is not the function of the same name in CUDA's library.
_FORMULAS = {"sigmoid": "1.0f / (1.0f + expf(-{}))", "powf": "powf({})"}
_OPERAND_NAMES = "xyz"


class CudaLanewise(Lanewise):
    def type(self, scalar: str) -> str:
        return scalar if self.lanes == 1 else f"{scalar}x{self.lanes}"

    def splat(self, scalar: str, code: str) -> str:
        return f"({scalar})({code})" if self.lanes == 1 else f"splat<{scalar}, {self.lanes}>({code})"

    def convert(self, scalar: str, code: str) -> str:
        return f"(({scalar})({code}))" if self.lanes == 1 else f"convert_lanes<{scalar}>({code})"

    def bitcast(self, scalar: str, code: str) -> str:
        return f"as_type<{scalar}>({code})"

    def choose(self, scalar: str, condition: str, chosen: str, other: str) -> str:
        if self.lanes == 1:
            return f"{condition} ? {chosen} : {other}"
        return f"blend_lanes({condition}, {chosen}, {other})"

    def widen_halves(self) -> list[str]:
        ptx = 'asm("cvt.f32.f16 %0, %1;" : "=f"(y) : "h"(x));'
        return self._convert_halves(
            "widen_f16", "ushort", "float", ptx, conversions.widen_halves_by_their_bits
        )

    def round_to_halves(self) -> list[str]:
        ptx = 'asm("cvt.rn.f16.f32 %0, %1;" : "=h"(y) : "f"(x));'
        return self._convert_halves(
            "round_f16", "float", "ushort", ptx, conversions.round_to_halves_by_their_bits
        )

    def _convert_halves(
        self, name: str, source: str, target: str, ptx: str, portable: Callable[[Lanewise], list[str]]
    ) -> list[str]:
        """The instruction converts one value, so a vector's helper calls the scalar one, which is `name`."""
        by_their_bits = portable(CudaLanewise(1, self.helpers))
        body = [f"#if {ON_THE_DEVICE}", f"{target} y;", ptx, "return y;", "#else", *by_their_bits, "#endif"]
        if self.lanes == 1:
            return body
        function = self.helpers.function(target, name, [f"{source} x"], body)
        return self.return_each_lane(target, f"{function}(x.lanes[i])")

    def return_each_lane(self, scalar: str, value: str) -> list[str]:
        """The body of a function that returns a vector. `value` is an expression in the lane `i`."""
        loop = f"EACH_LANE({self.lanes}) result.lanes[i] = {value};"
        return [f"{self.type(scalar)} result;", loop, "return result;"]


def math_function(writer: KernelWriter, op: MathOp) -> None:
    """Even a scalar goes through a helper, since a variable in the kernel may have the function's name."""
    name, lanewise = op.function.data, writer.lanewise(op.result)
    if name == "relu":
        relu(writer, op)
        return
    assert isinstance(lanewise, CudaLanewise)
    formula, vector = _FORMULAS.get(name, f"{name}f({{}})"), writer.type(op.result)
    operands = _OPERAND_NAMES[: len(op.operands)]
    if lanewise.lanes == 1:
        body = [f"return {formula.format(', '.join(operands))};"]
    else:
        one_lane = formula.format(", ".join(f"{operand}.lanes[i]" for operand in operands))
        body = lanewise.return_each_lane("float", one_lane)
    parameters = [f"{vector} {operand}" for operand in operands]
    function = writer.helpers.function(vector, f"each_{name}_{vector}", parameters, body)
    writer.define(op.result, f"{function}({', '.join(map(writer.use, op.operands))})")
