"""Index expressions survive affine maps, and both printed forms of those."""

import random
from io import StringIO

import numpy as np
import pytest
from random_indices import as_expr, every_point, random_formula, random_variables
from xdsl.context import Context
from xdsl.ir.affine import AffineBinaryOpExpr, AffineBinaryOpKind, AffineConstantExpr, AffineExpr, AffineMap
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from miopen_ir.algebra import Expr, Var
from miopen_ir.dialect.affine import format_affine_map, from_affine, to_affine_map
from miopen_ir.dialect.coordinates import CoordinateParser, print_coordinates, verify_coordinates

VARIABLES = [Var("x", -5, 12), Var("y", 0, 6)]


def random_tree(rng, depth):
    """Unsimplified, as a person might write it: with negative constants on either side."""
    constant = AffineConstantExpr(rng.randint(-3, 3))
    if depth == 0:
        return rng.choice([AffineExpr.dimension(0), AffineExpr.dimension(1), constant])
    kind = AffineBinaryOpKind[rng.choice(["Add", "Add", "Mul", "Mul", "FloorDiv", "Mod"])]
    operands = [random_tree(rng, depth - 1), AffineConstantExpr(rng.randint(1, 5))]
    if kind is AffineBinaryOpKind.Add:
        operands[1] = random_tree(rng, rng.randrange(depth))
    elif kind is AffineBinaryOpKind.Mul:
        operands = rng.sample([operands[0], constant], 2)
    return AffineBinaryOpExpr(kind, *operands)


def printed(coordinates):
    stream = StringIO()
    print_coordinates(Printer(stream), coordinates, [], lane=False)
    return stream.getvalue()


def parsed(text, dims):
    return CoordinateParser(Parser(Context(), text)).attribute(dims).data


def test_expressions_come_back_from_their_text():
    rng = random.Random(0)
    for _ in range(300):
        variables = random_variables(rng)
        expr, points = as_expr(random_formula(rng, rng.randint(0, 4)), variables), every_point(variables)
        affine_map = to_affine_map([expr], variables)
        text = printed(affine_map)
        assert printed(parsed(text, 3)) == text
        standard = Parser(Context(), format_affine_map(affine_map)).parse_attribute().data
        for found in (affine_map, parsed(text, 3), standard):
            back = from_affine(found.results[0], [*map(Expr.of, variables)])
            assert np.all(back.evaluate(points) == expr.evaluate(points)), text


def test_any_tree_keeps_its_value_in_print():
    rng, points = random.Random(1), every_point(VARIABLES)
    for _ in range(600):
        tree = random_tree(rng, rng.randint(1, 4))
        text = printed(AffineMap(2, 0, (tree,)))
        back = from_affine(parsed(text, 2).results[0], [*map(Expr.of, VARIABLES)])
        assert np.all(back.evaluate(points) == tree.eval([*points.values()], [])), text


def test_ceildiv_rounds_up():
    (x,), tree = every_point(VARIABLES[:1]).values(), AffineExpr.dimension(0).ceil_div(4)
    assert np.all(from_affine(tree, [Expr.of(VARIABLES[0])]).evaluate({"x": x}) == np.ceil(x / 4))


@pytest.mark.parametrize(
    "text", ["[d0 * d1]", "[d0 mod 0]", "[d0 floordiv -2]", "[(d0 - d1) * d0]", "[d0 mod (d0 - d1 + 2)]"]
)
def test_what_is_not_affine_is_refused(text):
    with pytest.raises(VerifyException, match="is not affine"):
        verify_coordinates(parsed(text, 2), 2, [], 1)
