"""Vector loads and stores in OpenCL C, which has no masks and no strides of its own.

Each kind of access becomes a helper function. In its body `p` is the buffer, and `at` the offset into it.
"""

from __future__ import annotations

from dataclasses import replace

from miopen_ir.codegen.language import VectorMemory
from miopen_ir.codegen.opencl import x86
from miopen_ir.codegen.opencl.hints import CLANG_ON_A_CPU
from miopen_ir.codegen.opencl.vectors import swizzle, vector_of
from miopen_ir.codegen.text import plus

# To choose between two vectors, OpenCL wants a mask whose lanes are as wide as theirs.
_MASK_TYPES = {"float": "int", "int": "int", "ushort": "short", "uchar": "char", "char": "char"}
_NVIDIA = "(defined(__NV_CL_C_VERSION) || defined(__NVPTX__))"
_MOST_LANES_UNROLLED = 4  # a longer loop over the lanes stays a loop, which keeps the kernel small


class OpenCLVectorMemory(VectorMemory):
    def load(self, buffer: str, offset: str) -> str:
        if self.stride == 1:
            return self._read_packed(f"{buffer} + {offset}")
        verb = "load_every" if self.read_only else "load_only"
        name = self._define(verb, self._vector, [], [f"return {self._read_all_lanes('p')};"])
        return f"{name}({buffer} + {offset})"

    def masked_load(self, buffer: str, size: str, offset: str, mask: str, other: str) -> str:
        all_lanes = self._unaligned._read_all_lanes("p + at")
        if self.read_only:
            # Wherever all lanes lie inside the buffer, read them all and drop the unwanted ones.
            reach = self.stride * (self.lanes - 1)
            inside = f"{plus('at', min(reach, 0))} >= 0 && {plus('at', max(reach, 0))} < size"
            mask_type = _MASK_TYPES[self.scalar]
            chooser = "mask" if mask_type == "int" else f"convert_{mask_type}{self.lanes}(mask)"
            verb, shortcut = "load_masked", f"if ({inside}) return {chooser} ? {all_lanes} : other;"
        else:
            verb, shortcut = "load_strictly", f"if (all(mask)) return {all_lanes};"
        portable = [shortcut, *self._load_lane_by_lane(scattered=False)]
        body = x86.or_else(x86.masked_load(self._vector, self.lanes, self.stride), portable)
        parameters = [f"{self.index} size", *self._masked_parameters("other", scattered=False)]
        name = self._define(verb, self._vector, parameters, body)
        return f"{name}({buffer}, {size}, {offset}, {mask}, {other})"

    def gather(self, buffer: str, offsets: str, mask: str | None, other: str) -> str:
        if mask is None:
            elements = ", ".join(f"p[at{swizzle([lane])}]" for lane in range(self.lanes))
            body = [f"return ({self._vector})({elements});"]
            name = self._define("gather_all", self._vector, [f"{self.index}{self.lanes} at"], body)
            return f"{name}({buffer}, {offsets})"
        parameters = self._masked_parameters("other", scattered=True)
        name = self._define(
            "gather_masked", self._vector, parameters, self._load_lane_by_lane(scattered=True)
        )
        return f"{name}({buffer}, {offsets}, {mask}, {other})"

    def store(self, buffer: str, offset: str, value: str, mask: str | None) -> str:
        if self.stride == 1 and mask is None:
            return self._write_packed(f"{buffer} + {offset}", value)
        portable = self._store_lane_by_lane(scattered=False)
        if self.stride == 1:
            all_lanes = self._unaligned._write_packed("p + at", "value")
            portable = ["if (all(mask)) {", f"  {all_lanes};", "  return;", "}", *portable]
        body = x86.or_else(x86.masked_store(self._vector, self.lanes, self.stride), portable)
        name = self._define("store_masked", "void", self._masked_parameters("value", scattered=False), body)
        return f"{name}({buffer}, {offset}, {mask or self._full_mask}, {value})"

    def scatter(self, buffer: str, offsets: str, value: str, mask: str | None) -> str:
        parameters = self._masked_parameters("value", scattered=True)
        name = self._define("scatter_masked", "void", parameters, self._store_lane_by_lane(scattered=True))
        return f"{name}({buffer}, {offsets}, {mask or self._full_mask}, {value})"

    @property
    def _vector(self) -> str:
        return vector_of(self.scalar, self.lanes)

    @property
    def _full_mask(self) -> str:
        return f"(int{self.lanes})(-1)"

    @property
    def _unaligned(self) -> OpenCLVectorMemory:
        return replace(self, aligned=False)

    def _define(self, verb: str, result: str, parameters: list[str], body: list[str]) -> str:
        """Defines a helper that takes `p` and `parameters`. Its name tells it from every other variant."""
        name = f"{verb}_{self.space}_{self._vector}"
        if self.stride != 1:
            name += f"_by_{self.stride}".replace("-", "minus_")
        if any(parameter.startswith("long") for parameter in parameters):
            name += "_64"
        pointer = f"__{self.space} {self.scalar} *p"
        is_store = result == "void"
        return self.helpers.function(
            result, name, [pointer if is_store else f"const {pointer}", *parameters], body
        )

    def _masked_parameters(self, vector: str, scattered: bool) -> list[str]:
        offset_type = vector_of(self.index, self.lanes) if scattered else self.index
        return [f"{offset_type} at", f"int{self.lanes} mask", f"{self._vector} {vector}"]

    # Whole vectors

    def _read_all_lanes(self, pointer: str) -> str:
        """Reads the whole vector, and touches no memory before its first lane or after its last."""
        read, last = self._unaligned._read_packed, self.lanes - 1
        if self.stride == 1:
            return self._read_packed(pointer)
        if self.stride == -1:
            return read(plus(pointer, -last)) + swizzle(range(last, -1, -1))
        if self.stride == 2 and self.read_only:
            return f"({self._vector})({read(pointer)}.even, {read(plus(pointer, last))}.odd)"
        elements = ", ".join(f"({pointer})[{lane * self.stride}]" for lane in range(self.lanes))
        return f"({self._vector})({elements})"

    def _read_packed(self, pointer: str) -> str:
        body = self._through_a_cast("return {};", f"return vload{self.lanes}(0, p);")
        verb = "load_aligned" if self.aligned else "load"
        return f"{replace(self, stride=1)._define(verb, self._vector, [], body)}({pointer})"

    def _write_packed(self, pointer: str, value: str) -> str:
        body = self._through_a_cast("{} = value;", f"vstore{self.lanes}(value, 0, p);")
        verb = "store_aligned" if self.aligned else "store"
        return f"{self._define(verb, 'void', [f'{self._vector} value'], body)}({pointer}, {value})"

    def _through_a_cast(self, statement: str, portable: str) -> list[str]:
        """Some compilers split `vloadN` and `vstoreN` into scalars, so cast the pointer where that is safe.

        In `statement`, `{}` stands for the vector in memory. Other devices run `portable`.
        """
        if self.aligned:  # NVIDIA's buffers start at aligned addresses, as local memory does everywhere
            cast = [statement.format(f"*(__{self.space} {self._vector} *)p")]
            return cast if self.space == "local" else x86.guarded(_NVIDIA, cast, [portable])
        typedef = f"typedef {self._vector} unaligned __attribute__((aligned(1)));"
        cast = [typedef, statement.format(f"*(__{self.space} unaligned *)p")]
        return x86.guarded(CLANG_ON_A_CPU, cast, [portable])

    # One lane at a time

    def _load_lane_by_lane(self, scattered: bool) -> list[str]:
        return [
            *self._for_kept_lanes("other", "lanes[i] = {}", scattered),
            f"return vload{self.lanes}(0, lanes);",
        ]

    def _store_lane_by_lane(self, scattered: bool) -> list[str]:
        return self._for_kept_lanes("value", "{} = lanes[i]", scattered)

    def _for_kept_lanes(self, vector: str, statement: str, scattered: bool) -> list[str]:
        """Copies `vector` to the array `lanes`, and runs `statement` for each lane `i` that the mask keeps.

        In `statement`, `{}` stands for the lane's place in the buffer.
        """
        n = self.lanes
        lines = [f"{self.scalar} lanes[{n}];", f"int keep[{n}];"]
        lines += [f"vstore{n}({vector}, 0, lanes);", f"vstore{n}(mask, 0, keep);"]
        if scattered:
            lines += [f"{self.index} offsets[{n}];", f"vstore{n}(at, 0, offsets);"]
            place = "p[offsets[i]]"
        else:
            place = "p[at + i]" if self.stride == 1 else f"p[at + ({self.index})i * {self.stride}]"
        if n > _MOST_LANES_UNROLLED:
            lines.append("#pragma nounroll")
        return [*lines, f"for (int i = 0; i < {n}; i++)", f"  if (keep[i]) {statement.format(place)};"]
