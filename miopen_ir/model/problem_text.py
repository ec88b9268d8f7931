"""A problem as one line of text, for the IR, kernel headers, cache keys and tuning records.

    conv batch=8 in_channels=64 out_channels=64 input_size=56,56 filter_size=3,3 padding=1,1,1,1 bias

Whatever has its default is left out, so a field added later changes no existing line. A layer of a whole
program has tuning records of its own. Its text is its problem's, and then the ops that are fused into it:

    layer conv batch=1 in_channels=64 out_channels=64 input_size=56,56 filter_size=1,1 fused=addf,maximumf
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import MISSING, fields
from functools import cache
from typing import Any

from miopen_ir.errors import ArgumentError
from miopen_ir.model.problem import ConvProblem, Epilogue, GemmProblem, Problem, changed
from miopen_ir.model.quantization import Requantization
from miopen_ir.model.size_text import parse_size
from miopen_ir.model.sizes import Size

_Record = Problem | Epilogue | Requantization
_KINDS: dict[str, type[Problem]] = {"conv": ConvProblem, "gemm": GemmProblem}
_LAYER, _FUSED = "layer ", " fused="


def _integer(text: str) -> int:
    return parse_size(text) if "[" in text else int(text)


_READERS: dict[str, Callable[[str], object]] = {"int": _integer, "float": float}


def problem_to_text(problem: Problem) -> str:
    if isinstance(problem, ConvProblem):
        return " ".join(["conv", *_words(problem, _plainest_convolution(problem.rank))])
    return " ".join(["gemm", *_words(problem, GemmProblem(m=1, n=1, k=1))])


@cache
def _plainest_convolution(rank: int) -> ConvProblem:
    ones = (1,) * rank
    return ConvProblem(batch=1, in_channels=1, out_channels=1, input_size=ones, filter_size=ones)


def tuning_texts(problem: Problem) -> list[str]:
    """The texts whose tuning records serve the problem, best first. An epilogue hardly changes the tiles."""
    return list(map(problem_to_text, dict.fromkeys([problem, changed(problem, epilogue=Epilogue())])))


def filter_words(problem: ConvProblem) -> list[str]:
    """The words of a convolution's text that give the shape of its filter."""
    return [
        f"{name}={_flatten(getattr(problem, name))}"
        for name in ("in_channels", "out_channels", "filter_size")
    ]


def layer_text(problem: Problem, fused: Iterable[str]) -> str:
    return _LAYER + problem_to_text(problem) + _FUSED + (",".join(fused) or "nothing")


def is_layer_text(text: str) -> bool:
    return text.startswith(_LAYER)


def problem_within(text: str) -> str:
    """The text of a layer's problem. A problem's own text comes back as it is."""
    return text.removeprefix(_LAYER).partition(_FUSED)[0] if is_layer_text(text) else text


def _words(value: _Record, plainest: _Record) -> Iterator[str]:
    for field in fields(value):
        item = getattr(value, field.name)
        if isinstance(item, Epilogue):
            yield from _words(item, Epilogue())
        elif isinstance(item, Requantization):
            yield from _words(item, Requantization(item.result_type))
        elif field.default is MISSING or item != getattr(plainest, field.name):
            yield field.name if item is True else f"{field.name}={_flatten(item)}"


def _flatten(item: object) -> str:
    if isinstance(item, Size):
        return item.key
    return ",".join(map(_flatten, item)) if isinstance(item, tuple) else str(item)


def problem_from_text(text: str) -> Problem:
    try:
        kind, *words = text.split() or [""]
        given: dict[str, str] = {}
        for name, _, value in (word.partition("=") for word in words):
            if name in given:
                raise ValueError(f"'{name}' is given twice")
            given[name] = value
        quantized = _take(Requantization, given)
        requantization = Requantization(**quantized) if quantized else None
        epilogue = Epilogue(requantization=requantization, **_take(Epilogue, given))
        arguments = _take(_KINDS[kind], given)
        if given:
            raise KeyError(next(iter(given)))
        return _KINDS[kind](epilogue=epilogue, **arguments)
    except KeyError as unknown:
        raise ArgumentError(f"cannot read the problem '{text}': unknown word {unknown}") from None
    except (ValueError, TypeError) as error:
        raise ArgumentError(f"cannot read the problem '{text}': {error}") from None


def _take(record: type[_Record], given: dict[str, str]) -> dict[str, Any]:
    """Removes the words that are fields of `record` from `given`, and reads them by their annotations."""
    taken: dict[str, Any] = {}
    for field in fields(record):
        if field.name not in given:
            continue
        text, annotation = given.pop(field.name), str(field.type).removesuffix(" | None")
        if field.name == "activation":
            name, *parameters = text.split(",")
            taken[field.name] = (name, *map(float, parameters)) if parameters else name
        elif annotation.startswith("tuple"):
            numbers = [_integer(part) for part in text.split(",")]
            if field.name == "padding" and len(numbers) % 2:
                raise ValueError(f"padding needs two numbers for each axis, but has {len(numbers)}")
            taken[field.name] = list(zip(numbers[::2], numbers[1::2])) if field.name == "padding" else numbers
        elif annotation == "bool" and text:
            raise ValueError(f"'{field.name}' takes no value")
        else:
            taken[field.name] = True if annotation == "bool" else _READERS.get(annotation, str)(text)
    return taken
