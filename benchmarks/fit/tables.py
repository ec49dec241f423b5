"""The tables of docs/fit.md, and the README's."""

from statistics import fmean
from typing import Any

from benchmarks.record import machine, stored
from benchmarks.suite.tables import OF_FIT, at_standard, families, strong_rows, table
from fairattn.reports.tables import Table, percent, significant

Parts = list[Table | str | None]
OUTCOMES = (("fairer",), ("no_difference", "inconclusive"), ("worse",))
_HEADLINE = {
    "celeba: ten targets by Male": "CelebA, ten targets, by sex",
    "ham10000: malignant by age50": "HAM10000, malignant, by age, at quality fast",
    "edos: sexist by women_word": "EDOS, sexist, by mention of women",
    "davidson: toxic by aae": "Davidson, toxic, by model-labelled dialect",
    "mean of all tasks": "Mean of 27 tasks",
    "pacs: label by style": "PACS, by style",
}


def headline() -> Parts:
    results = at_standard(stored("suite-standard"), stored("suite"))
    rows = families(results) | strong_rows(results)
    lines = table({title: rows[name] for name, title in _HEADLINE.items()}, ("script", *OF_FIT[:3])).rows
    header = ["Accuracy / worst group", "Script", "Plain", "Plain, same threshold", "fit"]
    return [Table(header, lines)]


def verdicts() -> Parts:
    found = {f"planted data with {name}": counts for name, counts in stored("fit")["verdicts"].items()}
    found["real runs, groups drawn by coin"] = stored("promises")["coins"]["outcomes"]
    rows = [
        [name, *(str(sum(counts.get(outcome, 0) for outcome in alike)) for alike in OUTCOMES)]
        for name, counts in found.items()
    ]
    return [Table(["Verdicts on", *map(" or ".join, OUTCOMES)], rows)]


def planted() -> Parts:
    def worst(seeds: list[dict[str, list[float]]], model: str) -> str:
        return "; ".join(percent(fmean(values)) for values in zip(*(seed[model] for seed in seeds), strict=True))

    rows = [[name, worst(seeds, "plain"), worst(seeds, "fair")] for name, seeds in stored("fit")["planted"].items()]
    return [Table(["Worst group by each of two attributes", "Logistic regression", "FairClassifier"], rows)]


def cost() -> Parts:
    found: dict[str, Any] = stored("fit")["cost"]
    encoder, own = found["encoder"], found["own"]
    parts = {"the encoder's pass": encoder, "groups, heads, the engine and the test": own}
    rows = [[name, significant(part["seconds"]), significant(part["flops"] / 1e12)] for name, part in parts.items()]
    rows.append(["the whole command, with imports and saving", significant(found["seconds"]), ""])
    return [
        Table([f"{found['rows']:,} pictures, empty cache", "Seconds", "TFLOPs"], rows),
        f"The command takes {found['seconds'] / encoder['seconds']:.2f} times the encoder's one pass in float32, and "
        f"at most {found['peak_gb']:.1f} GB. {machine(found['hardware'])}",
    ]


TABLES = {"headline": headline, "verdicts": verdicts, "planted": planted, "fit-cost": cost}
