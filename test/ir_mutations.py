"""Seeded damage to IR text."""

import random
import re

_TOKEN = re.compile(r'"[^"\n]*"|[%#@]?[A-Za-z_][\w.]*(?<!x\d)|[%#]\d+|\d+|->|\S')
_NUMBERS = ["0", "1", "2", "3", "7", "-1", "64", "4294967296", "1099511627776", "9" * 30, "?", "1.5"]
_WORDS = ["f32", "f16", "i8", "i1", "index", "f64", "true", "unit", "[]", "{}", '""', "memref<f32>", "é", '"']


def mutate(text, seed):
    """Half of the changes keep the syntax, so that they reach the verifiers and the passes."""
    rng = random.Random(seed)
    for _ in range(rng.choice([1, 1, 1, 2, 3])):
        text = rng.choice([_number, _number, _like_token, _like_token, _everywhere, _line, _token, _cut])(
            text, rng
        )
    return text


def _replaced(text, found, new):
    return text[: found.start()] + new + text[found.end() :]


def _number(text, rng):
    numbers = list(re.finditer(r"(?<![%#fid_])\d+", text))
    return _replaced(text, rng.choice(numbers), rng.choice(_NUMBERS)) if numbers else text


def _like_token(text, rng):
    tokens = [found for found in _TOKEN.finditer(text) if len(found[0]) > 1]
    if not tokens:
        return text
    found = rng.choice(tokens)
    return _replaced(text, found, rng.choice([other[0] for other in tokens if other[0][0] == found[0][0]]))


def _everywhere(text, rng):
    """One type, or one attribute's value, changes in all places."""
    old = rng.choice(re.findall(r"memref<[^<>]*>|vector<[^<>]*>|= -?\d+\b|\bf32\b|\bindex\b", text) or [" "])
    new = _number(old, rng) if rng.random() < 0.6 else re.sub(r"[fi]\d+|index", rng.choice(_WORDS[:6]), old)
    return text.replace(old, new)


def _line(text, rng):
    lines = text.split("\n")
    taken = rng.randrange(len(lines))
    line = lines[taken] if rng.random() < 0.3 else lines.pop(taken)
    if rng.random() < 0.6:
        lines.insert(rng.randint(0, len(lines)), line)
    return "\n".join(lines)


def _token(text, rng):
    tokens = list(_TOKEN.finditer(text))
    if not tokens:
        return text
    return _replaced(text, rng.choice(tokens), rng.choice(["", rng.choice(tokens)[0], rng.choice(_WORDS)]))


def _cut(text, rng):
    start = rng.randint(0, len(text))
    return text[:start] + text[start + rng.choice([1, 5, 40, len(text)]) :]
