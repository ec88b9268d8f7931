"""What the compiler knows of an instruction that computes `C[m, n] += sum over k of A[m, k] * B[k, n]`.

The three matrices are spread over lanes: those of a CPU's vector, or the items of a GPU's wave. What one lane
holds of a matrix is its fragment, and a view says which elements those are. VNNI's `vpdpbusd` multiplies a
1x4 matrix by a 4x16 one. Each lane holds all of A, and one column of B and of C:

    A   View.of(row=1, column=4).pick(row=0).add_dim(lane=16).merge(lane=["lane"], element=["column"])
    B   View.of(row=4, column=16).merge(lane=["column"], element=["row"])
    C   View.of(row=1, column=16).merge(lane=["column"], element=["row"])
"""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

from miopen_ir.algebra import Access, Expr, View
from miopen_ir.algebra.access import dimension_vars
from miopen_ir.model.dtypes import DType

WORD_BITS = 32
"""A word is one lane of a register. It holds narrow values side by side, the first in the low bits."""


class Scope(StrEnum):
    """What an instruction's lanes are."""

    VECTOR = "vector"
    """The lanes of one item's vector, as on a CPU."""
    WAVE = "wave"
    """The items of a wave, which all have to run the instruction together."""


@dataclass(frozen=True)
class Fragment:
    """One of an instruction's three matrices."""

    dtype: DType
    view: View
    """Shows the matrix (row, column) as (lane, element). Elements count from the first word's low bits."""
    widened_bits: int | None = None
    """The bits that each value takes, if the instruction wants it extended to more than its type has."""

    @property
    def bits(self) -> int:
        return self.widened_bits or 8 * self.dtype.itemsize

    @property
    def elements(self) -> int:
        """How many values each lane holds."""
        return self.view.size("element")

    @property
    def words(self) -> int:
        """How many words those take."""
        return self.elements * self.bits // WORD_BITS

    @property
    def values_in_a_word(self) -> int:
        return WORD_BITS // self.bits

    @property
    def word_type(self) -> DType:
        """Narrow values travel side by side in words of i32."""
        return self.dtype if self.dtype is self.dtype.accumulator else DType.I32

    @property
    def matrix_shape(self) -> tuple[int, ...]:
        return tuple(size for _, size in self.view.base)

    def at(self, lane: Expr, element: Expr) -> tuple[Expr, Expr]:
        """The row and the column of one of a lane's elements."""
        values = dict(zip(dimension_vars(self.view.shape, self.view.names), (lane, element)))
        row, column = (coordinate.substitute(values) for coordinate in self._access.coordinates)
        return row, column

    @cached_property
    def _access(self) -> Access:
        return self.view.access()


@dataclass(frozen=True, kw_only=True)
class Instruction:
    name: str
    """What the IR and a `perf_config` call it, so it has only letters, digits and underscores."""
    family: str
    """A target has the instruction if `Target.instructions` lists this."""
    scope: Scope
    a: Fragment
    b: Fragment
    c: Fragment
    spelling: str
    """A built-in function or a line of assembly, in the form that the family's writer in `codegen` takes."""
    cycles: float = 1.0
    """How long it takes when many run at once, in multiples of the time of a multiply-add of f32."""
    mantissa_bits: int | None = None
    """Set if it rounds its operands to this many bits, as tf32 does. Then only a `perf_config` chooses it."""

    def __hash__(self) -> int:
        return hash(self.name)  # The views would take long to hash.

    @property
    def lanes(self) -> int:
        return self.c.view.size("lane")

    @property
    def spare_registers(self) -> int:
        """The registers that it needs for itself, beside its operands."""
        return 1 if "%[t]" in self.spelling else 0

    @property
    def m(self) -> int:
        return self.c.matrix_shape[0]

    @property
    def n(self) -> int:
        return self.c.matrix_shape[1]

    @property
    def k(self) -> int:
        return self.a.matrix_shape[1]

    @property
    def k_pack(self) -> int:
        """How many values of K one lane holds, and so how many lie side by side in a packed operand."""
        return self.b.elements

    @property
    def k_words(self) -> int:
        return self.k // self.a.values_in_a_word

    @property
    def exchanged_words(self) -> int:
        """The local memory that each item needs for the portable twin of a wave's instruction."""
        return self.a.words + self.b.words if self.scope is Scope.WAVE else 0

    def word_at(self, role: str, lane: Expr, word: int) -> tuple[Expr, Expr]:
        """Where a word of the fragment "a" or "b" lies: its row of A or column of B, and its word of K."""
        fragment: Fragment = getattr(self, role)
        row, column = fragment.at(lane, Expr.of(word * fragment.values_in_a_word))
        line, k = (row, column) if role == "a" else (column, row)
        return line, k // fragment.values_in_a_word
