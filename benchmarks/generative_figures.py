"""The docs' plots from `make generative`."""

from collections.abc import Callable, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from benchmarks.generative_tables import FAMILIES, TITLES, over_seeds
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


def mixtures(found: Found, axes: Sequence[Axes]) -> None:
    for shift, colour, (name, sizes) in zip((-0.24, -0.08, 0.08, 0.24), WAYS, found["mixtures"].items(), strict=True):
        values = np.array(list(sizes.values()))
        places = np.arange(len(values)).repeat(values.shape[1]) + shift
        axes[0].plot(places, values.ravel(), "o", color=colour, alpha=0.6, markersize=4, label=name)
    axes[0].set(xticks=range(len(sizes)), xticklabels=list(sizes), xlabel="Training rows", ylabel="KL from the truth")
    axes[0].set_yscale("log")
    axes[0].yaxis.set_major_formatter("{x:g}")


def vae(found: Found, axes: Sequence[Axes]) -> None:
    shown = {"share_6": ("Share of sixes, %", 100), "fid_3": ("FID of threes", 1), "fid_6": ("FID of sixes", 1)}
    for own, (key, (title, scale)) in zip(axes, shown.items(), strict=True):
        for colour, (name, seeds) in zip(WAYS, found["vae"].items(), strict=True):
            values = [scale * np.array(over_seeds(seeds, n, key)) for n in range(len(seeds[0]["generations"]))]
            means = [part.mean() if len(part) == len(seeds) else np.nan for part in values]
            own.plot(range(1, len(means) + 1), means, color=colour, label=name)
            for number, part in enumerate(values, start=1):
                own.plot([number] * len(part), part, ".", color=colour, alpha=0.6)
        own.set(xlabel="Generation", ylabel=title, xlim=(0.7, len(means) + 0.3))
        own.xaxis.set_major_locator(MaxNLocator(integer=True))


FIGURES = {
    "two-gaussians": panels(2, two_gaussians),
    "digit-clients": panels(2, digit_clients),
    "refit-loops": panels(3, loops),
    "mixtures": panels(1, mixtures),
    "vae-generations": panels(3, vae),
}
