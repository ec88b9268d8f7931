"""What the writer has to be told about a language. Each language fills in one `Language`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from xdsl.ir import Operation

from miopen_ir.codegen.text import Helpers
from miopen_ir.model.dtypes import DType

Spelling = Callable[[Any, Any], None]
"""Takes the `KernelWriter` and one op. It gives the op's result its text, or adds lines to the kernel."""


@dataclass(frozen=True, kw_only=True)
class Language:
    """A table of spellings. Most entries are format strings, and their comments name the fields."""

    name: str  # as messages call it
    version: str  # as the first line of the source calls it

    scalar_types: Mapping[DType, str]
    index_types: Mapping[int, str]  # by the number of bits
    condition_type: str
    vector_type: str  # {scalar}, {lanes}
    vector_literal: str  # {type}, {values}
    splat: str  # {type}, {value}: the value in every lane. The type may also be a scalar one
    narrow_mask: str  # {lanes}, {mask}: a comparison of 64-bit lanes, as a vector of conditions

    helper_prefix: str  # what stands before a helper function's result type
    kernel_head: str  # {name}, {items}, {parameters}
    read_buffer: str  # {scalar}, {name}: a parameter that the kernel only reads
    written_buffer: str  # {scalar}, {name}
    group_id: str
    item_id: str
    allocations: Mapping[str, str]  # {scalar}, {name}, {size}, for "local" and for "private" memory
    unroll: str  # {trips}: the line before a loop that is to be unrolled

    hot_condition: Callable[[str, Helpers], str]  # marks a loop's test as nearly always true
    vector_memory: type[VectorMemory]

    ops: Mapping[type[Operation], Spelling]
    repeat_their_operands: tuple[type[Operation], ...]  # so an operand of theirs always gets a variable


@dataclass(frozen=True, kw_only=True)
class VectorMemory(ABC):
    """One kind of vector load or store. The methods take expressions and return one.

    Lane i lies at `offset + stride * i`, or at `offsets[i]`. Lanes that a `mask` rules out are not written,
    and are read from `other`.
    """

    space: str  # "global", "local" or "private"
    scalar: str  # the type of one element
    lanes: int
    stride: int
    index: str  # the type of one offset
    read_only: bool  # the kernel never writes the buffer, so reading lanes that it does not want is harmless
    aligned: bool  # the offset is a multiple of the lanes
    helpers: Helpers

    @abstractmethod
    def load(self, buffer: str, offset: str) -> str: ...

    @abstractmethod
    def masked_load(self, buffer: str, size: int, offset: str, mask: str, other: str) -> str:
        """`size` counts the buffer's elements. Lanes that are ruled out may lie outside it."""

    @abstractmethod
    def gather(self, buffer: str, offsets: str, mask: str | None, other: str) -> str: ...

    @abstractmethod
    def store(self, buffer: str, offset: str, value: str, mask: str | None) -> str: ...

    @abstractmethod
    def scatter(self, buffer: str, offsets: str, value: str, mask: str | None) -> str: ...
