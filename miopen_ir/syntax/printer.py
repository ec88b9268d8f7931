"""From IR to text, as mlir-opt prints it: numbered values, sorted keys, and maps hoisted to aliases."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from io import StringIO
from itertools import count
from typing import Literal

from xdsl.dialects.builtin import AffineMapAttr, ArrayAttr, IntegerAttr, ModuleOp, i64
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Attribute, BlockArgument, Operation, SSAValue
from xdsl.printer import Printer

from miopen_ir.dialect.affine import format_affine_map
from miopen_ir.dialect.attributes import TransformMapAttr
from miopen_ir.dialect.kernel import LaunchOp
from miopen_ir.support.memo import memoized
from miopen_ir.syntax import upstream

Syntax = Literal["compact", "2021"]


def print_module(module: ModuleOp, syntax: Syntax = "compact", generic: bool = False) -> str:
    """The module as text. `syntax` has no effect on the generic form."""
    return _print(module, syntax, generic, uses_aliases=True)


def print_in_local_scope(module: ModuleOp, syntax: Syntax = "compact", generic: bool = False) -> str:
    """The same, with each map written where it is used, as MLIR's `--mlir-print-local-scope` does."""
    return _print(module, syntax, generic, uses_aliases=False)


def _print(module: ModuleOp, syntax: Syntax, generic: bool, uses_aliases: bool) -> str:
    body = StringIO()
    printer = _ModulePrinter(body, syntax, generic, uses_aliases)
    printer.print_module(module)
    return "".join(printer.alias_definitions) + body.getvalue() + "\n"


class _QuickPrinter(Printer):
    def print_string_literal(self, string: str) -> None:
        """xDSL escapes byte by byte, which took most of the time of printing a view."""
        if string.isascii() and string.isidentifier():
            self.print_string(f'"{string}"')
        else:
            super().print_string_literal(string)


class _ModulePrinter(_QuickPrinter):
    def __init__(self, stream: StringIO, syntax: Syntax, generic: bool, uses_aliases: bool) -> None:
        super().__init__(stream, print_generic_format=generic)
        self.alias_definitions: list[str] = []
        self._uses_aliases = uses_aliases
        self._aliases: dict[Attribute, str] = {}
        self._alias_counts: Counter[str] = Counter()
        self._in_2021 = syntax == "2021" and not generic
        self._derived: Mapping[Operation, Mapping[str, Attribute]] = {}
        self._has_global_values = False

    def print_module(self, module: ModuleOp) -> None:
        # A function numbers its values afresh, unless that would reuse the name of one outside it.
        self._has_global_values = any(
            op.results and isinstance(op.parent_op(), ModuleOp) for op in module.walk()
        )
        self._name_values(module, count(), count(), None)
        if self._in_2021:
            self._derived = upstream.derived_attributes(module)
        self.print_op(module)

    def _name_values(
        self, op: Operation, arguments: Iterator[int], numbers: Iterator[int], hints: Counter[str] | None
    ) -> None:
        """Numbers the values in `op`. Those in a kernel keep their names instead, as its source shows them.

        Inside a kernel, `hints` counts how often each name has been given out. Elsewhere it is None.
        """

        def name(value: SSAValue) -> str:
            hint = re.sub(r"(_\d+)+$", "", value.name_hint or "")
            if hints is not None and re.fullmatch(r"(?!arg\d+$)[A-Za-z_][\w$.]*", hint, re.ASCII):
                hints[hint] += 1
                return hint if hints[hint] == 1 else f"{hint}_{hints[hint] - 1}"
            return f"arg{next(arguments)}" if isinstance(value, BlockArgument) else str(next(numbers))

        self._ssa_values.update((result, name(result)) for result in op.results)
        if isinstance(op, LaunchOp):
            hints = Counter()
        elif isinstance(op, FuncOp) and not self._has_global_values:
            arguments, numbers = count(), count()
        for region in op.regions:
            for block in region.blocks:
                self._ssa_values.update((argument, name(argument)) for argument in block.args)
                for inner in block.ops:
                    self._name_values(inner, arguments, numbers, hints)

    def print_op(self, op: Operation) -> None:
        short = self._short_name(op)
        if short is not None:
            self.print_string(short)
            op.print(self)
        elif self._in_2021 and upstream.has_2021_form(op):
            self._print_results(op)
            upstream.print_2021_form(self, op, self._derived.get(op, {}))
        else:
            super().print_op(op)

    def _short_name(self, op: Operation) -> str | None:
        """The name without its dialect, for the ops that MLIR prints that way."""
        if self.print_generic_format:
            return None
        if isinstance(op, FuncOp) and self._in_2021:
            return "func"
        return {ModuleOp.name: "module", ReturnOp.name: "return"}.get(op.name)

    def print_attr_dict(self, attr_dict: Mapping[str, Attribute]) -> None:
        super().print_attr_dict(dict(sorted(attr_dict.items())))

    def print_attribute(self, attribute: Attribute) -> None:
        if isinstance(attribute, AffineMapAttr | TransformMapAttr):
            self.print_string(self._alias_of(attribute) if self._uses_aliases else _map_as_text(attribute))
        elif isinstance(attribute, ArrayAttr):
            with self.in_square_brackets():
                self.print_list(attribute.data, self._print_element)
        else:
            super().print_attribute(attribute)

    def _print_element(self, element: Attribute) -> None:
        if isinstance(element, IntegerAttr) and element.type == i64:
            self.print_int(element.value.data)
        else:
            self.print_attribute(element)

    def _alias_of(self, attribute: AffineMapAttr | TransformMapAttr) -> str:
        """Defines the alias on first use. MLIR counts `#map`, `#map1`, but `#transform_map0`."""
        alias = self._aliases.get(attribute)
        if alias is None:
            index = self._alias_counts[attribute.name]
            self._alias_counts[attribute.name] += 1
            alias = f"#map{index or ''}" if isinstance(attribute, AffineMapAttr) else f"#transform_map{index}"
            self._aliases[attribute] = alias
            self.alias_definitions.append(f"{alias} = {_map_as_text(attribute)}\n")
        return alias


@memoized
def _map_as_text(attribute: AffineMapAttr | TransformMapAttr) -> str:
    if isinstance(attribute, AffineMapAttr):
        return format_affine_map(attribute.data)
    text = StringIO()
    _QuickPrinter(text).print_attribute(attribute)
    return text.getvalue()
