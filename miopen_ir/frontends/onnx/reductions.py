"""The Reduce ops, and those that find where the largest or the smallest element is."""

from __future__ import annotations

from collections.abc import Callable, Collection
from functools import partial
from math import prod

import numpy as np
from xdsl.ir import SSAValue

from miopen_ir.dialect.fused import Combiner
from miopen_ir.dialect.types import shape_of
from miopen_ir.frontends.layers.reductions import log_sum_exp, mean
from miopen_ir.frontends.onnx.call import Call, Lowering, f32
from miopen_ir.frontends.onnx.values import FLOATS, NUMBERS, STORABLE, to_store
from miopen_ir.model.dtypes import DType
from miopen_ir.model.scalar import Scalar, apply, compare, select

Formula = Callable[[Scalar], Scalar]


def _shape_without(call: Call, axes: Collection[int]) -> list[int]:
    sizes = enumerate(call.shape())
    return [
        1 if dim in axes else size for dim, size in sizes if call.attribute("keepdims") or dim not in axes
    ]


def _reduction(layer: Callable[[Call, list[int]], SSAValue], types: Collection[str] = FLOATS) -> Lowering:
    def build(call: Call) -> SSAValue:
        axes = sorted(set(call.axes([] if call.attribute("noop_with_empty_axes") else range(call.rank))))
        return call.builder.reshape(layer(call, axes), _shape_without(call, axes))

    return Lowering(build, types, settings=["axes"])


def _combined(combiner: Combiner, types: Collection[str]) -> Lowering:
    return _reduction(lambda call, axes: call.builder.reduce(combiner, call.tensor(), axes), types)


def _sum_of(term: Formula, finish: Formula) -> Lowering:
    def layer(call: Call, axes: list[int]) -> SSAValue:
        terms = call.map(term, call.value(), dtype=np.dtype(np.float32))
        return call.map(finish, f32(call.builder.reduce(Combiner.SUM, terms, axes)))

    return _reduction(layer)


def _index_of(combiner: Combiner, call: Call, x: SSAValue, axis: int) -> SSAValue:
    """Finds the extreme value, and then the first or the last place that holds it. The axis stays."""
    builder = call.builder
    tie_breaker = Combiner.MAX if call.attribute("select_last_index") else Combiner.MIN

    def index_if_extreme(value: Scalar, extreme: Scalar, index: Scalar) -> Scalar:
        found = compare("oeq" if value.is_float else "eq", value, extreme)
        if value.is_float:  # A NaN is the extreme wherever there is one.
            found = apply("arith.ori", found, compare("uno", value, value))
        return select(found, index, tie_breaker.identity(DType.I32))

    extremes = builder.reduce(combiner, x, [axis], keep_dims=True)
    candidates = builder.map(index_if_extreme, x, extremes, _indices(call, x, axis))
    return builder.reduce(tie_breaker, candidates, [axis], keep_dims=True)


def _indices(call: Call, x: SSAValue, axis: int) -> SSAValue:
    size, *later = shape_of(x)[axis:]
    return call.builder.constant(np.arange(size, dtype=np.int32).reshape(size, *[1] * len(later)))


def _arg_extreme(combiner: Combiner, call: Call) -> SSAValue:
    found = _index_of(combiner, call, call.tensor(), call.axis())
    return call.builder.reshape(found, _shape_without(call, [call.axis()]))


def _hardmax(call: Call) -> SSAValue:
    """Before opset 13 it ran over all the axes from `axis` on."""
    builder, x, axis = call.builder, call.tensor(), call.axis()
    if call.opset < 13:
        x = builder.reshape(x, (*call.shape()[:axis], prod(call.shape()[axis:])))

    def one_if_equal(index: Scalar, found: Scalar) -> Scalar:
        return to_store(compare("eq", index, found), call.result_type)

    marked = builder.map(one_if_equal, _indices(call, x, axis), _index_of(Combiner.MAX, call, x, axis))
    return builder.reshape(marked, call.shape())


LOWERINGS = {
    "ReduceSum": _combined(Combiner.SUM, NUMBERS),
    "ReduceMax": _combined(Combiner.MAX, STORABLE),
    "ReduceMin": _combined(Combiner.MIN, STORABLE),
    "ReduceMean": _reduction(lambda call, axes: mean(call.builder, call.tensor(), axes)),
    "ReduceLogSumExp": _reduction(lambda call, axes: log_sum_exp(call.builder, call.tensor(), axes)),
    "ReduceL1": _sum_of(partial(apply, "math.absf"), lambda total: total),
    "ReduceL2": _sum_of(lambda x: x * x, partial(apply, "math.sqrt")),
    "ReduceSumSquare": _sum_of(lambda x: x * x, lambda total: total),
    "ReduceLogSum": _sum_of(lambda x: x, partial(apply, "math.log")),
    "ArgMax": Lowering(partial(_arg_extreme, Combiner.MAX), STORABLE),
    "ArgMin": Lowering(partial(_arg_extreme, Combiner.MIN), STORABLE),
    "Hardmax": Lowering(_hardmax, folds=False),
}
