"""Vector loads and stores in C, which has no masks and no strides of its own.

A packed access is a macro of the prelude. Each other kind becomes a helper function, in whose body `p` is the
buffer and `at` the offset into it.
"""

from __future__ import annotations

from dataclasses import replace

from miopen_ir.codegen.c import x86
from miopen_ir.codegen.c.lanewise import CLanewise
from miopen_ir.codegen.c.shuffles import shuffled, shuffled_narrow
from miopen_ir.codegen.language import VectorMemory
from miopen_ir.codegen.text import plus

# To choose between two vectors bit by bit, the mask's lanes must be as wide as theirs.
_MASK_TYPES = {"float": "int", "int": "int", "ushort": "short", "uchar": "schar", "schar": "schar"}


class CVectorMemory(VectorMemory):
    def load(self, buffer: str, offset: str) -> str:
        if self.stride == 1:
            return self._read_packed(f"{buffer} + {offset}")
        verb = "load_every" if self.read_only else "load_only"
        name = self._define(verb, self._vector, [], [f"return {self._read_all_lanes('p')};"])
        return f"{name}({buffer} + {offset})"

    def masked_load(self, buffer: str, size: str, offset: str, mask: str, other: str) -> str:
        all_lanes = self._read_all_lanes("p + at")
        if self.read_only:
            # Wherever all lanes lie inside the buffer, read them all and drop the unwanted ones.
            reach = self.stride * (self.lanes - 1)
            inside = f"{plus('at', min(reach, 0))} >= 0 && {plus('at', max(reach, 0))} < size"
            verb, shortcut = "load_masked", [f"if ({inside}) {{", *self._return_kept_lanes(all_lanes), "}"]
        else:
            verb, shortcut = "load_strictly", [f"if ({self._all_kept()}) return {all_lanes};"]
        portable = [*shortcut, *self._for_kept_lanes(f"other[i] = {self._place}"), "return other;"]
        specials = x86.masked_load(self.scalar, self.lanes) if self.stride == 1 else []
        if self.stride == 2 and self._has_wide_lanes:
            specials = x86.with_masked_moves(self.lanes, self._load_from_two_vectors(), stores=False)
        parameters = ["long size", "long at", *self._mask_and("other")]
        name = self._define(verb, self._vector, parameters, x86.or_else(specials, portable))
        return f"{name}({buffer}, {size}, {offset}, {mask}, {other})"

    def gather(self, buffer: str, offsets: str, mask: str | None, other: str) -> str:
        at = f"{self.index}{self.lanes} at"
        if mask is None:
            elements = ", ".join(f"p[at[{lane}]]" for lane in range(self.lanes))
            body = [f"return ({self._vector}){{{elements}}};"]
            return f"{self._define(f'gather_at_{self.index}', self._vector, [at], body)}({buffer}, {offsets})"
        body = [*self._for_kept_lanes("other[i] = p[at[i]]"), "return other;"]
        name = self._define(
            f"gather_masked_at_{self.index}", self._vector, [at, *self._mask_and("other")], body
        )
        return f"{name}({buffer}, {offsets}, {mask}, {other})"

    def store(self, buffer: str, offset: str, value: str, mask: str | None) -> str:
        if self.stride == 1 and mask is None:
            return f"store_vector({self._vector}, {buffer} + {offset}, {value})"
        portable, specials = self._for_kept_lanes(f"{self._place} = value[i]"), []
        if self.stride == 1:
            all_lanes = self.store("p", "at", "value", None)
            portable = [f"if ({self._all_kept()}) {{", f"  {all_lanes};", "  return;", "}", *portable]
            specials = x86.masked_store(self.scalar, self.lanes)
        elif self.stride == 2 and self._has_wide_lanes:
            specials = x86.with_masked_moves(self.lanes, self._store_to_two_vectors(), stores=True)
        parameters = ["long at", *self._mask_and("value")]
        name = self._define("store_masked", "void", parameters, x86.or_else(specials, portable))
        return f"{name}({buffer}, {offset}, {mask or self._full_mask}, {value})"

    def scatter(self, buffer: str, offsets: str, value: str, mask: str | None) -> str:
        parameters = [f"{self.index}{self.lanes} at", *self._mask_and("value")]
        body = self._for_kept_lanes("p[at[i]] = value[i]")
        name = self._define(f"scatter_at_{self.index}", "void", parameters, body)
        return f"{name}({buffer}, {offsets}, {mask or self._full_mask}, {value})"

    @property
    def _vector(self) -> str:
        return f"{self.scalar}{self.lanes}"

    @property
    def _has_wide_lanes(self) -> bool:
        return _MASK_TYPES[self.scalar] == "int"

    @property
    def _lanewise(self) -> CLanewise:
        return CLanewise(self.lanes, self.helpers)

    @property
    def _full_mask(self) -> str:
        return self._lanewise.splat("int", "-1")

    def _mask_and(self, vector: str) -> list[str]:
        return [f"int{self.lanes} mask", f"{self._vector} {vector}"]

    def _define(self, verb: str, result: str, parameters: list[str], body: list[str]) -> str:
        """Defines a helper that takes `p` and `parameters`. Its name tells it from every other variant."""
        name = f"{verb}_{self._vector}"
        if self.stride != 1:
            name += f"_by_{self.stride}".replace("-", "minus_")
        pointer = f"{self.scalar} *p" if result == "void" else f"const {self.scalar} *p"
        return self.helpers.function(result, name, [pointer, *parameters], body)

    # Whole vectors

    def _read_packed(self, pointer: str) -> str:
        return f"load_vector({self._vector}, {pointer})"

    def _read_all_lanes(self, pointer: str) -> str:
        """Touches nothing before the first lane or after the last."""
        read, n = self._read_packed, self.lanes
        if self.stride == 1:
            return read(pointer)
        if self.stride == -1 and self._has_wide_lanes:
            backwards = read(plus(pointer, 1 - n))
            return shuffled(n, backwards, backwards, reversed(range(n)))
        if self.stride == 2 and self.read_only:
            picks = [*range(0, n, 2), *range(n + 1, 2 * n, 2)]
            first, second = read(pointer), read(plus(pointer, n - 1))
            if self._has_wide_lanes:
                return shuffled(n, first, second, picks)
            return shuffled_narrow(self.helpers, self._vector, first, second, picks)
        elements = ", ".join(f"({pointer})[{lane * self.stride}]" for lane in range(n))
        return f"({self._vector}){{{elements}}}"

    def _return_kept_lanes(self, all_lanes: str) -> list[str]:
        bits = self._lanewise.type(_MASK_TYPES[self.scalar])
        return [
            f"  const {bits} kept = __builtin_convertvector(mask, {bits});",
            f"  return ({self._vector})((kept & ({bits}){all_lanes}) | (~kept & ({bits})other));",
        ]

    def _all_kept(self) -> str:
        every_lane = " & ".join(f"mask[{lane}]" for lane in range(self.lanes))
        body = x86.or_else(x86.all_lanes_kept(self.lanes), [f"return {every_lane};"])
        return (
            self.helpers.function("int", f"each_of_{self.lanes}", [f"int{self.lanes} mask"], body) + "(mask)"
        )

    # At stride 2, the lanes lie in the even places of two packed vectors.

    def _spread(self, vector: str, filler: str, half: int) -> str:
        """One half of `vector` in the even lanes, with `filler` in the odd ones."""
        n = self.lanes
        return shuffled(n, vector, filler, (n if lane % 2 else (half * n + lane) // 2 for lane in range(n)))

    def _load_from_two_vectors(self) -> list[str]:
        n, packed, lines = self.lanes, replace(self, stride=1), []
        for half, name in enumerate(("low", "high")):
            mask = self._spread("mask", self._lanewise.splat("int", "0"), half)
            zero = self._lanewise.splat(self.scalar, "0")
            loaded = packed.masked_load("p", "size", plus("at", half * n), mask, zero)
            lines.append(f"const {self._vector} {name} = {loaded};")
        evens = shuffled(n, "low", "high", range(0, 2 * n, 2))
        return [*lines, f"return {self._lanewise.choose(self.scalar, 'mask', evens, 'other')};"]

    def _store_to_two_vectors(self) -> list[str]:
        packed, lines = replace(self, stride=1), []
        for half in range(2):
            mask = self._spread("mask", self._lanewise.splat("int", "0"), half)
            value = self._spread("value", "value", half)
            lines.append(packed.store("p", plus("at", half * self.lanes), value, mask) + ";")
        return lines

    # One lane at a time

    @property
    def _place(self) -> str:
        """Where lane `i` lies."""
        return "p[at + i]" if self.stride == 1 else f"p[at + i * {self.stride}]"

    def _for_kept_lanes(self, statement: str) -> list[str]:
        """The loop is not unrolled, which keeps the kernel small."""
        return [
            "#pragma GCC unroll 1",
            f"for (long i = 0; i < {self.lanes}; i++)",
            f"  if (mask[i]) {statement};",
        ]
