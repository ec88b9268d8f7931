"""The parameters that a tuner should try for a problem."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice, zip_longest
from math import log2
from statistics import fmean

from miopen_ir.dialect.build import build_module
from miopen_ir.dialect.conv import ConvOp
from miopen_ir.dialect.function import functions_of
from miopen_ir.dialect.gemm import GemmOp
from miopen_ir.errors import ArgumentError
from miopen_ir.model.options import Options
from miopen_ir.model.params import CpuParams, Params, winograd_tile
from miopen_ir.model.problem import Problem
from miopen_ir.passes.analysis.traits import Gemm
from miopen_ir.passes.conv.affix_params import forms_of
from miopen_ir.passes.schedules import candidate_params, check_params
from miopen_ir.passes.schedules.choice import target_of

_RANKED = 600
_CANDIDATES = 64


def tuning_space(problem: Problem, options: Options = Options()) -> list[str]:
    """Each `perf_config` worth trying. The default comes first, and then what differs most from it."""
    function = functions_of(build_module(problem))[0]
    (op,) = (op for op in function.walk() if isinstance(op, ConvOp | GemmOp))
    forms = forms_of(op, options) if isinstance(op, ConvOp) else {0: Gemm.of(op)}
    if not forms:
        return []
    target = target_of(op, options)
    default, *others = _varied(list(dict.fromkeys(islice(candidate_params(forms, target, options), _RANKED))))
    restaged = []
    for params in _restaged(default, forms[winograd_tile(default)]):
        with suppress(ArgumentError):
            check_params(params, forms, target, replace(options, device=target))
            restaged += [params] * (params != default)
    mixed = chain.from_iterable(zip_longest(others[::2], others[1::2], restaged))
    return [params.perf_config for params in dict.fromkeys([default, *filter(None, mixed)])]


def _restaged(params: Params, gemm: Gemm) -> Iterator[Params]:
    """The same tiles with other ways to fetch the operands, which the model only guesses at."""
    if not isinstance(params, CpuParams):
        return
    yield replace(params, prefetch="none" if params.prefetch != "none" else "abc")
    for role in "ab":
        operand = gemm.operands[role]
        for mode in params.choices[role]:
            if {"pack": True, "direct": operand.is_plain, "prepack": operand.is_filter}[str(mode)]:
                yield replace(params, **{role: mode})  # type: ignore[arg-type]
    yield from (replace(params, prefetch=role) for role in "abc")


def _varied(ranked: list[Params]) -> list[Params]:
    """A model ranks near-twins side by side. Push each one back for what it shares with earlier ones."""

    def traits(params: Params) -> list[tuple[str, object]]:
        return [
            (params.kind, params.kind),
            *((f"{params.kind} {name}", v) for name, v in vars(params).items()),
        ]

    left = [(log2(rank + 2), traits(params), params) for rank, params in enumerate(ranked)]
    seen, chosen = Counter[tuple[str, object]](), list[Params]()
    while left and len(chosen) < _CANDIDATES:
        best = min(left, key=lambda item: item[0] + 9 * fmean(log2(1 + seen[trait]) for trait in item[1]))
        left.remove(best)
        seen.update(best[1])
        chosen.append(best[2])
    return chosen
