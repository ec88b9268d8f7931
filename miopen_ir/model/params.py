"""A schedule's parameters as a plain value and as text, and the table of the schedules.

The text is called `perf_config`. It names the schedule and then its fields, as in `direct:lanes=4,vector=n`.
The GPU schedule keeps upstream's spelling, which is a list of numbers.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import MISSING, dataclass, fields, replace
from pkgutil import resolve_name
from typing import Any, ClassVar, Self

from miopen_ir.errors import ArgumentError
from miopen_ir.model.target import MachineKind

SCHEDULES = {
    "gpu": "miopen_ir.passes.schedules.gpu.schedule:GpuSchedule",
    "matrix": "miopen_ir.passes.schedules.matrix.schedule:MatrixSchedule",
    "cpu": "miopen_ir.passes.schedules.cpu.schedule:CpuSchedule",
    "reordered": "miopen_ir.passes.schedules.cpu.reordered:ReorderedSchedule",
    "dot": "miopen_ir.passes.schedules.dot.schedule:DotSchedule",
    "winograd": "miopen_ir.passes.schedules.winograd.schedule:WinogradSchedule",
    "direct": "miopen_ir.passes.schedules.direct.schedule:DirectSchedule",
    "directdot": "miopen_ir.passes.schedules.dot.direct:DirectDotSchedule",
    "map": "miopen_ir.passes.schedules.maps.params:MapParams",
}
"""The class of each schedule, by the name that it has in a `perf_config` and in `#miopen.params`.

The schedules build IR, and IR holds their parameters. So they are listed by name, as plugins are, and each
is imported when it is first needed.
"""

MAX_UNROLLED = 256
"""The most accumulators in one register tile."""

MAX_FIELD_VALUE = 2**30
_MAX_DIGITS = 19  # A longer number is refused as text, without being converted.

UPSTREAM_FIELDS = ("block_size", "m_per_block", "n_per_block", "k_per_block", "m_per_thread", "n_per_thread")
"""The fields of the GPU schedule that upstream's `perf_config` lists, in its order."""

MATRIX_FIELD_COUNTS = {"": 8, "v2": 9, "v3": 11, "v4": 14}
"""The length of upstream's list for matrix instructions, by version. Nothing else marks such a list."""
_UPSTREAM_WAVES = 4


@dataclass(frozen=True, kw_only=True)
class Params(ABC):
    """What the dialect knows of a schedule: named fields, which are checked when they are set."""

    kind: ClassVar[str]
    """The schedule's name in `SCHEDULES`."""
    choices: ClassVar[Mapping[str, tuple[Any, ...]]] = {"lanes": (1, 2, 4, 8, 16)}
    """The values that a field may have. A field that is not listed takes any positive whole number."""

    def __post_init__(self) -> None:
        for field in fields(self):
            value, allowed = getattr(self, field.name), self.choices.get(field.name)
            if allowed is None:
                valid = isinstance(value, int) and 1 <= value <= MAX_FIELD_VALUE
                self.require(valid, f"{field.name} must be a whole number from 1 to 2**30")
            else:
                self.require(value in allowed, f"{field.name} must be one of {', '.join(map(str, allowed))}")
                # Where the choices are the members of an enum, this turns a word into its member.
                object.__setattr__(self, field.name, allowed[allowed.index(value)])
        self.check_fields()

    @property
    @abstractmethod
    def machine(self) -> MachineKind:
        """The kind of machine that the kernel is shaped for. It still runs on the other kind."""

    @abstractmethod
    def check_fields(self) -> None:
        """Calls `require` for each rule that relates one field to another."""

    @property
    def is_open(self) -> bool:
        """Whether a field is still to be chosen, as the instruction is in upstream's lists."""
        return False

    def require(self, holds: bool, rule: str) -> None:
        if not holds:
            raise ArgumentError(f"invalid perf_config '{self.perf_config}': {rule}")

    def with_fields(self, **changes: Any) -> Self:
        return replace(self, **changes)

    @property
    def perf_config(self) -> str:
        """Fields are named and defaults are left out, so stored text stays valid when a field is added."""
        given = [field.name for field in fields(self) if getattr(self, field.name) != field.default]
        return f"{self.kind}:" + ",".join(f"{name}={getattr(self, name)}" for name in given)

    @property
    def upstream_attributes(self) -> dict[str, int] | None:
        """The same parameters as the attributes of upstream's `gridwise_gemm`, if those can express them."""
        return None


def params_class(kind: str) -> type[Params]:
    if kind not in SCHEDULES:
        raise ArgumentError(f"unknown kind of parameters '{kind}'; the kinds are {', '.join(SCHEDULES)}")
    found: type[Params] = resolve_name(SCHEDULES[kind])
    return found


def make_params(kind: str, values: Mapping[str, Any]) -> Params:
    """The schedule `kind` with these fields. Unknown, missing and invalid fields are refused."""
    schedule = params_class(kind)
    defaults = {field.name: field.default for field in fields(schedule)}
    if unknown := [name for name in values if name not in defaults]:
        raise ArgumentError(f"{kind} parameters have no '{unknown[0]}'; they have {', '.join(defaults)}")
    if missing := [name for name, default in defaults.items() if default is MISSING and name not in values]:
        raise ArgumentError(f"{kind} parameters lack {', '.join(missing)}")
    return schedule(**values)


def parse_perf_config(text: str) -> Params:
    prefix, _, body = text.strip().rpartition(":")
    words = [word.strip() for word in body.split(",")]
    if len(words) == MATRIX_FIELD_COUNTS.get(prefix):
        kind, values = "matrix", _matrix_fields(text, prefix, words)
    elif prefix in ("", "v2"):
        kind, values = "gpu", _listed_fields(text, words, with_split=prefix == "v2")
    else:
        kind, values = prefix, _named_fields(text, words)
    return make_params(kind, {name: _number_or_word(value) for name, value in values.items()})


def _listed_fields(text: str, words: list[str], with_split: bool) -> dict[str, str]:
    names, spelled = UPSTREAM_FIELDS, "blockSize,mPerBlock,nPerBlock,kPerBlock,mPerThread,nPerThread"
    wanted = [*names, "split_k"] if with_split else [*names]
    if len(words) != len(wanted):
        spelled += ",splitK" if with_split else ""
        raise ArgumentError(
            f"invalid perf_config '{text}': it needs {len(wanted)} fields, {spelled}, but has {len(words)}"
        )
    return dict(zip(wanted, words))


def _matrix_fields(text: str, version: str, words: list[str]) -> dict[str, str]:
    """Upstream's list for matrix instructions. Its later fields tune choices that we do not have."""
    names = ["m_per_block", "n_per_block", "kpack_per_block", "m_per_wave", "n_per_wave", "kpack", "split_k"]
    if version == "v4":
        names.insert(names.index("kpack"), "side")
    given = dict(zip(names if version else names[:-1], map(_number_or_word, words)))
    numbers = {name: value for name, value in given.items() if isinstance(value, int) and value > 0}
    if wrong := [name for name in given if name not in numbers]:
        raise ArgumentError(
            f"invalid perf_config '{text}': {wrong[0]} must be a whole number from 1 to 2**30"
        )
    if version in ("v2", "v3"):
        # For MFMA the fifth field is the instruction's side, and the block is cut into at most four waves.
        side = numbers["side"] = numbers["n_per_wave"]
        down = max(1, min(numbers["m_per_block"] // numbers["m_per_wave"], _UPSTREAM_WAVES))
        if numbers["m_per_block"] % numbers["m_per_wave"] == 0:
            numbers["m_per_wave"] = numbers["m_per_block"] // down
        numbers["n_per_wave"] = max(numbers["n_per_block"] // (_UPSTREAM_WAVES // down), side)
    instruction = {16: "any16", 32: "any32"}.get(numbers.pop("side", 0), "any")
    return {"instruction": instruction} | {name: str(value) for name, value in numbers.items()}


def _named_fields(text: str, words: list[str]) -> dict[str, str]:
    values: dict[str, str] = {}
    for word in words:
        name, _, value = word.partition("=")
        if values.setdefault(name, value) != value:
            raise ArgumentError(f"invalid perf_config '{text}': '{name}' is given twice")
    return values


def _number_or_word(text: str) -> int | str:
    return int(text) if text.isdecimal() and len(text) <= _MAX_DIGITS else text


def __getattr__(name: str) -> type[Params]:
    """The schedules under the names that they were released with, such as `CpuParams`."""
    for kind in SCHEDULES:
        if name == f"{kind.title()}Params":
            return params_class(kind)
    raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
