"""The lark grammars beside this file, built on first use so that a plain command never waits for them."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lark import Lark


@cache
def grammar(name: str) -> Lark:
    from lark import Lark

    return Lark.open(f"{name}.lark", rel_to=__file__, parser="lalr")
