"""The tuning records that a compilation looked up. Its cached result holds while they are unchanged."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from miopen_ir.model.options import Options
from miopen_ir.model.target import Target, choose_target


class Answer(NamedTuple):
    problem: str
    constant_filter: bool
    perf_config: str | None


def noting_answers(options: Options, answers: list[Answer]) -> Options:
    """`options` with a lookup that also appends each of its answers to `answers`."""

    def lookup(problem: str, target: Target, constant_filter: bool) -> str | None:
        perf_config = options.lookup(problem, target, constant_filter) if options.lookup else None
        answers.append(Answer(problem, constant_filter, perf_config))
        return perf_config

    return replace(options, lookup=lookup)


def still_hold(answers: Iterable[Answer], options: Options) -> bool:
    target, lookup = choose_target(options.arch, options.num_cu, options.device), options.lookup
    return all(
        perf_config == (lookup(problem, target, constant_filter) if lookup else None)
        for problem, constant_filter, perf_config in answers
    )
