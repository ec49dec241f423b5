"""The docs' plots from `make generative`."""

from collections.abc import Callable, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import ndtr

from benchmarks.generative.tables import FAMILIES, TITLES
from fairattn.generative.points import MEANS, RARE_MEAN, WEIGHTS
from fairattn.reports.plots import BLUE, GREEN, GREY, ORANGE, STYLE, as_svg

Found = dict[str, Any]
WAYS = (GREY, GREEN, BLUE, ORANGE)


def panels(count: int, draw: Callable[[Found, Sequence[Axes]], None]) -> Callable[[Found], str]:
    def plot(found: Found) -> str:
        with matplotlib.rc_context(STYLE):
            figure = Figure(figsize=(max(5, 3.2 * count), 3.2), layout="constrained")
            axes = figure.subplots(1, count, squeeze=False)[0]
            draw(found, axes)
            for own in axes:
                own.spines[["top", "right"]].set_visible(False)
                own.grid(alpha=0.2)
            handles, labels = axes[0].get_legend_handles_labels()
            columns = 2 if len(labels) > count + 1 else 4
            figure.legend(handles, labels, loc="outside upper center", ncols=columns, frameon=False)
            return as_svg(figure)

    return plot


def two_gaussians(found: Found, axes: Sequence[Axes]) -> None:
    for own, score in zip(axes, ("fid", "kid"), strict=True):
        for side, title, colour in (("avg", "average", ORANGE), ("all", "pooled", BLUE)):
            for kind, style in (("exact", "-"), ("sampled", ".")):
                rows = found["gaussians"][kind]
                values = [row[f"{score}_{side}"] for row in rows]
                own.plot([row["v"] for row in rows], values, style, color=colour, label=f"{title}, {kind}")
        own.set(xlabel="The generator's variance v", ylabel=score.upper())


def digit_clients(found: Found, axes: Sequence[Axes]) -> None:
    kinds = {
        "Gaussian": ("Gaussians", BLUE, "o-"),
        "digit": ("one digit", ORANGE, "s"),
        "all": ("all digits", GREEN, "D"),
    }
    for own, score in zip(axes, ("fid", "kid"), strict=True):
        for start, (title, colour, style) in kinds.items():
            rows = [row for name, row in found["clients"]["rows"].items() if name.startswith(start)]
            sides = ([row[f"{score}_{side}"] for row in rows] for side in ("all", "avg"))
            own.plot(*sides, style, color=colour, label=title, markersize=4, linewidth=0.8)
        own.set(xlabel=TITLES[f"{score}_all"], ylabel=TITLES[f"{score}_avg"])


def loops(found: Found, axes: Sequence[Axes]) -> None:
    for own, (name, loop) in zip(axes, found["loops"].items(), strict=True):
        steps = np.linspace(0, 1, len(loop["mle"]["means"]))
        own.plot(loop["predicted"] ** steps, color=GREY, label="MLE, predicted")
        own.plot(loop["mle"]["means"], ".", color=ORANGE, label="MLE")
        own.plot(loop["ple"]["means"], ".-", color=BLUE, label="PLE")
        own.set(xlabel="Generation", ylabel=f"Mean {FAMILIES[name]}")


def chains(found: Found, axes: Sequence[Axes]) -> None:
    for colour, (name, own) in zip(WAYS, found["chains"].items(), strict=True):
        generations = range(1, len(own["kl"][0]) + 1)
        axes[0].plot(generations, np.median(own["kl"], axis=0), ".-", color=colour, label=name)
        axes[1].plot(generations, 100 * np.median(own["tail"], axis=0), ".-", color=colour)
    true_tail = WEIGHTS @ ndtr(MEANS - RARE_MEAN)  # the share of the mixture above its rare mean
    axes[1].axhline(100 * true_tail, color="black", linestyle=":", linewidth=1)
    axes[0].set(xlabel="Generation", ylabel="Median KL from the truth", ylim=(0, None))
    axes[1].set(xlabel="Generation", ylabel="Median share above 2, %", ylim=(0, None))


FIGURES = {  # each with the results that it draws
    "two-gaussians": ("generative", panels(2, two_gaussians)),
    "digit-clients": ("generative", panels(2, digit_clients)),
    "refit-loops": ("generative", panels(3, loops)),
    "mixtures": ("ple", panels(2, chains)),
}
