"""Views against NumPy's own pad, take, transpose and reshape; and what is read off an address."""

import random
from math import prod

import numpy as np
import pytest
from random_indices import PADDING, as_expr, every_point, passes, random_formula, random_view

from miopen_ir.algebra import Access, Check, Expr, Kind, Transform, TransformMap, Var, View
from miopen_ir.algebra.access import dimension_vars, loop_nest
from miopen_ir.algebra.lanes import is_one_vector, shared_by_lanes, split_into_runs
from miopen_ir.errors import ArgumentError
from miopen_ir.model.layout import packed_strides


def samples(seed, count=200):
    """Views, as their variables, their flat access and NumPy's offsets."""
    rng = random.Random(seed)
    for _ in range(count):
        view, model = random_view(rng, rng.randint(1, 7))
        access = view.access()
        offset = Expr.sum(zip(access.coordinates, packed_strides([size for _, size in view.base])))
        yield rng, dimension_vars(view.shape, view.names), Access((offset,), access.checks), model


@pytest.mark.parametrize("seed", range(3))
def test_checks_fail_on_the_padding_alone_and_the_rest_has_numpys_offsets(seed):
    for _, variables, access, model in samples(seed):
        points = every_point(variables)
        assert tuple(variable.high + 1 for variable in variables) == model.shape
        assert np.all(
            np.where(passes(access.checks, points), access.offset.evaluate(points), PADDING) == model
        )


def test_a_convolution_checks_only_the_borders_that_it_reaches():
    for size, before, after, taps, stride in np.ndindex(5, 3, 3, 3, 3):
        size, taps, stride = size + 3, taps + 1, stride + 1
        places = (size + before + after - taps) // stride + 1
        view = View.of(c=2, h=size).pad(h=(before, after))
        view = view.embed(hpad={"y": (taps, 1), "ho": (places, stride)}).merge(k=["c", "y"], n=["ho"])
        checks = view.access().checks
        assert {check.name for check in checks} <= {"h"}
        assert any(check.may_underflow for check in checks) == (before > 0)
        last = (places - 1) * stride + taps - 1 - before
        assert any(check.may_overflow for check in checks) == (last >= size)


def test_unmerge_undoes_merge():
    view = View.of(a=3, b=4, c=5).merge(all=["a", "b", "c"]).unmerge(all={"a": 3, "b": 4, "c": 5})
    assert view.access() == View.of(a=3, b=4, c=5).access()


def assert_runs_are_right(offset, lane, others):
    runs = split_into_runs(offset, lane)
    if runs is None:
        return 0
    points = every_point([*others, lane])
    members = [
        np.broadcast_to(passes(filter(None, [run.member]), points), points["lane"].shape) for run in runs
    ]
    assert np.all(sum(members) == 1), offset
    for run, member in zip(runs, members):
        assert lane not in run.start.variables
        found = run.start.evaluate(points) + run.stride * points["lane"]
        assert np.all((found == offset.evaluate(points))[member]), offset
        assert np.all(passes(filter(None, [run.exists]), points) == member.any(-1, keepdims=True)), offset
    return len(runs)


@pytest.mark.parametrize("seed", range(10, 12))
def test_runs_share_out_the_lanes_of_a_view(seed):
    counts = []
    for rng, variables, access, _ in samples(seed):
        along, lanes = max(variables, key=lambda variable: variable.high), rng.choice((2, 4, 8, 16))
        lane, vector = Var("lane", 0, lanes - 1), Var("vector", 0, along.high // lanes)
        first = Expr.of(vector) * rng.choice((lanes, lanes, 1)) + rng.choice((0, 0, 1, -3))
        offset = access.offset.substitute({along: first + Expr.of(lane)})
        counts.append(assert_runs_are_right(offset, lane, [vector, *(v for v in variables if v != along)]))
    assert {1, 2, 3} <= set(counts)


@pytest.mark.parametrize("seed", range(20, 22))
def test_runs_share_out_the_lanes_of_any_expression(seed):
    rng, counts = random.Random(seed), []
    for _ in range(300):
        lane, others = Var("lane", 0, rng.choice((1, 3, 7, 15))), [Var("x", -4, 19), Var("y", 0, 5)]
        formula = random_formula(rng, rng.randint(1, 4), ["x", "y", "(x + lane)", "(y * 8 + lane)"])
        counts.append(assert_runs_are_right(as_expr(formula, [lane, *others]), lane, others))
    assert {0, 1, 2, 3} <= set(counts)


def test_a_check_shared_by_the_lanes_gives_the_same_verdicts():
    lane, vector, shared = Var("lane", 0, 3), Var("vector", 0, 9), 0
    points = every_point([vector, lane])
    for step, start, extent, stride in np.ndindex(9, 6, 13, 3):
        check = Check(Expr.of(vector) * step + Expr.of(lane) * stride - start, extent + 1)
        found = shared_by_lanes(check, lane)
        assert np.all(passes([found], points) == passes([check], points)), check
        shared += found != check
    assert shared


@pytest.mark.parametrize("seed", range(30, 32))
def test_one_vector_is_contiguous_and_all_inside_or_all_outside(seed):
    accepted = 0
    for _, variables, access, model in samples(seed):
        for dim, variable in enumerate(variables):
            for lanes in (2, 4):
                if model.shape[dim] % lanes == 0 and is_one_vector(access, variable, lanes):
                    vectors = np.moveaxis(model, dim, -1).reshape(-1, lanes)
                    vectors = vectors[(vectors != PADDING).any(1)]
                    assert np.all(vectors != PADDING) and np.all(np.diff(vectors) == 1)
                    accepted += 1
    assert accepted > 20


def test_a_loop_nest_has_as_many_trips_as_its_loop():
    for _, variables, access, _ in samples(40):
        for variable in variables:
            assert prod(loop_nest(access.expressions, variable)) == variable.high + 1


def test_a_loop_nest_along_a_merge_leaves_no_division():
    for sizes in np.ndindex(3, 3, 3, 3):
        shape = dict(zip("abcd", (size + 1 for size in sizes)))
        access = View.of(**shape).merge(k=[*shape]).access()
        (k,) = dimension_vars([prod(shape.values())], ["k"])
        counts = loop_nest(access.expressions, k)
        assert [count for count in counts if count > 1] == [size for size in shape.values() if size > 1]
        nested = Expr.sum(zip(map(Expr.of, dimension_vars(counts)), packed_strides(counts)))
        assert not any(any(value.divisions()) for value in access.substitute({k: nested}).expressions)


def layer(kind, parameters, upper, lower):
    return TransformMap((Transform(kind, parameters, ("u",), (0,), ("l",), (0,)),), (upper,), (lower,))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: View.of(h=5).pad(w=(1, 1)), "no dimension is named 'w'; there are h"),
        (lambda: View.of(h=5).pad(h=(-1, 1)), "padding cannot be negative"),
        (lambda: View.of(h=5).slice(h=(2, 6)), r"does not lie within the sizes \[5\]"),
        (lambda: View.of(h=6).unmerge(h={"a": 2, "b": 4}), r"should be \[8\], but are \[6\]"),
        (lambda: View.of(h=6).merge(k=["h", "h"]), "'h' is used twice"),
        (lambda: View.of(h=6).add_dim(h=2), "repeat a name"),
        (lambda: View.of(h=6).embed(h={"y": (0, 1)}), "at least 1"),
        (lambda: layer(Kind.PAD, (1, 1), 8, 5), r"upper sizes should be \[7\], but are \[8\]"),
        (lambda: layer(Kind.BROADCAST, (1,), 8, 2), r"lower sizes should be \[1\], but are \[2\]"),
        (lambda: View.of(h=6, w=2).pick(h=6), "must lie within its size"),
        (lambda: layer(Kind.PAD, (1,), 6, 5), "takes 2 parameters"),
        (lambda: layer(Kind.ADD_DIM, (1,), 1, 1), "cannot map 1 upper dimensions to 1 lower"),
    ],
)
def test_refusals(build, message):
    with pytest.raises(ArgumentError, match=message):
        build()
