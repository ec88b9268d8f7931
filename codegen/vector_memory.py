"""Vector loads and stores in OpenCL C, which has no masks and no strides of its own."""

from __future__ import annotations

from dataclasses import dataclass, replace

from miopen_ir.codegen import x86
from miopen_ir.codegen.c_types import define_helper, plus, swizzle, vector_of
from miopen_ir.codegen.hints import CLANG_ON_A_CPU

_MASK_TYPES = {"float": "int", "int": "int", "ushort": "short", "uchar": "char", "char": "char"}
_NVIDIA = "(defined(__NV_CL_C_VERSION) || defined(__NVPTX__))"


@dataclass(frozen=True)
class VectorAccess:
    """One kind of access. Its methods give C text, and add the functions that they call to `helpers`."""

    space: str
    scalar: str
    lanes: int
    stride: int
    index: str
    read_only: bool
    helpers: dict[str, str]
    aligned: bool = False  # the offset is a multiple of the lanes, and the kernel is shaped for a GPU

    @property
    def _vector(self) -> str:
        return vector_of(self.scalar, self.lanes)

    def _define(self, verb: str, result: str, parameters: list[str], body: list[str]) -> str:
        stride = "" if self.stride == 1 else f"_by_{self.stride}".replace("-", "minus_")
        wide = any(parameter.startswith("long") for parameter in parameters)
        name = f"{verb}_{self.space}_{self._vector}{stride}" + "_64" * wide
        pointer = f"{'const ' * (result != 'void')}__{self.space} {self.scalar} *p"
        return define_helper(self.helpers, result, name, [pointer, *parameters], body)

    def _packed(self, statement: str, portable: str) -> list[str]:
        """A whole vector through a pointer cast, `{}` in `statement`, where `vloadN` would be split up."""
        if self.aligned:  # NVIDIA's buffers are aligned, as local memory is everywhere
            cast = [statement.format(f"*(__{self.space} {self._vector} *)p")]
            return cast if self.space == "local" else x86.guarded(_NVIDIA, cast, [portable])
        loose = f"typedef {self._vector} unaligned __attribute__((aligned(1)));"
        cast = [loose, statement.format(f"*(__{self.space} unaligned *)p")]
        return x86.guarded(CLANG_ON_A_CPU, cast, [portable])

    def _read(self, pointer: str) -> str:
        body = self._packed("return {};", f"return vload{self.lanes}(0, p);")
        verb = "load_aligned" if self.aligned else "load"
        return f"{replace(self, stride=1)._define(verb, self._vector, [], body)}({pointer})"

    def _write(self, pointer: str, value: str) -> str:
        body = self._packed("{} = value;", f"vstore{self.lanes}(value, 0, p);")
        verb = "store_aligned" if self.aligned else "store"
        return f"{self._define(verb, 'void', [f'{self._vector} value'], body)}({pointer}, {value})"

    def _whole(self, pointer: str) -> str:
        """Every lane. Nothing before the first or after the last is touched."""
        n, stride, loose = self.lanes, self.stride, replace(self, aligned=False)
        if stride == 1:
            return self._read(pointer)
        if stride == -1:
            return loose._read(plus(pointer, 1 - n)) + swizzle(range(n)[::-1])
        if stride == 2 and self.read_only:
            return f"({self._vector})({loose._read(pointer)}.even, {loose._read(plus(pointer, n - 1))}.odd)"
        return f"({self._vector})({', '.join(f'({pointer})[{lane * stride}]' for lane in range(n))})"

    def load(self, buffer: str, offset: str) -> str:
        if self.stride == 1:
            return self._read(f"{buffer} + {offset}")
        verb = "load_every" if self.read_only else "load_only"
        name = self._define(verb, self._vector, [], [f"return {self._whole('p')};"])
        return f"{name}({buffer} + {offset})"

    def _by_lane(self, value: str, scattered: bool, statement: str) -> list[str]:
        """Runs `statement` for each lane `i` that the mask allows, on `lanes[i]` and its place, `{}`."""
        n = self.lanes
        lines = [f"{self.scalar} lanes[{n}];", f"int keep[{n}];"]
        lines += [f"vstore{n}({value}, 0, lanes);", f"vstore{n}(mask, 0, keep);"]
        place = "p[at + i]" if self.stride == 1 else f"p[at + ({self.index})i * {self.stride}]"
        if scattered:
            lines += [f"{self.index} offsets[{n}];", f"vstore{n}(at, 0, offsets);"]
            place = "p[offsets[i]]"
        lines += ["#pragma nounroll"] * (n > 4)
        return [*lines, f"for (int i = 0; i < {n}; i++)", f"  if (keep[i]) {statement.format(place)};"]

    def _masked(self, at_lanes: int, last: str) -> list[str]:
        return [f"{vector_of(self.index, at_lanes)} at", f"int{self.lanes} mask", f"{self._vector} {last}"]

    def masked_load(self, buffer: str, size: int, offset: str, mask: str, other: str) -> str:
        n, reach = self.lanes, self.stride * (self.lanes - 1)
        whole, bits = replace(self, aligned=False)._whole("p + at"), _MASK_TYPES[self.scalar]
        if self.read_only:
            # Reading unwanted lanes is harmless inside a buffer that nothing writes.
            inside = f"{plus('at', min(reach, 0))} >= 0 && {plus('at', max(reach, 0))} < size"
            chooser = "mask" if bits == "int" else f"convert_{bits}{n}(mask)"
            body = [f"if ({inside}) return {chooser} ? {whole} : other;"]
        else:
            body = [f"if (all(mask)) return {whole};"]
        body += [*self._by_lane("other", False, "lanes[i] = {}"), f"return vload{n}(0, lanes);"]
        body = x86.or_else(x86.masked_load(self._vector, n, self.stride), body)
        verb = "load_masked" if self.read_only else "load_strictly"
        name = self._define(verb, self._vector, [f"{self.index} size", *self._masked(1, "other")], body)
        return f"{name}({buffer}, {size}, {offset}, {mask}, {other})"

    def store(self, buffer: str, offset: str, value: str, mask: str | None) -> str:
        if self.stride == 1 and mask is None:
            return self._write(f"{buffer} + {offset}", value)
        body = self._by_lane("value", False, "{} = lanes[i]")
        if self.stride == 1:
            whole = replace(self, aligned=False)._write("p + at", "value")
            body = ["if (all(mask)) {", f"  {whole};", "  return;", "}", *body]
        body = x86.or_else(x86.masked_store(self._vector, self.lanes, self.stride), body)
        name = self._define("store_masked", "void", self._masked(1, "value"), body)
        return f"{name}({buffer}, {offset}, {mask or f'(int{self.lanes})(-1)'}, {value})"

    def gather(self, buffer: str, offsets: str, mask: str | None, other: str) -> str:
        n = self.lanes
        if mask is None:
            lanes = ", ".join(f"p[at{swizzle([lane])}]" for lane in range(n))
            body = [f"return ({self._vector})({lanes});"]
            name = self._define("gather_all", self._vector, [f"{self.index}{n} at"], body)
            return f"{name}({buffer}, {offsets})"
        body = [*self._by_lane("other", True, "lanes[i] = {}"), f"return vload{n}(0, lanes);"]
        name = self._define("gather_masked", self._vector, self._masked(n, "other"), body)
        return f"{name}({buffer}, {offsets}, {mask}, {other})"

    def scatter(self, buffer: str, offsets: str, value: str, mask: str | None) -> str:
        body = self._by_lane("value", True, "{} = lanes[i]")
        name = self._define("scatter_masked", "void", self._masked(self.lanes, "value"), body)
        return f"{name}({buffer}, {offsets}, {mask or f'(int{self.lanes})(-1)'}, {value})"
