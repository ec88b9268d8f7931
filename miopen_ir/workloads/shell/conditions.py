"""The outcome of a script's `test`, `[ ]` and `[[ ]]`. None means that only running it would tell."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase

from miopen_ir.workloads.shell.words import UNKNOWN

Truth = bool | None

_NUMERIC: dict[str, Callable[[int, int], bool]] = {
    f"-{name}": getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")
}


def negated(truth: Truth) -> Truth:
    return None if truth is None else not truth


def either(truths: Iterable[Truth]) -> Truth:
    seen = set(truths)
    return True if True in seen else None if None in seen else False


def both(truths: Iterable[Truth]) -> Truth:
    return negated(either(map(negated, truths)))


def matches(text: str, pattern: str) -> Truth:
    return None if UNKNOWN in text + pattern else fnmatchcase(text, pattern)


def evaluate_test(words: list[str], patterns: bool = False) -> Truth:
    """`patterns` is for `[[ ]]`, where the right side of `==` is one."""
    for joiners, combine in ((("-o", "||"), either), (("-a", "&&"), both)):
        at = next((i for i, word in enumerate(words[1:-1], 1) if word in joiners), None)
        if at is not None:
            return combine(evaluate_test(part, patterns) for part in (words[:at], words[at + 1 :]))
    if any(UNKNOWN in word for word in words):
        return None
    match words:
        case []:
            return False
        case [word] | ["-n", word]:
            return bool(word)
        case ["-z", word]:
            return not word
        case [left, "=" | "==" | "!=" as relation, right]:
            return (matches(left, right) if patterns else left == right) == (relation != "!=")
        case [left, relation, right] if relation in _NUMERIC:
            numbers = [word or "0" if patterns else word for word in (left, right)]
            is_numeric = all(re.fullmatch(r"-?[0-9]{1,19}", word) for word in numbers)
            return is_numeric and _NUMERIC[relation](*map(int, numbers))
        case ["!", *rest]:
            return negated(evaluate_test(rest, patterns))
        case [relation, _] | [_, relation] if relation in ("=", "==", "!=", *_NUMERIC):
            return False  # an unquoted variable was empty, which the shell counts as false
    return None
