"""A chain as a picture: its layers from the buffer down to the view, and then the view's cells."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import product
from math import prod
from textwrap import wrap

from miopen_ir.algebra import Kind, Transform, TransformMap
from miopen_ir.explain.canvas import FAINT, INK, MARGIN, PAPER, RULE, Canvas, clipped, text_width
from miopen_ir.explain.chain import Chain, Level, formulas
from miopen_ir.explain.padding import Share, failing_share, holds

MAX_SIDE = 64  # A matrix with more rows or columns than this is not drawn.

# In pixels.
_BOX_HEIGHT = 26
_GAP = 8
_LINE = 16
_CELL_HEIGHT = 22
_LEAST_WIDTH = 420

_ACCENT, _ELEMENT = "#0b5cad", "#e3effb"
# A strong and a pale shade for each layer that causes checks.
_PADDING = (("#a85a00", "#fbd08a"), ("#94407a", "#e6bfda"), ("#00694d", "#a8e0cc"), ("#5c5c00", "#e8e49a"))

Shades = dict[int, tuple[str, str]]  # The strong and the pale shade, by the layer's number.


def draw(chain: Chain) -> str:
    title = f"{chain.name}: {_size_text(chain.levels[0])} in memory, seen as {_size_text(chain.top)}"
    canvas = Canvas(title)
    canvas.text(MARGIN, MARGIN + 6, title, 16, font_weight="bold")
    checked = sorted({cause.layer for cause in chain.causes})
    shades = {layer: _PADDING[index % len(_PADDING)] for index, layer in enumerate(checked)}
    _draw_layers(canvas, chain, shades)
    _draw_matrix(canvas, chain, shades)
    _draw_legend(canvas, chain, shades)
    return canvas.finish()


def _size_text(level: Level) -> str:
    return " x ".join(str(size) for size in level.shape if size > 1) or "1"


def _captions(chain: Chain, index: int) -> dict[int, str]:
    """A caption for each dimension of a level. Size 1 is left out, unless padded, sliced or embedded."""
    kept: set[int] = set()
    for number, layer in enumerate(chain.layers):
        for transform in layer.transforms:
            if transform.kind not in (Kind.PAD, Kind.SLICE, Kind.EMBED):
                continue
            if index == number:
                kept.update(transform.lower_dims)
            elif index == number + 1:
                kept.update(transform.upper_dims)
    dims = enumerate(zip(chain.levels[index].names, chain.levels[index].shape))
    return {dim: f"{clipped(name, 20)}:{size}" for dim, (name, size) in dims if size > 1 or dim in kept}


def _box_width(caption: str) -> float:
    return text_width(caption) + 16


def _draw_layers(canvas: Canvas, chain: Chain, shades: Shades) -> None:
    """Draws a row of boxes for each level, links between the rows, and each layer's formulas beside them."""
    rows = [_captions(chain, index) for index in range(len(chain.levels))]
    width = max(_LEAST_WIDTH, *(sum(_box_width(caption) + _GAP for caption in row.values()) for row in rows))
    side, y = MARGIN + width + 28, canvas.bottom + 22
    above = _draw_level(canvas, rows[0], y, width, _ELEMENT)
    canvas.text(side, y + _BOX_HEIGHT / 2, "the buffer", fill=FAINT)
    for number, (layer, row) in enumerate(zip(chain.layers, rows[1:]), 1):
        colour = shades[number][0] if number in shades else _ACCENT
        kinds = dict.fromkeys(t.kind for t in layer.transforms if t.kind is not Kind.PASS_THROUGH)
        lines = _formula_lines(layer)
        start = y + _BOX_HEIGHT
        y = start + max(40, (len(lines) + 2) * _LINE - _BOX_HEIGHT)
        below = _draw_level(canvas, row, y, width, PAPER)
        for transform in layer.transforms:
            style = (RULE, 1.2) if transform.kind is Kind.PASS_THROUGH else (colour, 2)
            for lower, upper in _linked_dims(transform):
                if lower in above and upper in below:
                    canvas.link((above[lower], start), (below[upper], y), *style)
        first = (start + y - len(lines) * _LINE) / 2 + 8
        heading = f"layer {number}: {', '.join(kinds or [Kind.PASS_THROUGH])}"
        canvas.text(side, first, heading, fill=colour, font_weight="bold")
        for index, line in enumerate(lines, 1):
            canvas.text(side, first + index * _LINE, line, 12)
        above = below


def _formula_lines(layer: TransformMap) -> list[str]:
    """The layer's formulas, without the renamings and the zeros that the boxes and links already show."""
    moving = [transform for transform in layer.transforms if transform.kind is not Kind.PASS_THROUGH]
    return [line for transform in moving for line in formulas(transform, layer) if not line.endswith("= 0")]


def _draw_level(canvas: Canvas, row: dict[int, str], y: float, width: float, fill: str) -> dict[int, float]:
    """Spreads the dimensions over `width`, and returns the middle of each."""
    spare = (width - sum(map(_box_width, row.values()))) / max(len(row), 1)
    slot = width / max(len(row), 1)
    # Slots of equal width keep the links straight, so they are used if every box fits in one.
    even = all(_box_width(caption) + _GAP <= slot for caption in row.values())
    x, middles = float(MARGIN), {}
    for dim, caption in row.items():
        own = _box_width(caption)
        step = slot if even else own + spare
        middles[dim] = x + step / 2
        x += step
        canvas.box(middles[dim] - own / 2, y, own, _BOX_HEIGHT, rx=5, fill=fill, stroke=FAINT)
        canvas.text(middles[dim], y + _BOX_HEIGHT / 2, caption, anchor="middle")
    return middles


def _linked_dims(transform: Transform) -> Iterable[tuple[int, int]]:
    if transform.kind in (Kind.PASS_THROUGH, Kind.PAD, Kind.SLICE, Kind.BROADCAST):
        return zip(transform.lower_dims, transform.upper_dims)
    return product(transform.lower_dims, transform.upper_dims)


def _draw_matrix(canvas: Canvas, chain: Chain, shades: Shades) -> None:
    """Draws the view's cells. The last dimension longer than 1 runs across, and all the others down."""
    top, y = chain.top, canvas.bottom + 32
    *down, across = [dim for dim, size in enumerate(top.shape) if size > 1] or [-1]
    if not top.shape or max(top.shape[across], prod(top.shape[dim] for dim in down)) > MAX_SIDE:
        canvas.text(MARGIN, y, f"Cells are drawn for up to {MAX_SIDE} rows and columns.", fill=FAINT)
        return
    rows = list(product(*(range(top.shape[dim]) for dim in down)))
    row_title = ", ".join(clipped(top.names[dim], 20) for dim in down)
    if down:
        row_title += " ↓"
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
            x = left + column * width
            text = "·" if layer else str(chain.address.evaluate(point))
            canvas.box(x, y, width, _CELL_HEIGHT, fill=fill, stroke=PAPER, stroke_width=1.5)
            canvas.text(x + width / 2, y + _CELL_HEIGHT / 2, text, 12, ink, "middle")
        y += _CELL_HEIGHT


def _joined(coordinates: Sequence[int]) -> str:
    return ",".join(map(str, coordinates))


def _draw_legend(canvas: Canvas, chain: Chain, shades: Shades) -> None:
    entries = [(_ELEMENT, INK, "an element, and its address in the buffer", [str(chain.address)])]
    for layer, (ink, fill) in shades.items():
        causes = [cause for cause in chain.causes if cause.layer == layer]
        # A cell that a higher layer stops has that layer's colour.
        both = failing_share(cause.check for cause in chain.causes if cause.layer >= layer)
        higher = failing_share(cause.check for cause in chain.causes if cause.layer > layer)
        share = Share(max(both.fraction - higher.fraction, 0), both.exact and higher.exact)
        heading = f"padding from layer {layer}: {share} of the cells fail a check"
        entries.append((fill, ink, heading, [str(cause.check) for cause in causes]))
    for fill, ink, heading, lines in entries:
        y = canvas.bottom + 22
        canvas.box(MARGIN, y - 9, 26, 18, fill=fill, stroke=RULE)
        canvas.text(MARGIN + 36, y, heading, fill=ink, font_weight="bold")
        for index, line in enumerate((part for whole in lines for part in wrap(whole, 100)), 1):
            canvas.text(MARGIN + 36, y + 2 + index * _LINE, line, 12)
