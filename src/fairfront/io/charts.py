"""Pictures, from plain records."""

import io
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

# Okabe and Ito's colours, with a marker each, so that methods differ for every reader and in print.
_STYLES = list(zip(["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#555555"], "osD^vPX"))
_INK = "#1c2430"

_QUALITIES = "balanced_accuracy", "cost", "auc", "r2", "accuracy", "validation_accuracy", "validation_r2"
"""The last two are for a holdout without labels."""


Draw = Callable[[dict[str, Any], Any], Any]


class Chart(NamedTuple):
    svg: str
    spots: list[tuple[float, float]]
    """Where each point is, in percent from the left and the top."""


def draw_front(front: dict[str, Any], ax: Any) -> Any:
    """From its `table`, `criterion`, `chosen` point and `max_gap`. Returns where each point is."""
    table = front["table"]
    quality = next(name for name in _QUALITIES if name in table and table[name].notna().any())
    for place, (method, points) in enumerate(table.groupby("method", sort=True)):
        color, marker = _STYLES[place % len(_STYLES)]
        ax.hlines(points[quality], points.gap_low, points.gap_high, color=color, alpha=0.25, linewidth=1.5)
        ax.scatter(points.gap, points[quality], s=24, color=color, marker=marker, label=method, zorder=3, linewidths=0)
    originals = table[table.original]
    if len(originals):
        ax.scatter(
            originals.gap,
            originals[quality],
            s=90,
            marker="s",
            facecolors="none",
            edgecolors=_INK,
            linewidths=0.8,
            label="original",
            zorder=4,
        )
    if front["chosen"] is not None:
        chosen = table.iloc[front["chosen"]]
        ax.scatter(
            chosen.gap,
            chosen[quality],
            s=170,
            marker="*",
            color=_INK,
            edgecolors="white",
            linewidths=0.5,
            label="chosen",
            zorder=5,
        )
    if front["max_gap"] is not None:
        ax.axvline(front["max_gap"], color=_INK, linestyle="--", linewidth=0.9, label="tolerance")
    ax.set_xlim(left=0)
    ax.locator_params(axis="x", nbins=5)
    ax.set_xlabel(f"Gap in {front['criterion']} (holdout, 95% interval)")
    ax.set_ylabel(
        {"cost": "Mean cost of errors", "auc": "AUC", "r2": "Share of variance explained"}.get(
            quality, quality.replace("_", " ").capitalize()
        )
    )
    if quality.endswith("accuracy"):
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(alpha=0.2)
    ax.legend(loc="upper right" if quality == "cost" else "lower right", framealpha=0.85, edgecolor="none")
    return table[["gap", quality]].fillna(0).to_numpy()


def draw_trend(trend: dict[str, Any], ax: Any) -> Any:
    """From an audit's `table` of periods, its `measure`, and each constraint's `limits`."""
    table, measure, count = trend["table"], trend["measure"], len(trend["limits"])
    periods = [_literal(period) for period in table.index[::count]]
    for place, limit in enumerate(trend["limits"]):
        rows, (color, marker) = table.iloc[place::count], _STYLES[place % len(_STYLES)]
        ax.fill_between(
            range(len(rows)), rows[f"{measure}_low"], rows[f"{measure}_high"], color=color, alpha=0.15, linewidth=0
        )
        ax.plot(
            rows[measure].to_numpy(), color=color, marker=marker, markersize=4, label=_literal(rows.constraint.iloc[0])
        )
        if limit is not None:
            ax.axhline(limit, color=color, linestyle="--", linewidth=0.9)
    every = len(periods) // 12 + 1
    ax.set_xticks(range(0, len(periods), every), periods[::every], rotation=30, ha="right")
    ax.set_ylabel(f"{measure.capitalize()} ({100 * trend['confidence']:g}% interval)")
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(alpha=0.2)
    ax.legend(framealpha=0.85, edgecolor="none")
    return np.zeros((0, 2))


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


def chart(draw: Draw, record: dict[str, Any], size: tuple[float, float]) -> Chart:
    figure = Figure(figsize=size, layout="constrained")
    positions = draw(record, figure.subplots())
    buffer = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": str(size)}):
        figure.savefig(buffer, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    # Inside a page it needs no prologue and no namespaces, and its group ids would repeat.
    svg = re.sub(r' xmlns(:xlink)?="[^"]*"|(?<=<g) id="[^"]*"', "", "<svg" + buffer.getvalue().partition("<svg")[2])
    spots = (figure.axes[0].transData + figure.transFigure.inverted()).transform(positions)
    return Chart(svg, [(100 * x, 100 * (1 - y)) for x, y in spots])
