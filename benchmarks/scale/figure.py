"""Draws the paper's Figure 7 from the measurements: a bar for each, with a mark at its prediction."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from lxml import etree

from benchmarks.scale.runs import Variant
from planner.allocation import Strategy

_SVG = "http://www.w3.org/2000/svg"
_COLOURS = dict(zip(Strategy, ("#0072b2", "#d55e00", "#009e73", "#cc79a7"), strict=True))
_WIDTH, _HEIGHT = 820, 440
_LEFT, _RIGHT, _TOP, _BOTTOM = 56, 800, 84, 372
_PLAIN_OPACITY = 0.35


class Speedup(NamedTuple):
    """A speed-up is given as measured, and as the planner has predicted it."""

    measured: float
    predicted: float


def draw(speedups: Mapping[Variant, Speedup]) -> bytes:
    figure = _Figure(math.ceil(max(map(max, speedups.values()))))
    counts = sorted({variant.workers for variant in speedups})
    room = (_RIGHT - _LEFT) / len(counts)
    for place, workers in enumerate(counts):
        variants = sorted((found for found in speedups if found.workers == workers), key=lambda v: v.is_rewritten)
        width = room * 0.88 / len(variants)
        for number, variant in enumerate(variants):
            figure.bar(_LEFT + room * (place + 0.06) + width * number, width - 2, variant, speedups[variant])
        figure.text(_LEFT + room * (place + 0.5), _BOTTOM + 20, f"{workers} worker{'s' * (workers > 1)}", "middle")
    figure.legend(list(dict.fromkeys(variant.strategy for variant in speedups)))
    return etree.tostring(figure.root, pretty_print=True, encoding="utf-8")


class _Figure:
    def __init__(self, highest: int) -> None:
        self._highest = highest
        style = {"viewBox": f"0 0 {_WIDTH} {_HEIGHT}", "font-family": "sans-serif", "font-size": "13"}
        self.root = etree.Element(f"{{{_SVG}}}svg", style, nsmap={None: _SVG})
        self._add("rect", width=_WIDTH, height=_HEIGHT, fill="white")
        self.text(_LEFT, 24, "Speed-up of the bookshop mix over one worker", size=16)
        note = "Speed-up is the single worker's CPU seconds over the busiest worker's, on the same messages."
        self.text(_LEFT, _HEIGHT - 16, note, size=12)
        for level in range(highest + 1):
            self._line(_LEFT, _RIGHT, self._y(level), "#dddddd")
            self.text(_LEFT - 8, self._y(level) + 4, str(level), "end")

    def bar(self, left: float, width: float, variant: Variant, speedup: Speedup) -> None:
        top, opacity = self._y(speedup.measured), 1 if variant.is_rewritten else _PLAIN_OPACITY
        self._add(
            "rect", x=left, y=top, width=width, height=_BOTTOM - top, fill=_COLOURS[variant.strategy], opacity=opacity
        )
        self._line(left, left + width, self._y(speedup.predicted), "black")
        self.text(left + width / 2, self._y(max(speedup)) - 5, f"{speedup.measured:.1f}", "middle", size=10)

    def legend(self, strategies: list[Strategy]) -> None:
        entries = [(strategy.value, _COLOURS[strategy], 1.0) for strategy in strategies]
        entries += [("as written", "#444444", _PLAIN_OPACITY), ("rewritten", "#444444", 1.0)]
        left = float(_LEFT)
        for label, colour, opacity in entries:
            self._add("rect", x=left, y=42, width=12, height=12, fill=colour, opacity=opacity)
            self.text(left + 17, 53, label)
            left += 36 + 6.5 * len(label)
        self._line(left, left + 12, 48, "black")
        self.text(left + 17, 53, "predicted")

    def text(self, x: float, y: float, content: str, anchor: str = "start", size: int = 13) -> None:
        self._add("text", x=x, y=y, text_anchor=anchor, font_size=size).text = content

    def _line(self, left: float, right: float, y: float, colour: str) -> None:
        self._add("line", x1=left, x2=right, y1=y, y2=y, stroke=colour)

    def _y(self, speedup: float) -> float:
        return _BOTTOM - (_BOTTOM - _TOP) * speedup / self._highest

    def _add(self, tag: str, **values: float | str) -> etree._Element:
        attributes = {name.replace("_", "-"): v if isinstance(v, str) else f"{v:.4g}" for name, v in values.items()}
        return etree.SubElement(self.root, f"{{{_SVG}}}{tag}", attributes)
