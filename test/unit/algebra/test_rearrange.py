"""Each way to rearrange an array against NumPy's own, and the inverses."""

import random

import numpy as np
import pytest

from miopen_ir.algebra import rearrange
from miopen_ir.errors import ArgumentError
from miopen_ir.passes.analysis.tensor_values import read_through


def shown(array, layers, fill=0):
    return np.broadcast_to(read_through(array, layers, fill), layers[-1].upper_shape) if layers else array


def random_array(rng):
    shape = [rng.choice([1, 1, 2, 3, 4, 6]) for _ in range(rng.randint(0, 4))]
    return np.arange(1, 1 + np.prod(shape, dtype=int)).reshape(shape)


def random_factors(rng, count):
    factors = []
    while count > 1 or rng.random() < 0.3:
        factors.append(rng.choice([size for size in range(1, count + 1) if count % size == 0]))
        count //= factors[-1]
    return factors


@pytest.mark.parametrize("seed", range(60))
def test_transposes_reshapes_and_slices_agree_with_numpy_and_can_be_undone(seed):
    rng = random.Random(seed)
    array = random_array(rng)
    order, shape = rng.sample(range(array.ndim), array.ndim), random_factors(rng, array.size)
    layers = rearrange.transposed(array.shape, order)
    layers += rearrange.reshaped(array.transpose(order).shape, shape)
    expected = array.transpose(order).reshape(shape)
    assert np.array_equal(shown(array, layers), expected)
    assert np.array_equal(shown(expected, rearrange.inverse(layers)), array)

    kept = [range(begin := rng.randrange(size), rng.randint(begin + 1, size)) for size in shape]
    layers += rearrange.sliced(shape, kept)
    part = np.asarray(expected[tuple(slice(r.start, r.stop) for r in kept)])
    assert np.array_equal(shown(array, layers), part)
    assert np.array_equal(shown(part, rearrange.inverse(layers)), np.where(np.isin(array, part), array, 0))


def test_views_that_repeat_or_invent_elements_have_no_inverse():
    array = np.arange(6).reshape(2, 1, 3)
    cases = [
        (rearrange.broadcast(array.shape, (4, 2, 5, 3)), np.broadcast_to(array, (4, 2, 5, 3))),
        (
            rearrange.padded(array.shape, [(0, 0), (1, 2), (-1, 1)]),
            np.pad(array[..., 1:], [(0, 0), (1, 2), (0, 1)], constant_values=9),
        ),
        (rearrange.sliced(array.shape, [range(2), range(1), range(2, -1, -2)]), array[..., ::-2]),
        (rearrange.embedded(array.shape, (2, 2), [({}, 1), ({}, 0), ({0: 1, 1: 1}, 0)]), [[3, 4], [4, 5]]),
    ]
    for layers, expected in cases:
        assert np.array_equal(shown(array, layers, fill=9), expected)
        assert rearrange.inverse(layers) is None
    assert [rearrange.reads_outside(layers) for layers, _ in cases] == [False, True, False, False]


def test_shapes_that_do_not_fit_are_refused():
    for call, arguments in [
        (rearrange.reshaped, [5]),
        (rearrange.broadcast, [2, 4]),
        (rearrange.transposed, [0, 0]),
        (rearrange.sliced, [range(2), range(4)]),
    ]:
        with pytest.raises(ArgumentError):
            call((2, 3), arguments)
