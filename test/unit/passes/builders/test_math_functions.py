"""The errors of the functions that kernels compute themselves, measured on the device."""

import math
import os

import numpy as np
import pytest
from formula_kernels import formula_kernel

from miopen_ir.model.activations import silu
from miopen_ir.model.dtypes import DType
from miopen_ir.model.scalar import apply, argument

# The bounds that docs/fusion.md states, in units in the last place of the exact result.
BOUNDS = {"exp": 1.5, "expm1": 2, "tanh": 3, "erf": 1.5, "log": 1, "log1p": 1.5, "1 + exp": 2}
# With MIOPEN_IR_SWEEP_STEP=1 the sweep takes every f32, which needs many minutes.
STEP = int(os.environ.get("MIOPEN_IR_SWEEP_STEP", 2039))
BATCH = 2**19
OVERFLOW = 2.0**128

SPECIAL = [0.0, math.inf, math.nan, 1e-45, 1e-39, 2.0**-126, 2.0**-25, 1e-7, 1.0, 1 - 2.0**-24, 4.0, 10.0]
SPECIAL += [17.0, 18.0, 87.33654, 88.72283, 88.72284, 89.0, 103.97207, 103.97208, 104.0, 1e10, 3.4028235e38]


def erf(x):
    """NumPy has no erf, and Python's is slow, so it is called only where no simple form is exact enough."""
    result = np.where(np.abs(x) < 1, x * (2 / math.sqrt(math.pi)), np.sign(x))
    hard = (np.abs(x) > 1e-6) & (np.abs(x) < 6)
    result[hard] = np.fromiter(map(math.erf, x[hard].tolist()), np.float64)
    return result


def errors_in_ulp(name, x, found):
    function = {"erf": erf, "1 + exp": lambda x: 1 + np.exp(x)}.get(name) or getattr(np, name)
    with np.errstate(all="ignore"):
        exact = function(x.astype(np.float64))
    assert np.array_equal(np.isnan(found), np.isnan(exact)), name
    numbers = ~np.isnan(exact)
    assert np.array_equal(np.signbit(found[numbers]), np.signbit(exact[numbers])), name
    exact, found = (np.clip(y[numbers].astype(np.float64), -OVERFLOW, OVERFLOW) for y in (exact, found))
    exponent = np.frexp(np.maximum(np.abs(exact), 2.0**-126))[1]
    return np.abs(found - exact) / np.ldexp(1.0, exponent - 24)


@pytest.fixture(scope="module")
def functions(device):
    x = argument(0, DType.F32)
    formulas = [
        1 + apply("math.exp", x) if name == "1 + exp" else apply(f"math.{name}", x) for name in BOUNDS
    ]
    return formula_kernel(device, formulas, [DType.F32], BATCH, lanes=8)


def test_errors_stay_within_the_stated_bounds(functions):
    worst = dict.fromkeys(BOUNDS, 0.0)
    for start in range(0, 2**32, BATCH * STEP):
        x = (start + STEP * np.arange(BATCH, dtype=np.uint64)).astype(np.uint32).view(np.float32)
        for name, found in zip(BOUNDS, functions(x)):
            worst[name] = max(worst[name], errors_in_ulp(name, x, found).max(initial=0))
    print({name: round(float(error), 3) for name, error in worst.items()})
    assert {name: error for name, error in worst.items() if error > BOUNDS[name]} == {}


def test_silu_is_accurate_down_to_where_it_vanishes(device):
    kernel = formula_kernel(device, [silu(argument(0, DType.F32))], [DType.F32], BATCH, lanes=8)
    x = np.linspace(-110, 30, BATCH, dtype=np.float32)
    exact = x / (1 + np.exp(-x.astype(np.float64)))
    size = np.abs(exact).astype(np.float32)
    allowed = np.where(size < 2.0**-118, 2.0**-126, 4 * np.spacing(size))
    assert (np.abs(kernel(x)[0] - exact) <= allowed).all()


def test_special_arguments(functions):
    edges = np.array(SPECIAL + [-x for x in SPECIAL], np.float32)
    with np.errstate(over="ignore"):
        x = np.concatenate([edges, np.nextafter(edges, np.inf), np.nextafter(edges, -np.inf)])
    results = dict(zip(BOUNDS, functions(np.resize(x, BATCH))))
    for name, found in results.items():
        assert errors_in_ulp(name, x, found[: len(x)]).max() <= BOUNDS[name], name

    def at(name, *points):
        return [results[name][list(x).index(np.float32(point))] for point in points]

    assert at("exp", 0, math.inf, 88.72284, -math.inf, -104) == [1, math.inf, math.inf, 0, 0]
    assert np.isfinite(at("exp", 88.72283) + at("expm1", 88.72283)).all()
    assert at("1 + exp", 0, -18, -math.inf, 88.72284, math.inf) == [2, 1, 1, math.inf, math.inf]
    assert at("expm1", -math.inf, math.inf) == [-1, math.inf]
    assert at("tanh", math.inf, -math.inf) == at("erf", math.inf, -math.inf) == [1, -1]
    assert at("log", 0, 1, math.inf) == at("log1p", -1, 0, math.inf) == [-math.inf, 0, math.inf]
