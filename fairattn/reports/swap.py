"""The result of `swap`, as tables and sentences."""

from textwrap import shorten
from typing import Any

from fairattn.reports.audit_tables import with_interval
from fairattn.reports.identity import flipping_words
from fairattn.reports.tables import Table, percent, span


def swap_parts(found: dict[str, Any]) -> list[Table | str]:
    identity = flipping_words(found["identity_words"], found["identity_check"], {"model": "Model"}, "model", [])
    if not found["n_swapped"]:
        return [f"None of the {found['n_texts']:,} texts holds a word to swap.", *identity]
    figures = [
        ["Predictions that flip", percent(found["flipped_share"]), span(found["flipped_interval"])],
        ["Mean change in probability", percent(found["mean_change"]), span(found["change_interval"])],
    ]
    directions = [
        [
            f"{row['from']} to {row['to']}",
            row["class"],
            f"{row['n_swapped']:,}",
            with_interval(row["flipped_share"], row["flipped_interval"]),
            with_interval(row["mean_change"], row["change_interval"]),
        ]
        for row in found["directions"]
    ]
    parts: list[Table | str] = [
        f"{found['n_swapped']:,} of {found['n_texts']:,} texts hold a listed word that the model sees. The "
        f"prediction flips for {found['n_flipped']:,} of them.",
        Table(["Figure", "%", "95% interval"], figures),
    ]
    if directions:
        parts.append(Table(["Swap", "Class", "Texts", "Flipped %", "Change in the class's %"], directions, 2))
    parts += identity
    if found["examples"]:
        parts.append("The worst examples:")
    for example in found["examples"]:
        parts += [
            f"\n{example['id']}, probability of {example['class']}{', flipped' * example['flipped']}",
            f"{percent(example['probability']):>7}%  {shorten(example['text'], 300)}",
            f"{percent(example['swapped_probability']):>7}%  {shorten(example['swapped'], 300)}",
        ]
    return parts
