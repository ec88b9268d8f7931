"""Joins programs that were compiled apart into one source file."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from miopen_ir.codegen.c.table import C
from miopen_ir.model.plan import Program

# The three functions of a kernel, where they are defined or called.
_FUNCTION = re.compile(r"\b(group_of|part_of|run)_(\w+)(?=\()")


class Merged(NamedTuple):
    source: str
    names: Mapping[tuple[str, str], str]
    """The new name of each kernel, by its program's source and its name there."""


def merge(programs: Sequence[Program]) -> Merged:
    """Each helper is kept once. Each kernel's name gets its program's number, as programs may share names."""
    helpers: dict[str, None] = {}
    names: dict[tuple[str, str], str] = {}
    kernels = []
    for index, program in enumerate(programs):
        description, _, definitions = program.source.partition(C.prelude)
        own_helpers, _, own_kernels = definitions.partition(C.after_helpers)
        helpers |= dict.fromkeys(own_helpers.strip().split("\n\n"))
        _, _, facts = description.partition("//\n")
        kernels.append(facts + _FUNCTION.sub(rf"\1_step{index}_\2", own_kernels).lstrip())
        for function in program.plan.functions:
            names |= {(program.source, x.kernel): f"step{index}_{x.kernel}" for x in function.launches}
    paragraphs = [f"{helper}\n" for helper in helpers if helper]
    return Merged("\n".join([C.prelude, *paragraphs, *kernels]), names)
