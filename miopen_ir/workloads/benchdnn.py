"""oneDNN benchdnn's batch files: problem descriptors, and the options that say how to read them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

from miopen_ir.errors import ArgumentError
from miopen_ir.model.dtypes import DType
from miopen_ir.model.problem import ConvProblem
from miopen_ir.workloads.command_text import describe
from miopen_ir.workloads.findings import Finding, Found, Note
from miopen_ir.workloads.flags import shorten
from miopen_ir.workloads.grammars import grammar

_START = re.compile(
    r"_?(?:(?:g|mb|ic|oc|[iokspd][dhw])[0-9]+_*){2}"
    r"|--(?:reset|conv|deconv)(?:\s|$)|--(?:dir|dt|cfg|mb|batch|alg|[swd]tag|attr-[a-z-]+)="
)
_WORD = re.compile(r'(?:"[^"]*"?|[^\s"#])+|#.*')
_DIRECTIONS = {
    "FWD_B": (1, True),
    "FWD_D": (1, False),
    "FWD_I": (1, False),
    "BWD_D": (2, False),
    "BWD_W": (4, False),
    "BWD_WB": (4, True),
}


@dataclass(frozen=True)
class _Settings:
    directions: tuple[str, ...] = ("FWD_D",)
    types: tuple[str, ...] = ("f32",)
    batches: tuple[str, ...] = ("0",)  # 0 keeps the descriptor's


def is_batch_line(line: str) -> bool:
    return _START.match(line) is not None


class BatchReader:
    """An option holds until the next `--reset`, so one reader takes a file's lines in order."""

    def __init__(self) -> None:
        self._settings = _Settings()
        self._transposed = False

    def read(self, number: int, line: str) -> Iterator[Finding]:
        for word in _WORD.findall(line):
            try:
                if word.startswith("--"):
                    yield from self._set(number, *word[2:].partition("=")[::2])
                elif not word.startswith("#"):
                    yield from self._variants(number, word)
            except ArgumentError as error:
                yield Note(number, str(error))

    def _set(self, number: int, option: str, text: str) -> Iterator[Note]:
        field = {"dir": "directions", "dt": "types", "cfg": "types", "mb": "batches"}.get(option)
        if field:
            values = tuple(dict.fromkeys(text.split(","))) if text else getattr(_Settings(), field)
            if len(values) > 32:
                raise ArgumentError(f"--{option} has {len(values)} values, and the limit is 32")
            self._settings = replace(self._settings, **{field: values})
        elif option == "reset":
            self._settings = _Settings()
        elif option in ("conv", "deconv"):
            self._transposed = option == "deconv"
        elif option == "batch":
            raise ArgumentError(f"--batch is not followed: give {shorten(text)} as a workload file itself")
        else:
            yield Note(number, f"benchdnn's --{shorten(option)} has no effect here", broken=False)

    def _variants(self, number: int, descriptor: str) -> Iterator[Found]:
        problem, name = read_descriptor(descriptor, self._transposed)
        settings = self._settings
        for direction, dtype, batch in product(settings.directions, settings.types, settings.batches):
            if direction.upper() not in _DIRECTIONS:
                raise ArgumentError(f"--dir={shorten(direction)} is none of {', '.join(_DIRECTIONS)}")
            if not re.fullmatch("[0-9]{1,19}", batch):
                raise ArgumentError(f"--mb={shorten(batch)} is not a whole number")
            mask, bias = _DIRECTIONS[direction.upper()]
            values = {"forw": mask, "bias": bias, "batchsize": int(batch) or problem.batch}
            yield Found(number, replace(describe(problem), dtype=_element_type(dtype)).updated(values), name)


def _element_type(text: str) -> DType:
    if text.replace(":", "") == "s8s8s32":
        return DType.I8
    found = re.fullmatch(r"(f32|f16|bf16)(?::?\1){0,2}", text)
    if found is None:
        raise ArgumentError(f"the types '{shorten(text)}' are not supported: f32, f16, bf16 or s8:s8:s32")
    return DType.parse(found[1])


def read_descriptor(text: str, transposed: bool = False) -> tuple[ConvProblem, str]:
    """The problem and its name."""
    sizes, name = _parse(text)
    given = [axis for axis in "dhw" if any(key + axis in sizes for key in "iokspd")]
    if not given:
        raise ArgumentError("the descriptor has no spatial sizes, such as ih and kh")
    # A lone d or h stands for the axes after it too. A lone w is 1-D, which gets a height of 1.
    axes = {"d": "ddd", "h": "hh", "w": "-w", "hw": "hw", "dhw": "dhw"}.get("".join(given))
    if axes is None:
        raise ArgumentError("a descriptor with d and one of h and w needs the other too")
    sizes |= {"i-": 1, "k-": 1}
    for key in ["ic", "oc", *(kind + axis for axis in axes for kind in "ik")]:
        if key not in sizes:
            raise ArgumentError(f"the descriptor has no {key}")
    borders = [_border(sizes, axis, transposed) for axis in axes]
    problem = ConvProblem(
        batch=sizes.get("mb", 2),
        groups=sizes.get("g", 1),
        in_channels=sizes["ic"],
        out_channels=sizes["oc"],
        input_size=tuple(sizes["i" + axis] for axis in axes),
        filter_size=tuple(sizes["k" + axis] for axis in axes),
        stride=tuple(sizes.get("s" + axis, 1) for axis in axes),
        dilation=tuple(sizes.get("d" + axis, 0) + 1 for axis in axes),
        padding=tuple((before, max(after, 0)) for before, after in borders),
        transposed=transposed,
        output_padding=tuple(max(-after, 0) if transposed else 0 for _, after in borders),
    )
    for axis, size in zip(axes, problem.output_size):
        if sizes.get("o" + axis, size) != size:
            raise ArgumentError(f"o{axis} is {sizes['o' + axis]}, but the other sizes give at least {size}")
    return problem, name


def _parse(text: str) -> tuple[dict[str, int], str]:
    from lark import Tree, UnexpectedInput

    try:
        parts = grammar("benchdnn").parse(text).children
    except UnexpectedInput as error:
        rest = text[error.pos_in_stream or 0 :]
        raise ArgumentError(f"cannot read the descriptor from '{shorten(rest)}' on") from None
    sizes = {str(part.children[0]): int(str(part.children[1])) for part in parts if isinstance(part, Tree)}
    return sizes, "" if isinstance(parts[-1], Tree) else str(parts[-1])[1:].replace('"', "")


def _border(sizes: dict[str, int], axis: str, transposed: bool) -> tuple[int, int]:
    """The padding before and after. `ph` is the one before, and `oh` implies the other."""
    if "o" + axis not in sizes:
        return (sizes.get("p" + axis, 0),) * 2
    large, small = (sizes[key + axis] for key in ("oi" if transposed else "io"))
    reach = (sizes["k" + axis] - 1) * (sizes.get("d" + axis, 0) + 1) + 1
    total = (small - 1) * sizes.get("s" + axis, 1) + reach - large
    before = sizes.get("p" + axis, max(total, 0) // 2)
    return before, total - before
