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
    if True in seen:
        return True
    return None if None in seen else False


def both(truths: Iterable[Truth]) -> Truth:
    return negated(either(map(negated, truths)))


def matches(text: str, pattern: str) -> Truth:
    return None if UNKNOWN in text + pattern else fnmatchcase(text, pattern)


def evaluate_test(words: list[str], patterns: bool = False) -> Truth:
    """Decides a test. With `patterns`, it is one in `[[ ]]`, where the right side of `==` is a pattern."""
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
            is_equal = matches(left, right) if patterns else left == right
            return negated(is_equal) if relation == "!=" else is_equal
        case [left, relation, right] if relation in _NUMERIC:
            # In `[[ ]]`, an empty word counts as 0.
            numbers = [left or "0", right or "0"] if patterns else [left, right]
            is_numeric = all(re.fullmatch(r"-?[0-9]{1,19}", word) for word in numbers)
            return is_numeric and _NUMERIC[relation](*map(int, numbers))
        case ["!", *rest]:
            return negated(evaluate_test(rest, patterns))
        case [relation, _] | [_, relation] if relation in ("=", "==", "!=", *_NUMERIC):
            return False  # an unquoted variable was empty, which the shell counts as false
    return None
