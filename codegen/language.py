"""What the writer has to be told about a language. Each language fills in one `Language`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from xdsl.ir import Operation

from miopen_ir.codegen.matrix_instructions import WaveSyntax
from miopen_ir.codegen.text import Helpers
from miopen_ir.dialect.kernel import LaunchOp
from miopen_ir.model.dtypes import DType

Spelling = Callable[[Any, Any], None]
"""Takes the `KernelWriter` and one op. It gives the op's result its text, or adds lines to the kernel."""


class KernelParameter(NamedTuple):
    """A parameter of a kernel, as the kernel's head spells it."""

    name: str
    declaration: str
    scalar: str  # its type, or that of its elements
    is_buffer: bool


@dataclass(frozen=True, kw_only=True)
class Language:
    """A table of spellings. Most entries are format strings, and their comments name the fields."""

    name: str  # as messages call it
    version: str  # as the first line of the source calls it
    prelude: str = ""  # what every source has before its helpers
    after_helpers: str = ""  # what stands between the helpers and the kernels

    scalar_types: Mapping[DType, str]
    index_types: Mapping[int, str]  # by the number of bits
    condition_type: str
    vector_literal: str  # {type}, {values}
    lanewise: type[Lanewise]

    helper_prefix: str  # what stands before a helper function's result type
    check_launch: Callable[[LaunchOp], None] = lambda launch: None  # refuses one that the language cannot run
    kernel_head: str  # {name}, {items}, {parameters}
    matrix_kernel_head: str = ""  # replaces that in a kernel with matrix instructions, if it is set
    leading_parameters: tuple[str, ...] = ()  # what every kernel takes before its own parameters
    # The functions through which a host calls a kernel, in a language that has no launches of its own.
    entry_points: Callable[[LaunchOp, Sequence[KernelParameter]], str] = lambda launch, parameters: ""
    read_buffer: str  # {scalar}, {name}: a parameter that the kernel only reads
    written_buffer: str  # {scalar}, {name}
    pointer: str = "const {scalar} *"  # {space}, {scalar}: the type to which a buffer is cast for reading
    group_id: str
    item_id: str
    allocations: Mapping[str, str]  # {scalar}, {name}, {size}, for "local" and for "private" memory
    unroll: str  # {trips}: the line before a loop that is to be unrolled

    hot_condition: Callable[[str, Helpers], str]  # marks a loop's test as nearly always true
    vector_memory: type[VectorMemory]
    waves: WaveSyntax | None = None  # for matrix instructions, in a language that has work-groups

    ops: Mapping[type[Operation], Spelling]
    # Ops whose spelling has an operand more than once. Their operands always get a variable.
    repeat_their_operands: tuple[type[Operation], ...]


@dataclass(frozen=True)
class Lanewise(ABC):
    """Operations on each of `lanes` lanes. One lane is a scalar.

    The methods take expressions and return one. `scalar` is the type of one lane of the result.
    """

    lanes: int
    helpers: Helpers

    @abstractmethod
    def type(self, scalar: str) -> str: ...

    @abstractmethod
    def splat(self, scalar: str, code: str) -> str:
        """The scalar `code` in every lane."""

    @abstractmethod
    def convert(self, scalar: str, code: str) -> str:
        """Keeps the value, as a cast in C does."""

    def resize(self, source: str, scalar: str, code: str) -> str:
        """`convert`, from integers of the type `source` to wider or narrower ones."""
        return self.convert(scalar, code)

    @abstractmethod
    def bitcast(self, scalar: str, code: str) -> str:
        """Keeps the bits."""

    @abstractmethod
    def choose(self, scalar: str, condition: str, chosen: str, other: str) -> str:
        """`condition ? chosen : other`, for lanes of 32 bits. The result may bind as loosely as `?:` does."""

    @abstractmethod
    def widen_halves(self) -> list[str]:
        """The body of a function that widens the f16 values whose bits are in `x`."""

    @abstractmethod
    def round_to_halves(self) -> list[str]:
        """The body of a function that rounds `x` to f16, and returns the bits."""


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
    def masked_load(self, buffer: str, size: str, offset: str, mask: str, other: str) -> str:
        """`size` counts the buffer's elements. Lanes that are ruled out may lie outside it."""

    @abstractmethod
    def gather(self, buffer: str, offsets: str, mask: str | None, other: str) -> str: ...

    @abstractmethod
    def store(self, buffer: str, offset: str, value: str, mask: str | None) -> str: ...

    @abstractmethod
    def scatter(self, buffer: str, offsets: str, value: str, mask: str | None) -> str: ...
