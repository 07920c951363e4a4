"""HTML and SVG built as trees, so that text is always escaped. Colours suit any theme."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any
from xml.etree.ElementTree import Element, tostring

import numpy as np

from energymodels.numerics.arrays import Array
from energymodels.plot.diagram import FILLS, RADIUS, Diagram

__all__ = ["card", "curve_svg", "diagram_svg", "element", "folded", "table"]

_MOST_ROWS = 40
_PIXELS = 36
_MOST_POINTS = 300
_LINE_COLOURS = ("#1f77b4", "#ff7f0e")
_ANCHORS = {"left": "start", "center": "middle", "right": "end"}


def element(tag: str, *content: Element | str, **attributes: Any) -> Element:
    """An element that holds either text or other elements. `font_size` stands for font-size."""
    node = Element(tag, {key.replace("_", "-"): str(value) for key, value in attributes.items()})
    for item in content:
        if isinstance(item, str):
            node.text = item
        else:
            node.append(item)
    return node


def card(title: str, subtitle: str, *parts: Element) -> str:
    heading = element("p", element("b", title), element("span", f" {subtitle}"))
    # These classes keep MathJax from reading a name's dollar signs as a formula.
    root = element("div", heading, *parts, **{"class": "tex2jax_ignore mathjax_ignore"})
    return tostring(root, "unicode", method="html")


def table(columns: Sequence[str], rows: Iterable[Sequence[str]], n_rows: int) -> Element:
    """The first few of `n_rows` rows; the others are never computed."""

    def line(tag: str, cells: Sequence[str]) -> Element:
        style = "text-align:left;padding:0.15em 1.2em 0.15em 0.3em"
        return element("tr", *(element(tag, cell, style=style) for cell in cells))

    lines = [line("td", cells) for _, cells in zip(range(_MOST_ROWS), rows, strict=False)]
    if n_rows > len(lines):
        lines.append(line("td", [f"and {n_rows - len(lines):,} more"]))
    head, body = element("thead", line("th", columns)), element("tbody", *lines)
    return element("table", head, body, style="margin:0.3em 0")


def folded(summary: str, content: Element) -> Element:
    return element("details", element("summary", summary, style="cursor:pointer"), content)


def diagram_svg(diagram: Diagram) -> Element:
    low, high = diagram.bounds()

    def at(points: Array) -> Array:
        return np.asarray((points - [low[0], high[1]]) * [_PIXELS, -_PIXELS]).round(1)

    def circle(centre: Array, radius: float, fill: str) -> Element:
        x, y = at(centre)
        size = round(radius * _PIXELS, 1)
        return element("circle", cx=x, cy=y, r=size, fill=fill, stroke="currentColor")

    shapes = [
        element("path", d=_path(map(at, diagram.bands)), fill=FILLS["visible"], opacity=0.2),
        element("path", d=_path(map(at, diagram.edges)), fill="none", stroke="#7d8896"),
        element("path", d=_path(map(at, diagram.arrowheads))),
        *(circle(centre, RADIUS, FILLS[role]) for centre, role in diagram.units),
        *(circle(centre, 0.02, "currentColor") for centre in diagram.dots),
    ]
    for caption in diagram.captions:
        x, y = at(np.array([caption.x, caption.y]))
        for line, shift in zip(caption.text.split("\n"), (-2, 11), strict=True):
            shapes.append(_text(line, x, y + shift, _ANCHORS[caption.align]))
    return _svg((high - low) * _PIXELS, "architecture", shapes)


def curve_svg(title: str, curves: Mapping[str, Array]) -> Element:
    """Values in order, at least two of which are finite; NaN is left out."""
    left, top, width, height = 64, 24, 300, 100
    low, high = np.nanmin(list(curves.values())), np.nanmax(list(curves.values()))
    shapes = [
        element("path", d=f"M{left},{top}v{height}h{width}", fill="none", stroke="#7d8896"),
        _text(title, left, top - 10, "start"),
        _text(f"{high:.4g}", left - 5, top + 8, "end"),
        _text(f"{low:.4g}", left - 5, top + height, "end"),
    ]
    for index, (name, values) in enumerate(curves.items()):
        known = np.flatnonzero(np.isfinite(values))
        known = known[np.unique(np.linspace(0, len(known) - 1, _MOST_POINTS).astype(int))]
        x = left + width * known / (len(values) - 1)
        y = top + height * (high - values[known]) / ((high - low) or 1)
        path, colour = _path([np.column_stack([x, y]).round(1)]), _LINE_COLOURS[index]
        shapes.append(element("path", d=path, fill="none", stroke=colour, stroke_width=1.5))
        shapes.append(
            element("text", name, x=left + width + 8, y=top + 14 * index + 8, fill=colour)
        )
    return _svg((left + width + 80, top + height + 8), title, shapes)


def _svg(size: Iterable[float], label: str, shapes: list[Element]) -> Element:
    width, height = map(round, size)
    return element(
        "svg", *shapes, viewBox=f"0 0 {width} {height}", width=width, role="img", aria_label=label,
        fill="currentColor", font_size=11, stroke_width=0.7, style="display:block;max-width:100%",
    )  # fmt: skip


def _path(lines: Iterable[Array]) -> str:
    return "".join("M" + " ".join(f"{x:g},{y:g}" for x, y in line) for line in lines)


def _text(text: str, x: float, y: float, anchor: str) -> Element:
    return element("text", text, x=round(x, 1), y=round(y, 1), text_anchor=anchor)
