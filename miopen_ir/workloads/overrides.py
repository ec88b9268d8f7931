"""Driver flags from the command line that replace those of every command in a workload file."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from miopen_ir.workloads.command import FORWARD, RunFlags
from miopen_ir.workloads.findings import Found, Note
from miopen_ir.workloads.flags import CONV, FAMILIES, RUN_FLAGS, Family, Invocation, Values

_RUN_FLAGS = frozenset(flag.name for flag in RUN_FLAGS)


class Overrides:
    """A letter means different things to different base commands, so overrides go by their long names.

    The letters in `words` are those of `family`, unless `words` starts with a base command of its own.
    """

    def __init__(self, words: Sequence[str], family: Family) -> None:
        self._dtype = None
        if words and not words[0].startswith("-"):
            base = Invocation.read(words[:1])
            family, self._dtype, words = base.family, base.dtype, words[1:]
        given = family.read(words, *FAMILIES)
        self.run = RunFlags(**{name: value for name, value in given.items() if name in _RUN_FLAGS})
        self._values: Values = {name: value for name, value in given.items() if name not in _RUN_FLAGS}
        # For each flag and family, how many commands had no use for the override.
        self._unused: Counter[tuple[str, str]] = Counter()

    def apply(self, found: Found) -> Invocation:
        family, values = found.flags.family, dict(self._values)
        if found.per_sample and "batchsize" in values:
            values[found.per_sample.flag] = values.pop("batchsize") * found.per_sample.factor
        if "forw" in values and family is not CONV:  # The other families only run forward.
            directions = values.pop("forw")
            includes_forward = directions == 0 or directions & FORWARD
            if not includes_forward:
                self._unused["forw", family.name] += 1
        for name in [name for name in values if name not in family.flags]:
            self._unused[name, family.name] += 1
            del values[name]
        # An override of a padding or a layout also replaces the line's end padding or strides.
        dropped = {f"{name}_end" for name in values} | {
            name.replace("_layout", "_strides") for name in values
        }
        dropped |= _RUN_FLAGS
        kept = {name: value for name, value in found.flags.given.items() if name not in dropped}
        return Invocation(family, self._dtype or found.flags.dtype, kept | values)

    def warnings(self) -> list[Note]:
        return [
            Note.warning(0, f"--{name} does not apply to {family} ({count} left as they are)")
            for (name, family), count in self._unused.items()
        ]
