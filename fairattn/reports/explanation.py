"""The page that `explain` writes."""

import math
from dataclasses import dataclass

from PIL import Image

from fairattn.reports import plots
from fairattn.reports.pages import render


@dataclass(frozen=True)
class Panel:
    """One model on one input. `weights` has an entry for every token; a picture's patches follow `prefix` others."""

    prediction: str
    probability: float
    weights: list[float]
    top: list[int]
    tokens: list[str] | None = None
    picture: Image.Image | None = None
    prefix: int = 0
    caption: str = ""

    @property
    def side(self) -> int:
        return math.isqrt(len(self.weights) - self.prefix)

    @property
    def marks(self) -> list[tuple[float, float, int | None]]:
        """Each shown token's weight, its share of the largest, and its rank if it is among the top."""
        shown = self.weights[self.prefix :]
        ranks = {position - self.prefix: rank for rank, position in enumerate(self.top, start=1)}
        return [(weight, weight / (max(shown) or 1), ranks.get(place)) for place, weight in enumerate(shown)]


def explanation_page(
    names: list[str], panels: dict[str, list[Panel]], spreads: dict[str, dict[str, list[float]]]
) -> str:
    examples = [(name, {title: of_run[place] for title, of_run in panels.items()}) for place, name in enumerate(names)]
    histograms = {title: plots.attention_spread(stages) for title, stages in spreads.items()}
    return render("explanation.html", title="Where the model looks", examples=examples, histograms=histograms)
