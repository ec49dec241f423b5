"""One verdict on a model of several labels, from each label's own. It allows for their number (Bonferroni)."""

from collections.abc import Mapping
from statistics import fmean
from typing import Any

import numpy as np
from scipy.special import ndtri

from fairattn.errors import listing, worded
from fairattn.groups.engine.goal import Goal
from fairattn.metrics.intervals import ALPHA
from fairattn.metrics.uncertainty.paired import Difference
from fairattn.metrics.uncertainty.small_cells import FEWEST_UNITS
from fairattn.pipeline.judge.verdict import MEASURES, OPPONENTS, decision, model_titles

Labels = Mapping[str, dict[str, Any]]
BY_LABEL = "by label"  # what ships, where that is not the same for all
_AVERAGED = ("accuracy", "auc", "worst_class_accuracy", "worst_group_accuracy", "equalized_odds")


def too_rare(sizes: np.ndarray) -> dict[str, Any]:
    """The verdict on a label with so many negative and positive test rows."""
    text = f"It has {sizes[1]:,} positive and {sizes[0]:,} negative test rows, too few to judge."
    step = f"Add test rows until it has {FEWEST_UNITS} of each."
    return {"outcome": "unverified", "is_too_rare": True, "text": text, "next_step": step}


def summed(labels: Labels, rows: int, goal: Goal, names: tuple[str, str]) -> dict[str, Any]:
    """The part of a result that judges. An audit there holds the means over the labels."""
    audits = {role: _means(labels, role) | {"n": rows, "warnings": []} for role in ("candidate", *OPPONENTS, "test")}
    shipped, *others = {entry["shipped"] for entry in labels.values()}
    verdicts = {name: entry["verdict"] for name, entry in labels.items()}
    whole = {"verdict": summed_verdict(verdicts, goal, names), "shipped": BY_LABEL if others else shipped}
    return audits | whole | {"labels": dict(labels), "operating_point": None, "thresholds": None}


def _means(labels: Labels, role: str) -> dict[str, Any]:
    audits = [entry[role] for entry in labels.values() if entry[role] and entry["positives"]]
    figures = {name: [audit[name] for audit in audits if audit[name] is not None] for name in _AVERAGED}
    return {name: fmean(values) if values else None for name, values in figures.items()}


def _widened(gain: Mapping[str, float], count: int) -> Difference:
    value, factor = gain["value"], ndtri(ALPHA / (2 * count)) / ndtri(ALPHA / 2)
    return Difference(value, value + factor * (gain["low"] - value), value + factor * (gain["high"] - value))


def summed_verdict(verdicts: Labels, goal: Goal, names: tuple[str, str]) -> dict[str, Any]:
    rare = [name for name, entry in verdicts.items() if entry.get("is_too_rare")]
    weak = [name for name, entry in verdicts.items() if entry.get("is_near_chance")]
    judged = {name: entry for name, entry in verdicts.items() if entry["outcome"] != "unverified"}
    by_outcome: dict[str, list[str]] = {"fairer": [], "mixed": [], "worse": [], "no_difference": []}
    for name, entry in judged.items():
        gains = {opponent: _widened(entry[f"gain_over_{opponent}"], len(judged)) for opponent in OPPONENTS}
        by_outcome[decision(gains, goal)[0]].append(name)
    outcome = next((kind for kind in ("mixed", "worse", "fairer", "no_difference") if by_outcome[kind]), "unverified")
    outcome = "mixed" if by_outcome["fairer"] and by_outcome["worse"] else outcome
    sentences = [
        _comparison(judged, by_outcome, len(verdicts), names),
        f"Too rare to judge, with fewer than {FEWEST_UNITS} positive or negative test rows: {listing(rare, 40)}."
        * bool(rare),
    ]
    step = "Ship the model: where a label did worse than an opponent, it holds that opponent's row."
    if outcome == "no_difference":
        step = "Ship the model, and claim no gain in fairness."
    if outcome == "unverified":
        step = (
            "Add test rows."
            if len(rare) == len(verdicts)
            else "Label the groups of the test rows, and name their column with --sensitive."
        )
    step += f" Do not rely on {listing(weak, 40)}, on which it is near chance." * bool(weak)
    return {
        "outcome": outcome,
        "is_near_chance": bool(weak) and len(weak) + len(rare) == len(verdicts),
        "text": " ".join(filter(None, sentences)),
        "next_step": worded(step),
        "models": list(names),
        "labels": by_outcome | {"too_rare": rare},
    }


def _comparison(judged: Labels, by_outcome: Mapping[str, list[str]], count: int, names: tuple[str, str]) -> str:
    if not judged:
        return f"None of the {count:,} labels has groups to compare on the test rows, so fairness was not measured."
    titles, figure = model_titles(names), next(iter(judged.values()))["figure"]
    matched, plain = (
        100 * fmean(entry[f"gain_over_{name}"]["value"] for entry in judged.values()) for name in OPPONENTS
    )
    fairer, worse, mixed = (listing(by_outcome[kind], 40) for kind in ("fairer", "worse", "mixed"))
    return (
        f"{len(judged):,} of the {count:,} labels can be judged. Allowing for their number, {titles['candidate']} is "
        f"fairer on {fairer or 'none'}, and worse on {worse or 'none'}. "
        + f"On {mixed} it is fairer at your operating point, which itself costs the groups. "
        * bool(mixed)
        + f"{MEASURES[figure]} gains {matched:.1f} points on average at the same threshold, and {plain:.1f} against "
        f"{titles['plain']} as it stands."
    )
