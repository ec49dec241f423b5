"""How often `evaluate` calls a group worse by chance, and finds a fall: python -m benchmarks.audit.drift."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from benchmarks.record import run_parts, stored
from fairattn.metrics.audit import audit_quietly
from fairattn.metrics.drift import changes
from fairattn.metrics.sampled.outcomes import Sample
from fairattn.reports.tables import Table, percent

DRAWS, FALL, FALLEN_ROWS = 200, 0.15, 300
MOST_FALSE_ALARMS, LEAST_FOUND = 0.05, 0.9


@dataclass(frozen=True)
class Setting:
    """The first group has FALLEN_ROWS new rows, as the others do, and is the one that falls."""

    accuracy: float = 0.85
    groups: int = 4
    old_rows: int = 300  # of each group
    tiny_groups: int = 0  # further ones, of 3 to 30 rows
    classes: int = 2
    rows_of_a_person: int = 1
    correlation: float = 0.0  # between the outcomes of one person's rows
    annotated: int = 0  # if only so many of the old rows have a group


SETTINGS = {
    "85% right, 4 groups, 300 test rows each": Setting(),
    "97% right": Setting(accuracy=0.97),
    "70% right": Setting(accuracy=0.7),
    "2 groups": Setting(groups=2),
    "16 groups": Setting(groups=16),
    "2,000 test rows each": Setting(old_rows=2000),
    "150 test rows each": Setting(old_rows=150),
    "50 test rows each": Setting(old_rows=50),
    "8 more groups of 3 to 30 rows": Setting(tiny_groups=8),
    "10 classes": Setting(classes=10),
    "3 rows to a person, correlation 0.2": Setting(rows_of_a_person=3, correlation=0.2),
    "10 rows to a person, correlation 0.5": Setting(rows_of_a_person=10, correlation=0.5),
    "2 groups, 2,000 test rows each, of which 200 in all are annotated": Setting(
        groups=2, old_rows=2000, annotated=200
    ),
}


def audit_of_a_draw(
    setting: Setting, rows: int, fall: float, random: np.random.Generator, annotated: int = 0
) -> dict[None, Any]:
    """A person has one group and one class. Each class is half as common as the one before, and a little harder."""
    sizes = np.r_[np.full(setting.groups, rows), np.geomspace(3, 30, setting.tiny_groups).round()].astype(int)
    groups = np.repeat(np.arange(len(sizes)), sizes // setting.rows_of_a_person)
    shares = 0.5 ** np.arange(setting.classes)
    labels = random.choice(setting.classes, len(groups), p=shares / shares.sum())
    errors = (1 - setting.accuracy) * np.linspace(0.8, 1.4, setting.classes)
    errors *= (1 - setting.accuracy) / np.average(errors, weights=shares)
    chances = 1 - errors[labels] - fall * (groups == 0)
    if setting.correlation:
        weight = 1 / setting.correlation - 1
        chances = random.beta(weight * chances, weight * (1 - chances))
    people = np.repeat(np.arange(len(groups)), setting.rows_of_a_person)
    truth, is_wrong = labels[people], random.random(len(people)) > chances[people]
    predictions = (truth + is_wrong) % setting.classes
    classes, sensitive, sample = list(range(setting.classes)), groups[people], None
    if annotated:  # errors are asked about more often, as by `annotate`
        drawn = annotated * (1 + 2 * is_wrong) / (1 + 2 * is_wrong).sum()
        sample = Sample(asked := random.random(len(people)) < drawn, drawn, 1)
        sensitive = np.where(asked, sensitive.astype(str), None)
    audit = audit_quietly(truth, predictions, sensitive=sensitive, units=people, known_classes=classes, sample=sample)
    return {None: audit.to_dict()}


def measure(setting: Setting, draws: int = DRAWS, seed: int = 0) -> dict[str, float]:
    random, alarms, found = np.random.default_rng(seed), 0, 0
    for _ in range(draws):
        before = audit_of_a_draw(setting, setting.old_rows, 0, random, setting.annotated)
        alike, fallen = (changes(before, audit_of_a_draw(setting, FALLEN_ROWS, fall, random)) for fall in (0, FALL))
        alarms += any(change.is_worse for change in alike)
        found += any(change.is_worse and change.group == "0" for change in fallen)
    return {"false_alarms": alarms / draws, "found": found / draws}


def drift_table() -> list[Table | str]:
    rows = [
        [name, percent(each["false_alarms"]), percent(each["found"]) + " (too few)" * (each["found"] < LEAST_FOUND)]
        for name, each in stored("drift").items()
    ]
    header = ["Setting", "Anything called worse by chance, %", f"A fall of {100 * FALL:g} points found, %"]
    return [
        Table(header, rows),
        f"Each line has {DRAWS} simulated draws, and differs from the first as it says. A group has {FALLEN_ROWS} new "
        f"rows. The aims are at most {MOST_FALSE_ALARMS:.0%} and at least {LEAST_FOUND:.0%}.",
    ]


if __name__ == "__main__":
    run_parts("drift", {name: partial(measure, setting, seed=n) for n, (name, setting) in enumerate(SETTINGS.items())})
