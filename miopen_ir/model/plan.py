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
    """An array that the host provides. It is packed, unless it has `strides` and an `offset`, in elements."""

    name: str
    role: Role
    dtype: DType
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None = None
    offset: int | None = None

    @property
    def elements(self) -> int:
        """How many elements lie from the pointer that a kernel gets to the highest address, gaps included."""
        return prod(self.shape) if self.strides is None else span(self.shape, self.strides, self.offset or 0)

    @property
    def nbytes(self) -> int:
        return self.elements * self.dtype.itemsize


@dataclass(frozen=True)
class Scalar:
    """A number that the host passes by value, such as alpha."""

    name: str
    dtype: DType


@dataclass(frozen=True)
class Launch:
    """One run of a kernel. `args` names the buffers and scalars that it is given, in order.

    A `prepare` launch depends only on constant arguments, such as a filter, so a host may run it once.
    """

    kernel: str
    args: tuple[str, ...]
    global_size: tuple[int, ...]
    local_size: tuple[int, ...]
    prepare: bool = False


@dataclass(frozen=True)
class Function:
    """The launches that compute one function of the IR, in order, and what they work on.

    `perf_config`, `tuned` and `gemm_padding` (the share of multiplications that padding wastes) are for
    information. A host needs none of them.
    """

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
    """The source of some kernels, and the plan that runs them."""

    source: str
    plan: Plan


def _without_defaults(items: list[tuple[str, Any]]) -> dict[str, Any]:
    """Leaves out fields that are empty or false, except where that is a value like any other."""

    def is_written(key: str, value: Any) -> bool:
        if key == "offset":
            return value is not None
        return bool(value) or key in ("buffers", "launches", "args", "shape")

    return {key: value for key, value in items if is_written(key, value)}


def _fields_of(record: dict[str, Any]) -> dict[str, Any]:
    """A JSON object's values, with the types that the classes above have."""
    fields = {key: tuple(value) if isinstance(value, list) else value for key, value in record.items()}
    if "dtype" in record:
        fields["dtype"] = DType(record["dtype"])
    return fields


def _read_function(record: dict[str, Any]) -> Function:
    fields = dict(record)
    for key, kind in (("buffers", Buffer), ("launches", Launch), ("scalars", Scalar)):
        fields[key] = tuple(kind(**_fields_of(item)) for item in record.get(key, ()))
    return Function(**fields)
