"""What looking into a model shows: the tables of `diagnose`, and the page of `explain`."""

import math
from dataclasses import dataclass

from PIL import Image

from fairattn.reports import plots
from fairattn.reports.pages import render
from fairattn.reports.tables import Parts, Record, Table, percent, significant

_LONGEST_EXAMPLE = 160


def describe_group(group: Record) -> str:
    facts = [f"{group['rows']:,} validation rows, {percent(group['share_of_class'])}% of the class {group['label']}"]
    if group["true_groups"]:
        facts.append(", ".join(f"{percent(share)}% {name}" for name, share in group["true_groups"].items()))
    if group["words"]:
        facts.append(f"more often than the rest of the class they hold: {', '.join(group['words'])}")
    return f"Inferred group {group['number']}: {'; '.join(facts)}."


def diagnosis_parts(diagnosis: Record) -> Parts:
    parts: Parts = ["Drift: none can arise, because this model keeps no query or key statistics."]
    if diagnosis["drift"]:
        rows = []
        for part in diagnosis["drift"]:
            rows.append([f"{part['name']}, means", *map(significant, part["means"]), f"{part['shift']:.2f}"])
            rows.append([f"{part['name']}, deviations", *map(significant, part["deviations"]), ""])
        header = ["Norm of", "Running", "On these data", "Difference", "Shift in deviations"]
        parts = ["Drift of the debiasing statistics:", Table(header, rows)]
    if (gap := diagnosis["attention_gap"]) is None:
        parts.append("Gap in attention: not measured. It takes a supported transformer and rows of two groups.")
    else:
        parts.append(
            f"Gap in attention: {percent(gap['gap'])}% of the mean attention lies elsewhere for one group than for "
            f"another. Chance alone gives up to {percent(gap['by_chance'])}%."
        )
    if diagnosis["inferred_groups"]:
        parts += ["", "Inferred groups, with typical rows (`fairattn report --examples 6` shows pictures):"]
    for group in diagnosis["inferred_groups"]:
        parts.append(describe_group(group))
        parts += [f"    {' '.join(text.split())[:_LONGEST_EXAMPLE]}" for text in group["typical"]]
    return parts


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
