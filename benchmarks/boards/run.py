"""The leaderboards: python -m benchmarks.boards.run TARGET [BOARD/ENTRY ...]. The same command resumes.

Patterns such as 'Blond_Hair/*' run only those entries and store nothing, so that several machines can share the work.
With FULL=1 the boards take the papers' models and schedules, for the whole data sets and a GPU.
"""

import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path

from benchmarks.boards.amplifier import amplifier_facts
from benchmarks.boards.field import GRIDS, ORDER, THREE_SEEDS, UNTUNED
from benchmarks.record import root_override, runs_folder, store
from fairattn.cli.output import show
from fairattn.errors import FairattnError
from fairattn.experiments.boards.board import collect
from fairattn.experiments.boards.comparison import read_comparison
from fairattn.experiments.boards.leaderboard import write_leaderboard
from fairattn.experiments.boards.tables import board_parts
from fairattn.experiments.compare import Entry, Trial, compare
from fairattn.runs.result import read_result

SEEDS = (0, 1, 2)
BOTH_SELECTIONS = "train.also_select_on_groups=true"
CELEBA_TASKS = {"Blond_Hair": "Male", "Wavy_Hair": "Male", "Bags_Under_Eyes": "Young"}
# Four of the six layers are frozen and cached, which makes a run about five times as quick as the recipes' own.
SMALLER_MULTINLI = ("model.placement=last", "model.freeze=4", "train.lr=3e-4")
# Half an epoch keeps the field's 45 trainings within hours. It shows no row twice, so the costly dropout can go.
HALF_AN_EPOCH = ("train.epochs=0.5", "model.options={hidden_dropout_prob: 0.0, attention_probs_dropout_prob: 0.0}")
_STEADY = ("train.warmup=0", "train.decay=none")
AS_IN_THE_PAPER = {
    "celeba": ("model.name=vit_small_patch16_224.dino", "data.image_size=224", "train.epochs=12", *_STEADY),
    "multinli": (
        *("model.name=google-bert/bert-base-uncased", "data.split=random", "data.max_length=128"),
        *("train.epochs=5", "train.batch_size=100", "train.lr=5e-5", "train.max_grad_norm=null", *_STEADY),
    ),
}
ABLATIONS = {
    "no normalising": ["model.normalize=false"],
    "no absolute value": ["model.absolute=false"],
    "no alignment": ["model.alignment_weight=0"],
    "k = 5": ["model.top_k=5"],
    "debiased in place": ["model.placement=last"],
    "plain in place": ["model.placement=last", "model.debias=false"],
}
UNBIASED = "data.correlation=0.5"
TIMED = ("main-results", "leaderboard-ddb")  # the others keep FLOPs as their only cost, so they may share the machine

Plan = list[tuple[Entry, Sequence[int]]]  # a board's entries, each with its seeds


def is_full() -> bool:
    return os.environ.get("FULL", "") not in ("", "0")


def sized(target: str) -> str:
    """The name of its runs and results, which keeps the two sizes apart."""
    return f"{target}-full" if is_full() else target


def data_overrides(data: str) -> list[str]:
    return [*root_override(data), *(AS_IN_THE_PAPER[data] if is_full() else ())]


def entries(data: str, names: Sequence[str], *overrides: str) -> list[Entry]:
    return [Entry(name, f"{data}/{name}", [*data_overrides(data), *overrides]) for name in names]


def with_seeds(chosen: Sequence[Entry], seeds: Sequence[int]) -> Plan:
    return [(entry, seeds) for entry in chosen]


def field(data: str, *overrides: str) -> Plan:
    plan: Plan = []
    shared, is_in_place = [*data_overrides(data), *overrides], "model.placement=last" in overrides
    for name in ORDER:
        if name in GRIDS[data]:
            key, values = GRIDS[data][name]
            if key == "train.lr" and is_full():
                rate = Entry(name, f"{data}/{name}", shared).resolved((), 0).train.lr
                values = (rate, 2 * rate)
            entry = Entry(name, f"{data}/{name}", [*shared, BOTH_SELECTIONS], [(f"{key}={v}",) for v in values])
        elif name in UNTUNED and (name != "control" or is_in_place):  # else erm is the control
            recipe, *own = UNTUNED[name]
            entry = Entry(name, f"{data}/{recipe}", [*shared, *own, *[BOTH_SELECTIONS] * (recipe != "auto")])
        else:
            continue
        plan.append((entry, SEEDS if name in THREE_SEEDS[data] or is_full() else SEEDS[:1]))
    return plan


def main_results() -> dict[str, Plan]:
    return {data: with_seeds(entries(data, ("erm", "debiased")), (0,)) for data in ("celeba", "multinli")}


def celeba() -> dict[str, Plan]:
    return {
        target: field("celeba", f"data.target={target}", f"data.sensitive={attribute}")
        for target, attribute in CELEBA_TASKS.items()
    }


def multinli() -> dict[str, Plan]:
    if is_full():
        return {"multinli": field("multinli")}
    plan = field("multinli", *SMALLER_MULTINLI, *HALF_AN_EPOCH)
    own = {"kd": ["method.teacher_epochs=1"], "jtt": ["method.first_epochs=0.1"]}  # first stages are halved too
    return {"multinli": [(replace(e, overrides=[*e.overrides, *own.get(e.name, [])]), seeds) for e, seeds in plan]}


def length_batching() -> dict[str, Plan]:
    (plain,) = entries("multinli", ["erm"], *(() if is_full() else SMALLER_MULTINLI), BOTH_SELECTIONS)
    mixed = Entry("mixed lengths", plain.recipe, [*plain.overrides, "train.group_by_length=false"])
    return {"multinli": with_seeds([plain, mixed], (0,))}


def ablation() -> dict[str, Plan]:
    root = data_overrides("celeba")
    variants = [Entry(name, "celeba/debiased", [*root, *changes]) for name, changes in ABLATIONS.items()]
    return {"Blond_Hair": with_seeds([*entries("celeba", ("erm", "debiased")), *variants], SEEDS)}


def ddb() -> dict[str, Plan]:
    if is_full():
        raise FairattnError("This board has all of MNIST already. Leave FULL out, or train waterbirds/ddb.")

    def plan(names: Sequence[str], *changes: str) -> Plan:
        own = {name: (name,) for name in ("erm", "ddb", "ddb-weights")} | {
            "ddb-real": ("ddb", "method.amplifier_data=real")
        }
        chosen = {name: own.get(name, ("erm", f"method.name={name}")) for name in names}
        shared = [*root_override("mnist"), *changes]
        return [
            (Entry(name, f"colored_mnist/{base}", [*shared, *rest]), SEEDS) for name, (base, *rest) in chosen.items()
        ]

    return {
        "biased": plan(("erm", "jtt", "lff", "xrm", "ddb", "ddb-weights", "ddb-real", "group_dro")),
        "unbiased": [*plan(["erm"], UNBIASED), *plan(("ddb", "ddb-weights"), UNBIASED, "method.check_amplifier=false")],
    }


def train(target: str, plans: dict[str, Plan], patterns: Sequence[str]) -> None:
    failures: dict[str, str] = {}
    for pattern in patterns:
        chosen = [(name, *each) for name, plan in plans.items() for each in plan]
        if not (chosen := [each for each in chosen if fnmatch(f"{each[0]}/{each[1].name}", pattern)]):
            raise FairattnError(f"No entry matches {pattern!r}. Write BOARD/ENTRY, as in '{next(iter(plans))}/erm'.")
        for name, entry, seeds in chosen:
            failures |= compare([entry], seeds, runs_folder(sized(target)) / name)
    if failures:
        raise FairattnError(f"Nothing is stored, because these runs failed: {', '.join(failures)}.")


def packaged_trial(entry: Entry) -> Trial:
    """The one that leaves the recipe as it is."""
    return next(trial for trial in entry.trials if entry.resolved(trial, 0) == entry.resolved((), 0))


def _packaged_accuracy(plan: Plan, folder: Path) -> dict[str, float]:
    """At the first seed, whether or not the search chose that trial."""
    found = {}
    for entry, seeds in plan:
        places = {tuple(trial): place for place, trial in read_comparison(folder)[entry.name]["trials"].items()}
        found[entry.name] = read_result(folder / places[packaged_trial(entry)] / f"seed-{seeds[0]}").test["accuracy"]
    return found


def record(target: str, plans: dict[str, Plan]) -> None:
    boards = {}
    for name, plan in plans.items():
        folder = runs_folder(sized(target)) / name
        (boards[name],) = collect(folder)
        write_leaderboard([boards[name]], folder)
        show(*board_parts(boards[name]))
        if any(entry.name == "auto" for entry, _ in plan):
            boards[name]["packaged_accuracy"] = _packaged_accuracy(plan, folder)
            for row, twin in zip(boards[name]["rows"], collect(folder, against="auto")[0]["rows"], strict=True):
                row["minus_auto"] = twin["differences"] and twin["differences"]["worst_group_accuracy"]
    if target not in TIMED:
        for row in (row for board in boards.values() for row in board["rows"]):
            row["cost"] = {part: {"flops": cost["flops"]} for part, cost in row["cost"].items()}
            if row["search"]:
                row["search"]["cost"] = {"flops": row["search"]["cost"]["flops"]}
    if target == "leaderboard-ddb":
        store("amplifier", {name: amplifier_facts(runs_folder(target) / name) for name in boards})
    store(sized(target), {"boards": boards})


TARGETS: dict[str, Callable[[], dict[str, Plan]]] = {
    "main-results": main_results,
    "leaderboard-celeba": celeba,
    "leaderboard-multinli": multinli,
    "leaderboard-ddb": ddb,
    "ablation": ablation,
    "length-batching": length_batching,
}


def main(target: str, *patterns: str) -> None:
    plans = TARGETS[target]()
    train(target, plans, patterns or ["*"])
    if not patterns:
        record(target, plans)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except FairattnError as error:
        sys.exit(f"Error: {error}")
