"""The laws of index expressions, each checked at every point of a small grid."""

import random
import re

import numpy as np
import pytest
from random_indices import DIVISORS, as_expr, every_point, random_formula, random_variables

from miopen_ir.algebra import Expr, Var
from miopen_ir.model.sizes import evaluate, symbol


def samples(seed, count=250):
    rng = random.Random(seed)
    for _ in range(count):
        variables, formula = random_variables(rng), random_formula(rng, rng.randint(1, 5))
        yield rng, variables, formula, as_expr(formula, variables)


@pytest.mark.parametrize("seed", range(4))
def test_simplifying_keeps_every_value_within_the_range(seed):
    for _, variables, formula, expr in samples(seed):
        points = every_point(variables)
        assert np.all(expr.evaluate(points) == eval(formula, dict(points))), (formula, variables)
        for part in [expr, *map(Expr.of, expr.divisions()), *(atom.operand for atom in expr.divisions())]:
            values = part.evaluate(points)
            assert part.low <= np.min(values) and np.max(values) <= part.high, (formula, variables)


@pytest.mark.parametrize("seed", range(10, 13))
def test_substituting_is_composing(seed):
    """Also where the new value leaves the variable's range, as it does in padding."""
    for rng, variables, formula, expr in samples(seed):
        inner = [random_formula(rng, rng.randint(0, 2)) for _ in variables]
        moved = expr.substitute({old: as_expr(new, variables) for old, new in zip(variables, inner)})
        points = every_point(variables)
        values = {old.name: eval(new, dict(points)) for old, new in zip(variables, inner)}
        assert np.all(moved.evaluate(points) == expr.evaluate(values)), (formula, inner, variables)


def test_the_text_means_the_same():
    for _, variables, _, expr in samples(20):
        points = every_point(variables)
        python = str(expr).replace("floordiv", "//").replace("mod", "%")
        assert np.all(eval(python, dict(points)) == expr.evaluate(points)), expr


def test_a_stride_is_the_step_between_neighbours():
    for _, variables, _, expr in samples(21):
        points, stride = every_point(variables), expr.stride(variables[0])
        if stride is not None:
            stepped = expr.evaluate(points | {"x": points["x"] + 1})
            assert np.all(stepped - expr.evaluate(points) == stride), expr


def test_sums_commute_and_cancel():
    for rng, variables, _, expr in samples(22):
        other = as_expr(random_formula(rng, 2), variables)
        assert expr + other == other + expr and hash(expr + other) == hash(other + expr)
        assert expr - expr == Expr() == expr * 0


def test_a_linear_range_is_exact():
    rng = random.Random(23)
    for _ in range(100):
        variables = random_variables(rng)
        expr = Expr.sum([(Expr.of(v), rng.randint(-9, 9)) for v in variables], rng.randint(-9, 9))
        values = expr.evaluate(every_point(variables))
        assert (expr.low, expr.high) == (np.min(values), np.max(values))


def test_digits_fuse_back_into_their_number():
    rng = random.Random(24)
    for _ in range(200):
        sizes = [rng.choice(DIVISORS) for _ in range(rng.randint(2, 4))]
        number, factor = Expr.var("n", int(np.prod(sizes))), rng.choice((1, 3, -2))
        strides = [int(np.prod(sizes[place + 1 :])) for place in range(len(sizes))]
        digits = [(number // stride % size, stride * factor) for size, stride in zip(sizes, strides)]
        rng.shuffle(digits)
        assert Expr.sum(digits) == number * factor, sizes


N, LANE, WIDE = Expr.var("n", 70), Expr.var("lane", 4), Expr.of(Var("w", -9, 99))


@pytest.mark.parametrize(
    ("expr", "text"),
    [
        (N // 35 * 105 + N // 7 % 5 * 7 + N % 7, "(n floordiv 35) * 105 + n mod 35"),
        ((N * 4 + LANE) // 12, "n floordiv 3"),
        ((N * 4 + LANE) % 12, "(n mod 3) * 4 + lane"),
        (WIDE // 2 // 3, "w floordiv 6"),
        ((LANE + WIDE // 2) // 3, "(lane * 2 + w) floordiv 6"),
        ((LANE + WIDE // 2) % 3 * 2 + WIDE % 2, "(lane * 2 + w) mod 6"),
        (WIDE % 12 % 4, "w mod 4"),
        (WIDE % 12 // 4, "(w floordiv 4) mod 3"),
        ((LANE - 4) // 4, "-1"),
        ((-LANE + 3) % 4, "-lane + 3"),
        (N % 70 + N // 70, "n"),
        (Expr.var("one", 1) * 5 + 2, "2"),
    ],
)
def test_rules_fire(expr, text):
    assert str(expr) == text


@pytest.mark.parametrize("divisor", [0, -2])
def test_only_positive_divisors(divisor):
    with pytest.raises(ZeroDivisionError, match=f"divided by {divisor}"):
        N // divisor


@pytest.mark.parametrize("seed", range(2))
def test_the_same_laws_hold_with_run_time_sizes(seed):
    """Sizes are the extents of the variables, and stand in for some of the factors and divisors."""
    rng, sizes = random.Random(seed), {"h": symbol("h", 5), "w": symbol("w", 3)}
    stand_ins = ["h", "w", "(h * w)", "(2 * w)", "((h + 1) // 2)", "(w + 2)"]
    extents = {"x": "h * w", "y": "w", "z": "4"}
    for _ in range(100):
        chosen = dict(zip(rng.sample(["2", "3", "4", "6", "12"], 3), rng.choices(stand_ins, k=3)))
        formula = random_formula(rng, rng.randint(1, 3))
        formula = re.sub(
            r"(?<=[*%/] )\d+", lambda number, chosen=chosen: chosen.get(number[0], number[0]), formula
        )
        variables = {name: Expr.var(name, eval(extent, dict(sizes))) for name, extent in extents.items()}
        expr = eval(formula, variables | sizes)
        for at in ({"h": 1, "w": 1}, {"h": 2, "w": 7}, {"h": 5, "w": 3}, {"h": 8, "w": 4}):
            points = every_point(
                [Var(name, 0, eval(extent, dict(at)) - 1) for name, extent in extents.items()]
            )
            python = str(expr).replace("floordiv", "//").replace("mod", "%")
            values = eval(formula, points | at)
            assert np.all(eval(python, points | at) == values), (formula, at)
            assert evaluate(expr.least, at) <= np.min(values) and np.max(values) <= evaluate(expr.most, at)


def test_addresses_simplify_with_run_time_sizes():
    n, h, w = symbol("n", 2), symbol("h", 5), symbol("w", 7)
    pixel = Expr.var("pixel", n * h * w)
    assert pixel // (h * w) * h * w + pixel // w % h * w + pixel % w == pixel
    assert (pixel // (h * w)).most == n - 1
