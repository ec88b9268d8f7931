"""Vector loads and stores in OpenCL C, which has no masks and no strides of its own.

Each masked access has a portable form. Where the OpenCL compiler says that it targets AVX2 or AVX-512, the
instruction that does the same is used; building with `-D MIOPEN_IR_PORTABLE` turns that off.
"""

from __future__ import annotations

from dataclasses import dataclass

from miopen_ir.codegen.c_types import plus, swizzle, vector_of

_MASK_TYPES = {"float": "int", "int": "int", "ushort": "short", "uchar": "char", "char": "char"}
_X86 = "#if defined({}) && defined(__clang__) && !defined(MIOPEN_IR_PORTABLE)"
_NVIDIA = "#if (defined(__NV_CL_C_VERSION) || defined(__NVPTX__)) && !defined(MIOPEN_IR_PORTABLE)"
_BITS = "__builtin_ia32_cvtd2mask512"


def _raw(pointer: str) -> str:
    """The built-ins know no address spaces."""
    return f"(void *)(size_t)({pointer})"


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

    def _define(self, verb: str, result: str, parameters: str, body: list[str]) -> str:
        stride = "" if self.stride == 1 else f"_by_{self.stride}".replace("-", "minus_")
        name = f"{verb}_{self.space}_{self._vector}{stride}" + "_64" * (self.index == "long")
        lines = "".join(f"{line}\n" if line.startswith("#") else f"  {line}\n" for line in body)
        pointer = f"{'const ' * (result != 'void')}__{self.space} {self.scalar} *p"
        self.helpers.setdefault(
            name, f"static inline {result} {name}({pointer}, {parameters}) {{\n{lines}}}\n"
        )
        return name

    def _whole(self, pointer: str) -> str:
        """Every lane. Nothing before the first or after the last is touched."""
        n, stride = self.lanes, self.stride
        if stride == 1:
            return f"vload{n}(0, {pointer})"
        if stride == -1:
            return f"vload{n}(0, {plus(pointer, 1 - n)}){swizzle(range(n)[::-1])}"
        if stride == 2 and self.read_only:
            return f"({self._vector})(vload{n}(0, {pointer}).even, vload{n}(0, {plus(pointer, n - 1)}).odd)"
        return f"({self._vector})({', '.join(f'({pointer})[{lane * stride}]' for lane in range(n))})"

    def _where_aligned(self, statement: str, portable: str) -> list[str]:
        """NVIDIA splits `vloadN` into scalars. Its buffers are aligned, as local memory is everywhere."""
        return [statement] if self.space == "local" else [_NVIDIA, statement, "#else", portable, "#endif"]

    def load(self, buffer: str, offset: str) -> str:
        if self.stride == 1 and self.aligned:
            whole = f"return *(const __{self.space} {self._vector} *)(p + at);"
            body = self._where_aligned(whole, f"return {self._whole('p + at')};")
            return f"{self._define('load', self._vector, f'{self.index} at', body)}({buffer}, {offset})"
        if self.stride == 1:
            return self._whole(f"{buffer} + {offset}")
        verb = "load_every" if self.read_only else "load_only"
        name = self._define(verb, self._vector, f"{self.index} at", [f"return {self._whole('p + at')};"])
        return f"{name}({buffer}, {offset})"

    def _by_lane(self, value: str, offsets: str | None, statement: str) -> list[str]:
        """Runs `statement` for each lane `i` that the mask allows, on `lanes[i]` and `p[offset]`."""
        n = self.lanes
        lines = [
            f"{self.scalar} lanes[{n}];",
            f"int keep[{n}];",
            f"vstore{n}({value}, 0, lanes);",
            f"vstore{n}(mask, 0, keep);",
        ]
        if offsets:
            lines += [f"{self.index} offsets[{n}];", f"vstore{n}({offsets}, 0, offsets);"]
        place = (
            "p[offsets[i]]"
            if offsets
            else "p[at + i]"
            if self.stride == 1
            else f"p[at + ({self.index})i * {self.stride}]"
        )
        return [
            *lines,
            *(["#pragma nounroll"] if n > 4 else []),
            f"for (int i = 0; i < {n}; i++)",
            f"  if (keep[i]) {statement.format(place)};",
        ]

    def masked_load(self, buffer: str, size: int, offset: str, mask: str, other: str) -> str:
        n, reach = self.lanes, self.stride * (self.lanes - 1)
        if self.read_only:
            # Reading unwanted lanes is harmless inside a buffer that nothing writes.
            chooser = (
                "mask"
                if _MASK_TYPES[self.scalar] == "int"
                else f"convert_{_MASK_TYPES[self.scalar]}{n}(mask)"
            )
            quick = f"{plus('at', min(reach, 0))} >= 0 && {plus('at', max(reach, 0))} < size"
            body = [f"if ({quick}) return select(other, {self._whole('p + at')}, {chooser});"]
        else:
            body = [f"if (all(mask)) return {self._whole('p + at')};"]
        body += [*self._by_lane("other", None, "lanes[i] = {}"), f"return vload{n}(0, lanes);"]
        parameters = f"{self.index} size, {self.index} at, int{n} mask, {self._vector} other"
        name = self._define(
            "load_masked" if self.read_only else "load_strictly",
            self._vector,
            parameters,
            self._or_x86(self._x86_load(), body),
        )
        return f"{name}({buffer}, {size}, {offset}, {mask}, {other})"

    def store(self, buffer: str, offset: str, value: str, mask: str | None) -> str:
        n = self.lanes
        if self.stride == 1 and mask is None and self.aligned:
            whole = f"*(__{self.space} {self._vector} *)(p + at) = value;"
            body = self._where_aligned(whole, f"vstore{n}(value, 0, p + at);")
            name = self._define("store", "void", f"{self.index} at, {self._vector} value", body)
            return f"{name}({buffer}, {offset}, {value})"
        if self.stride == 1 and mask is None:
            return f"vstore{n}({value}, 0, {buffer} + {offset})"
        body = self._by_lane("value", None, "{} = lanes[i]")
        if self.stride == 1:
            body = ["if (all(mask)) {", f"  vstore{n}(value, 0, p + at);", "  return;", "}", *body]
        parameters = f"{self.index} at, int{n} mask, {self._vector} value"
        name = self._define("store_masked", "void", parameters, self._or_x86(self._x86_store(), body))
        return f"{name}({buffer}, {offset}, {mask or f'(int{n})(-1)'}, {value})"

    def gather(self, buffer: str, offsets: str, mask: str | None, other: str) -> str:
        n = self.lanes
        if mask is None:
            lanes = ", ".join(f"p[at{swizzle([lane])}]" for lane in range(n))
            name = self._define(
                "gather_all", self._vector, f"{self.index}{n} at", [f"return ({self._vector})({lanes});"]
            )
            return f"{name}({buffer}, {offsets})"
        body = [*self._by_lane("other", "at", "lanes[i] = {}"), f"return vload{n}(0, lanes);"]
        name = self._define(
            "gather_masked", self._vector, f"{self.index}{n} at, int{n} mask, {self._vector} other", body
        )
        return f"{name}({buffer}, {offsets}, {mask}, {other})"

    def scatter(self, buffer: str, offsets: str, value: str, mask: str | None) -> str:
        n = self.lanes
        parameters = f"{self.index}{n} at, int{n} mask, {self._vector} value"
        name = self._define(
            "scatter_masked", "void", parameters, self._by_lane("value", "at", "{} = lanes[i]")
        )
        return f"{name}({buffer}, {offsets}, {mask or f'(int{n})(-1)'}, {value})"

    @staticmethod
    def _or_x86(special: tuple[str, list[str]] | None, portable: list[str]) -> list[str]:
        return (
            portable
            if special is None
            else [_X86.format(special[0]), *special[1], "#else", *portable, "#endif"]
        )

    def _spread_masks(self) -> list[str]:
        """For stride 2: the masks of the two whole vectors that the lanes lie in."""
        n = self.lanes
        even = f"(int{n})({', '.join(['-1, 0'] * (n // 2))})"
        return [f"const int{n} {half} = mask{self._doubled(half)} & {even};" for half in ("low", "high")]

    def _doubled(self, half: str) -> str:
        return swizzle([(lane + self.lanes * (half == "high")) // 2 for lane in range(self.lanes)])

    def _x86_load(self) -> tuple[str, list[str]] | None:
        if self._vector == "ushort16" and self.stride == 1:
            loaded = f"__builtin_ia32_loaddquhi256_mask({_raw('p + at')}, as_short16(other), {_BITS}(mask))"
            return "__AVX512BW__", [f"return as_ushort16({loaded});"]
        if self._vector not in ("float16", "float8") or self.stride not in (1, 2):
            return None

        def load(at: str, mask: str, other: str | None = None) -> str:
            if self.lanes == 16:
                kept = other or "(float16)(0)"
                return f"__builtin_ia32_loadups512_mask({_raw(at)}, {kept}, {_BITS}({mask}))"
            loaded = f"as_float8(__builtin_ia32_maskloadps256({_raw(at)}, {mask}))"
            return f"select({other}, {loaded}, {mask})" if other else loaded

        lines = [f"return {load('p + at', 'mask', 'other')};"]
        if self.stride == 2:
            lines = [
                *self._spread_masks(),
                f"const {self._vector} first = {load('p + at', 'low')};",
                f"const {self._vector} second = {load(f'p + at + {self.lanes}', 'high')};",
                f"return select(other, ({self._vector})(first.even, second.even), mask);",
            ]
        return "__AVX512DQ__" if self.lanes == 16 else "__AVX2__", lines

    def _x86_store(self) -> tuple[str, list[str]] | None:
        if self._vector == "ushort16" and self.stride == 1:
            return "__AVX512BW__", [
                f"__builtin_ia32_storedquhi256_mask({_raw('p + at')}, as_short16(value), {_BITS}(mask));"
            ]
        if self._vector not in ("float16", "float8") or self.stride not in (1, 2):
            return None

        def store(at: str, mask: str, value: str) -> str:
            if self.lanes == 16:
                return f"__builtin_ia32_storeups512_mask({_raw(at)}, {value}, {_BITS}({mask}));"
            return f"__builtin_ia32_maskstoreps256({_raw(at)}, {mask}, {value});"

        lines = [store("p + at", "mask", "value")]
        if self.stride == 2:
            places = {"low": "p + at", "high": f"p + at + {self.lanes}"}
            lines = [
                *self._spread_masks(),
                *(store(at, half, "value" + self._doubled(half)) for half, at in places.items()),
            ]
        # Some AVX2 cores are slow at a masked store, so it is kept for vectors that need it.
        if self.lanes == 8 and self.stride == 1:
            lines = ["if (all(mask)) vstore8(value, 0, p + at);", "else " + lines[0]]
        return "__AVX512DQ__" if self.lanes == 16 else "__AVX2__", lines


def prefetch(buffer: str, offset: str, helpers: dict[str, str]) -> str:
    """OpenCL's own `prefetch` does nothing on PoCL, and must stay inside its buffer."""
    helpers.setdefault(
        "prefetch_ahead",
        "#if (defined(__x86_64__) || defined(__aarch64__)) && defined(__clang__) && "
        "!defined(MIOPEN_IR_PORTABLE)\n"
        "#define prefetch_ahead(p) __builtin_prefetch((const void *)(size_t)(p))\n"
        "#else\n#define prefetch_ahead(p)\n#endif\n",
    )
    return f"prefetch_ahead({buffer} + {offset})"
