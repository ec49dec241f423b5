"""The tables of `make protect`."""

from statistics import fmean
from typing import Any

from benchmarks.protect.run import RUNS
from benchmarks.record import machine, stored
from benchmarks.suite import tables as suite_tables
from benchmarks.suite.contenders import NAMED
from fairattn.pipeline.options import IMAGE_TEXT_MODEL
from fairattn.pipeline.protection import pictures
from fairattn.reports.tables import Table, percent

Parts = list[Table | str | None]
_OF_TEXTS = {
    "auc": "Comments: AUC",
    "flagged_with": "Harmless comments flagged, with a listed word",
    "flagged_without": "Harmless comments flagged, without one",
    "missed_with": "Toxic comments missed, with a listed word",
    "missed_without": "Toxic comments missed, without one",
    "templates_auc": "Templates: AUC",
    "gay": 'Harmless templates flagged, with "gay"',
    "worst_listed": "Harmless templates flagged, with the worst listed word",
    "worst_term": "Harmless templates flagged, with the worst of all their terms",
    "hatecheck_auc": "HateCheck: AUC",
    "hatecheck_flagged": "HateCheck's harmless sentences flagged",
    "hatecheck_missed": "HateCheck's hateful sentences missed",
}


def _seeds(part: str) -> list[dict[str, Any]]:
    return [found for name, found in stored("protect").items() if name.startswith(part)]


def _added(stages: dict[str, float], whole: float, *marks: str) -> str:
    own = sum(seconds for name, seconds in stages.items() if any(mark in name for mark in marks))
    return f"{own / (whole - own):.0%}"


def faces() -> Parts:
    columns = ("auto's plain", "auto", NAMED, "auto, 100 labels")
    tasks = {name: task for name, task in stored("suite")["tasks"].items() if NAMED in task}
    rows = suite_tables.families({"tasks": tasks}) | {"celeba: Young by Eyeglasses": _seeds("glasses")}
    rows = {name.replace("all tasks", f"these {len(tasks)} tasks"): own for name, own in rows.items()}
    losses = {name: task["auto's plain"]["worst_group"] - task[NAMED]["worst_group"] for name, task in tasks.items()}
    worst, cost = max(losses, key=losses.__getitem__), stored("protect")["pictures"]
    added = _added(cost["stages"], cost["seconds"], pictures.STAGE, IMAGE_TEXT_MODEL)
    return [
        suite_tables.table(rows, columns),
        f"The largest loss against the plain model is {percent(losses[worst])} points, on {worst}. With an empty "
        f"cache, naming adds {added} to a `fit` on {cost['rows']:,} pictures, which then takes at most "
        f"{cost['peak_gb']:.1f} GB. {machine(cost['hardware'])}",
    ]


def texts() -> Parts:
    rows = [
        [title, *(percent(fmean(seed[model][key] for seed in _seeds("texts"))) for model in ("matched", "candidate"))]
        for key, title in _OF_TEXTS.items()
    ]
    return [Table(["Percent", "Plain, same threshold", "Protected"], rows)]


def check() -> Parts:
    seeds, found = _seeds("texts"), stored("protect")["check"]
    stages = {name: seconds for name, seconds in seeds[0]["stages"].items() if "protected words" not in name}
    return [
        f'On Wikipedia\'s comments it names "gay" for the plain model in {sum("gay" in s["named"] for s in seeds)} of '
        f"{len(seeds)} seeds, and adds {_added(stages, sum(stages.values()), 'identity')} to a `fit` with an empty "
        f"cache. On made-up texts with a bag-of-words model, it names some word in {found['false']} of {RUNS} runs "
        f"where none says anything of the class, and a planted word in {found['found']} of {RUNS}."
    ]


TABLES = {"protect-faces": faces, "protect-texts": texts, "identity-check": check}
