"""What a reader finds in a workload file."""

from __future__ import annotations

from dataclasses import dataclass

from miopen_ir.errors import ArgumentError
from miopen_ir.model.problem import Problem
from miopen_ir.workloads.command_text import describe
from miopen_ir.workloads.flags import Invocation


@dataclass(frozen=True)
class Found:
    """A command. `line` counts from 1; in an ONNX model it is the node's number."""

    line: int
    flags: Invocation
    name: str = ""
    # A layer's GEMM grows with the batch size: this flag is so many times it.
    per_sample: tuple[str, int] | None = None

    @staticmethod
    def of(line: int, problem: Problem, name: str = "", per_sample: tuple[str, int] | None = None) -> Found:
        return Found(line, describe(problem), name, per_sample)


@dataclass(frozen=True)
class Note:
    """A line that is broken, or one that deserves a warning."""

    line: int
    message: str
    broken: bool = True


@dataclass(frozen=True)
class Skipped:
    """A line of another kind, such as a pooling command."""

    line: int


Finding = Found | Note | Skipped


def check_depth(left: int, right: int) -> None:
    if left != right:
        raise ArgumentError(f"the operands do not fit: one sums over {left} elements, the other over {right}")
