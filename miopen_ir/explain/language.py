"""Reads a chain in the small language of chain.lark."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

from lark import Lark, Token, Tree, UnexpectedInput, UnexpectedToken

from miopen_ir.algebra import View
from miopen_ir.errors import ArgumentError
from miopen_ir.explain.chain import Chain
from miopen_ir.model.layout import least_offset, packed_strides
from miopen_ir.syntax.limits import MAX_RANK
from miopen_ir.syntax.source import Source, SourceError

MAX_CHARACTERS = 2**14
MAX_STEPS = 64
MAX_DIGITS = 18
_DESCRIPTIONS = {"NAME": "a name", "NUMBER": "a number", "$END": "the end"}


def is_chain(text: str) -> bool:
    """Whether the text is a chain. A chain starts with a square bracket, and IR never does."""
    lines = (line.strip() for line in text.splitlines())
    return next((line for line in lines if line and not line.startswith("#")), "").startswith("[")


def parse_chain(source: Source) -> Chain:
    with _errors_at(source, 0):
        if len(source.text) > MAX_CHARACTERS:
            raise ArgumentError(f"a chain may have {MAX_CHARACTERS} characters, not {len(source.text)}")
    buffer, *steps = _parse(source).children
    with _errors_at(source, source.text.index("[")):
        dims = _named(buffer.children[0])
        names, shape = list(dims), [numbers[0] for numbers in dims.values()]
        if min(shape) < 1:
            raise ArgumentError(f"the sizes {shape} must be at least 1")
        strides = [n for numbers in dims.values() for n in numbers[1:]] or packed_strides(shape)
        view = _within_rank(View.of(**dict(zip(names, shape))))
        chain = Chain.of_buffer("chain", names, shape, strides, least_offset(shape, strides))
    for count, step in enumerate(steps):
        keyword, *parts = step.children
        assert isinstance(keyword, Token)
        with _errors_at(source, keyword.start_pos or 0):
            if count == MAX_STEPS:
                raise ArgumentError(f"a chain may have {MAX_STEPS} steps")
            view = _within_rank(_apply(view, keyword, parts))
            chain = chain.under(view.layers[-1])
    return chain


def _apply(view: View, keyword: str, parts: Sequence[Tree[Any]]) -> View:
    if keyword == "add":
        return view.add_dim(**_sizes(parts[0]))
    given = _by_name(parts)
    match keyword:
        case "pad" | "slice":
            pairs = {name: (_number(first), _number(second)) for name, (first, second) in given.items()}
            return view.pad("", **pairs) if keyword == "pad" else view.slice("", **pairs)
        case "embed":
            offsets = {name: _number(rest[1]) for name, rest in given.items() if rest[1:]}
            return view.embed(offsets, **{name: _named(rest[0]) for name, rest in given.items()})
        case "unmerge":
            return view.unmerge(**{name: _sizes(sizes) for name, (sizes,) in given.items()})
        case _:
            return view.merge(**{name: [*map(str, lowers)] for name, lowers in given.items()})


def _by_name(parts: Sequence[Tree[Any]]) -> dict[str, list[Any]]:
    found: dict[str, list[Any]] = {}
    for name, *rest in (part.children for part in parts):
        if name in found:
            raise ArgumentError(f"the dimension '{name}' is named twice")
        found[str(name)] = rest
    return found


def _named(dims: Tree[Any]) -> dict[str, Any]:
    """Each name's size, and its stride if it has one."""
    return {name: tuple(map(_number, numbers)) for name, numbers in _by_name(dims.children).items()}


def _sizes(dims: Tree[Any]) -> dict[str, int]:
    return {name: size for name, (size,) in _named(dims).items()}


def _number(token: Token) -> int:
    if len(token.lstrip("-")) > MAX_DIGITS:
        raise ArgumentError(f"a number may have {MAX_DIGITS} digits")
    return int(token)


def _within_rank(view: View) -> View:
    if len(view.shape) > MAX_RANK:
        raise ArgumentError(f"a view may have {MAX_RANK} dimensions, not {len(view.shape)}")
    return view


@cache
def _grammar() -> Lark:
    return Lark.open("chain.lark", rel_to=__file__, parser="lalr")


def _parse(source: Source) -> Tree[Any]:
    try:
        return _grammar().parse(source.text)
    except UnexpectedInput as error:
        ended = isinstance(error, UnexpectedToken) and error.token.type == "$END"
        start = len(source.text.rstrip()) if ended else error.pos_in_stream or 0
        word = re.match(r"\w{1,40}|.", source.text[start:])
        found = f"'{word[0]}'" if word and not ended else "the end"
        stopped: Any = error.interactive_parser
        wanted = " or ".join(sorted(map(_describe, stopped.accepts())))
        message = f"expected {wanted}, but found {found}"
        raise SourceError(source.diagnostic(*source.place(start), message)) from None


def _describe(terminal: str) -> str:
    """What an error message calls a terminal of the grammar."""
    if terminal in _DESCRIPTIONS:
        return _DESCRIPTIONS[terminal]
    return "'" + _grammar().get_terminal(terminal).pattern.value.removesuffix(r"\b") + "'"


@contextmanager
def _errors_at(source: Source, start: int) -> Iterator[None]:
    """Gives an error that is raised in the block the place of the character at `start`."""
    try:
        yield
    except ArgumentError as error:
        raise SourceError(source.diagnostic(*source.place(start), str(error))) from None
