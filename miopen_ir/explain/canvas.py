"""A minimal SVG writer. ElementTree does the escaping, so whatever is drawn as text stays text."""

from __future__ import annotations

from xml.etree import ElementTree

INK, FAINT, RULE, PAPER = "#1f2328", "#59636e", "#c5ccd3", "#ffffff"
MARGIN = 24
_MAX_CHARACTERS = 110
# As shares of the font's size: a character's width in the common monospaced fonts, and how far the
# baseline lies below the middle of a line.
_CHARACTER_WIDTH, _BASELINE = 0.61, 0.35
# The share of a text's width that lies to the right of its anchor.
_SHARE_AFTER_ANCHOR = {"start": 1, "middle": 0.5, "end": 0}


def clipped(text: str, limit: int = _MAX_CHARACTERS) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def text_width(text: str, size: int = 13) -> float:
    return len(text) * size * _CHARACTER_WIDTH


class Canvas:
    """A picture that grows with what is drawn. It has a background, so it also reads on a dark page."""

    def __init__(self, title: str) -> None:
        fonts = "DejaVu Sans Mono, Menlo, Consolas, monospace"
        self.root = ElementTree.Element("svg", {"xmlns": "http://www.w3.org/2000/svg", "font-family": fonts})
        self.add("title").text = title
        self._paper = self.add("rect", x=0.5, y=0.5, rx=8, fill=PAPER, stroke=RULE)
        self.right = self.bottom = 0.0

    def add(self, tag: str, **attributes: str | float) -> ElementTree.Element:
        spelled = {
            name.replace("_", "-"): value if isinstance(value, str) else f"{round(value, 1):g}"
            for name, value in attributes.items()
        }
        return ElementTree.SubElement(self.root, tag, spelled)

    def box(self, x: float, y: float, width: float, height: float, **style: str | float) -> None:
        self.add("rect", x=x, y=y, width=width, height=height, **style)
        self._grow_to(x + width, y + height)

    def text(
        self,
        x: float,
        y: float,
        text: str,
        size: int = 13,
        fill: str = INK,
        anchor: str = "start",
        **style: str,
    ) -> None:
        """`y` is the middle of the line."""
        text = clipped(text)
        baseline = y + size * _BASELINE
        element = self.add("text", x=x, y=baseline, font_size=size, fill=fill, text_anchor=anchor, **style)
        element.text = text
        self._grow_to(x + text_width(text, size) * _SHARE_AFTER_ANCHOR[anchor], y + size / 2)

    def link(self, start: tuple[float, float], end: tuple[float, float], colour: str, width: float) -> None:
        """Draws a curve that leaves `start` and reaches `end` vertically."""
        (x0, y0), (x1, y1) = start, end
        middle = (y0 + y1) / 2
        path = f"M{x0:.1f} {y0:.1f}C{x0:.1f} {middle:.1f} {x1:.1f} {middle:.1f} {x1:.1f} {y1:.1f}"
        self.add("path", d=path, fill="none", stroke=colour, stroke_width=width)

    def _grow_to(self, x: float, y: float) -> None:
        self.right, self.bottom = max(self.right, x), max(self.bottom, y)

    def finish(self) -> str:
        width, height = round(self.right) + MARGIN, round(self.bottom) + MARGIN
        self.root.attrib |= {"width": str(width), "height": str(height), "viewBox": f"0 0 {width} {height}"}
        self._paper.attrib |= {"width": str(width - 1), "height": str(height - 1)}
        ElementTree.indent(self.root, "")
        return ElementTree.tostring(self.root, encoding="unicode") + "\n"
