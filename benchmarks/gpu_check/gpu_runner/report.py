"""What a run found, as Markdown."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import geometric_mean
from textwrap import indent
from typing import Any

GOALS = {"f32": 0.8, "f16": 0.5}  # our speed, as a multiple of the peer's
_LONGEST_FAILURE = 2000  # characters. A compiler's log can be far longer.


@dataclass
class Report:
    cases: Sequence[Mapping[str, Any]]
    """As the bundle's manifest lists them. A race has a "layer", and a check has none."""
    facts: dict[str, str]
    outcomes: dict[int, Mapping[str, Any]] = field(default_factory=dict)
    """By the index of the case. One that has not run has none."""

    @property
    def checks(self) -> list[int]:
        return [index for index, case in enumerate(self.cases) if "layer" not in case]

    @property
    def races(self) -> list[int]:
        return [index for index, case in enumerate(self.cases) if "layer" in case]

    @property
    def failed(self) -> list[int]:
        return sorted(index for index, outcome in self.outcomes.items() if "failure" in outcome)

    @property
    def ok(self) -> bool:
        """Every check has passed, and no race gave a wrong result. Speed does not count."""
        return not self.failed and all(index in self.outcomes for index in self.checks)

    def summary(self) -> str:
        checks = [[kind, *self._counts(members)] for kind, members in self._by_kind(self.checks).items()]
        races = [self._race_summary(*kind) for kind in sorted(self._by_kind(self.races).items())]
        parts = [
            "# GPU check",
            "\n".join(f"- {name}: {fact}" for name, fact in self.facts.items()),
            _table(["Checks", "Passed", "Failed", "Not run"], [*checks, ["all", *self._counts(self.checks)]]),
        ]
        if races:
            parts += [
                _table(["Races", "Timed", "Failed", "Not run", "Speed", "Slowest", "Goal"], races),
                "Speed is the geometric mean of the peer's time over ours, so more is better.",
            ]
        return "\n\n".join(parts) + "\n"

    def __str__(self) -> str:
        parts = [self.summary()]
        if self.failed:
            parts += ["## Failures\n", *map(self._failure, self.failed)]
        if timed := self._passed(self.races):
            heads = ["Layer", "Race", "Ours, ms", "Peer, ms", "Speed", "Our TFLOP/s", "perf_config"]
            parts += ["## Each race\n", _table(heads, sorted(map(self._race, timed))) + "\n"]
        return "\n".join(parts)

    def _by_kind(self, indices: Iterable[int]) -> dict[str, list[int]]:
        kinds = defaultdict(list)
        for index in indices:
            kinds[self.cases[index]["kind"]].append(index)
        return kinds

    def _passed(self, indices: Iterable[int]) -> list[int]:
        return [x for x in indices if x in self.outcomes and "failure" not in self.outcomes[x]]

    def _counts(self, indices: Sequence[int]) -> list[int]:
        """How many have passed, have failed, and have not run."""
        passed, not_run = len(self._passed(indices)), len(set(indices) - set(self.outcomes))
        return [passed, len(indices) - passed - not_run, not_run]

    def _speed(self, index: int) -> float:
        return self.outcomes[index]["peer"] / self.outcomes[index]["ours"]

    def _race_summary(self, kind: str, indices: Sequence[int]) -> list[object]:
        speeds = [self._speed(index) for index in self._passed(indices)]
        figures = [f"{geometric_mean(speeds):.2f}", f"{min(speeds):.2f}"] if speeds else ["-", "-"]
        return [kind, *self._counts(indices), *figures, GOALS[self.cases[indices[0]]["layer"]["dtype"]]]

    def _race(self, index: int) -> list[str]:
        case, seconds = self.cases[index], self.outcomes[index]
        times = [f"{seconds[name] * 1e3:.3f}" for name in ("ours", "peer")]
        rates = [f"{self._speed(index):.2f}", f"{case['layer']['flops'] / seconds['ours'] / 1e12:.2f}"]
        return [case["layer"]["name"], case["kind"], *times, *rates, f"`{case['perf_config']}`"]

    def _failure(self, index: int) -> str:
        case, failure = self.cases[index], self.outcomes[index]["failure"][:_LONGEST_FAILURE]
        lines = [case["description"], *filter(None, [case.get("perf_config")]), failure]
        return f"Case {index}, {case['kind']}:\n\n" + indent("\n".join(lines), "    ") + "\n"


def _table(heads: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [heads, ["---"] * len(heads), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)
