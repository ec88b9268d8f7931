"""The parameters that a tuner should try for a problem."""

from __future__ import annotations

from collections import Counter
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice, zip_longest
from math import log2
from statistics import fmean

from xdsl.dialects.builtin import ModuleOp

from miopen_ir.dialect.build import build_module
from miopen_ir.dialect.conv import ConvOp
from miopen_ir.dialect.function import functions_of
from miopen_ir.dialect.gemm import WholeProductOp
from miopen_ir.errors import ArgumentError
from miopen_ir.model.options import Options
from miopen_ir.model.problem import Problem
from miopen_ir.model.target import Target
from miopen_ir.passes.conv.affix_params import forms_of, mark_filters_as_constant
from miopen_ir.passes.schedules.base import Forms, Schedule
from miopen_ir.passes.schedules.choice import target_of
from miopen_ir.passes.schedules.ranking import check_params, ranked_candidates

RANKED = 600  # how many of the cost model's best choices are considered
CANDIDATES = 64  # and how many of those are kept
SAMENESS_WEIGHT = 9  # how strongly a candidate is pushed back for resembling earlier ones

_Trait = tuple[str, str, object]  # a schedule's name, one of its fields, and that field's value


def _forms_and_target(module: ModuleOp, options: Options) -> tuple[Forms, Target]:
    function = functions_of(module)[0]
    if options.constant_filter:
        mark_filters_as_constant(function)
    (op,) = (op for op in function.walk() if isinstance(op, ConvOp | WholeProductOp))
    target = target_of(op, options)
    return forms_of(op, target.kind), target


def modelled_costs(problem: Problem, options: Options = Options()) -> dict[str, float]:
    """The cost that the models give to each of their best choices, by its `perf_config`."""
    forms, target = _forms_and_target(build_module(problem), options)
    best = islice(ranked_candidates(forms, target, options), RANKED) if forms else ()
    return {schedule.perf_config: cost for cost, schedule in best}


def tuning_space(problem: Problem, options: Options = Options()) -> list[str]:
    """Each `perf_config` worth trying. The default comes first, and then what differs most from it."""
    return tuning_space_of(build_module(problem), options)


def tuning_space_of(module: ModuleOp, options: Options) -> list[str]:
    """As `tuning_space`, for a module whose one function has one convolution or GEMM."""
    forms, target = _forms_and_target(module, options)
    if not forms:
        return []
    best = islice(ranked_candidates(forms, target, options), RANKED)
    ranked = list(dict.fromkeys(candidate.schedule for candidate in best))
    default, *others = _most_varied(ranked)
    variations = []
    for variation in default.variations(forms[default.algorithm]):
        with suppress(ArgumentError):
            check_params(variation, forms, target, replace(options, device=target))
            if variation != default:
                variations.append(variation)
    # A search may run out of time, so every third candidate is a variation of the default.
    mixed = chain.from_iterable(zip_longest(others[::2], others[1::2], variations))
    return [schedule.perf_config for schedule in dict.fromkeys([default, *filter(None, mixed)])]


def _most_varied(ranked: list[Schedule]) -> list[Schedule]:
    """Picks candidates that rank well but differ from each other.

    A cost model's best choices are nearly the same, and timing them all would teach little. So a candidate
    gets a penalty for each field whose value it shares with the candidates that were picked before it.
    """
    traits: dict[int, list[_Trait]] = {
        rank: [
            (schedule.kind, name, value) for name, value in {"kind": schedule.kind, **vars(schedule)}.items()
        ]
        for rank, schedule in enumerate(ranked)
    }
    seen, chosen = Counter[_Trait](), list[Schedule]()

    def penalty(rank: int) -> float:
        return log2(rank + 2) + SAMENESS_WEIGHT * fmean(log2(1 + seen[trait]) for trait in traits[rank])

    while traits and len(chosen) < CANDIDATES:
        best = min(traits, key=penalty)
        seen.update(traits.pop(best))
        chosen.append(ranked[best])
    return chosen
