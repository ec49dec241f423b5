"""One verdict on a model of several labels, from each label's own. It allows for their number (Bonferroni)."""

from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np
from scipy.special import ndtri

from fairattn.errors import listing
from fairattn.groups.engine.goal import Goal
from fairattn.metrics.intervals import ALPHA
from fairattn.metrics.uncertainty.paired import Difference
from fairattn.metrics.uncertainty.small_cells import FEWEST_UNITS
from fairattn.pipeline.judge import sentences
from fairattn.pipeline.judge.comparison import OPPONENTS
from fairattn.pipeline.judge.request import Request
from fairattn.pipeline.judge.sentences import LEAST_SHOWN, MEASURES, change, joined, points
from fairattn.pipeline.judge.verdict import decision
from fairattn.runs.result import BY_LABEL

Labels = Mapping[str, dict[str, Any]]
ByOutcome = Mapping[str, list[str]]
MOST_NAMED = 40
_OUTCOMES = ("mixed", "worse", "fairer", "inconclusive", "no_difference")  # the first that a label has is the whole's
_AVERAGED = ("accuracy", "auc", "worst_class_accuracy", "worst_group_accuracy", "equalized_odds")


def too_rare(sizes: np.ndarray, not_kept: list[str]) -> dict[str, Any]:
    """The verdict on a label with so many negative and positive test rows."""
    text = f"It has {sizes[1]:,} positive and {sizes[0]:,} negative test rows, too few to judge."
    return {
        "outcome": "unverified",
        "is_too_rare": True,
        "text": joined(sentences.what_is_not_kept(not_kept), text),
        "next_step": f"Add test rows until it has {FEWEST_UNITS} of each.",
        "not_kept": not_kept,
    }


def summed(labels: Labels, rows: int, goal: Goal, request: Request, annotated_rows: int | None) -> dict[str, Any]:
    """The part of a result that judges. An audit there holds the means over the labels."""
    audits = {role: _means(labels, role) | {"n": rows, "warnings": []} for role in ("candidate", *OPPONENTS, "test")}
    shipped, *others = {entry["shipped"] for entry in labels.values()}
    verdicts = {name: entry["verdict"] for name, entry in labels.items()}
    uncorrected = [name for name, entry in labels.items() if entry["shipped"] != "candidate"]
    whole = {
        "verdict": summed_verdict(verdicts, goal, request, uncorrected, annotated_rows),
        "shipped": BY_LABEL if others else shipped,
    }
    return audits | whole | {"labels": dict(labels), "operating_point": None, "thresholds": None}


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def _means(labels: Labels, role: str) -> dict[str, Any]:
    audits = [entry[role] for entry in labels.values() if entry[role] and entry["positives"]]
    return {name: _mean(audit[name] for audit in audits) for name in _AVERAGED}


def _widened(gain: Mapping[str, float], count: int) -> Difference:
    value, factor = gain["value"], ndtri(ALPHA / (2 * count)) / ndtri(ALPHA / 2)
    return Difference(value, value + factor * (gain["low"] - value), value + factor * (gain["high"] - value))


def labels_by_outcome(judged: Labels, goal: Goal) -> dict[str, list[str]]:
    by_outcome: dict[str, list[str]] = {outcome: [] for outcome in _OUTCOMES}
    for name, entry in judged.items():
        gains = {opponent: _widened(entry[f"gain_over_{opponent}"], len(judged)) for opponent in OPPONENTS}
        by_outcome[decision(gains, goal)[0]].append(name)
    return by_outcome


def summed_verdict(
    verdicts: Labels, goal: Goal, request: Request, uncorrected: Sequence[str] = (), annotated_rows: int | None = None
) -> dict[str, Any]:
    """`uncorrected` are the labels that do not ship from the corrected model."""
    rare = [name for name, entry in verdicts.items() if entry.get("is_too_rare")]
    weak = [name for name, entry in verdicts.items() if entry.get("is_near_chance")]
    priced = {name: entry for name, entry in verdicts.items() if name not in rare}
    judged = {name: entry for name, entry in priced.items() if entry["outcome"] != "unverified"}
    without_groups = [name for name in priced if name not in judged]
    replaced = [name for name in uncorrected if verdicts[name]["outcome"] == "worse"]
    by_outcome = labels_by_outcome(judged, goal)
    outcome = next((kind for kind in _OUTCOMES if by_outcome[kind]), "unverified")
    outcome = "mixed" if by_outcome["fairer"] and by_outcome["worse"] else outcome
    price = {name: _mean(entry["price"][name] for entry in priced.values()) for name in ("accuracy", "auc")}
    not_kept, is_weak = _not_kept(verdicts), bool(weak) and len(weak) == len(priced)
    text = joined(
        sentences.what_is_not_kept(not_kept),
        _comparison(judged, by_outcome, len(verdicts), request),
        sentences.what_it_rests_on(annotated_rows if judged else None),
        _naming("Without groups to compare: {}.", without_groups if judged else []),
        _naming(f"Too rare to judge, with fewer than {FEWEST_UNITS} positive or negative test rows: {{}}.", rare),
        _naming("Worse by its own interval, and so taken from the opponent that it lost to: {}.", replaced),
        _naming("Left unchanged: {}.", [name for name in uncorrected if name not in replaced]),
        _price(priced, price, request),
    )
    if is_weak:
        step = "Ship nothing yet: each label that can be judged is near chance. Check the labels and the inputs."
    else:
        harmed = [name for name in by_outcome["worse"] if name not in replaced]
        step = joined(
            _advice(by_outcome, harmed, not_kept), _naming("Do not rely on {}, on which it is near chance.", weak)
        )
    return {
        "outcome": outcome,
        "is_near_chance": is_weak,
        "text": text,
        "next_step": sentences.as_the_caller_reads_it(joined(step, _to_settle(outcome, priced, by_outcome))),
        "models": list(request.names),
        "labels": by_outcome | {"too_rare": rare},
        "price": price,
        "not_kept": not_kept,
        "annotated_rows": annotated_rows,
    }


def _naming(sentence: str, labels: Sequence[str]) -> str:
    return sentence.format(listing(labels, MOST_NAMED)) if labels else ""


def _not_kept(verdicts: Labels) -> list[str]:
    """A clause that holds for several labels comes once."""
    owners: dict[str, list[str]] = {}
    for name, entry in verdicts.items():
        for clause in entry["not_kept"]:
            owners.setdefault(clause, []).append(name)
    return [f"for {listing(names, MOST_NAMED)}, {clause}" for clause, names in owners.items()]


def _comparison(judged: Labels, by_outcome: ByOutcome, count: int, request: Request) -> str:
    if not judged:
        return f"None of the {count:,} labels has groups to compare on the test rows, so fairness was not measured."
    titles, figure = request.titles, next(iter(judged.values()))["figure"]

    def mean_gain(opponent: str) -> str:
        gain = fmean(entry[f"gain_over_{opponent}"]["value"] for entry in judged.values())
        return f"{points(gain)} {'worse' if gain <= -LEAST_SHOWN else 'better'}"

    fairer, worse = (listing(by_outcome[kind], MOST_NAMED) or "none" for kind in ("fairer", "worse"))
    return joined(
        f"{len(judged):,} of the {count:,} labels can be judged.",
        f"Allowing for their number, {titles['candidate']} is fairer on {fairer}, and worse on {worse}.",
        _naming("On {} it is fairer at your operating point, which itself costs the groups.", by_outcome["mixed"]),
        _naming("On {} these rows cannot tell.", by_outcome["inconclusive"]),
        f"{MEASURES[figure]} is on average {mean_gain('matched')} at the same threshold, and {mean_gain('plain')} "
        f"than for {titles['plain']} as it stands.",
    )


def _price(priced: Labels, price: Mapping[str, Any], request: Request) -> str:
    if not priced:
        return ""
    changes = change(-price["accuracy"], "accuracy")
    changes += "" if price["auc"] is None else f" and {change(-price['auc'], 'AUC')}"
    positives = [entry["misses"][0] for entry in priced.values()]
    rows, candidate, matched = (sum(each[key] for each in positives) for key in ("rows", "candidate", "matched"))
    return (
        f"Against {request.titles['matched']}, {request.titles['candidate']} {changes} on average. It misses "
        f"{candidate:,} of the {rows:,} times that a label applies, where that model misses {matched:,}."
    )


def _is_open(by_outcome: ByOutcome) -> bool:
    return bool(by_outcome["inconclusive"]) and not by_outcome["fairer"] and not by_outcome["mixed"]


def _advice(by_outcome: ByOutcome, harmed: Sequence[str], not_kept: Sequence[str]) -> str:
    """`harmed` are the labels that did worse, and are kept for their protection."""
    if not any(by_outcome.values()):
        return "Claim no gain in fairness yet."
    if _is_open(by_outcome):
        return "Do not ship the model on this evidence."
    step = (
        _naming("Ship the model only if its protection counts for more than the groups' loss on {}.", harmed)
        or _naming(
            "Ship the model, and claim a gain in fairness only on {}.", by_outcome["fairer"] + by_outcome["mixed"]
        )
        or "Ship the model, and claim no gain in fairness."
    )
    return joined(step, sentences.unless_needed(not_kept))


def _to_settle(outcome: str, priced: Labels, by_outcome: ByOutcome) -> str:
    """As the label that is nearest to a verdict has it."""
    if not priced:
        return "Add test rows."
    if outcome != "unverified" and not _is_open(by_outcome):
        return ""
    waiting = [priced[name] for name in by_outcome["inconclusive"] or priced]
    return min(waiting, key=lambda entry: entry["rows_to_settle"] or 0)["to_settle"] or "Add test rows with groups."
