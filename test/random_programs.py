"""Seeded random programs of several ops, each built twice: as tensor IR, and as plain NumPy in float64."""

import random
from math import erf, prod, sqrt

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from tensor_programs import module_of

from miopen_ir.dialect.fused import Combiner
from miopen_ir.model import activations
from miopen_ir.model.scalar import maximum

UNARY = [
    (activations.relu, lambda x: np.maximum(x, 0)),
    (activations.silu, lambda x: x / (1 + np.exp(-x))),
    (activations.tanh, np.tanh),
    (activations.gelu, lambda x: x * (1 + np.vectorize(erf)(x / sqrt(2))) / 2),
    (activations.hardswish, lambda x: x * np.clip(x + 3, 0, 6) / 6),
    (lambda x: x * 0.5 - 1, lambda x: x * 0.5 - 1),
]
BINARY = [(lambda x, y: x + y, np.add), (lambda x, y: x * y, np.multiply), (maximum, np.maximum)]


def random_program(seed, steps=7):
    """A module, its arguments, and the results that NumPy gives for them."""
    rng, numbers = random.Random(seed), np.random.default_rng(seed)
    shape = (rng.choice([1, 2]), rng.choice([1, 3, 8, 20]), rng.randint(3, 9), rng.randint(3, 19))
    arguments = [numbers.normal(size=shape).astype("f") for _ in range(2)]
    expected = []

    def build(builder, *tensors):
        program = _Program(builder, rng, numbers, [(x, a.astype(float)) for x, a in zip(tensors, arguments)])
        for _ in range(steps):
            program.step()
        results = [program.values[-1], *rng.sample(program.values, rng.choice([0, 0, 1, 2]))]
        expected.extend(array for _, array in results)
        return [tensor for tensor, _ in results]

    return module_of(build, *arguments), arguments, expected


def tolerance_for(expected):
    """Each of a few ops rounds in f32, and a wrong element is wrong by about its own size."""
    return 2e-5 * max(1, np.abs(expected).max())


def assert_agrees(found, expected):
    for result, wanted in zip(found, expected, strict=True):
        found_here = np.reshape(result, wanted.shape)
        np.testing.assert_allclose(found_here, wanted, rtol=0, atol=tolerance_for(wanted))


class _Program:
    """Every value is 4-D, and is kept as a tensor and as an array."""

    def __init__(self, builder, rng, numbers, values):
        self.b, self.rng, self.numbers, self.values = builder, rng, numbers, values

    def step(self):
        kinds = [self.conv] * 3 + [self.unary, self.binary, self.per_channel] * 2
        kinds += [self.matmul, self.pool, self.reduce, self.concat, self.transpose, self.reshape]
        kinds += [self.slice, self.pad, self.transposed_conv]
        operand = self.values[-1] if self.rng.random() < 0.75 else self.rng.choice(self.values)
        self.values.append(self.rng.choice(kinds)(*operand))

    def constant(self, *shape, terms=1):
        array = (self.numbers.normal(size=shape) / sqrt(terms)).astype("f")
        return self.b.constant(array), array.astype(float)

    def conv(self, x, a):
        n, c = a.shape[:2]
        groups = self.rng.choice([1, 1, c, 2 - c % 2])
        k = self.rng.choice([1, 2]) if groups == c > 1 else self.rng.choice([2, 8, 18])
        taps, stride = self.rng.choice([1, 3]), self.rng.choice([1, 1, 2])
        w, weights = self.constant(groups * k, c // groups, taps, taps, terms=c // groups * taps**2)
        padding = [(taps // 2, taps // 2)] * 2
        patches = sliding_window_view(np.pad(a, [(0, 0), (0, 0), *padding]), (taps, taps), (2, 3))
        patches = patches[:, :, ::stride, ::stride]
        grouped = (
            patches.reshape(n, groups, -1, *patches.shape[2:]),
            weights.reshape(groups, k, -1, taps, taps),
        )
        result = np.einsum("ngchwyx,gkcyx->ngkhw", *grouped).reshape(n, -1, *patches.shape[2:4])
        return self.b.conv(
            x, w, strides=[stride] * 2, dilations=[1, 1], padding=padding, groups=groups
        ), result

    def transposed_conv(self, x, a):
        n, c, height, width = a.shape
        w, weights = self.constant(c, 4, 1, 2, terms=c)
        result = np.einsum("nchw,ckx->nkhwx", a, weights[:, :, 0]).reshape(n, 4, height, 2 * width)
        geometry = {"strides": [1, 2], "dilations": [1, 1], "padding": [(0, 0)] * 2}
        return self.b.conv(x, w, transposed=True, **geometry), result

    def matmul(self, x, a):
        w, weights = self.constant(a.shape[-1], self.rng.choice([1, 5, 16]), terms=a.shape[-1])
        return self.b.matmul(x, w), a @ weights

    def unary(self, x, a):
        formula, function = self.rng.choice(UNARY)
        return self.b.map(formula, x), function(a)

    def binary(self, x, a):
        fitting = [
            (y, b) for y, b in self.values if all(size in (1, own) for size, own in zip(b.shape, a.shape))
        ]
        (formula, function), (y, b) = self.rng.choice(BINARY), self.rng.choice(fitting)
        return self.b.map(formula, x, y), function(a, b)

    def per_channel(self, x, a):
        """Batch norm, or sometimes the same along another axis."""
        shape = self.rng.choice([(a.shape[1], 1, 1)] * 3 + [(a.shape[3],), ()])
        (scale, s), (shift, t) = self.constant(*shape), self.constant(*shape)
        return self.b.map(lambda x, y: x + y, self.b.map(lambda x, y: x * y, x, scale), shift), a * s + t

    def pool(self, x, a):
        combiner, fill, function = self.rng.choice(
            [(Combiner.MAX, -np.inf, np.max), (Combiner.SUM, 0, np.sum)]
        )
        padded = np.pad(a, [(0, 0), (0, 0), (1, 1), (1, 1)], constant_values=fill)
        result = function(sliding_window_view(padded, (3, 3), (2, 3))[:, :, ::2, ::2], (4, 5))
        windows = self.b.windows(x, result.shape[2:], [3, 3], [2, 2], [1, 1], [1, 1], fill)
        return self.b.reduce(combiner, windows, [4, 5]), result

    def reduce(self, x, a):
        combiner, function = self.rng.choice([(Combiner.MIN, np.min), (Combiner.SUM, np.sum)])
        axes = self.rng.choice([(1,), (3,), (2, 3), (0, 2)])
        return self.b.reduce(combiner, x, axes, keep_dims=True), function(a, axes, keepdims=True)

    def concat(self, x, a):
        axis = self.rng.choice([1, 1, 3])
        fitting = [(y, b) for y, b in self.values if np.array_equal(*np.delete([a.shape, b.shape], axis, 1))]
        parts = [(x, a), *self.rng.choices(fitting, k=self.rng.choice([1, 2]))]
        return self.b.concat([y for y, _ in parts], axis), np.concatenate([b for _, b in parts], axis)

    def transpose(self, x, a):
        order = self.rng.sample(range(4), 4)
        return self.b.transpose(x, order), a.transpose(order)

    def reshape(self, x, a):
        shape = self.rng.choice([a.shape[::-1], (a.shape[0], prod(a.shape[1:3]), 1, a.shape[3])])
        return self.b.reshape(x, shape), a.reshape(shape)

    def slice(self, x, a):
        cuts = [slice(None), slice(None), slice(None, None, -2), slice(-2, None), slice(None, 3)]
        index = tuple(self.rng.choice(cuts) for _ in a.shape)
        return self.b.slice(x, [range(size)[cut] for size, cut in zip(a.shape, index)]), a[index]

    def pad(self, x, a):
        amounts = [(0, 0), *((self.rng.choice([0, 0, 1]), self.rng.choice([0, 2])) for _ in range(3))]
        fill = self.rng.choice([0, 0, 1.5])
        return self.b.pad(x, amounts, fill), np.pad(a, amounts, constant_values=fill)
