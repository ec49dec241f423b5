"""The result of `swap`, as tables and sentences."""

from textwrap import shorten

from fairattn.reports.identity import flipping_words
from fairattn.reports.tables import Parts, Record, Table, percent, span, with_interval


def swap_parts(result: Record) -> Parts:
    identity = flipping_words(result["identity_words"], result["identity_check"], {"model": "Model"}, ["model"], [])
    if not result["n_swapped"]:
        return [f"None of the {result['n_texts']:,} texts holds a word to swap.", *identity]
    figures = [
        ["Predictions that flip", percent(result["flipped_share"]), span(result["flipped_interval"])],
        ["Mean change in probability", percent(result["mean_change"]), span(result["change_interval"])],
    ]
    directions = [
        [
            f"{row['from']} to {row['to']}",
            row["class"],
            f"{row['n_swapped']:,}",
            with_interval(row["flipped_share"], row["flipped_interval"]),
            with_interval(row["mean_change"], row["change_interval"]),
        ]
        for row in result["directions"]
    ]
    parts: Parts = [
        f"{result['n_swapped']:,} of {result['n_texts']:,} texts hold a listed word that the model sees. The "
        f"prediction flips for {result['n_flipped']:,} of them.",
        Table(["Figure", "%", "95% interval"], figures),
    ]
    if directions:
        parts.append(Table(["Swap", "Class", "Texts", "Flipped %", "Change in the class's %"], directions, 2))
    parts += identity
    if result["examples"]:
        parts.append("The worst examples:")
    for example in result["examples"]:
        parts += [
            f"\n{example['id']}, probability of {example['class']}{', flipped' if example['flipped'] else ''}",
            f"{percent(example['probability']):>7}%  {shorten(example['text'], 300)}",
            f"{percent(example['swapped_probability']):>7}%  {shorten(example['swapped'], 300)}",
        ]
    return parts
