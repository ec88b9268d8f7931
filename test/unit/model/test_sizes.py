"""The laws of run-time sizes. A formula must mean what the same arithmetic means on numbers."""

import operator
import pickle
import random
from itertools import product

import pytest

from miopen_ir.errors import ArgumentError
from miopen_ir.model.size_text import derived_size, parse_size
from miopen_ir.model.sizes import (
    UndecidedSize,
    are_equal,
    common_factor,
    divides,
    evaluate,
    highest,
    lowest,
    positive_part,
    symbol,
    text_of,
    upper_bound,
)

H, W = symbol("h", 5, 1, 9), symbol("w", 7, 3, 40)
POINTS = [{"h": h, "w": w} for h, w in product(range(1, 10), [3, 4, 5, 6, 7, 8, 15, 16, 17, 33, 40])]
DIVISORS = ["2", "2", "3", "4", "8", "h", "w", "(w - 2)", "((h + 1) // 2)"]


def random_source(rng, depth):
    if depth == 0:
        return rng.choice(["h", "w", "h", "w", str(rng.randint(-3, 7))])
    inner, other = random_source(rng, depth - 1), random_source(rng, rng.randrange(depth))
    divisor = rng.choice(DIVISORS)
    forms = [f"{inner} {sign} {other}" for sign in "+-*"]
    forms += [f"{inner} // {divisor}", f"{inner} % {divisor}", f"-(-{inner} // {divisor}) * {other}"]
    return f"({rng.choice(forms)})"


def samples(seed, count=120):
    """Formulas, each with its value at every point."""
    rng = random.Random(seed)
    for _ in range(count):
        source = random_source(rng, rng.randint(1, 3))
        code = compile(source, source, "eval")
        yield source, eval(code, {"h": H, "w": W}), [eval(code, dict(point)) for point in POINTS]


def values_of(size):
    return [evaluate(size, point) for point in POINTS]


@pytest.mark.parametrize("seed", range(3))
def test_simplifying_keeps_every_value_within_the_bounds(seed):
    for source, size, values in samples(seed):
        assert values_of(size) == values, source
        assert lowest(size) <= min(values) and max(values) <= highest(size), source
        assert all(map(operator.le, map(abs, values), values_of(upper_bound(size)))), source


def test_a_comparison_is_right_at_every_size_or_is_refused():
    answered = 0
    for (source, left, lefts), (other, right, rights) in zip(samples(10), samples(11)):
        for relation, on_numbers in ((operator.lt,) * 2, (operator.ge,) * 2, (are_equal, operator.eq)):
            try:
                answer = relation(left, right)
            except UndecidedSize:
                continue
            answered += 1
            assert set(map(on_numbers, lefts, rights)) == {answer}, (source, relation, other)
    assert answered > 30


def test_a_common_factor_divides_both():
    for (_, left, lefts), (_, right, rights) in zip(samples(12), samples(13)):
        factor = common_factor(6 * left * H, 4 * right * H) or 1
        for step, *numbers in zip(values_of(factor), lefts, rights, values_of(H)):
            assert 6 * numbers[0] * numbers[2] % step == 4 * numbers[1] * numbers[2] % step == 0
        assert not divides(W, left) or not any(map(operator.mod, lefts, values_of(W)))


def test_text_and_pickles_read_back_and_c_divides_alike():
    for source, size, values in samples(14):
        assert values_of(parse_size(text_of(size))) == values, source
        assert pickle.loads(pickle.dumps(size)) == size
        # C rounds towards zero, so no dividend may be negative.
        code = compile(str(size), source, "eval")
        for point in POINTS[::7]:
            eval(code, {name: NeverDividedIfNegative(value) for name, value in point.items()})


class NeverDividedIfNegative(int):
    def __floordiv__(self, other):
        assert self >= 0
        return NeverDividedIfNegative(int(self) // other)


for _name in ("add", "radd", "sub", "rsub", "mul", "rmul", "neg"):
    _method = getattr(int, f"__{_name}__")
    setattr(NeverDividedIfNegative, f"__{_name}__", lambda *x, f=_method: NeverDividedIfNegative(f(*x)))


def test_rules_fire():
    n, h, w = symbol("n", 4), symbol("h", 56), symbol("w", 56, low=4)
    assert ((h - 1) // 2 + 1 - 1) // 2 + 1 == (h + 3) // 4
    assert h * w * 64 // w == 64 * h
    assert 2 * ((h + 1) // 2) >= h and h % 2 <= 1
    assert n * -(-h * (w - 2) // 32) >= 1
    assert (positive_part(h % 2), positive_part(-(h % 2))) == (h % 2, 0)
    assert derived_size("(s0 - 1)//2 + 1", {"s0": h}) == (h + 1) // 2
    assert derived_size("batch size", {"batch": 1}) is None


@pytest.mark.parametrize("use", [range, int, float, lambda h: h / 2, lambda h: h > 7, lambda h: 8 // (h - 1)])
def test_nothing_guesses_a_value(use):
    with pytest.raises(UndecidedSize):
        use(H)


@pytest.mark.parametrize(
    "text", ["h", "h[0]", "h[2]**2", "h[2]//0", "__import__('os')", "(a[1]+b[1]+1)*" * 20 + "1"]
)
def test_bad_text_is_refused(text):
    with pytest.raises(ArgumentError, match="cannot read the size"):
        parse_size(text)


def test_the_padding_of_an_even_size_is_known_not_to_be_negative():
    """Rounding up merges two quotients, after which only the size's parity tells that -1 cannot occur."""
    size = 2 * (H // 2) * (W // 3) + 2 * (H // 2)
    assert lowest((size + 3) // 4 * 4 - size) == 0
