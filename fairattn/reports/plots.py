"""Plots, as SVG text."""

import io
import warnings
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from fairattn.errors import printable

# Okabe and Ito's colours, which stay apart under colour blindness.
BLUE, ORANGE, GREEN, GREY = "#0072B2", "#D55E00", "#009E73", "#777777"
STYLE: Any = {"svg.fonttype": "none", "svg.hashsalt": "fairattn", "text.parse_math": False, "font.size": 10}
_SCORES = {
    "accuracy": ("accuracy", GREY),
    "worst_class": ("worst class", BLUE),
    "worst_inferred_group": ("worst inferred group", GREEN),
    "worst_group": ("worst true group", ORANGE),
}


def new_axes(x_label: str, y_label: str, size: tuple[float, float]) -> tuple[Figure, Axes]:
    figure = Figure(figsize=size, layout="constrained")
    axes = figure.subplots()
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.2)
    return figure, axes


def as_svg(figure: Figure) -> str:
    text = io.StringIO()
    with warnings.catch_warnings():
        # The browser draws the letters, and this warning would send the missing one to the terminal as it is.
        warnings.filterwarnings("ignore", "Glyph .*")
        FigureCanvasSVG(figure).print_svg(text, metadata={"Date": None, "Creator": None})  # savefig would draw it twice
    return printable(text.getvalue()).replace("'DejaVu Sans'", "'DejaVu Sans', system-ui")


@matplotlib.rc_context(STYLE)
def across_thresholds(trade: dict[str, Any], key: str, title: str, names: dict[str, str]) -> str:
    """A result's `thresholds`: a line for the plain model and the candidate, and a point for each model as tested."""
    looks = {"plain": (ORANGE, "s"), "matched": (GREY, "D"), "candidate": (BLUE, "o")}
    figure, axes = new_axes(f"Rows flagged as class {trade['class'][:24]}, %", f"{title}, %", (4.6, 3.6))
    for name, curve in trade["curves"].items():
        axes.plot(*100 * np.array([(point["flagged"], point[key]) for point in curve]).T, color=looks[name][0])
    for name, (colour, marker) in looks.items():
        point = trade["points"][name]
        axes.plot(100 * point["flagged"], 100 * point[key], marker, color=colour, mec="white", ms=8, label=names[name])
    figure.legend(loc="outside upper center", ncols=3, frameon=False, fontsize=9, handletextpad=0, columnspacing=1)
    return as_svg(figure)


@matplotlib.rc_context(STYLE)
def training_curves(history: list[dict[str, Any]], selected_step: int | None) -> dict[str, str]:
    """By their descriptions: the loss of each stage, and the scores of the last one that has any."""
    if not history:
        return {}
    losses, axes = new_axes("Step within the stage", "Training loss", (4.6, 3.2))
    for stage in dict.fromkeys(entry["stage"] for entry in history):
        entries = [entry for entry in history if entry["stage"] == stage]
        axes.plot([entry["step"] for entry in entries], [entry["loss"] for entry in entries], ".-", label=stage)
    figures, scored = {"Training loss by step": losses}, [entry for entry in history if entry["validation"]]
    entries = [entry for entry in scored if entry["stage"] == scored[-1]["stage"]]
    if names := [name for name in _SCORES if entries and name in entries[0]["validation"]]:
        figures["Validation scores by step"], axes = new_axes("Step", "Validation, %", (4.6, 3.2))
        for name in names:
            scores, (title, colour) = [100 * entry["validation"][name] for entry in entries], _SCORES[name]
            axes.plot([entry["step"] for entry in entries], scores, ".-", color=colour, label=title)
        if selected_step is not None and history[-1]["stage"] == "train":
            axes.axvline(selected_step, color="black", linewidth=0.8, linestyle=":", label="selected")
    for figure in figures.values():
        figure.axes[0].xaxis.set_major_locator(MaxNLocator(6, integer=True))
        figure.legend(loc="outside upper center", ncols=3, frameon=False, fontsize=8.5)
    return {description: as_svg(figure) for description, figure in figures.items()}


@matplotlib.rc_context(STYLE)
def attention_spread(stages: dict[str, list[float]]) -> str:
    """Weights as multiples of an even share. The end bins also hold what lies beyond them."""
    bins = np.logspace(-3, 2, 41)
    figure, axes = new_axes("Attention weight, as a multiple of an even share", "Weights, %", (4.6, 3.2))
    for (name, values), colour in zip(stages.items(), (GREY, ORANGE, BLUE), strict=False):
        counts, _ = np.histogram(np.clip(values, bins[0], bins[-1]), bins)
        axes.stairs(100 * counts / len(values), bins, color=colour, linewidth=1.5, label=name)
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.legend(frameon=False, fontsize=8.5, loc="upper left")
    return as_svg(figure)
