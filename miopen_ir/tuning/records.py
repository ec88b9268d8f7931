"""What tuning finds, and what it is filed under."""

from __future__ import annotations

from dataclasses import astuple, dataclass, field
from typing import Literal, NamedTuple

from miopen_ir.model.options import Options
from miopen_ir.model.target import MachineKind, Target, choose_target

Outcome = Literal["won", "lost", "slow", "wrong", "crashed", "hung", "refused"]
"""How a candidate fared, as the database stores it. docs/tuning.md explains each."""


class Key(NamedTuple):
    """Everything that decides which parameters are best, as text. Findings are filed under it."""

    problem: str
    options: str
    device: str
    driver: str
    target: str


def make_key(problem: str, options: Options, device: str, driver: str) -> Key:
    """`options.device` must be set. `arch` and `num_cu` count only where they change the target."""
    target = choose_target(options.arch, options.num_cu, options.device)
    return Key(problem, options_text(options), device, driver, target_text(target))


def options_text(options: Options) -> str:
    words = []
    if options.constant_filter:
        words.append("constant_filter")
    if not options.winograd:
        words.append("no_winograd")
    if options.matrix_instructions is not None:
        words.append("matrix_instructions" if options.matrix_instructions else "no_matrix_instructions")
    if options.workspace_limit is not None:
        words.append(f"workspace_limit={options.workspace_limit}")
    return " ".join(words)


def target_text(target: Target) -> str:
    """Stored records are found by this text, so it stays as it is when `Target` gains a field."""
    is_cpu = target.kind is MachineKind.CPU
    vectors = f" lanes={target.lanes} registers={target.vector_registers}" if is_cpu else ""
    return f"{target.kind}{vectors} units={target.compute_units}"


@dataclass(frozen=True)
class Trial:
    """How one candidate fared. `compiler` is the fingerprint of the compiler that built it.

    `rival` is the `perf_config` that led at the time, or empty if the default did. Only a winner has
    `default_seconds`, which comes from the same race as `seconds`.
    """

    key: Key
    compiler: str
    perf_config: str
    outcome: Outcome
    rival: str = ""
    seconds: float = 0.0
    default_seconds: float = 0.0
    scratch_bytes: int = 0
    note: str = ""


@dataclass(frozen=True)
class Record:
    """A verified winner. `retired` says why a later search found it no longer worth using."""

    key: Key
    compiler: str
    perf_config: str
    seconds: float
    default_seconds: float
    scratch_bytes: int
    date: str
    retired: str = ""

    @property
    def speedup(self) -> float:
        return self.default_seconds / self.seconds

    def supersedes(self, other: Record) -> bool:
        """Whether this record should replace `other`, which has the same key.

        The larger speedup wins. Two compilers have different defaults, so their speedups do not compare, and
        then the newer record wins. The same goes if either is retired.
        """
        if self.compiler != other.compiler or self.retired or other.retired:
            return self.date > other.date
        return self.speedup > other.speedup


@dataclass(frozen=True)
class TuningResult:
    """A finished search. `perf_config` is the winner's, or the default's if nothing beat it."""

    key: Key
    compiler: str
    budget: float
    candidates: int
    tried: int
    default_config: str
    default_seconds: float
    perf_config: str
    seconds: float

    @property
    def tuned(self) -> bool:
        return self.perf_config != self.default_config

    @property
    def speedup(self) -> float:
        return self.default_seconds / self.seconds


@dataclass
class History:
    """What earlier runs left under one key."""

    record: Record | None = None
    result: TuningResult | None = None
    trials: list[Trial] = field(default_factory=list)


def row_values(finding: Record | Trial | TuningResult) -> list[object]:
    """The fields of the finding's key, followed by its other fields."""
    key, *others = astuple(finding)
    return [*key, *others]
