"""Writes one launch as one kernel, op by op. What each op looks like comes from a `Language`.

The writer keeps the text of every value: the name of a variable, or an expression. A pure value that is
used once, in the block that defines it, gets no variable. Its expression is written where it is used.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from xdsl.dialects.builtin import IndexType, MemRefType, i1
from xdsl.ir import Block, OpResult, SSAValue

from miopen_ir.codegen.language import KernelParameter, Lanewise, Language
from miopen_ir.codegen.names import Names
from miopen_ir.codegen.sizes import spell_formula
from miopen_ir.codegen.text import Helpers, Precedence, comment, indented
from miopen_ir.dialect import types
from miopen_ir.dialect.annotations import COMMENT, VARIABLE_NAMES
from miopen_ir.dialect.declarations import plain, plain_list
from miopen_ir.dialect.instructions import exchanged_words
from miopen_ir.dialect.kernel import LaunchOp
from miopen_ir.dialect.types import dtype_of, lanes_of
from miopen_ir.errors import IRError
from miopen_ir.model.sizes import is_dynamic, symbols_of

_LONGEST_INLINED = 72  # characters. A longer expression gets a variable, so that lines stay readable
_WORDS = re.compile(r"(\w+)")


class Text(NamedTuple):
    """How a value is written where it is used."""

    code: str
    precedence: Precedence = Precedence.ATOM
    reads: frozenset[str] = frozenset()  # the loop-carried variables in `code`, which a yield will overwrite


@dataclass(frozen=True)
class Parameter:
    """A flat buffer or a scalar that the kernel takes."""

    value: SSAValue
    name: str
    written: bool


class KernelWriter:
    def __init__(self, launch: LaunchOp, language: Language, helpers: Helpers) -> None:
        self.launch, self.language, self.helpers = launch, language, helpers
        self.names = Names()
        self.texts: dict[SSAValue, Text] = {}
        self.spaces: dict[SSAValue, str] = {}  # of each buffer: "global", "local" or "private"
        self.read_only: set[SSAValue] = set()
        self._lines: list[str] = []
        self._better_names: dict[str, str] = {}  # for variables, by the names that they have in `_lines`
        self._type_names: dict[int, str] = {}  # by the identities of the launch's types
        self._symbols: dict[str, str] = {}  # the code for each run-time size that the kernel takes
        self._sizes: dict[str, str] = {}  # the variable that holds each formula in run-time sizes
        self._opening_lines: list[str] = []
        self._depth = 1
        self._reads: set[str] = set()  # the loop-carried variables that the current op has used
        self._vector_index_bits = 32 if plain(launch.index_bits) == 32 else 64
        self._scalar_index_bits = 64 if plain(launch.scalar_index_bits) == 64 else self._vector_index_bits

    def write_kernel(self, name: str, parameters: Sequence[Parameter]) -> str:
        """The source of the whole kernel."""
        self.language.check_launch(self.launch)
        declared = [self._declare_parameter(parameter) for parameter in parameters]
        declared += [self._declare_size(size) for size in plain_list(self.launch.sizes)]
        entry_points = self.language.entry_points(self.launch, declared)
        every_parameter = [*self.language.leading_parameters, *(found.declaration for found in declared)]
        declarations = ",".join(f"\n    {declaration}" for declaration in every_parameter)
        for value, query in zip(self.launch.ids, (self.language.group_id, self.language.item_id)):
            if value.first_use:
                self.declare(value, query)
        self.write_block(self.launch.body.block)
        _, items = self.launch.extents
        form = self.language.kernel_head
        if self.language.matrix_kernel_head and exchanged_words(self.launch):
            form = self.language.matrix_kernel_head
        head = form.format(name=name, items=items, parameters=declarations)
        lines = [head + " {", *self._opening_lines, *self._lines_with_better_names(), "}\n"]
        return "\n".join(lines) + entry_points

    def _lines_with_better_names(self) -> Iterator[str]:
        """The names in `miopen.names` go in last, so that their length never decides what is inlined."""
        final = {variable: self.names.fresh(name) for variable, name in self._better_names.items()}
        for line in self._lines:
            if not final or line.lstrip().startswith("//"):
                yield line
            else:
                yield "".join([final.get(piece, piece) for piece in _WORDS.split(line)])

    def _declare_parameter(self, parameter: Parameter) -> KernelParameter:
        value, name = parameter.value, self.names.fresh(parameter.name)
        self.texts[value] = Text(name)
        scalar = self.scalar_type(value)
        if not isinstance(value.type, MemRefType):
            return KernelParameter(name, f"const {self.type(value)} {name}", scalar, is_buffer=False)
        self.spaces[value] = "global"
        if not parameter.written:
            self.read_only.add(value)
        form = self.language.written_buffer if parameter.written else self.language.read_buffer
        return KernelParameter(name, form.format(scalar=scalar, name=name), scalar, is_buffer=True)

    def _declare_size(self, size: int) -> KernelParameter:
        name, scalar = self.names.fresh(str(size)), self.language.index_types[32]
        self._symbols[str(size)] = f"({self.language.index_types[64]}){name}"
        if self.has_narrow_indices:
            self._sizes[str(size)] = name
        return KernelParameter(name, f"const {scalar} {name}", scalar, is_buffer=False)

    @property
    def has_narrow_indices(self) -> bool:
        """Whether every index and every run-time size fits in 32 bits."""
        return self._vector_index_bits == 32

    def size(self, size: int, name: str = "size") -> str:
        """A number, or the variable that holds a run-time size. Those are computed at the kernel's start."""
        if not is_dynamic(size):
            return str(size)
        if missing := [found.name for found in symbols_of([size]) if found.name not in self._symbols]:
            raise IRError(self.launch, f"the launch uses the size {missing[0]}, which its 'sizes' lacks")
        # A formula is worked out in 64 bits, since its parts may be larger than it is.
        return self._sizes.get(str(size)) or self.at_the_start(spell_formula(size, self._symbols), name)

    def at_the_start(self, code: str, name: str) -> str:
        """The variable that holds `code`, which depends on nothing but run-time sizes."""
        if code not in self._sizes:
            variable = self._sizes[code] = self.names.fresh(name)
            scalar = self.language.index_types[self._vector_index_bits]
            self._opening_lines.append(indented(f"const {scalar} {variable} = {code};", 1))
        return self._sizes[code]

    @cached_property
    def exchange(self) -> str:
        """The local array through which a wave's items swap values where a matrix instruction is emulated."""
        name, form = self.names.fresh("exchange"), self.language.allocations["local"]
        self._opening_lines.append(
            indented(form.format(scalar="int", name=name, size=exchanged_words(self.launch)), 1)
        )
        return name

    def write_block(self, block: Block) -> None:
        for op in block.ops:
            spell = self.language.ops.get(type(op))
            if spell is None:
                raise IRError(
                    op, f"{op.name} is not an op of the flat level, so it has no {self.language.name} form"
                )
            if op.attributes and (remark := plain(COMMENT.of(op))):
                self._start_paragraph(remark)
            self._reads = set()
            spell(self, op)

    def _start_paragraph(self, remark: str) -> None:
        if self._lines and not self._lines[-1].endswith("{"):
            self._lines.append("")
        self.line(comment(remark))

    # Types

    def index_bits(self, value: SSAValue) -> int:
        """The width of the index `value`, or of each of its lanes."""
        return self._scalar_index_bits if lanes_of(value) == 1 else self._vector_index_bits

    def scalar_type(self, value: SSAValue) -> str:
        """The type of a scalar, or of one element of a vector or a buffer."""
        element = types.element_type(value.type)
        if type(element) is IndexType:
            return self.language.index_types[self.index_bits(value)]
        if element == i1:
            return self.language.condition_type
        return self.language.scalar_types[dtype_of(value)]

    def type(self, value: SSAValue) -> str:
        # Types are reused, and hashing one takes longer than spelling it.
        known = self._type_names.get(id(value.type))
        if known is None:
            known = self._type_names[id(value.type)] = self.lanewise(value).type(self.scalar_type(value))
        return known

    def lanewise(self, like: SSAValue) -> Lanewise:
        """The language's operations on as many lanes as `like` has."""
        return self.language.lanewise(lanes_of(like), self.helpers)

    # Values

    def use(self, value: SSAValue, at_least: Precedence = Precedence.CHOICE) -> str:
        """The text of `value`, in brackets if it holds together less tightly than `at_least`."""
        text = self.texts[value]
        self._reads |= text.reads
        return text.code if text.precedence >= at_least else f"({text.code})"

    def splat(self, like: SSAValue, code: str) -> str:
        """The scalar `code` in every lane of a value of the same type as `like`."""
        return self.lanewise(like).splat(self.scalar_type(like), code)

    def vector(self, like: SSAValue, parts: Sequence[str]) -> str:
        """`parts`, side by side in a vector of the same type as `like`."""
        return self.language.vector_literal.format(type=self.type(like), values=", ".join(parts))

    def new_variable(self, value: SSAValue, name: str) -> str:
        """An identifier for `value`, made from `name`. A better name in the IR replaces it later."""
        variable = self.names.fresh(name)
        if type(value) is OpResult:
            better = plain_list(VARIABLE_NAMES.of(value.op))
            if value.index < len(better) and better[value.index]:
                self._better_names[variable] = better[value.index]
        return variable

    def declare(self, value: SSAValue, code: str, name: str | None = None) -> None:
        """Computes `value` here, into a variable. It is called `name`, or else as the IR calls it."""
        unnamed = "index" if type(types.element_type(value.type)) is IndexType else "value"
        variable = self.new_variable(value, name or value.name_hint or unnamed)
        self.line(f"const {self.type(value)} {variable} = {code};")
        self.texts[value] = Text(variable)

    def inline(self, value: SSAValue, code: str, precedence: Precedence = Precedence.ATOM) -> None:
        """Writes `code` wherever `value` is used."""
        self.texts[value] = Text(code, precedence, frozenset(self._reads))

    def define(self, value: SSAValue, code: str, precedence: Precedence = Precedence.ATOM) -> None:
        """Gives a pure value its text: inline if that is short and is written once, or else a variable."""
        user = value.get_user_of_unique_use()
        written_once = (
            user is not None
            and user.parent is value.owner.parent
            and type(user) not in self.language.repeat_their_operands
        )
        if written_once and len(code) <= _LONGEST_INLINED:
            self.inline(value, code, precedence)
        else:
            self.declare(value, code)

    # Statements

    def line(self, text: str) -> None:
        self._lines.append(indented(text, self._depth))

    @contextmanager
    def braces(self, head: str) -> Iterator[None]:
        """Lines that are added meanwhile go between the braces of `head { ... }`."""
        self.line(head + " {")
        self._depth += 1
        yield
        self._depth -= 1
        self.line("}")
