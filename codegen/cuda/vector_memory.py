"""Vector loads and stores in CUDA. A packed vector at an aligned offset moves at once, and others by lanes.

Each kind of access becomes a helper function. In its body `p` is the buffer, and `at` the offset into it.
"""

from __future__ import annotations

from miopen_ir.codegen.cuda.lanewise import CudaLanewise
from miopen_ir.codegen.language import VectorMemory


class CudaVectorMemory(VectorMemory):
    def load(self, buffer: str, offset: str) -> str:
        if self._moves_at_once:
            name = self._define("load_aligned", self._vector, [], [f"return *(const {self._vector} *)p;"])
            return f"{name}({buffer} + {offset})"
        return self._read(buffer, offset, None, "", scattered=False)

    def masked_load(self, buffer: str, size: str, offset: str, mask: str, other: str) -> str:
        return self._read(buffer, offset, mask, other, scattered=False)

    def gather(self, buffer: str, offsets: str, mask: str | None, other: str) -> str:
        return self._read(buffer, offsets, mask, other, scattered=True)

    def store(self, buffer: str, offset: str, value: str, mask: str | None) -> str:
        if self._moves_at_once and mask is None:
            body = [f"*({self._vector} *)p = value;"]
            name = self._define("store_aligned", "void", [f"{self._vector} value"], body)
            return f"{name}({buffer} + {offset}, {value})"
        return self._write(buffer, offset, value, mask, scattered=False)

    def scatter(self, buffer: str, offsets: str, value: str, mask: str | None) -> str:
        return self._write(buffer, offsets, value, mask, scattered=True)

    @property
    def _moves_at_once(self) -> bool:
        """A GPU faults on a misaligned vector, so only an offset that a pass has proved aligned will do."""
        return self.aligned and self.stride == 1

    @property
    def _lanewise(self) -> CudaLanewise:
        return CudaLanewise(self.lanes, self.helpers)

    @property
    def _vector(self) -> str:
        return self._lanewise.type(self.scalar)

    def _read(self, buffer: str, at: str, mask: str | None, other: str, scattered: bool) -> str:
        verb, value = "gather" if scattered else "load", self._place(scattered)
        given = {self._offset_parameter(scattered): at}
        if mask is not None:
            verb, value = f"{verb}_masked", f"mask.lanes[i] ? {value} : other.lanes[i]"
            given |= {f"intx{self.lanes} mask": mask, f"{self._vector} other": other}
        body = self._lanewise.return_each_lane(self.scalar, value)
        name = self._define(verb, self._vector, list(given), body)
        return f"{name}({buffer}, {', '.join(given.values())})"

    def _write(self, buffer: str, at: str, value: str, mask: str | None, scattered: bool) -> str:
        verb, statement = "scatter" if scattered else "store", f"{self._place(scattered)} = value.lanes[i];"
        given = {self._offset_parameter(scattered): at, f"{self._vector} value": value}
        if mask is not None:
            verb, statement = f"{verb}_masked", f"if (mask.lanes[i]) {statement}"
            given[f"intx{self.lanes} mask"] = mask
        name = self._define(verb, "void", list(given), [f"EACH_LANE({self.lanes}) {statement}"])
        return f"{name}({buffer}, {', '.join(given.values())})"

    def _offset_parameter(self, scattered: bool) -> str:
        return f"{self._lanewise.type(self.index) if scattered else self.index} at"

    def _place(self, scattered: bool) -> str:
        """Where lane `i` lies."""
        if scattered:
            return "p[at.lanes[i]]"
        return "p[at + i]" if self.stride == 1 else f"p[at + ({self.index})i * {self.stride}]"

    def _define(self, verb: str, result: str, parameters: list[str], body: list[str]) -> str:
        """Defines a helper that takes `p` and `parameters`. Its name tells it from every other variant."""
        name = f"{verb}_{self._vector}"
        if self.stride != 1:
            name += f"_by_{self.stride}".replace("-", "minus_")
        if self.index != "int":
            name += "_64"
        pointer = f"{self.scalar} *p" if result == "void" else f"const {self.scalar} *p"
        return self.helpers.function(result, name, [pointer, *parameters], body)
