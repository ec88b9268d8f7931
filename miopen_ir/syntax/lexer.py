"""MLIR's tokens in one pattern.

xDSL's lexer takes exponential time on a string that is never closed, and reads an escaped non-ASCII string
as bytes, so that such a name does not parse back.
"""

from __future__ import annotations

import re

from xdsl.utils.exceptions import ParseError
from xdsl.utils.lexer import Input, Span, Token
from xdsl.utils.mlir_lexer import (
    KIND_BY_PUNCTUATION_SPELLING,
    MLIRLexer,
    MLIRToken,
    MLIRTokenKind,
    StringLiteral,
)

from miopen_ir.syntax.limits import MAX_INTEGER_BITS, MAX_NESTING

_STRING = r'"(?:[^"\\\n]++|\\.)*+"'
_BARE = r"[A-Za-z_][A-Za-z0-9_$.]*"
_SUFFIX = r"(?:[0-9]+|[A-Za-z$._-][A-Za-z0-9$._-]*)"
_TOKEN = re.compile(
    rf"""(?:\s|//[^\n]*)*+(?:
      (?P<BARE_IDENT>{_BARE})
    | (?P<punctuation>->|\.\.\.|\{{-\#|\#-\}}|[-:,=<>{{}}()\[\]+?/*|])
    | (?P<FLOAT_LIT>[0-9]+\.[0-9]*(?:[eE][+-]?[0-9]+)?)
    | (?P<INTEGER_LIT>0x[0-9a-fA-F]+|[0-9]+)
    | (?P<PERCENT_IDENT>%{_SUFFIX})
    | (?P<STRING_LIT>{_STRING})
    | (?P<HASH_IDENT>\#{_SUFFIX})
    | (?P<AT_IDENT>@(?:{_BARE}|{_STRING}))
    | (?P<CARET_IDENT>\^{_SUFFIX})
    | (?P<EXCLAMATION_IDENT>!{_SUFFIX})
    | (?P<EOF>\Z)
    | (?P<other>.))""",
    re.VERBOSE,
)
_BRACKET = re.compile(rf'//[^\n]*|{_STRING}|"[^\n]*|->|[<>]\s*=|(?P<open>[(\[{{<])|(?P<close>[)\]}}>])')


class Lexer(MLIRLexer):
    def lex(self) -> MLIRToken:
        found = _TOKEN.match(self.input.content, self.pos)
        assert found and found.lastgroup
        group = found.lastgroup
        start, self.pos = found.span(group)
        span, text = Span(start, self.pos, self.input), found[group]
        if group == "punctuation":
            return Token(KIND_BY_PUNCTUATION_SPELLING[text], span)
        if group == "STRING_LIT":
            return _string_token(StringLiteral(start, self.pos, self.input))
        if group == "other":
            cause = "this string is never closed" if text == '"' else f"unexpected character {text!a}"
            raise ParseError(span, cause)
        if group == "INTEGER_LIT" and len(text) > len(str(2**MAX_INTEGER_BITS)):
            raise ParseError(span, f"this number exceeds the limit of {MAX_INTEGER_BITS} bits")
        return Token(MLIRTokenKind[group], span)


def _string_token(literal: StringLiteral) -> MLIRToken:
    try:
        if "\\" in literal.text:
            literal.bytes_contents.decode()
    except UnicodeDecodeError:
        return Token(MLIRTokenKind.BYTES_LIT, literal)
    return Token(MLIRTokenKind.STRING_LIT, literal)


def check_nesting(text: Input[str]) -> None:
    depth = 0
    for found in _BRACKET.finditer(text.content):
        depth += (found.lastgroup == "open") - (found.lastgroup == "close")
        if depth > MAX_NESTING:
            raise ParseError(
                Span(*found.span(), text), f"brackets nest deeper than the limit of {MAX_NESTING}"
            )
