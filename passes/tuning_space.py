"""The parameters that a tuner should try for a problem."""

from __future__ import annotations

from collections import Counter
from itertools import islice
from math import log2
from statistics import fmean

from miopen_ir.dialect.build import build_module
from miopen_ir.dialect.conv import ConvOp
from miopen_ir.dialect.function import functions_of
from miopen_ir.dialect.gemm import GemmOp
from miopen_ir.options import Options
from miopen_ir.params import Params
from miopen_ir.passes.affix_params import forms_of
from miopen_ir.passes.lowering.choice import target_of
from miopen_ir.passes.lowering.traits import Gemm
from miopen_ir.passes.schedules import candidate_params
from miopen_ir.problem import Problem

_RANKED = 600
_CANDIDATES = 64


def tuning_space(problem: Problem, options: Options = Options()) -> list[str]:
    """Each `perf_config` worth trying. The default comes first, and then what differs most from it."""
    function = functions_of(build_module(problem))[0]
    (op,) = (op for op in function.walk() if isinstance(op, ConvOp | GemmOp))
    forms = forms_of(op, options) if isinstance(op, ConvOp) else {0: Gemm.of(op)}
    if not forms:
        return []
    ranked = islice(candidate_params(forms, target_of(op, options), options), _RANKED)
    return [params.perf_config for params in _varied(list(dict.fromkeys(ranked)))]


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
