"""Reads dense constants quickly and within a limit, and the resources at the end of a file that hold them.

xDSL keeps resources for the life of the process, so a second file would find the first one's names taken.
Here a `dense_resource` becomes a plain dense constant as it is read.
"""

from __future__ import annotations

import re
from functools import cached_property
from math import prod
from typing import Any

from xdsl.dialects.builtin import AnyFloat, BytesAttr, DenseIntOrFPElementsAttr, TensorType
from xdsl.ir import Attribute
from xdsl.parser import Parser
from xdsl.utils.mlir_lexer import MLIRTokenKind

from miopen_ir.syntax.limits import MAX_SPLAT_ELEMENTS

_RESOURCE = re.compile(r'("[^"\n]*+"|[\w$.-]++)\s*+:\s*+"0x([^"\n]*+)"')
_ALIGNMENT_BYTES = 4  # A resource starts with its alignment, and its data follow.
_ONE_NUMBER = re.compile(r"<\s*+[-+.\w]++\s*+>")


class ConstantParser(Parser):
    _constant_elements = 0
    _element_type: Attribute | None = None  # of the dense constant that is being read

    def skip_resources(self) -> None:
        """Passes over `{-# ... #-}`."""
        start = self.pos
        while self._consume_token().kind != MLIRTokenKind.FILE_METADATA_END:
            if self._current_token.kind == MLIRTokenKind.EOF:
                self.raise_error("this `{-#` is never closed", start)

    @cached_property
    def _resources(self) -> dict[str, re.Match[str]]:
        text = self.lexer.input.content
        start = text.rfind("{-#")
        return {found[1].strip('"'): found for found in _RESOURCE.finditer(text, start)} if start >= 0 else {}

    def parse_resource(self, type: Any = None) -> DenseIntOrFPElementsAttr:
        """`<name> : type`, after `dense_resource`. If `type` is given, the text does not have it."""
        start = self.pos
        with self.in_angle_brackets():
            name = self.parse_optional_str_literal() or self.parse_identifier()
        type = self._constant_type(type, start)
        if name not in self._resources:
            self.raise_error(f"the file has no data for the resource '{name}'", start)
        try:
            data = bytes.fromhex(self._resources[name][2])[_ALIGNMENT_BYTES:]
        except ValueError:
            self.raise_error(f"the resource '{name}' is not hexadecimal", self._resources[name].start())
        if len(data) != (needed := prod(type.get_shape()) * type.element_type.compile_time_size):
            self.raise_error(f"the resource '{name}' has {len(data)} bytes, but {type} needs {needed}", start)
        return DenseIntOrFPElementsAttr(type, BytesAttr(data))

    def _parse_builtin_dense_resource_attr(self) -> Any:
        return self.parse_resource()

    def parse_dense_int_or_fp_elements_attr(self, type: Any) -> DenseIntOrFPElementsAttr:
        """Reads the type first, so that a splat is checked against the limit before it is repeated."""
        start, text = self.pos, self.lexer.input.content
        closing = text.find(">", start)
        if self._current_token.kind != MLIRTokenKind.LESS or closing < 0:
            return super().parse_dense_int_or_fp_elements_attr(type)
        self._resume_from(closing + 1)
        type, end = self._constant_type(type, start), self.pos
        self._resume_from(start)
        self._element_type = type.element_type
        if _ONE_NUMBER.match(text, start):
            one = super().parse_dense_int_or_fp_elements_attr(TensorType(type.element_type, [1]))
            found = DenseIntOrFPElementsAttr(type, BytesAttr(one.data.data * prod(type.get_shape())))
        else:
            found = super().parse_dense_int_or_fp_elements_attr(type)
        self._resume_from(end)
        return found

    def _parse_tensor_literal_element(self) -> Any:
        """A float in hexadecimal gives its bits, which is how MLIR writes an infinity or a NaN.

        xDSL would read it as a whole number.
        """
        element, type = super()._parse_tensor_literal_element(), self._element_type
        if isinstance(type, AnyFloat) and "0x" in element.span.text.lower():
            bits = element.value
            if not isinstance(bits, int) or not 0 <= bits < 2**type.bitwidth:
                self.raise_error(f"{element.span.text} is not the bits of an {type}", element.span)
            (element.value,) = type.iter_unpack(bits.to_bytes(type.compile_time_size, "little"))
        return element

    def _constant_type(self, type: Any, start: int) -> Any:
        """Parses `: type` unless it is given, and counts its elements."""
        if type is None:
            self.parse_punctuation(":", " in dense attribute")
            type = self._parse_dense_literal_type()
        # Only a splat can have more elements than its text has characters.
        self._constant_elements += prod(type.get_shape())
        if self._constant_elements > MAX_SPLAT_ELEMENTS + self.lexer.input.len:
            self.raise_error(
                f"with {type}, the splats exceed the limit of {MAX_SPLAT_ELEMENTS} elements", start
            )
        return type
