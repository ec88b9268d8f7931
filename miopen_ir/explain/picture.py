"""A chain as a picture: its layers from the buffer down to the view, and then the view's cells."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from math import prod

from miopen_ir.algebra import Kind, TransformMap
from miopen_ir.explain.canvas import FAINT, INK, MARGIN, PAPER, RULE, Canvas, clipped, text_width
from miopen_ir.explain.chain import Chain, Level, formulas
from miopen_ir.explain.padding import failing_share, holds

MAX_SIDE = 64  # rows or columns of a matrix that is drawn
_BOX_HEIGHT, _GAP, _LINE, _CELL_HEIGHT = 26, 8, 16, 22
_ACCENT, _ELEMENT = "#0b5cad", "#e3effb"
# A strong and a pale shade for each layer that causes checks.
_PADDING = (("#a85a00", "#fbd08a"), ("#94407a", "#e6bfda"), ("#00694d", "#a8e0cc"), ("#5c5c00", "#e8e49a"))

Shades = dict[int, tuple[str, str]]  # by layer


def draw(chain: Chain) -> str:
    sizes = " x ".join(map(str, chain.top.shape))
    title = f"{chain.name}: {' x '.join(map(str, chain.levels[0].shape))} in memory, seen as {sizes}"
    canvas = Canvas(title)
    canvas.text(MARGIN, MARGIN + 6, title, 16, font_weight="bold")
    checked = sorted({cause.layer for cause in chain.causes})
    shades = {layer: _PADDING[index % len(_PADDING)] for index, layer in enumerate(checked)}
    _draw_layers(canvas, chain, shades)
    _draw_matrix(canvas, chain, shades)
    _draw_legend(canvas, chain, shades)
    return canvas.finish()


def _captions(level: Level) -> list[str]:
    return [f"{clipped(name, 20)}:{size}" for name, size in zip(level.names, level.shape)]


def _widths(level: Level) -> list[float]:
    return [text_width(caption) + 14 for caption in _captions(level)]


def _draw_layers(canvas: Canvas, chain: Chain, shades: Shades) -> None:
    width = max(sum(_widths(level)) + _GAP * (len(level.shape) - 1) for level in chain.levels)
    side, y = MARGIN + width + 28, canvas.bottom + 22
    above = _draw_level(canvas, chain.levels[0], y, width, _ELEMENT)
    canvas.text(side, y + _BOX_HEIGHT / 2, "the buffer", fill=FAINT)
    for number, (layer, level) in enumerate(zip(chain.layers, chain.levels[1:]), 1):
        colour = shades[number][0] if number in shades else _ACCENT
        kinds = dict.fromkeys(t.kind for t in layer.transforms if t.kind is not Kind.PASS_THROUGH)
        lines = _formula_lines(layer)
        start = y + _BOX_HEIGHT
        y = start + max(44, (len(lines) + 2) * _LINE - _BOX_HEIGHT)
        below = _draw_level(canvas, level, y, width, PAPER)
        _draw_links(canvas, layer, [(x, start) for x in above], [(x, y) for x in below], colour)
        first = (start + y - len(lines) * _LINE) / 2 + 8
        heading = f"{number}. {', '.join(kinds or [Kind.PASS_THROUGH])}"
        canvas.text(side, first, heading, fill=colour, font_weight="bold")
        for index, line in enumerate(lines, 1):
            canvas.text(side, first + index * _LINE, line, 12)
        above = below


def _formula_lines(layer: TransformMap) -> list[str]:
    """Without the renamings and the constant zeros, which the boxes and links already show."""
    moving = [transform for transform in layer.transforms if transform.kind is not Kind.PASS_THROUGH]
    return [line for transform in moving for line in formulas(transform, layer) if not line.endswith("= 0")]


def _draw_level(canvas: Canvas, level: Level, y: float, width: float, fill: str) -> list[float]:
    """Spreads the dimensions over `width`, and returns the middle of each."""
    widths = _widths(level)
    spare = (width - sum(widths) - _GAP * (len(widths) - 1)) / max(len(widths), 1)
    x, middles = MARGIN + spare / 2, []
    for caption, size, own in zip(_captions(level), level.shape, widths):
        ink, stroke = (INK, FAINT) if size > 1 else (FAINT, RULE)
        canvas.box(x, y, own, _BOX_HEIGHT, rx=5, fill=fill, stroke=stroke)
        canvas.text(x + own / 2, y + _BOX_HEIGHT / 2, caption, fill=ink, anchor="middle")
        middles.append(x + own / 2)
        x += own + _GAP + spare
    return middles


def _draw_links(
    canvas: Canvas,
    layer: TransformMap,
    lowers: Sequence[tuple[float, float]],
    uppers: Sequence[tuple[float, float]],
    colour: str,
) -> None:
    for transform in layer.transforms:
        pairs = list(product(transform.lower_dims, transform.upper_dims))
        if transform.kind in (Kind.PASS_THROUGH, Kind.PAD, Kind.SLICE):
            pairs = list(zip(transform.lower_dims, transform.upper_dims))
        style = (RULE, 1.2) if transform.kind is Kind.PASS_THROUGH else (colour, 2)
        for lower, upper in pairs:
            canvas.link(lowers[lower], uppers[upper], *style)


def _draw_matrix(canvas: Canvas, chain: Chain, shades: Shades) -> None:
    """The last dimension longer than 1 runs across, and all the others down."""
    top, y = chain.top, canvas.bottom + 30
    *down, across = [dim for dim, size in enumerate(top.shape) if size > 1] or [-1]
    if not top.shape or max(top.shape[across], prod(top.shape[dim] for dim in down)) > MAX_SIDE:
        canvas.text(MARGIN, y, f"Cells are drawn for up to {MAX_SIDE} rows and columns.", fill=FAINT)
        return
    rows = list(product(*(range(top.shape[dim]) for dim in down)))
    row_title = ", ".join(clipped(top.names[dim], 20) for dim in down)
    left = MARGIN + max(text_width(text, 12) for text in (row_title, _joined(rows[-1]))) + 10
    digits = len(str(max(chain.address.high, top.shape[across])))
    width = max(text_width("0" * digits, 12) + 8, min(36, (canvas.right - left) // top.shape[across]))
    canvas.text(left, y, f"{clipped(top.names[across], 20)} →", 12, FAINT)
    for column in range(top.shape[across]):
        canvas.text(left + (column + 0.5) * width, y + 18, str(column), 11, FAINT, "middle")
    y += 28
    canvas.text(left - 10, y - 10, row_title, 12, FAINT, "end")
    for row in rows:
        canvas.text(left - 10, y + _CELL_HEIGHT / 2, _joined(row), 11, FAINT, "end")
        point = dict.fromkeys(top.names, 0) | {top.names[dim]: at for dim, at in zip(down, row)}
        for column in range(top.shape[across]):
            point[top.names[across]] = column
            # On the way from the view to the buffer, the highest layer stops a coordinate first.
            layer = max((cause.layer for cause in chain.causes if not holds(cause.check, point)), default=0)
            ink, fill = shades.get(layer, (INK, _ELEMENT))
            x, text = left + column * width, "·" if layer else str(chain.address.evaluate(point))
            canvas.box(x, y, width, _CELL_HEIGHT, fill=fill, stroke=PAPER, stroke_width=1.5)
            canvas.text(x + width / 2, y + _CELL_HEIGHT / 2, text, 12, ink, "middle")
        y += _CELL_HEIGHT


def _joined(coordinates: Sequence[int]) -> str:
    return ",".join(map(str, coordinates))


def _draw_legend(canvas: Canvas, chain: Chain, shades: Shades) -> None:
    entries = [(_ELEMENT, INK, "an element, and its address in the buffer", [str(chain.address)])]
    for layer, (ink, fill) in shades.items():
        causes = [cause for cause in chain.causes if cause.layer == layer]
        share = failing_share(cause.check for cause in causes)
        heading = f"padding from {layer}. {causes[0].kind} ({share} of the cells), unless"
        entries.append((fill, ink, heading, [str(cause.check) for cause in causes]))
    for fill, ink, heading, lines in entries:
        y = canvas.bottom + 22
        canvas.box(MARGIN, y - 9, 26, 18, fill=fill, stroke=RULE)
        canvas.text(MARGIN + 36, y, heading, fill=ink, font_weight="bold")
        for index, line in enumerate(lines, 1):
            canvas.text(MARGIN + 36, y + 2 + index * _LINE, line, 12)
