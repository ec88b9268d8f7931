"""The compiler's product: source code, and the launch plan that tells a host how to run it."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, replace
from math import prod
from typing import Any

from miopen_ir.errors import ArgumentError
from miopen_ir.model.dtypes import DType
from miopen_ir.model.layout import Role, span
from miopen_ir.model.size_text import parse_size
from miopen_ir.model.sizes import Size, Sizes, Symbol, all_at, evaluate, is_dynamic, symbol

PLAN_VERSION = 2
"""Version 2 adds run-time sizes. A plan that has none is written as version 1, which older hosts read."""

_FIELDS_WITH_SIZES = ("shape", "global_size", "sizes")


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

    def at(self, sizes: Sizes) -> Buffer:
        if not is_dynamic(*self.shape):
            return self
        return replace(self, shape=all_at(self.shape, sizes))


@dataclass(frozen=True)
class Scalar:
    """A number that the host passes by value, such as alpha."""

    name: str
    dtype: DType


@dataclass(frozen=True)
class Launch:
    """One run of a kernel. `args` names the buffers and scalars that it is given, in order.

    After those the kernel takes the values of `sizes`, each as a 32-bit integer.
    A `prepare` launch depends only on constant arguments, such as a filter, so a host may run it once.
    """

    kernel: str
    args: tuple[str, ...]
    global_size: tuple[int, ...]
    local_size: tuple[int, ...]
    prepare: bool = False
    sizes: tuple[int, ...] = ()

    def at(self, sizes: Sizes) -> Launch:
        return replace(self, global_size=all_at(self.global_size, sizes), sizes=all_at(self.sizes, sizes))


@dataclass(frozen=True)
class Function:
    """The launches that compute one function of the IR, in order, and what they work on.

    `perf_config`, `tuned` and `gemm_padding` (the share of multiplications that padding wastes) are for
    information. A host needs none of them.

    If there are run-time `sizes`, shapes and grids are formulas in them. The kernels are then right only
    where each size is within its range, and none of the `conditions` is negative.
    """

    name: str
    buffers: tuple[Buffer, ...]
    launches: tuple[Launch, ...]
    scalars: tuple[Scalar, ...] = ()
    perf_config: str | None = None
    tuned: bool = False
    gemm_padding: float = 0.0
    sizes: tuple[Symbol, ...] = ()
    conditions: tuple[int, ...] = ()

    @property
    def scratch_bytes(self) -> int:
        return sum(buffer.nbytes for buffer in self.buffers if buffer.role == "scratch")

    @property
    def typical_sizes(self) -> Sizes:
        return {size.name: size.typical for size in self.sizes}

    def accepts(self, sizes: Sizes) -> bool:
        return self.objection_to(sizes) is None

    def objection_to(self, sizes: Sizes) -> str | None:
        """Why the kernels cannot run at these sizes, or None if they can."""
        for size in self.sizes:
            if size.name not in sizes:
                return f"needs a value for the run-time size {size.name}"
            if not size.low <= sizes[size.name] <= size.high:
                return f"takes {size.name} from {size.low} to {size.high}, not {sizes[size.name]}"
        if any(evaluate(condition, sizes) < 0 for condition in self.conditions):
            given = ", ".join(f"{size.name} = {sizes[size.name]}" for size in self.sizes)
            return f"was not compiled for sizes as large as {given}; compile it with such typical sizes"
        return None

    def at(self, sizes: Sizes) -> Function:
        """The function with a number in place of each formula. Sizes that it cannot take are refused."""
        if not self.sizes:
            return self
        if objection := self.objection_to(sizes):
            raise ArgumentError(f"{self.name} {objection}")
        buffers = tuple(buffer.at(sizes) for buffer in self.buffers)
        launches = tuple(launch.at(sizes) for launch in self.launches)
        return replace(self, buffers=buffers, launches=launches, sizes=(), conditions=())


@dataclass(frozen=True)
class Plan:
    functions: tuple[Function, ...]
    build_options: str = ""

    def to_json(self) -> str:
        functions = [asdict(function, dict_factory=_without_defaults) for function in self.functions]
        version = PLAN_VERSION if any(function.sizes for function in self.functions) else 1
        plan = {"version": version, "build_options": self.build_options, "functions": functions}
        return json.dumps(plan, indent=2, default=_size_as_json) + "\n"

    @staticmethod
    def from_json(text: str) -> Plan:
        try:
            plan = json.loads(text)
            if plan["version"] not in range(1, PLAN_VERSION + 1):
                raise ValueError(
                    f"its version is {plan['version']}, and this release reads up to {PLAN_VERSION}"
                )
            return Plan(tuple(map(_read_function, plan["functions"])), plan["build_options"])
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise ArgumentError(f"not a launch plan: {error}") from None


@dataclass(frozen=True)
class Program:
    """The source of some kernels, and the plan that runs them."""

    source: str
    plan: Plan

    def at(self, sizes: Sizes) -> Program:
        """The same kernels, with a plan for these values of the run-time sizes."""
        functions = tuple(function.at(sizes) for function in self.plan.functions)
        return replace(self, plan=replace(self.plan, functions=functions))


def _size_as_json(size: Size | Symbol) -> object:
    if isinstance(size, Symbol):
        return {"name": size.name, "low": size.low, "high": size.high, "typical": size.typical}
    return str(size)


def _read_sizes(items: list[int | str], known: Sizes) -> tuple[int, ...]:
    return tuple(parse_size(item, known) if isinstance(item, str) else item for item in items)


def _without_defaults(items: list[tuple[str, Any]]) -> dict[str, Any]:
    """Leaves out fields that are empty or false, except where that is a value like any other."""

    def is_written(key: str, value: Any) -> bool:
        if key == "offset":
            return value is not None
        return bool(value) or key in ("buffers", "launches", "args", "shape")

    return {key: value for key, value in items if is_written(key, value)}


def _fields_of(record: dict[str, Any], known: Sizes) -> dict[str, Any]:
    """A JSON object's values, with the types that the classes above have."""
    fields = {key: tuple(value) if isinstance(value, list) else value for key, value in record.items()}
    fields |= {key: _read_sizes(record[key], known) for key in _FIELDS_WITH_SIZES if key in record}
    if "dtype" in record:
        fields["dtype"] = DType(record["dtype"])
    return fields


def _read_function(record: dict[str, Any]) -> Function:
    fields = dict(record)
    known = {size["name"]: symbol(**size) for size in record.get("sizes", ())}
    fields["sizes"] = tuple(Symbol(**size) for size in record.get("sizes", ()))
    fields["conditions"] = _read_sizes(record.get("conditions", []), known)
    for key, kind in (("buffers", Buffer), ("launches", Launch), ("scalars", Scalar)):
        fields[key] = tuple(kind(**_fields_of(item, known)) for item in record.get(key, ()))
    return Function(**fields)
