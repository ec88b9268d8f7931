"""Readers for the values of flags.

Each takes the text that the user wrote and returns its value. For any other text it raises a ValueError
that completes the sentence "this flag takes ...".
"""

from __future__ import annotations

import re
from collections.abc import Callable

_LARGEST_F32 = 3.4028234e38
_BYTES_PER_UNIT = {"": 1, "k": 2**10, "m": 2**20, "g": 2**30}


def integer(text: str) -> int:
    found = re.fullmatch(r"([+-]?[0-9]{1,19})(\.0*)?", text)  # Real lists have `-F 1.`.
    if found is None:
        raise ValueError("a whole number of up to 19 digits")
    return int(found[1])


def between(low: int, high: int) -> Callable[[str], int]:
    def read(text: str) -> int:
        if not low <= integer(text) <= high:
            raise ValueError(f"a number from {low} to {high}")
        return integer(text)

    return read


def switch(text: str) -> bool:
    if not re.fullmatch(r"(?i)[01](\.0*)?|true|false|on|off", text):
        raise ValueError("0 or 1")
    return text[0] in "1tT" or text.lower() == "on"


def real(text: str) -> float:
    if not re.fullmatch(r"[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?", text):
        raise ValueError("a number")
    if abs(float(text)) > _LARGEST_F32:
        raise ValueError("a number that fp32 can hold")
    return float(text)


def integers(text: str) -> tuple[int, ...]:
    try:
        return tuple(integer(part.strip()) for part in text.split(","))
    except ValueError:
        raise ValueError("whole numbers with commas between them") from None


def byte_count(text: str) -> int:
    found = re.fullmatch(r"([0-9]{1,19})(?:([kmg])(?:i?b)?)?", text.lower())
    if found is None:
        raise ValueError("a number of bytes, such as 0, 65536 or 64M")
    return int(found[1]) * _BYTES_PER_UNIT[found[2] or ""]


def one_of(*choices: str) -> Callable[[str], str]:
    def read(text: str) -> str:
        if text.lower() not in choices:
            raise ValueError(f"{', '.join(choices[:-1])} or {choices[-1]}")
        return text.lower()

    return read
