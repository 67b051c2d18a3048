"""Charts, as SVG images inside a page."""

import base64
import io
import math
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Okabe and Ito's palette, which colour-blind readers can tell apart. The baseline is grey.
COLOURS = ("#555555", "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#882255")
MARKERS = "os^Dv"
CHARACTERS_PER_INCH = 14
LEGEND_MARK = 7  # the width in characters of a line's sample
LABEL_LINE = 0.05  # as a share of the points' range
STYLE = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "#e8e8e8",
    "legend.frameon": False,
    "text.parse_math": False,  # a dollar sign in a label is text
    "svg.hashsalt": "s2sdm",  # the same results give the same file
}


@dataclass(frozen=True)
class Line:
    label: str
    method_index: int
    x: Sequence[float] | Sequence[str]
    y: Sequence[float]


def colour(method_index: int) -> str:
    return COLOURS[method_index % len(COLOURS)]


def chart(
    lines: Iterable[Line],
    x_label: str,
    y_label: str,
    *,
    floor: float | None = None,
    narrow: bool = False,
) -> str:
    """A data URI, or an empty string if there is nothing to draw."""
    if not (lines := list(lines)):
        return ""
    with matplotlib.rc_context(STYLE):  # type: ignore[arg-type]
        figure = Figure(figsize=(inches := 3.6 if narrow else 5.4, 3.3), layout="constrained")
        axes = figure.subplots()
        for line in lines:
            _draw(axes, line)
        axes.set(xlabel=x_label, ylabel=y_label)
        if floor is not None:
            top = max(max(line.y) for line in lines)
            axes.set_ylim(floor, floor + 1.15 * (top - floor) if top > floor else None)
        entry = max(len(line.label) for line in lines) + LEGEND_MARK
        columns = int(inches * CHARACTERS_PER_INCH / entry)
        figure.legend(loc="outside upper center", ncols=max(1, columns), columnspacing=1)
        return _as_uri(figure)


def scatter(points: Sequence[Sequence[float]], labels: Sequence[str], *axis_labels: str) -> str:
    """A data URI. The browser draws the labels, since matplotlib's font lacks most scripts."""
    style = STYLE | {"svg.fonttype": "none"}
    with matplotlib.rc_context(style), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure = Figure(figsize=(9, 5), layout="constrained")
        axes = figure.subplots()
        axes.set(xlabel=axis_labels[0], ylabel=axis_labels[1])
        xs, ys = zip(*points, strict=True)
        axes.scatter(xs, ys, s=16, color=colour(1))
        leader = {"arrowstyle": "-", "color": "#bbbbbb", "linewidth": 0.6}
        for x, y, height, label in zip(xs, ys, _label_heights(ys), labels, strict=True):
            side = "left" if x < (min(xs) + max(xs)) / 2 else "right"
            leader |= {"relpos": (side == "right", 0)}
            axes.annotate(label, (x, y), (x, height), ha=side, arrowprops=dict(leader))
            axes.update_datalim([(x, height)])
        return _as_uri(figure)


def _label_heights(ys: Sequence[float]) -> list[float]:
    """Each label sits above its point, and a line above the label below it."""
    line = (max(ys) - min(ys)) * min(LABEL_LINE, 1 / len(ys))
    heights, below = list(ys), -math.inf
    for index in sorted(range(len(ys)), key=ys.__getitem__):
        heights[index] = below = max(ys[index] + line / 2, below + line)
    return heights


def _as_uri(figure: Figure) -> str:
    figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def _draw(axes: Axes, line: Line) -> None:
    axes.plot(
        line.x,
        line.y,
        label=line.label,
        color=colour(line.method_index),
        linestyle="-" if line.method_index < len(COLOURS) else "--",
        linewidth=1.4,
        marker=MARKERS[line.method_index % len(MARKERS)] if len(line.y) <= 20 else None,
        markersize=3,
    )
