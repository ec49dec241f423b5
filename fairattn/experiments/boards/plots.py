"""A leaderboard's trade between fairness and accuracy or energy."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter
from matplotlib.transforms import Bbox

from fairattn.experiments.boards.tables import Board, has_groups
from fairattn.reports.plots import BLUE, GREEN, ORANGE, STYLE, as_svg, new_axes

_BY_LABELS = {
    "none": (BLUE, "o", "no group labels"),
    "validation": (ORANGE, "s", "validation"),
    "train": (GREEN, "D", "training"),
}
_LEGEND: Any = {"ncols": 4, "frameon": False, "fontsize": 8.5, "columnspacing": 1, "handletextpad": 0.4}


def pareto_front(points: Sequence[tuple[float, float]]) -> list[int]:
    """The places of the points that no other beats, where larger is better on both axes."""
    front = [
        place
        for place, point in enumerate(points)
        if not any(other != point and other[0] >= point[0] and other[1] >= point[1] for other in points)
    ]
    return sorted(front, key=lambda place: points[place])


@matplotlib.rc_context(STYLE)
def trade_off(board: Board, against: str) -> str:
    """Worst-group accuracy against "accuracy" or "energy". The front is of the methods that use no group labels."""
    worst = "group" if has_groups(board) else "class"
    rows, is_energy = board["rows"], against == "energy"
    if is_energy:
        xs = [max(row["cost"]["own"]["energy_wh"], 1e-6) for row in rows]
    else:
        xs = [100 * row["figures"]["accuracy"]["mean"] for row in rows]
    fairness = [row["figures"][f"worst_{worst}_accuracy"] for row in rows]
    ys = [100 * summary["mean"] for summary in fairness]
    x_label = f"Own energy, Wh ({board['energy_source']})" if is_energy else "Accuracy, %"
    figure, axes = new_axes(x_label, f"Worst-{worst} accuracy, %", (5.4, 4.6))
    if is_energy and max(xs) > 5 * min(xs):
        axes.set_xscale("log")
        axes.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), minor_formatter=NullFormatter())
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.margins(0.12)
    free = [place for place, row in enumerate(rows) if row["group_labels"] == "none"]
    front = [free[n] for n in pareto_front([(-xs[place] if is_energy else xs[place], ys[place]) for place in free])]
    axes.plot([xs[n] for n in front], [ys[n] for n in front], "--", color=BLUE, alpha=0.6, label="their Pareto front")
    for labels, (colour, marker, title) in _BY_LABELS.items():
        if chosen := [place for place, row in enumerate(rows) if row["group_labels"] == labels]:
            spread = [100 * (fairness[place]["deviation"] or 0) for place in chosen]
            points = ([xs[place] for place in chosen], [ys[place] for place in chosen])
            axes.errorbar(*points, yerr=spread, fmt=marker, color=colour, markersize=5, elinewidth=0.6, label=title)
    line, first, *others = axes.get_legend_handles_labels()[0]
    figure.legend(handles=[first, line, *others], loc="outside upper center", **_LEGEND)
    name_points(figure, axes, [(row["name"][:22], _BY_LABELS[row["group_labels"]][0]) for row in rows], xs, ys)
    return as_svg(figure)


def name_points(figure: Figure, axes: Axes, names: list[tuple[str, str]], xs: list[float], ys: list[float]) -> None:
    """Put each name at the nearest free place beside its point, with a line if that is far."""
    figure.draw_without_rendering()
    scale, frame = figure.dpi / 72, axes.get_window_extent()
    centres = axes.transData.transform(list(zip(xs, ys, strict=True)))
    taken = [Bbox.from_bounds(x - 3 * scale, y - 3 * scale, 6 * scale, 6 * scale) for x, y in centres]
    offsets = sorted(((dx, dy) for dx in (5, 18, 36) for dy in range(-60, 61, 5)), key=lambda o: o[0] ** 2 + o[1] ** 2)
    for (name, colour), x, y, (left, bottom) in zip(names, xs, ys, centres, strict=True):
        width = 4.7 * len(name) * scale
        boxes = []
        for (dx, dy), side in product(offsets, (1, -1)):
            start = left + side * dx * scale - (width if side < 0 else 0)
            boxes.append((side * dx, dy, Bbox.from_bounds(start, bottom + (dy - 4.5) * scale, width, 9 * scale)))
        inside = (place for place in boxes if all(frame.contains(*corner) for corner in place[2].corners()))
        dx, dy, box = next((place for place in inside if not place[2].count_overlaps(taken)), boxes[0])
        taken.append(box)
        line = {"arrowstyle": "-", "color": colour, "linewidth": 0.4, "shrinkA": 0} if abs(dx) + abs(dy) > 12 else None
        label = axes.annotate(name, (x, y), (dx, dy), textcoords="offset points", arrowprops=line)
        label.set(ha="left" if dx > 0 else "right", va="center", fontsize=8, color=colour, in_layout=False)
