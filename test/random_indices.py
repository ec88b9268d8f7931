"""Random index expressions and views, each beside a plain NumPy model of what it means."""

from itertools import count
from math import prod

import numpy as np

from miopen_ir.algebra import Expr, Var, View

# Rich in common factors, since the simplifier's rules only fire on those.
DIVISORS = (1, 2, 2, 3, 3, 4, 4, 5, 6, 6, 7, 8, 9, 12, 16, 24, 36)
PADDING = -1


def random_variables(rng, names="xyz"):
    lows = [rng.choice((0, 0, 0, 0, -7, -1, 3)) for _ in names]
    return [Var(name, low, low + rng.choice((0, 1, 2, 3, 5, 7, 11, 23))) for name, low in zip(names, lows)]


def every_point(variables):
    """Each variable's values by name, over the whole grid."""
    axes = [np.arange(variable.low, variable.high + 1) for variable in variables]
    return {variable.name: axis for variable, axis in zip(variables, np.meshgrid(*axes, indexing="ij"))}


def random_formula(rng, depth, names="xyz"):
    """Python source, which means the same on arrays and on expressions."""
    if depth == 0:
        return rng.choice(names)
    inner, n, m = random_formula(rng, depth - 1, names), rng.choice(DIVISORS), rng.choice(DIVISORS)
    factor = rng.choice(DIVISORS) * rng.choice((1, 1, -1))
    match rng.randrange(10):
        case 0 | 1:
            return f"({inner} // {n})"
        case 2 | 3:
            return f"({inner} % {n})"
        case 4:
            return f"({inner} * {rng.choice((1, -1, factor))} + {rng.randint(-13, 13)})"
        case 5:  # neighbouring digits, now and then with a weight that must not fuse
            high = rng.choice((f"{inner} // {n}", f"{inner} // {n} % {m}", f"{inner} % {n * m} // {n}"))
            return f"({high} * {factor * rng.choice((n, n, n, m))} + {inner} % {n} * {factor})"
        case 6:  # a digit into which another number is carried
            carried = f"{rng.choice(names)} * {rng.choice((1, 1, -1, 2))} + {rng.randint(-2, 2)}"
            return f"(({inner} // {n} + {carried}) % {m} * {factor * n} + {inner} % {n} * {factor})"
        case _:
            other = random_formula(rng, rng.randrange(depth), names)
            return f"({inner} * {factor} {rng.choice('+-')} {other} * {rng.choice((1, 1, m))})"


def as_expr(formula, variables):
    return eval(formula, {variable.name: Expr.of(variable) for variable in variables})


def passes(checks, values):
    held = np.True_
    for check in checks:
        value = check.value.evaluate(values)
        held = held & (value >= 0) & (value < check.extent)
    return held


def random_view(rng, steps):
    """A view, and the array of offsets that NumPy gets by the same steps. `PADDING` marks what is outside."""
    fresh = (f"v{index}" for index in count())
    view = View.of(**{next(fresh): rng.choice((1, 2, 3, 4, 5, 6, 8)) for _ in range(rng.randint(1, 3))})
    model = np.arange(prod(view.shape)).reshape(view.shape)
    for _ in range(steps):
        step = rng.choice((_merge, _slice) if model.size > 600 else _STEPS)
        view, model = step(rng, view, model, rng.randrange(model.ndim), fresh)
    return view, model


def _pad(rng, view, model, axis, fresh):
    amounts = [(0, 0)] * model.ndim
    amounts[axis] = (rng.randint(0, 2), rng.randint(0, 3))
    padded = view.pad(next(fresh), **{view.names[axis]: amounts[axis]})
    return padded, np.pad(model, amounts, constant_values=PADDING)


def _slice(rng, view, model, axis, fresh):
    begin, end = sorted(rng.sample(range(view.shape[axis] + 1), 2))
    return view.slice(next(fresh), **{view.names[axis]: (begin, end)}), model.take(range(begin, end), axis)


def _embed(rng, view, model, axis, fresh):
    parts = {next(fresh): (rng.randint(1, 4), rng.choice((1, 1, 1, 2, 3, 0, -1, -2))) for _ in range(2)}
    offset = rng.choice((0, 0, 0, 1, 3, -1))
    index = offset + np.add.outer(*(np.arange(size) * stride for size, stride in parts.values()))
    outside = np.full_like(model.take([0], axis), PADDING)
    inside = (index >= 0) & (index < model.shape[axis])
    taken = np.concatenate([model, outside], axis).take(np.where(inside, index, -1), axis)
    return view.embed({view.names[axis]: offset}, **{view.names[axis]: parts}), taken


def _unmerge(rng, view, model, axis, fresh):
    size = view.shape[axis]
    slow = rng.choice([factor for factor in range(1, size + 1) if size % factor == 0])
    split = view.unmerge(**{view.names[axis]: {next(fresh): slow, next(fresh): size // slow}})
    return split, model.reshape(*model.shape[:axis], slow, size // slow, *model.shape[axis + 1 :])


def _merge(rng, view, model, axis, fresh):
    order = list(range(model.ndim))
    if rng.random() < 0.5:
        rng.shuffle(order)
    groups = [group for group in (order[:axis], order[axis:]) if group]
    merged = view.merge(**{next(fresh): [view.names[dim] for dim in group] for group in groups})
    return merged, model.transpose(order).reshape([prod(model.shape[d] for d in group) for group in groups])


def _add_dim(rng, view, model, axis, fresh):
    return view.add_dim(**{next(fresh): 2}), np.stack([model, model])


def _broadcast(rng, view, model, axis, fresh):
    size = rng.randint(1, 2 * view.shape[axis] + 2)
    return view.broadcast(**{view.names[axis]: size}), model.take(range(size), axis, mode="wrap")


def _pick(rng, view, model, axis, fresh):
    if model.ndim == 1:
        return view, model
    at = rng.randrange(view.shape[axis])
    return view.pick(**{view.names[axis]: at}), model.take(at, axis)


_STEPS = (_pad, _pad, _slice, _embed, _embed, _unmerge, _unmerge, _merge, _merge, _merge, _add_dim)
_STEPS += (_broadcast, _pick)
