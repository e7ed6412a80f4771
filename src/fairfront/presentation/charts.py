"""Drawing the records of `chart_data` with Matplotlib: on axes, into a page, or into a file."""

import io
import re
import textwrap
import warnings
from collections.abc import Sequence
from itertools import cycle
from pathlib import Path
from typing import NamedTuple, TypeAlias

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from fairfront.presentation.chart_data import DistributionChart, FrontChart, TrendChart

Chart: TypeAlias = FrontChart | DistributionChart | TrendChart
Size: TypeAlias = tuple[float, float]
"""Width and height, in inches."""

# Okabe and Ito's colours, with a marker each, so that lines differ for every reader and in print.
_STYLES = list(zip(["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#555555"], "osD^vPX"))
_INK, _GREY = "#1c2430", "#b8c0ca"
_MOST_COLOURED = 6
"""With more groups, the rest are drawn in grey and are not named."""
_LONGEST_NAME = 40
"""Characters in each of the two lines of a name in a legend."""
_MARKERS_PER_CURVE = 8
_CHARACTERS_PER_INCH, _TICKS_PER_INCH, _LEGEND_ENTRIES_PER_INCH = 11, 1.8, 0.8
"""What fits along an axis, in Matplotlib's usual type."""
_FILE_SIZE, _FILE_DPI = (7.5, 4.4), 130
_AXES_SIZE, _WIDE, _NARROW = (7.0, 4.4), (7.6, 3.9), (4.3, 4.0)
NOTEBOOK_SIZE = (6.5, 3.6)
_REACH, _CORNERS = 0.15, 12
"""A click picks a mark from up to so many inches away, which suits a finger, within a polygon of so many corners."""
_SEGMENT_WIDTH = 0.4
"""The marks of one segment spread over this much of the step to the next, so that their bars stay apart."""


class Spot(NamedTuple):
    """A point of a front, in percent from the left and the top of its picture."""

    centre: list[float]
    outline: list[list[float]]
    """Of the area around it that is nearer to it than to any other."""


class Svg(NamedTuple):
    svg: str
    spots: list[Spot]


def draw(chart: Chart, ax: Axes | None = None) -> Axes:
    """Draw on these axes, or on new ones of pyplot's."""
    if ax is None:
        from matplotlib import pyplot

        _, ax = pyplot.subplots(figsize=_AXES_SIZE, layout="constrained")
    match chart:
        case FrontChart():
            _draw_front(chart, ax)
        case DistributionChart():
            _draw_distribution(chart, ax)
        case TrendChart():
            _draw_trend(chart, ax)
    return ax


def _draw_front(chart: FrontChart, ax: Axes) -> None:
    x, low, high = _within_sight(chart.fairness).T
    y = chart.quality
    for method, (color, marker) in zip(sorted(set(chart.methods)), cycle(_STYLES)):
        own = np.array(chart.methods) == method
        ax.hlines(y[own], low[own], high[own], color=color, alpha=0.25, linewidth=1.5)
        ax.scatter(x[own], y[own], s=24, color=color, marker=marker, label=method, zorder=3, linewidths=0)
    if chart.original is not None:
        box = ax.scatter(x[chart.original], y[chart.original], s=90, marker="s", label="original", zorder=4)
        box.set(facecolor="none", edgecolor=_INK, linewidth=0.8)
    if chart.chosen is not None:
        star = ax.scatter(x[chart.chosen], y[chart.chosen], s=170, marker="*", color=_INK, label="chosen", zorder=5)
        star.set(edgecolor="white", linewidth=0.5)
    if chart.tolerance is not None:
        ax.axvline(chart.tolerance, color=_INK, linestyle="--", linewidth=0.9, label="tolerance")
    if not chart.higher_is_fairer:
        ax.set_xlim(left=0)
    ax.locator_params(axis="x", nbins=5)
    if chart.quality_is_share:
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    _label(ax, textwrap.fill(chart.x_label, int(_CHARACTERS_PER_INCH * _width(ax))), chart.y_label)
    columns = int(_LEGEND_ENTRIES_PER_INCH * _width(ax))
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=columns, frameon=False, columnspacing=1, handletextpad=0.3)


def _draw_distribution(chart: DistributionChart, ax: Axes) -> None:
    lines = [ax.plot(curve.cutoffs, curve.shares, color=_GREY, linewidth=0.7)[0] for curve in chart.curves]
    named = lines[:_MOST_COLOURED]
    step = max(len(chart.curves[0].cutoffs) // _MARKERS_PER_CURVE, 1)
    for line, (color, marker) in zip(named, _STYLES):
        line.set(color=color, marker=marker, markersize=4, markevery=(step // 2, step), linewidth=1.3, zorder=3)
    ax.set(xlim=chart.x_range, ylim=(0, 1), title=chart.title)
    ax.locator_params(axis="x", nbins=5)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    _label(ax, chart.x_label, "Share of the group above it")
    _legend(ax, named, [curve.group for curve in chart.curves[:_MOST_COLOURED]], is_below=True)


def _draw_trend(chart: TrendChart, ax: Axes) -> None:
    periods = [_literal(period) for period in chart.periods]
    drawn = []
    shifts = _SEGMENT_WIDTH * (np.arange(len(chart.lines)) - (len(chart.lines) - 1) / 2) / max(len(chart.lines), 1)
    for line, shift, (color, marker) in zip(chart.lines, shifts, cycle(_STYLES)):
        values, low, high = _within_sight(line.estimates).T
        if chart.are_segments:
            places = np.arange(len(periods)) + shift
            ax.vlines(places, low, high, color=color, linewidth=1.2)
            drawn += ax.plot(places, values, color=color, marker=marker, markersize=4, linestyle="none")
        else:
            ax.fill_between(range(len(periods)), low, high, color=color, alpha=0.15, linewidth=0)
            drawn += ax.plot(values, color=color, marker=marker, markersize=4)
        if line.tolerance is not None:
            ax.axhline(line.tolerance, color=color, linestyle="--", linewidth=0.9)
    if chart.breach is not None:
        place = chart.periods.index(chart.breach)
        ax.axvline(place, color="black", linestyle=":", linewidth=1.2)
        side = "right" if 2 * place > len(periods) else "left"
        ax.annotate("breach shown", (place, 1), xycoords=("data", "axes fraction"), ha=side, va="top")
    step = len(periods) // int(_TICKS_PER_INCH * _width(ax)) + 1
    ax.set_xticks(range(0, len(periods), step), periods[::step], rotation=30, ha="right")
    _label(ax, "", chart.y_label)
    _legend(ax, drawn, [line.name for line in chart.lines], is_below=False)


def _within_sight(estimates: np.ndarray) -> np.ndarray:
    """Draw an unbounded end as far out as any other, since Matplotlib would leave its whole interval out."""
    finite = estimates[np.isfinite(estimates)]
    return estimates.clip(finite.min(), finite.max()) if len(finite) else estimates


def _width(ax: Axes) -> float:
    return ax.figure.bbox.width / ax.figure.dpi


def _label(ax: Axes, x_label: str, y_label: str) -> None:
    ax.set(xlabel=_literal(x_label), ylabel=_literal(y_label))
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(alpha=0.2)


def _legend(ax: Axes, lines: list[Line2D], names: Sequence[object], is_below: bool) -> None:
    short = [textwrap.fill(str(name), _LONGEST_NAME, max_lines=2, placeholder="…") for name in names]
    ax.legend(
        lines,
        [_literal(name) for name in short],
        loc="upper left" if is_below else "lower left",
        bbox_to_anchor=(0, -0.2) if is_below else (0, 1),
        framealpha=0.85,
        edgecolor="none",
        fontsize=9,
    )


def _literal(text: object) -> str:
    """Escape dollar signs, between which Matplotlib would read a formula."""
    return str(text).replace("$", r"\$")


def save(chart: Chart, file: Path | io.BytesIO, file_format: str) -> None:
    figure = Figure(figsize=_FILE_SIZE, layout="constrained")
    draw(chart, figure.subplots())
    figure.savefig(file, format=file_format, dpi=_FILE_DPI)


def as_png(chart: Chart) -> bytes:
    buffer = io.BytesIO()
    save(chart, buffer, "png")
    return buffer.getvalue()


def as_svg(chart: Chart, size: Size, name: str = "") -> Svg:
    """`name` keeps its ids apart from those of a page's other charts of this size."""
    figure = Figure(figsize=size, layout="constrained")
    buffer = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": f"{name}{size}"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")  # the browser sets the text
        ax = draw(chart, figure.subplots())
        figure.savefig(buffer, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    spots = []
    if isinstance(chart, FrontChart):
        positions = np.nan_to_num(np.column_stack([chart.fairness[:, 0], chart.quality]))
        in_figure = (ax.transData + figure.transFigure.inverted()).transform(positions)
        spots = _spots((in_figure * [1, -1] + [0, 1]) * size, size)
    return Svg(_inline(buffer.getvalue()), spots)


def _spots(centres: np.ndarray, size: Size) -> list[Spot]:
    """`centres` are in inches. In each direction, a mark's area ends halfway to the next mark."""
    angles = np.linspace(0, 2 * np.pi, _CORNERS, endpoint=False)
    directions = np.column_stack([np.cos(angles), np.sin(angles)])
    spots = []
    for centre in centres:
        others = centres - centre
        along = others @ directions.T
        halfway = (others**2).sum(axis=1, keepdims=True) / np.where(along > 0, 2 * along, np.nan)
        reach = np.fmin.reduce(halfway, initial=_REACH)
        outline = centre + reach[:, None] * directions
        spots.append(Spot((100 * centre / size).round(2).tolist(), (100 * outline / size).round(2).tolist()))
    return spots


def _inline(document: str) -> str:
    """Inside a page an SVG needs no prologue, namespaces, indents or long decimals, and its group ids would repeat."""
    svg = document[document.index("<svg") :]
    svg = re.sub(r' xmlns(:xlink)?="[^"]*"|(?<=<g) id="[^"]*"', "", svg)

    def shortened(tag: re.Match[str]) -> str:
        return re.sub(r"(?<=\.\d{3})\d+", "", " ".join(tag[0].split()))

    return re.sub(r"<[^>]*>\s*(?=<)|<[^>]*>", shortened, svg)


def for_each_width(chart: Chart, name: str = "") -> dict[str, Svg]:
    """Return one picture for a desktop or paper, and one for a phone, by their classes in the style sheet."""
    return {"wide": as_svg(chart, _WIDE, name), "narrow": as_svg(chart, _NARROW, name)}


def distribution_svg(chart: DistributionChart, attribute: str) -> str:
    height = 3.1 + 0.2 * min(len(chart.curves), _MOST_COLOURED)  # the legend has a line for each named group
    return as_svg(chart, (_NARROW[0], height), attribute + chart.title).svg
