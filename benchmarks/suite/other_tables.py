"""The tables of `other_data.py`."""

from collections import Counter
from statistics import fmean

from benchmarks.record import machine, stored
from benchmarks.suite.other_data import PLACES, SEEDS, TARGETS
from fairattn.models.text.text_encoders import ENGLISH
from fairattn.reports.tables import Table, percent, significant


def labels_and_languages() -> list[Table | str | None]:
    found, rows = stored("other-data"), []
    for data in TARGETS:
        seeds = [found[f"{data}-{seed}"] for seed in SEEDS]
        coins = sum((Counter(seed["coin"]) for seed in seeds), Counter[str]())
        regressions = (found.get(f"{data}-{encoder}") for encoder in ("English", "multilingual"))
        rows.append(
            [
                data,
                "English" if seeds[0]["encoder"] == ENGLISH else "multilingual",
                *(percent(auc) if auc else "" for auc in regressions),
                *(percent(fmean(seed[role] for seed in seeds)) for role in ("plain", "candidate")),
                f"{coins.total() - coins['no_difference'] - coins['inconclusive']} of {coins.total()}" * bool(coins),
            ]
        )
    header = ["Data", "Encoder chosen", "Regressions, English", "Regressions, multilingual", "Plain", "fit", "By coin"]
    return [Table(header, rows, text_columns=2)]


def long_texts() -> list[Table | str | None]:
    found = stored("other-data")
    runs = {"a word": [found[f"word-{seed}"] for seed in SEEDS], "a sentence among comments": [found["sentence"]]}
    rows = [
        [cue, *(percent(fmean(run["accuracy"][place] for run in own)) for place in PLACES)] for cue, own in runs.items()
    ]
    costs = [
        f"{own['words']:,} words in {significant(own['seconds'])} s and {own['peak_mb']:,.0f} MB"
        for own in runs["a word"][0]["costs"]
    ]
    return [
        Table(["Test accuracy, %, with the passage at the", *PLACES], rows),
        f"On one thread, `predict` reads a text of {', '.join(costs)}, in CPU time and in memory above the model's. "
        + machine(found["hardware"]),
    ]


TABLES = {"other-data": labels_and_languages, "long-texts": long_texts}
