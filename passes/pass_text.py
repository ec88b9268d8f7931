"""Reads passes as users write them: `-NAME='key=value'`, or a pipeline in MLIR's notation."""

from __future__ import annotations

import json
import re
import shlex
from itertools import accumulate
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from xdsl.utils.arg_spec import ArgSpec, parse_pipeline
from xdsl.utils.exceptions import ArgSpecParseError

from miopen_ir.errors import ArgumentError

_BRACED_OPTIONS = re.compile(r"\{([^{}]*)\}")
# MLIR nests passes under the kind of op that they run on. Here every pass runs on the module.
_NESTING = re.compile(r"(?<![\w.-])(?:builtin\.module|func\.func|module|func|any)\s*\(|\)(?=\s*(?:[,)]|$))")
_DOT = "__dot__"  # xDSL's names cannot hold a dot, and a plugin's may.
_TRUTHS = {"true": True, "false": False, "1": True, "0": False}


def read_pass(name: str, settings: str) -> ArgSpec:
    """Read `key=value key=value`, quoted as in a shell. Values stay text, and a bare key means "true"."""
    try:
        words = shlex.split(settings)
    except ValueError as error:
        raise ArgumentError(f"cannot read the options of -{name}: {str(error).lower()}") from None
    pairs = (word.partition("=") for word in words)
    return ArgSpec(name, {key: (text if equals else "true",) for key, equals, text in pairs})


def read_pipeline(text: str) -> list[ArgSpec]:
    """Read `builtin.module(a, b{key=value})`, with xDSL's parser.

    That parser knows no nesting and no spaces between passes, and needs quotes around a value such as
    `cpu:avx2`. So the text is first put into its spelling.
    """
    # Splitting gives the text outside the braces at even positions, and the options at odd ones.
    pieces = _BRACED_OPTIONS.split(text)
    options = iter(pieces[1::2])
    specs: list[ArgSpec] = []
    for item in _without_nesting("{}".join(pieces[::2])).split(","):
        spelled = re.sub(r"\s*\{\}", lambda _: _quoted(next(options)), item.strip().replace(".", _DOT))
        try:
            specs += parse_pipeline(spelled)
        except ArgSpecParseError:
            raise ArgumentError(f"cannot read the pass pipeline at '{item.strip()[:40]}'") from None
    return [ArgSpec(spec.name.replace(_DOT, "."), spec.parameters) for spec in specs]


def _without_nesting(outline: str) -> str:
    depths = [0, *accumulate(-1 if found == ")" else 1 for found in _NESTING.findall(outline))]
    if min(depths) < 0 or depths[-1] > 0:
        raise ArgumentError(
            f"cannot read the pass pipeline: a '{'(' if min(depths) < 0 else ')'}' is missing"
        )
    return _NESTING.sub("", outline)


def _quoted(settings: str) -> str:
    values = read_pass("pass-pipeline", settings).parameters
    return (
        "{"
        + " ".join(f"{key}={json.dumps(text, ensure_ascii=False)}" for key, (text,) in values.items())
        + "}"
    )


def read_value(text: str, wanted: Any) -> Any:
    """Convert an option's text to the type `wanted`. Raises a ValueError that says what would have fitted.

    The option's type decides, not the look of the text: `16,8,8` is a tuple for one option, and a
    `perf_config` string for another.
    """
    origin, parts = get_origin(wanted), [part for part in get_args(wanted) if part is not NoneType]
    if origin in (Union, UnionType):
        return read_value(text, parts[0])
    if origin is tuple:
        return tuple(read_value(item, parts[0]) for item in text.split(","))
    if origin is Literal or wanted is bool:
        choices = _TRUTHS if wanted is bool else {str(part): part for part in parts}
        if text not in choices:
            raise ValueError(f"one of {', '.join(choices)}")
        return choices[text]
    try:
        return wanted(text) if wanted in (int, float) else text
    except ValueError:
        raise ValueError("a whole number" if wanted is int else "a number") from None
