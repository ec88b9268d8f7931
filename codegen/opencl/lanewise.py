"""Casts and choices in OpenCL C, which spells them alike for scalars and vectors."""

from __future__ import annotations

from miopen_ir.codegen.language import Lanewise
from miopen_ir.codegen.opencl import x86
from miopen_ir.codegen.opencl.vectors import vector_of


class OpenCLLanewise(Lanewise):
    def type(self, scalar: str) -> str:
        return vector_of(scalar, self.lanes)

    def splat(self, scalar: str, code: str) -> str:
        return f"({self.type(scalar)})({code})"

    def convert(self, scalar: str, code: str) -> str:
        return f"convert_{self.type(scalar)}({code})"

    def bitcast(self, scalar: str, code: str) -> str:
        return f"as_{self.type(scalar)}({code})"

    def choose(self, scalar: str, condition: str, chosen: str, other: str) -> str:
        return f"{condition} ? {chosen} : {other}"

    def widen_halves(self) -> list[str]:
        portable = [f"return {self.type('vload_half')}(0, (const half *)&x);"]
        return x86.or_else(x86.widen_halves(self.lanes), portable)

    def round_to_halves(self) -> list[str]:
        store = f"{self.type('vstore_half')}_rte(x, 0, (half *)&bits);"
        portable = [f"{self.type('ushort')} bits;", store, "return bits;"]
        return x86.or_else(x86.round_to_halves(self.lanes), portable)
