"""From text to verified IR, in which every op knows its line and column."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from difflib import get_close_matches
from math import prod
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import (
    UNKNOWN_LOC,
    FileLineColLoc,
    IndexType,
    IntAttr,
    IntegerType,
    LocationAttr,
    MemRefType,
    ModuleOp,
    StringAttr,
    TensorType,
    VectorType,
)
from xdsl.ir import Attribute, AttributeInvT, Operation, SSAValue, TypeAttribute
from xdsl.ir.affine import AffineBinaryOpExpr, AffineExpr, AffineMap, AffineSet, AffineSymExpr
from xdsl.parser import ParserState, UnresolvedOperand
from xdsl.parser.affine_parser import AffineParser
from xdsl.utils.exceptions import ParseError
from xdsl.utils.lexer import Input, Span
from xdsl.utils.mlir_lexer import MLIRToken, MLIRTokenKind

from miopen_ir.dialect.affine import check_depth
from miopen_ir.dialect.coordinates import PRODUCTS
from miopen_ir.dialect.registry import make_context
from miopen_ir.model.problem import MAX_ELEMENTS, MAX_EXTENT
from miopen_ir.syntax import foreign, limits, upstream
from miopen_ir.syntax.attribute_check import attribute_warnings
from miopen_ir.syntax.constants import ConstantParser
from miopen_ir.syntax.lexer import Lexer, check_nesting
from miopen_ir.syntax.source import Diagnostic, Source, SourceError
from miopen_ir.syntax.verifier import describe, find_errors

_OWN_DIALECTS = ("builtin", "func", "miopen", "rock")


def _show(diagnostic: Diagnostic) -> None:
    print(diagnostic, file=sys.stderr)


def parse_module(
    source: Source | str, context: Context | None = None, on_remark: Callable[[Diagnostic], None] = _show
) -> ModuleOp:
    """Reads any spelling, at any level, and verifies it.

    An error raises a `SourceError`. Warnings and remarks go to `on_remark`, which by default prints them.
    """
    source = Source(source) if isinstance(source, str) else source
    try:
        module = _ModuleParser(context or make_context(), source).parse_file()
    except ParseError as error:
        offset = min(error.span.start, len(source.text.rstrip()))
        raise SourceError(source.diagnostic(*source.place(offset), error.msg)) from None
    with source.locating():
        for op, remark in upstream.finish(module):
            on_remark(source.at_op(op, remark, "remark"))
    for op in module.walk():
        for warning in attribute_warnings(op):
            on_remark(source.at_op(op, warning, "warning"))
    if errors := find_errors(module):
        raise SourceError(*(source.at_op(error.op, str(error)) for error in errors))
    return module


class _ModuleParser(ConstantParser):
    def __init__(self, context: Context, source: Source) -> None:
        super().__init__(context, "")
        text = Input(source.text, source.name)
        check_nesting(text)
        # With `func` on the stack, 2021's `func @f` and a bare `return` parse.
        self._parser_state = ParserState(Lexer(text), ["builtin", "func"])
        self._source, self._file = source, StringAttr(source.name)
        self._undefined: dict[str, Span] = {}
        self._alias_lengths: dict[str, int] = {}
        self._expansion = 0  # characters that the aliases used so far stand for
        self._alias_depths: dict[str, int] = {}
        self._inner_error: ParseError | None = None
        self._deepest_alias = 0  # among those that the current definition uses

    def parse_file(self) -> ModuleOp:
        ops = []
        try:
            while (kind := self._current_token.kind) != MLIRTokenKind.EOF:
                if kind in (MLIRTokenKind.HASH_IDENT, MLIRTokenKind.EXCLAMATION_IDENT):
                    self._define_alias()
                elif kind == MLIRTokenKind.FILE_METADATA_BEGIN:
                    self.skip_resources()
                else:
                    ops.append(
                        self.expect(self.parse_optional_operation, "expected an operation or an alias")
                    )
        except (ParseError, MemoryError):
            raise
        except Exception as error:  # xDSL's own parsers assert on what they are given
            self.raise_error(describe(error))
        for name in self.forward_ssa_references:
            self.raise_error(f"use of undefined value '%{name}'", self._undefined[name])
        return ops[0] if len(ops) == 1 and isinstance(ops[0], ModuleOp) else ModuleOp(ops)

    def parse_operation(self) -> Operation:
        start = self.pos
        bound = self._parse_op_result_list()
        line, column = self._source.place(self.pos)
        op = self._parse_unbound_operation()
        op.location = FileLineColLoc(self._file, IntAttr(line), IntAttr(column))
        names = sum(count for _, count in bound)
        if bound and names != len(op.results):
            self.raise_error(f"{op.name} has {len(op.results)} results, but {names} are named", start)
        results = list(op.results)
        for span, count in bound:
            self._register_ssa_definition(span.text[1:], results[:count], span)
            del results[:count]
        return op

    def _parse_unbound_operation(self) -> Operation:
        start = self.pos
        bare = self.parse_optional_identifier()
        name = bare or self.expect(self.parse_optional_str_literal, "expected the name of an operation")
        op_type = self._op_type(name, start)
        self._parser_state.dialect_stack.append(op_type.dialect_name())
        try:
            if bare:
                op = foreign.parse_custom_form(self, op_type) or upstream.parse_custom_form(self, op_type)
                self.parse_optional_location()
            else:
                op = self._parse_generic_operation(op_type)
                foreign.drop_implied_body(op)
            op = foreign.relaxed(upstream.modernize(op, name))
        except ParseError as error:
            # A foreign op may have a form that xDSL does not know. An op in its region has had its own turn.
            is_foreign = op_type.dialect_name() not in _OWN_DIALECTS
            if is_foreign and error is not self._inner_error and name not in error.msg:
                error.msg += f", while reading {name}"
            self._inner_error = error
            raise
        except MemoryError:
            raise
        except Exception as error:
            self.raise_error(describe(error), start)
        self._parser_state.dialect_stack.pop()
        return op

    def _op_type(self, name: str, start: int) -> type[Operation]:
        if name in upstream.TRANSIENT_OPS:
            return upstream.TRANSIENT_OPS[name]
        stack = self._parser_state.dialect_stack
        found = foreign.op_type(name) or self.ctx.get_optional_op(
            upstream.OP_NAMES.get(name, name), dialect_stack=stack
        )
        if found is None:
            close = get_close_matches(name[:100], [op.name for op in self.ctx.loaded_ops], n=1)
            self.raise_error(
                f"unknown operation '{name}'" + (f"; did you mean '{close[0]}'?" if close else ""), start
            )
        return found

    def resolve_operand(self, operand: UnresolvedOperand, type: AttributeInvT) -> SSAValue[AttributeInvT]:
        if operand.operand_name not in self.ssa_values:
            self._undefined.setdefault(operand.operand_name, operand.span)
        return super().resolve_operand(operand, type)

    def parse_optional_location(self) -> LocationAttr | None:
        """Skips it: errors point into this file, and `loc(#loc3)` comes before its alias."""
        if self._current_token.text != "loc":
            return None
        self._consume_token()
        self.parse_punctuation("(")
        depth = 1
        while depth:
            if self._current_token.kind == MLIRTokenKind.EOF:
                self.raise_error("this location is never closed")
            depth += {"(": 1, ")": -1}.get(self._consume_token().text, 0)
        return UNKNOWN_LOC

    def _define_alias(self) -> None:
        name, start, before = self._current_token.text, self.pos, self._expansion
        self._deepest_alias = 0
        self._parse_alias_def()  # type: ignore[no-untyped-call]
        self._alias_depths[name] = self._deepest_alias + 1
        if self._alias_depths[name] > limits.MAX_NESTING:
            self.raise_error(f"aliases nest deeper than the limit of {limits.MAX_NESTING}", start)
        self._alias_lengths[name] = self.pos - start + self._expansion - before

    def _parse_extended_type_or_attribute(self, attr_or_dialect_name: str, is_type: bool) -> Any:
        name = attr_or_dialect_name
        alias = ("!" if is_type else "#") + name
        self._deepest_alias = max(self._deepest_alias, self._alias_depths.get(alias, 0))
        # Aliases of aliases can double in size with every line.
        self._expansion += self._alias_lengths.get(alias, 0)
        allowed = limits.MAX_ALIAS_EXPANSION + limits.ALIAS_EXPANSION_PER_CHARACTER * len(self._source.text)
        if self._expansion > allowed:
            self.raise_error(f"the aliases expand to more than the limit of {allowed} characters")
        parse: Callable[[str, Any], Attribute] = super()._parse_extended_type_or_attribute
        return parse(upstream.ATTRIBUTE_NAMES.get(name, name), is_type)

    def _parse_dialect_type_or_attribute_body(
        self, attr_name: str, is_type: bool, is_opaque: bool, starting_opaque_pos: int | None
    ) -> Any:
        if is_opaque and not is_type and attr_name in upstream.ENUM_NAMES:
            return upstream.parse_enum(self)
        strict_context = self.ctx
        if attr_name.startswith(foreign.OPEN_ATTRIBUTES):
            self.ctx = replace(strict_context, allow_unregistered=True)
        try:
            return super()._parse_dialect_type_or_attribute_body(
                attr_name, is_type, is_opaque, starting_opaque_pos
            )
        finally:
            self.ctx = strict_context

    def parse_affine_map(self) -> AffineMap:
        start = self.pos
        found = _SemiAffineParser(self._parser_state).parse_affine_map()
        check_depth(self, start, found.results)
        return found

    def parse_affine_map_of_ssa_ids(self) -> tuple[AffineMap, Sequence[SSAValue[IndexType]]]:
        start = self.pos
        found, operands = super().parse_affine_map_of_ssa_ids()
        check_depth(self, start, found.results)
        return found, operands

    def parse_affine_set(self) -> AffineSet:
        start = self.pos
        found = super().parse_affine_set()
        check_depth(self, start, [side for bound in found.constraints for side in (bound.lhs, bound.rhs)])
        return found

    def _parse_optional_builtin_type(self) -> TypeAttribute | None:
        start = self.pos
        found = super()._parse_optional_builtin_type()
        if excess := _excess(found):
            self.raise_error(excess, start)
        return found


class _SemiAffineParser(AffineParser):
    """xDSL's parser refuses to multiply or divide by a symbol, which is how a map holds a run-time size."""

    def _create_binop_expr(self, lhs: AffineExpr, rhs: AffineExpr, binop: MLIRToken) -> AffineExpr:
        if binop.text in PRODUCTS and isinstance(rhs, AffineSymExpr):
            return AffineBinaryOpExpr(PRODUCTS[binop.text], lhs, rhs)
        return super()._create_binop_expr(lhs, rhs, binop)


def _excess(of: Attribute | None) -> str | None:
    """The limit that a type exceeds."""
    if isinstance(of, IntegerType) and of.bitwidth > limits.MAX_INTEGER_BITS:
        return f"{of} exceeds the limit of {limits.MAX_INTEGER_BITS} bits"
    if not isinstance(of, MemRefType | VectorType | TensorType):
        return None
    shape = of.get_shape()
    elements = limits.MAX_VECTOR_ELEMENTS if isinstance(of, VectorType) else MAX_ELEMENTS
    if len(shape) > limits.MAX_RANK:
        return f"{len(shape)} dimensions exceed the limit of {limits.MAX_RANK}"
    if max(shape, default=0) > MAX_EXTENT:
        return f"the extent {max(shape)} exceeds the limit of {MAX_EXTENT}"
    if prod(max(size, 1) for size in shape) > elements:
        return f"{of} exceeds the limit of {elements} elements"
    return None
