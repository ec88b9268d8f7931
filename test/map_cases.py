"""Small maps and reductions that between them take every form of kernel, each with NumPy's result."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from tensor_programs import module_of

from miopen_ir.dialect.fused import Combiner
from miopen_ir.frontends.layers import movement, pooling

TO_NHWC, TO_NCHW = (0, 2, 3, 1), (0, 3, 1, 2)
COMBINERS = {Combiner.SUM: np.sum, Combiner.MAX: np.max, Combiner.MIN: np.min}


class Case(NamedTuple):
    shapes: list[tuple[int, ...]]
    build: Callable
    expected: Callable

    def arguments(self, dtype=np.float32):
        """Small whole numbers, whose sums and products are exact in any order."""
        random = np.random.default_rng(0)
        return [random.integers(-9, 10, shape).astype(dtype) for shape in self.shapes]

    def module(self, arguments):
        return module_of(self.build, *arguments)


def reduction(combiner, shape, axes):
    return Case([shape], lambda b, x: b.reduce(combiner, x, axes), lambda x: COMBINERS[combiner](x, axes))


def scaling(shape, factors):
    return Case([shape, factors], lambda b, *both: b.map(lambda x, y: x * y, *both), np.multiply)


def transposing(shape, order):
    return Case([shape], lambda b, x: b.transpose(x, order), lambda x: x.transpose(order))


def max_pool(shape, taps, stride, order=(0, 1, 2, 3)):
    """`order` turns an array of `shape` into NCHW."""
    padding, back = [(taps // 2, taps // 2)] * 2, np.argsort(order).tolist()
    window = pooling.Window([taps] * 2, [stride] * 2, [1, 1], padding)

    def expected(x):
        padded = np.pad(x.transpose(order), [(0, 0), (0, 0), *padding], mode="edge")
        windows = sliding_window_view(padded, (taps, taps), (2, 3))[:, :, ::stride, ::stride]
        return windows.max((4, 5)).transpose(back)

    return Case(
        [shape], lambda b, x: b.transpose(pooling.max_pool(b, b.transpose(x, order), window), back), expected
    )


# Few sizes are whole vectors or whole work-groups, so that every tail is there.
CASES = {
    "rows": scaling((2, 3, 37), (3, 1)),
    "long_rows": scaling((3, 1031), (1031,)),
    "woven_factors": scaling((2, 37, 3), (2, 1, 3)),
    "woven_planes": transposing((2, 3, 5, 7), TO_NHWC),
    "woven_repeats": Case([(3, 19)], lambda b, x: movement.repeat(b, x, 1, 2), lambda x: x.repeat(2, 1)),
    "squares": transposing((2, 19, 5, 7), TO_NHWC),
    "strided_pool": max_pool((1, 2, 7, 37), 3, 2),
    "wide_pool": max_pool((1, 5, 6, 37), 5, 1, TO_NCHW),
    "sum_of_rows": reduction(Combiner.SUM, (3, 301), (1,)),
    "sum_of_columns": reduction(Combiner.SUM, (301, 21), (0,)),
    "max_of_rows": reduction(Combiner.MAX, (5, 77), (1,)),
    "min_of_channels": reduction(Combiner.MIN, (3, 5, 41), (0, 2)),
    "max_of_all": reduction(Combiner.MAX, (1100,), (0,)),
}
