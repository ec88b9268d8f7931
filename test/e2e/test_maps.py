"""Maps and reductions give NumPy's results on every kind of machine."""

import random
from itertools import product

import numpy as np
import pytest
from device_programs import model_of, run_on_device
from map_cases import CASES, COMBINERS, Case, max_pool, reduction, scaling, transposing
from tensor_programs import module_of

from miopen_ir.dialect.fused import Combiner
from miopen_ir.frontends.layers import movement
from miopen_ir.model import scalar

ARCHS = ("cpu:avx512", "gpu", "cpu:8", "cpu:4")


def run(device, case, arguments, arch):
    (result,) = run_on_device(case.module(arguments), arguments, device, arch)
    return result


def on_each_arch(names, quick_archs=2):
    """The default run takes each name on one machine, and the long run on the others."""
    return [
        pytest.param(name, arch, marks=[] if arch == ARCHS[turn % quick_archs] else [pytest.mark.long])
        for (turn, name), arch in product(enumerate(names), ARCHS)
    ]


EXTREMES = [name for name in CASES if any(word in name for word in ("pool", "max", "min"))]


@pytest.mark.parametrize(("name", "arch"), on_each_arch([x for x in CASES if x not in EXTREMES], 1))
def test_each_form_of_kernel(device, name, arch):
    case = CASES[name]
    arguments = case.arguments()
    np.testing.assert_array_equal(run(device, case, arguments, arch), case.expected(*arguments))


@pytest.mark.parametrize(("name", "arch"), on_each_arch(EXTREMES))
def test_a_nan_reaches_exactly_the_extremes_that_it_is_a_term_of(device, name, arch):
    """The numbers have one sign, so that a zero from a masked lane or from padding would win."""
    case = CASES[name]
    (numbers,) = case.arguments()
    numbers += 20 if "min" in name else -20
    model = model_of(case.module([numbers]), device, arch)
    for special, place in product((np.nan, np.inf, -np.inf), (0, 1, 34, numbers.size // 2, -2, -1)):
        x = numbers.copy()
        x.flat[place] = special
        np.testing.assert_array_equal(model.run([x])[0], case.expected(x), f"{special} at {place}")


LONG_SUMS = {
    "all": ((2**22 + 5,), (0,)),
    "columns": ((2**18 + 3, 17), (0,)),
    "channels": ((1031, 2, 1033), (0, 2)),
}


@pytest.mark.parametrize(("name", "arch"), on_each_arch(LONG_SUMS))
def test_a_long_sum_of_one_sign_stays_accurate(device, name, arch):
    """Added up in one run, each of these is off by more than 1e-3."""
    case = reduction(Combiner.SUM, *LONG_SUMS[name])
    x = np.full(case.shapes[0], 0.1, np.float32)
    np.testing.assert_allclose(run(device, case, [x], arch), case.expected(x.astype(float)), rtol=2e-5)


@pytest.mark.parametrize(("name", "arch"), on_each_arch(["exponentials"]))
def test_lanes_past_the_end_of_a_row_add_nothing(device, name, arch):
    """A masked lane reads zero, whose exponential is 1."""

    def build(b, x):
        return b.reduce(Combiner.SUM, b.map(lambda x: scalar.apply("math.exp", x), x), [1])

    case = Case([(3, 203)], build, lambda x: np.exp(x).sum(1))
    x = case.arguments()[0] - 12
    np.testing.assert_allclose(run(device, case, [x], arch), case.expected(x.astype(float)), rtol=1e-5)


def random_case(rng):
    """A case of any shape, and a type for its elements."""
    rank = rng.randint(1, 4)
    shape = [rng.choice([1, 2, 3, 5, 8, 16, 17]) for _ in range(rank - 1)]
    shape.insert(rng.randrange(rank), rng.choice([1, 3, 31, 64, 130, 1027]))
    combiner, axes = rng.choice(list(COMBINERS)), rng.sample(range(rank), rng.randint(1, rank))
    cases = [
        reduction(combiner, shape, tuple(sorted(axes))),
        scaling(shape, [rng.choice([1, size]) for size in shape]),
        transposing(shape, rng.sample(range(rank), rank)),
    ]
    if rank == 4:
        cases += [max_pool(shape, rng.choice([3, 5, 7]), rng.randint(1, 3), rng.sample(range(4), 4))] * 2
    case = rng.choice(cases)
    may_overflow = case is cases[0] and combiner is Combiner.SUM
    return case, rng.choice(
        [np.float32, np.float32, np.int32, *([] if may_overflow else [np.float16, np.int8])]
    )


@pytest.mark.long
@pytest.mark.parametrize("seed", range(120))
def test_random_shapes_and_types(device, seed):
    case, dtype = random_case(random.Random(seed))
    arguments = case.arguments(dtype)
    result = run(device, case, arguments, ARCHS[seed % len(ARCHS)])
    np.testing.assert_array_equal(result, case.expected(*arguments))


@pytest.mark.parametrize(("name", "arch"), on_each_arch(["cross_stage"]))
def test_a_result_that_is_split_and_joined_again_is_not_copied(device, name, arch):
    """The second convolution reads one part of the concat, and writes another."""

    def build(b, x, first, second):
        def conv(x, w):
            return b.conv(x, w, strides=[1], dilations=[1], padding=[(0, 0)])

        whole = conv(x, first)
        left, right = (movement.slice_along(b, whole, 1, part) for part in (range(8), range(8, 16)))
        joined = b.concat([left, right, b.map(lambda x, y: x + y, conv(right, second), right)], 1)
        return b.reduce(Combiner.SUM, joined, [2])

    x, first, second = arguments = Case([(2, 3, 5), (16, 3, 1), (8, 8, 1)], build, None).arguments()
    whole = first[..., 0] @ x
    expected = np.concatenate([whole, second[..., 0] @ whole[:, 8:] + whole[:, 8:]], 1).sum(2)
    model = model_of(module_of(build, *arguments), device, arch)
    np.testing.assert_array_equal(model.run(arguments)[0], expected)
    assert "map_" not in model.report()
