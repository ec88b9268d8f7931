"""What the reader of a format finds in a workload file. `workload.py` merges it into distinct problems.

A `line` counts from 1, and 0 stands for the whole file. In an ONNX model it is the node's number.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from miopen_ir.errors import ArgumentError
from miopen_ir.model.problem import Problem
from miopen_ir.workloads.command_text import describe
from miopen_ir.workloads.flags import Invocation


class PerSample(NamedTuple):
    """How a layer's GEMM grows with the batch: the value of `flag` is `factor` times the batch size."""

    flag: str
    factor: int


@dataclass(frozen=True)
class Found:
    """A command, and the name of its layer if the file gives one."""

    line: int
    flags: Invocation
    name: str = ""
    per_sample: PerSample | None = None

    @staticmethod
    def of(line: int, problem: Problem, name: str = "", per_sample: PerSample | None = None) -> Found:
        return Found(line, describe(problem), name, per_sample)


@dataclass(frozen=True)
class Note:
    """Why a line is broken or, if it is not `broken`, a warning about it."""

    line: int
    message: str
    broken: bool = True

    @staticmethod
    def warning(line: int, message: str) -> Note:
        return Note(line, message, broken=False)


@dataclass(frozen=True)
class Skipped:
    """A line of another kind, such as a pooling command."""

    line: int


Finding = Found | Note | Skipped


def check_depth(left: int, right: int) -> None:
    """Refuses two matrices that differ in the length of the dimension that their product sums over."""
    if left != right:
        raise ArgumentError(f"the operands do not fit: one sums over {left} elements, the other over {right}")
