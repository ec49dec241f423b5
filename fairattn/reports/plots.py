"""Plots, as SVG text."""

import io
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from fairattn.reports.board_tables import Board, has_groups

# Okabe and Ito's colours, which stay apart under colour blindness.
BLUE, ORANGE, GREEN, GREY = "#0072B2", "#D55E00", "#009E73", "#777777"
_BY_LABELS = {
    "none": (BLUE, "o", "no group labels"),
    "validation": (ORANGE, "s", "validation"),
    "train": (GREEN, "D", "training"),
}
STYLE: Any = {"svg.fonttype": "none", "svg.hashsalt": "fairattn", "text.parse_math": False, "font.size": 10}
_SCORES = {
    "accuracy": "accuracy",
    "worst_class": "worst class",
    "worst_inferred_group": "worst inferred group",
    "worst_group": "worst true group",
}


def _axes(x_label: str, y_label: str, size: tuple[float, float]) -> tuple[Figure, Axes]:
    figure = Figure(figsize=size, layout="constrained")
    axes = figure.subplots()
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.2)
    return figure, axes


def as_svg(figure: Figure) -> str:
    text = io.StringIO()
    figure.savefig(text, format="svg", metadata={"Date": None, "Creator": None})
    return text.getvalue().replace("'DejaVu Sans'", "'DejaVu Sans', system-ui")


def pareto_front(points: Sequence[tuple[float, float]]) -> list[int]:
    """The places of the points that no other beats, where larger is better on both axes."""
    front = [
        place
        for place, point in enumerate(points)
        if not any(other != point and other[0] >= point[0] and other[1] >= point[1] for other in points)
    ]
    return sorted(front, key=lambda place: points[place])


def trade_off(board: Board, against: str) -> str:
    """Worst-group accuracy against "accuracy" or "energy". The front is of the methods that use no group labels."""
    figure_name = "worst_group_accuracy" if has_groups(board) else "worst_class_accuracy"
    rows, is_energy = board["rows"], against == "energy"
    xs = [
        max(r["cost"]["own"]["energy_wh"], 1e-6) if is_energy else 100 * r["figures"]["accuracy"]["mean"] for r in rows
    ]
    ys = [100 * row["figures"][figure_name]["mean"] for row in rows]
    x_label = f"Own energy, Wh ({board['energy_source']})" if is_energy else "Accuracy, %"
    with matplotlib.rc_context(STYLE):
        figure, axes = _axes(
            x_label, figure_name.replace("_", "-", 1).replace("_", " ").capitalize() + ", %", (5.4, 4.6)
        )
        if is_energy and max(xs) > 5 * min(xs):
            axes.set_xscale("log")
            axes.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), minor_formatter=NullFormatter())
            axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axes.margins(0.12)
        free = [place for place, row in enumerate(rows) if row["group_labels"] == "none"]
        front = [free[n] for n in pareto_front([(-xs[place] if is_energy else xs[place], ys[place]) for place in free])]
        axes.plot(
            [xs[n] for n in front], [ys[n] for n in front], "--", color=BLUE, alpha=0.6, label="their Pareto front"
        )
        for labels, (colour, marker, title) in _BY_LABELS.items():
            if chosen := [place for place, row in enumerate(rows) if row["group_labels"] == labels]:
                spread = [100 * (rows[place]["figures"][figure_name]["deviation"] or 0) for place in chosen]
                points = ([xs[place] for place in chosen], [ys[place] for place in chosen])
                axes.errorbar(*points, yerr=spread, fmt=marker, color=colour, markersize=5, elinewidth=0.6, label=title)
        handles, titles = axes.get_legend_handles_labels()
        order = [1, 0, *range(2, len(handles))]
        figure.legend(
            [handles[n] for n in order],
            [titles[n] for n in order],
            loc="outside upper center",
            ncols=4,
            frameon=False,
            fontsize=8.5,
            columnspacing=1,
            handletextpad=0.4,
        )
        _name_points(figure, axes, [(row["name"][:22], _BY_LABELS[row["group_labels"]][0]) for row in rows], xs, ys)
        return as_svg(figure)


def _name_points(figure: Figure, axes: Axes, names: list[tuple[str, str]], xs: list[float], ys: list[float]) -> None:
    """Put each name at the nearest free place beside its point, with a line if that is far."""
    from matplotlib.transforms import Bbox

    figure.draw_without_rendering()
    scale, frame = figure.dpi / 72, axes.get_window_extent()
    centres = axes.transData.transform(list(zip(xs, ys, strict=True)))
    taken = [Bbox.from_bounds(x - 3 * scale, y - 3 * scale, 6 * scale, 6 * scale) for x, y in centres]
    offsets = sorted(((dx, dy) for dx in (5, 18, 36) for dy in range(-60, 61, 5)), key=lambda o: o[0] ** 2 + o[1] ** 2)
    for (name, colour), x, y, (left, bottom) in zip(names, xs, ys, centres, strict=True):
        width = 4.7 * len(name) * scale
        boxes = [
            (
                side * dx,
                dy,
                Bbox.from_bounds(
                    left + side * dx * scale - width * (side < 0), bottom + (dy - 4.5) * scale, width, 9 * scale
                ),
            )
            for dx, dy in offsets
            for side in (1, -1)
        ]
        inside = [place for place in boxes if all(frame.contains(*corner) for corner in place[2].corners())]
        dx, dy, box = next((place for place in inside if not place[2].count_overlaps(taken)), boxes[0])
        taken.append(box)
        line = {"arrowstyle": "-", "color": colour, "linewidth": 0.4, "shrinkA": 0} if abs(dx) + abs(dy) > 12 else None
        axes.annotate(
            name,
            (x, y),
            (dx, dy),
            textcoords="offset points",
            ha="left" if dx > 0 else "right",
            va="center",
            fontsize=8,
            color=colour,
            arrowprops=line,
        ).set_in_layout(False)


def across_thresholds(found: dict[str, Any], key: str, title: str, names: dict[str, str]) -> str:
    """A result's `thresholds`: a line for the plain model and the candidate, and a point for each model as tested."""
    looks = {"plain": (ORANGE, "s"), "matched": (GREY, "D"), "candidate": (BLUE, "o")}
    with matplotlib.rc_context(STYLE):
        figure, axes = _axes(f"Rows flagged as class {found['class'][:24]}, %", f"{title}, %", (4.6, 3.6))
        for name, curve in found["curves"].items():
            axes.plot(*100 * np.array([(point["flagged"], point[key]) for point in curve]).T, color=looks[name][0])
        for name, (colour, marker) in looks.items():
            point = found["points"][name]
            axes.plot(
                100 * point["flagged"], 100 * point[key], marker, color=colour, mec="white", ms=8, label=names[name]
            )
        figure.legend(loc="outside upper center", ncols=3, frameon=False, fontsize=9, handletextpad=0, columnspacing=1)
        return as_svg(figure)


def loss_curves(history: list[dict[str, Any]]) -> str:
    with matplotlib.rc_context(STYLE):
        figure, axes = _axes("Step within the stage", "Training loss", (4.6, 3.2))
        for stage in dict.fromkeys(entry["stage"] for entry in history):
            entries = [entry for entry in history if entry["stage"] == stage]
            axes.plot([entry["step"] for entry in entries], [entry["loss"] for entry in entries], ".-", label=stage)
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        axes.legend(frameon=False, fontsize=9)
        return as_svg(figure)


def validation_curves(history: list[dict[str, Any]], selected_step: int | None) -> str | None:
    scored = [entry for entry in history if entry["validation"]]
    entries = [entry for entry in scored if entry["stage"] == scored[-1]["stage"]]
    if not entries:
        return None
    with matplotlib.rc_context(STYLE):
        figure, axes = _axes("Step", "Validation, %", (4.6, 3.2))
        steps = [entry["step"] for entry in entries]
        for (name, title), colour in zip(_SCORES.items(), (GREY, BLUE, GREEN, ORANGE), strict=True):
            if name in entries[0]["validation"]:
                axes.plot(
                    steps, [100 * entry["validation"][name] for entry in entries], ".-", color=colour, label=title
                )
        if selected_step is not None:
            axes.axvline(selected_step, color="black", linewidth=0.8, linestyle=":", label="selected")
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        figure.legend(loc="outside upper center", ncols=3, frameon=False, fontsize=8.5)
        return as_svg(figure)


def attention_spread(stages: dict[str, list[float]]) -> str:
    """Weights as multiples of an even share. The end bins also hold what lies beyond them."""
    bins = np.logspace(-3, 2, 41)
    with matplotlib.rc_context(STYLE):
        figure, axes = _axes("Attention weight, as a multiple of an even share", "Weights, %", (4.6, 3.2))
        for (name, values), colour in zip(stages.items(), (GREY, ORANGE, BLUE), strict=False):
            counts, _ = np.histogram(np.clip(values, bins[0], bins[-1]), bins)
            axes.stairs(100 * counts / len(values), bins, color=colour, linewidth=1.5, label=name)
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axes.legend(frameon=False, fontsize=8.5, loc="upper left")
        return as_svg(figure)
