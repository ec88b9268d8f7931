"""`// expected-error @+1 {{text}}`: the diagnostics that a test says it must get, as in MLIR."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from miopen_ir.syntax.source import Diagnostic, Source, SourceError

_START = re.compile(r"expected-(error|warning|remark|note)\b")
_EXPECTATION = re.compile(
    _START.pattern + r"(?P<regex>-re)? *(?:@(?P<place>[+-]\d{1,9}|above|below))? *\{\{(?P<text>.*)\}\}\s*$"
)


@dataclass(frozen=True)
class _Expectation:
    severity: str
    line: int
    pattern: re.Pattern[str]
    unmet: Diagnostic

    def matches(self, found: Diagnostic) -> bool:
        same_place = (found.severity, found.line) == (self.severity, self.line)
        return same_place and self.pattern.search(found.message) is not None


def check_diagnostics(source: Source, found: Sequence[Diagnostic]) -> None:
    """Raises a `SourceError` that lists each diagnostic that is unexpected or missing."""
    expected = list(_expectations(source))
    failures = [
        source.diagnostic(item.line, item.column, f"unexpected {item.severity}: {item.message}")
        for item in found
        if not any(expectation.matches(item) for expectation in expected)
    ]
    failures += [expectation.unmet for expectation in expected if not any(map(expectation.matches, found))]
    if failures:
        raise SourceError(*failures)


def _expectations(source: Source) -> Iterator[_Expectation]:
    starts = {
        line: start
        for line, text in enumerate(source.lines, source.first_line)
        if "//" in text and (start := _START.search(text, text.index("//")))
    }
    for line, start in starts.items():
        column, found = start.start() + 1, _EXPECTATION.match(start.string, start.start())
        if found is None:
            if not re.search(r"@|\{\{", start.string[start.end() :]):
                continue  # a comment that only speaks of them
            form = f"{start[0]} [@+N|@-N|@above|@below] {{{{text}}}}"
            raise SourceError(source.diagnostic(line, column, f"cannot read this; the form is `{form}`"))
        step = {"above": -1, "below": 1}.get(found["place"], 0)
        target = line + (step or int(found["place"] or 0))
        while step and target in starts:
            target += step
        pieces = re.split(r"\{\{(.*?)\}\}", found["text"]) if found["regex"] else [found["text"]]
        try:
            pattern = re.compile(
                "".join(f"(?:{p})" if at % 2 else re.escape(p) for at, p in enumerate(pieces))
            )
        except re.error as error:
            raise SourceError(
                source.diagnostic(line, column, f"invalid regular expression: {error}")
            ) from None
        message = f'expected {found[1]} "{found["text"]}" was not produced'
        yield _Expectation(found[1], target, pattern, source.diagnostic(line, column, message))
