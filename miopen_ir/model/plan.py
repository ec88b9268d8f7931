"""The compiler's product: OpenCL source, and the launch plan that tells a host how to run it."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass
from math import prod
from typing import Any

from miopen_ir.errors import ArgumentError
from miopen_ir.model.dtypes import DType
from miopen_ir.model.layout import Role, span

PLAN_VERSION = 1


@dataclass(frozen=True)
class Buffer:
    """Packed, unless it has `strides` and `offset`, in elements."""

    name: str
    role: Role
    dtype: DType
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None = None
    offset: int | None = None

    @property
    def elements(self) -> int:
        """From the pointer that a kernel gets to the highest address, gaps included."""
        return prod(self.shape) if self.strides is None else span(self.shape, self.strides, self.offset or 0)

    @property
    def nbytes(self) -> int:
        return self.elements * self.dtype.itemsize


@dataclass(frozen=True)
class Scalar:
    name: str
    dtype: DType


@dataclass(frozen=True)
class Launch:
    """`args` names buffers and scalars. A `prepare` launch depends on the filter alone."""

    kernel: str
    args: tuple[str, ...]
    global_size: tuple[int, ...]
    local_size: tuple[int, ...]
    prepare: bool = False


@dataclass(frozen=True)
class Function:
    """`perf_config`, `tuned` and `gemm_padding` (the share of multiplications wasted) only inform."""

    name: str
    buffers: tuple[Buffer, ...]
    launches: tuple[Launch, ...]
    scalars: tuple[Scalar, ...] = ()
    perf_config: str | None = None
    tuned: bool = False
    gemm_padding: float = 0.0

    @property
    def scratch_bytes(self) -> int:
        return sum(buffer.nbytes for buffer in self.buffers if buffer.role == "scratch")


@dataclass(frozen=True)
class Plan:
    functions: tuple[Function, ...]
    build_options: str = ""

    def to_json(self) -> str:
        functions = [asdict(function, dict_factory=_without_defaults) for function in self.functions]
        plan = {"version": PLAN_VERSION, "build_options": self.build_options, "functions": functions}
        return json.dumps(plan, indent=2) + "\n"

    @staticmethod
    def from_json(text: str) -> Plan:
        try:
            plan = json.loads(text)
            if plan["version"] != PLAN_VERSION:
                raise ValueError(f"its version is {plan['version']}, and this release reads {PLAN_VERSION}")
            return Plan(tuple(map(_read_function, plan["functions"])), plan["build_options"])
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise ArgumentError(f"not a launch plan: {error}") from None


@dataclass(frozen=True)
class Program:
    source: str
    plan: Plan


def _without_defaults(items: list[tuple[str, Any]]) -> dict[str, Any]:
    always = ("buffers", "launches", "args", "shape")
    return {key: value for key, value in items if value or key in always or (key, value) == ("offset", 0)}


def _read(record: dict[str, Any]) -> dict[str, Any]:
    fields = {key: tuple(value) if isinstance(value, list) else value for key, value in record.items()}
    return fields | ({"dtype": DType(record["dtype"])} if "dtype" in record else {})


def _read_function(record: dict[str, Any]) -> Function:
    parts: dict[str, Any] = {
        key: tuple(kind(**_read(item)) for item in record.get(key, ()))
        for key, kind in (("buffers", Buffer), ("launches", Launch), ("scalars", Scalar))
    }
    return Function(**(record | parts))
