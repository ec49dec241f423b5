"""What FairTrainer says at the end of training, and in a model's card."""

from typing import Any

import numpy as np

from fairattn.reports.identity import identity_parts
from fairattn.reports.labels import labels_table
from fairattn.reports.tables import Record, Table
from fairattn.reports.verdict import SHIPPED_BY_LABEL, column_titles, verdict_line

NAMES = ("corrected", "trained")


def unverified(text: str, next_step: str) -> dict[str, Any]:
    return {"outcome": "unverified", "text": text, "next_step": next_step}


def accuracy_of(logits: np.ndarray, labels: np.ndarray) -> float:
    """Of several labels, the share of all known ones that are decided rightly."""
    decisions = logits.argmax(1) if labels.ndim == 1 else logits > 0
    return float((decisions == labels)[labels >= 0].mean())


def accuracy_sentence(accuracy: Record) -> str:
    trained, shipped = 100 * accuracy["trained"], 100 * accuracy["shipped"]
    rows = "test rows" if accuracy["split"] == "test" else "held-out rows that tuned it"
    change = f"{'cost' if shipped < trained else 'gained'} {abs(shipped - trained):.1f} points of accuracy"
    return (
        f"The correction {'cost no accuracy' if shipped == trained else change}: from {trained:.1f}% as trained to "
        f"{shipped:.1f}% for the model that ships, on the {accuracy['rows']:,} {rows}."
    )


def summary_lines(record: Record) -> list[str]:
    names = column_titles(NAMES)
    names.setdefault(record["shipped"], SHIPPED_BY_LABEL)
    parts: list[Table | str] = [verdict_line(record["verdict"])]
    if "accuracy" in record and record["accuracy"]["split"] == "test":  # else it is in the verdict
        parts.append(accuracy_sentence(record["accuracy"]))
    parts.append(f"Next: {record['verdict']['next_step']}")
    if "labels" in record:
        parts.append(labels_table(record))
    if "identity_check" in record:
        parts += identity_parts(record, names)
    return [line for part in parts for line in ([part] if isinstance(part, str) else part.to_markdown().splitlines())]


def card_section(record: Record) -> str:
    """A card is shared, so it names no group."""
    return (
        "\n## Correction\n\n"
        "After training, fairattn's FairTrainer tuned the last layer on held-out rows. Any table of training results "
        f"is from before that. {accuracy_sentence(record['accuracy'])} "
        f"The verdict on fairness is: {record['verdict']['outcome'].replace('_', ' ')}.\n"
    )
