"""The dialect's attributes. Each wraps a plain value from `algebra` or `params`."""

from __future__ import annotations

import random
import re
from collections.abc import Callable
from dataclasses import fields
from functools import partial
from typing import TypeVar

from xdsl.dialects.builtin import AffineMapAttr
from xdsl.ir import Data, Operation
from xdsl.ir.affine import AffineMap
from xdsl.irdl import IRDLOperation, irdl_attr_definition, opt_attr_def
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from miopen_ir.algebra import Expr, Kind, Transform, TransformMap
from miopen_ir.dialect.affine import display_vars, format_affine_map, from_affine, to_affine_map
from miopen_ir.dialect.declarations import BOOLEAN, INTEGER, STRING, Expected, plain
from miopen_ir.dialect.sizes import read_size, spell_sizes
from miopen_ir.errors import ArgumentError
from miopen_ir.model.params import Params, make_params

T = TypeVar("T")

_OLD_KIND_NAMES = {"UnMerge": Kind.UNMERGE, "Unfold": Kind.MERGE}


def kind_named(name: str) -> Kind:
    if name not in _OLD_KIND_NAMES and name not in list(Kind):
        raise ArgumentError(f"unknown transform '{name}'; the transforms are {', '.join(Kind)}")
    return _OLD_KIND_NAMES.get(name) or Kind(name)


def _located(parser: AttrParser, start: int, build: Callable[[], T]) -> T:
    try:
        return build()
    except (ArgumentError, VerifyException) as error:
        parser.raise_error(str(error), start)


def _parse_list(parser: AttrParser, parse: Callable[[], T]) -> tuple[T, ...]:
    return tuple(parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parse))


def _parse_ints(parser: AttrParser) -> tuple[int, ...]:
    return _parse_list(parser, lambda: parser.parse_integer(allow_boolean=False))


@irdl_attr_definition
class TransformAttr(Data[Transform]):
    """`#miopen.transform<Pad{0, 14} ["kPad"] at [1] -> ["k"] at [1]>`, with the upper names on the left."""

    name = "miopen.transform"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Transform:
        def side() -> tuple[tuple[str, ...], tuple[int, ...]]:
            names = _parse_list(parser, parser.parse_str_literal)
            parser.parse_keyword("at")
            return names, _parse_ints(parser)

        with parser.in_angle_brackets():
            start = parser.pos
            kind = parser.parse_identifier()
            parameters = parser.parse_optional_comma_separated_list(
                parser.Delimiter.BRACES, lambda: read_size(parser)
            )
            upper = side()
            parser.parse_punctuation("->")
            lower = side()
        return _located(
            parser, start, lambda: Transform(kind_named(kind), tuple(parameters or ()), *upper, *lower)
        )

    def print_parameter(self, printer: Printer) -> None:
        def side(names: tuple[str, ...], dims: tuple[int, ...]) -> None:
            with printer.in_square_brackets():
                printer.print_list(names, printer.print_string_literal)
            printer.print_string(f" at {list(dims)}")

        with printer.in_angle_brackets():
            parameters = "{" + spell_sizes(self.data.parameters) + "}" if self.data.parameters else ""
            printer.print_string(f"{self.data.kind}{parameters} ")
            side(self.data.upper_names, self.data.upper_dims)
            printer.print_string(" -> ")
            side(self.data.lower_names, self.data.lower_dims)


def affine_map_of(layer: TransformMap) -> AffineMap:
    dims = display_vars(layer.upper_shape)
    return to_affine_map(layer.apply([Expr.of(dim) for dim in dims]), dims)


def _check_stated_map(stated: AffineMap, layer: TransformMap) -> None:
    """The map only restates the transforms. It may be spelled in any way, so compare values."""
    if layer.is_dynamic:
        raise ArgumentError("a layer with a run-time size has no affine map; begin it with 'by'")
    agrees = (stated.num_dims, stated.num_symbols) == (len(layer.upper_shape), 0)
    sampler = random.Random(0)
    for _ in range(16 * (stated != affine_map_of(layer))):
        point = [Expr.of(sampler.randrange(size)) for size in layer.upper_shape]
        agrees = agrees and [from_affine(result, point) for result in stated.results] == layer.apply(point)
    if not agrees:
        raise ArgumentError(
            f"the map disagrees with its transforms, which give {format_affine_map(affine_map_of(layer))}"
        )


@irdl_attr_definition
class TransformMapAttr(Data[TransformMap]):
    """One layer: `#miopen.transform_map<affine_map<...> by [transforms] bounds = [upper] -> [lower]>`.

    A layer that has a run-time size is not affine, and goes without the map.
    """

    name = "miopen.transform_map"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> TransformMap:
        def transform() -> Transform:
            start = parser.pos
            found = parser.parse_optional_attribute() or TransformAttr(TransformAttr.parse_parameter(parser))
            if not isinstance(found, TransformAttr):
                parser.raise_error("expected a #miopen.transform", start)
            return found.data

        with parser.in_angle_brackets():
            start = parser.pos
            stated = None
            if not parser.parse_optional_keyword("by"):
                stated = parser.parse_attribute()
                if not isinstance(stated, AffineMapAttr):
                    parser.raise_error("expected an affine_map", start)
                parser.parse_keyword("by")
            transforms = _parse_list(parser, transform)
            parser.parse_keyword("bounds")
            parser.parse_punctuation("=")
            upper = _parse_list(parser, lambda: read_size(parser))
            parser.parse_punctuation("->")
            lower = _parse_list(parser, lambda: read_size(parser))
        layer = _located(parser, start, lambda: TransformMap(transforms, upper, lower))
        if isinstance(stated, AffineMapAttr):
            _located(parser, start, partial(_check_stated_map, stated.data, layer))
        return layer

    def print_parameter(self, printer: Printer) -> None:
        layer = self.data
        printer.print_string(
            "<by [" if layer.is_dynamic else f"<{format_affine_map(affine_map_of(layer))} by ["
        )
        printer.print_list(map(TransformAttr, layer.transforms), printer.print_attribute)
        printer.print_string(
            f"] bounds = [{spell_sizes(layer.upper_shape)}] -> [{spell_sizes(layer.lower_shape)}]>"
        )


@irdl_attr_definition
class ParamsAttr(Data[Params]):
    """A schedule and its tiles: `#miopen.params<gpu, blockSize = 64, mPerBlock = 64, ...>`."""

    name = "miopen.params"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Params:
        values: dict[str, int | str] = {}
        with parser.in_angle_brackets():
            start = parser.pos
            kind = parser.parse_identifier()
            while parser.parse_optional_punctuation(","):
                name = re.sub("[A-Z]", lambda capital: "_" + capital[0].lower(), parser.parse_identifier())
                parser.parse_punctuation("=")
                values[name] = parser.parse_optional_identifier() or parser.parse_integer()
        return _located(parser, start, lambda: make_params(kind, values))

    def print_parameter(self, printer: Printer) -> None:
        words = [self.data.kind]
        for field in fields(self.data):
            if (value := getattr(self.data, field.name)) != field.default:
                words.append(f"{re.sub('_(.)', lambda letter: letter[1].upper(), field.name)} = {value}")
        printer.print_string(f"<{', '.join(words)}>")


PARAMS: Expected[ParamsAttr] = Expected("a #miopen.params", ParamsAttr)


def get_params(op: Operation) -> Params | None:
    """The parameters of any op: None if it has none yet, or is of a kind that takes none."""
    return plain(PARAMS.find(op.attributes, "params"))


class ScheduledOp(IRDLOperation):
    """An op that becomes kernels of its own, and so has a target and parameters."""

    arch = opt_attr_def(STRING)
    """The target, such as `cpu` or `gfx906`. The default is the function's, and then the module's."""
    num_cu = opt_attr_def(INTEGER)
    """The target's compute units, with the same defaults."""
    perf_config = opt_attr_def(STRING)
    """The parameters to use, as text."""
    params = opt_attr_def(PARAMS)
    """The schedule and the tiles that were chosen."""
    xdlops = opt_attr_def(BOOLEAN, attr_name="xdlopsV2")
    """Whether to use the target's matrix instructions. A function's value overrules this one."""


# What the ops that replace a convolution inherit from it.
TARGET_ATTRIBUTES = ("arch", "num_cu", "perf_config", "params", "xdlopsV2")
