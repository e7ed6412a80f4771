"""Pictures, from plain records."""

import io
import re
import textwrap
import warnings
from collections.abc import Callable
from itertools import cycle
from typing import Any, NamedTuple

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

# Okabe and Ito's colours, with a marker each, so that methods differ for every reader and in print.
_STYLES = list(zip(["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#555555"], "osD^vPX"))
_INK = "#1c2430"

_LONGEST_NAME = 40
"""Characters of a name in a legend."""
COLOURED = 6
"""With more groups, the rest are drawn in grey."""

Draw = Callable[[dict[str, Any], Any], Any]


class Chart(NamedTuple):
    svg: str
    spots: list[tuple[float, float]]
    """Where each point is, in percent from the left and the top."""


def draw_front(front: dict[str, Any], ax: Any) -> Any:
    """From its `table` of points, the `x` and `y` axes' words, the `chosen` point and the `limit` on x.

    Returns where each point is.
    """
    table = front["table"]
    for place, (method, points) in enumerate(table.groupby("method", sort=True)):
        color, marker = _STYLES[place % len(_STYLES)]
        ax.hlines(points.y, points.low, points.high, color=color, alpha=0.25, linewidth=1.5)
        ax.scatter(points.x, points.y, s=24, color=color, marker=marker, label=method, zorder=3, linewidths=0)
    if len(originals := table[table.original]):
        box = {"marker": "s", "facecolors": "none", "edgecolors": _INK, "linewidths": 0.8}
        ax.scatter(originals.x, originals.y, s=90, label="original", zorder=4, **box)
    if front["chosen"] is not None:
        star = {"marker": "*", "color": _INK, "edgecolors": "white", "linewidths": 0.5}
        ax.scatter(*table.iloc[front["chosen"]][["x", "y"]], s=170, label="chosen", zorder=5, **star)
    if front["limit"] is not None:
        ax.axvline(front["limit"], color=_INK, linestyle="--", linewidth=0.9, label="tolerance")
    if not front["rising"]:
        ax.set_xlim(left=0)
    ax.locator_params(axis="x", nbins=5)
    if front["percent"]:
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    _finish(ax, textwrap.fill(front["x"], int(11 * ax.figure.get_figwidth())), front["y"])
    ax.legend(loc="best", framealpha=0.85, edgecolor="none")
    return table[["x", "y"]].fillna(0).to_numpy()


def draw_distribution(scores: dict[str, Any], ax: Any) -> None:
    """From each of the `groups`' `shares` above the `cutoffs`. The first are coloured."""
    lines = ax.plot(scores["cutoffs"], scores["shares"], color="#b8c0ca", linewidth=0.7)
    for line, (color, marker) in zip(lines[:COLOURED], _STYLES):
        line.set(color=color, marker=marker, markersize=4, markevery=(5, 12), linewidth=1.3, zorder=3)
    ax.set(xlim=scores["range"], ylim=(0, 1), title=scores["title"])
    ax.locator_params(axis="x", nbins=5)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    _finish(ax, scores["x"], "Share of the group above it")
    _legend(ax, lines[:COLOURED], scores["groups"][:COLOURED], loc="upper left", bbox_to_anchor=(0, -0.2))


def draw_trend(trend: dict[str, Any], ax: Any) -> None:
    """From the `periods`, the `y` axis's words, and `lines`: each one's name, limit, and values, lows and highs."""
    periods, drawn = [_literal(period) for period in trend["periods"]], []
    for (_, limit, (values, lows, highs)), (color, marker) in zip(trend["lines"], cycle(_STYLES)):
        ax.fill_between(range(len(periods)), lows, highs, color=color, alpha=0.15, linewidth=0)
        drawn += ax.plot(values, color=color, marker=marker, markersize=4)
        if limit is not None:
            ax.axhline(limit, color=color, linestyle="--", linewidth=0.9)
    every = len(periods) // int(1.8 * ax.figure.get_figwidth()) + 1
    ax.set_xticks(range(0, len(periods), every), periods[::every], rotation=30, ha="right")
    _finish(ax, "", trend["y"])
    _legend(ax, drawn, [name for name, *_ in trend["lines"]], loc="lower left", bbox_to_anchor=(0, 1))


def _finish(ax: Any, x: str, y: str) -> None:
    ax.set(xlabel=_literal(x), ylabel=_literal(y))
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(alpha=0.2)


def _legend(ax: Any, lines: list[Any], names: list[Any], **where: Any) -> None:
    short = [name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 1]}…" for name in map(str, names)]
    ax.legend(lines, list(map(_literal, short)), framealpha=0.85, edgecolor="none", fontsize=9, **where)


def _literal(text: Any) -> str:
    """Matplotlib reads what stands between dollar signs as a formula."""
    return str(text).replace("$", r"\$")


def on_axes(draw: Draw, record: dict[str, Any], ax: Any) -> Any:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(7, 4.4), layout="constrained")[1]
    draw(record, ax)
    return ax


def front_png(front: dict[str, Any]) -> bytes:
    buffer, figure = io.BytesIO(), Figure(figsize=(7.5, 4.4), layout="constrained")
    draw_front(front, figure.subplots())
    figure.savefig(buffer, format="png", dpi=130)
    return buffer.getvalue()


def chart(draw: Draw, record: dict[str, Any], size: tuple[float, float], name: str = "") -> Chart:
    """`name` keeps its ids apart from those of a page's other charts of this size."""
    figure, buffer = Figure(figsize=size, layout="constrained"), io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": f"{name}{size}"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")  # the browser sets the text
        positions = draw(record, figure.subplots())
        figure.savefig(buffer, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    # Inside a page it needs no prologue, namespaces or indents, and its group ids would repeat.
    svg = re.sub(r' xmlns(:xlink)?="[^"]*"|(?<=<g) id="[^"]*"', "", "<svg" + buffer.getvalue().partition("<svg")[2])
    svg = re.sub(r"<[^>]*>\s*(?=<)|<[^>]*>", lambda tag: re.sub(r"(?<=\.\d{3})\d+", "", " ".join(tag[0].split())), svg)
    if positions is None:
        return Chart(svg, [])
    spots = (figure.axes[0].transData + figure.transFigure.inverted()).transform(positions)
    return Chart(svg, [(100 * x, 100 * (1 - y)) for x, y in spots])


def for_each_width(draw: Draw, record: dict[str, Any], name: str = "") -> dict[str, Chart]:
    return {"wide": chart(draw, record, (7.6, 3.9), name), "narrow": chart(draw, record, (4.3, 4.0), name)}
