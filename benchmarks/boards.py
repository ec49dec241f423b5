"""The leaderboards in docs/results.md: python -m benchmarks.boards TARGET. The same command resumes.

With FULL=1 they take the papers' models and schedules, for the whole data sets and a GPU.
"""

import os
import statistics
import sys
from collections.abc import Callable, Sequence

from benchmarks.amplifier import amplifier_facts
from benchmarks.record import root_override, runs_folder, store, stored
from fairattn.cli.output import show
from fairattn.errors import FairattnError
from fairattn.reports.board import collect
from fairattn.reports.board_tables import board_parts
from fairattn.reports.leaderboard import write_leaderboard
from fairattn.workflows.compare import Entry, compare

SEEDS = (0, 1, 2)
LABEL_FREE = ("erm", "debiased", "balanced", "jtt", "lff", "arl", "dro", "cvar", "kd", "afr", "poe", "xrm", "fair")
EVERY_METHOD = (*LABEL_FREE, "dfr", "group_dro")
BOTH_SELECTIONS = "train.also_select_on_groups=true"
OTHER_TASKS = {"Wavy_Hair": "Male", "Bags_Under_Eyes": "Young"}
# Four of the six layers are frozen and cached, which makes a run about five times as quick as the recipes' own.
SMALLER_MULTINLI = ("model.placement=last", "model.freeze=4", "train.lr=3e-4")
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
UNTIMED = ("ablation", "length-batching")  # they keep FLOPs as their only cost, so they may share the machine

Plan = tuple[list[Entry], Sequence[int]]  # a board's entries and seeds


def is_full() -> bool:
    return os.environ.get("FULL", "") not in ("", "0")


def sized(target: str) -> str:
    """The name of its runs and results, which keeps the two sizes apart."""
    return f"{target}-full" if is_full() else target


def data_overrides(data: str) -> list[str]:
    return [*root_override(data), *(AS_IN_THE_PAPER[data] if is_full() else ())]


def multinli_size() -> Sequence[str]:
    return () if is_full() else SMALLER_MULTINLI


def entries(data: str, names: Sequence[str], *overrides: str) -> list[Entry]:
    return [Entry(name, f"{data}/{name}", [*data_overrides(data), *overrides]) for name in names]


def main_results() -> dict[str, Plan]:
    return {data: (entries(data, ("erm", "debiased")), (0,)) for data in ("celeba", "multinli")}


def celeba() -> dict[str, Plan]:
    boards = {"Blond_Hair": (entries("celeba", EVERY_METHOD, BOTH_SELECTIONS), SEEDS)}
    for target, attribute in OTHER_TASKS.items():
        task = (f"data.target={target}", f"data.sensitive={attribute}", BOTH_SELECTIONS)
        boards[target] = (entries("celeba", ("erm", "debiased", "jtt", "fair", "group_dro"), *task), SEEDS)
    return boards


def multinli() -> dict[str, Plan]:
    names = ("erm", "fair", "debiased", "group_dro", "jtt", "lff", "arl", "dro")
    return {"multinli": (entries("multinli", names, *multinli_size(), BOTH_SELECTIONS), (0,))}


def length_batching() -> dict[str, Plan]:
    (plain,) = entries("multinli", ["erm"], *multinli_size(), BOTH_SELECTIONS)
    mixed = Entry("mixed lengths", plain.recipe, [*plain.overrides, "train.group_by_length=false"])
    return {"multinli": ([plain, mixed], (0,))}


def budget() -> dict[str, Plan]:
    """Every method may train on until it has spent the mean of what all of them spend unbounded."""
    rows = stored(sized("leaderboard-celeba"))["boards"]["Blond_Hair"]["rows"]
    energy = statistics.fmean({row["name"]: row["cost"]["own"]["energy_wh"] for row in rows}.values())
    limits = (f"train.energy_budget_wh={energy:.3g}", "train.epochs=100")
    return {"Blond_Hair": (entries("celeba", EVERY_METHOD, *limits), (0,))}


def ablation() -> dict[str, Plan]:
    root = data_overrides("celeba")
    variants = [Entry(name, "celeba/debiased", [*root, *changes]) for name, changes in ABLATIONS.items()]
    with_jtt = Entry("jtt + debiased", "celeba/jtt", [*root, "model.debias=true"])
    return {"Blond_Hair": ([*entries("celeba", ("erm", "debiased", "jtt")), with_jtt, *variants], SEEDS)}


def ddb() -> dict[str, Plan]:
    if is_full():
        raise FairattnError("This board has all of MNIST already. Leave FULL out, or train waterbirds/ddb.")

    def plan(names: Sequence[str], *changes: str) -> Plan:
        own = {name: (name,) for name in ("erm", "ddb", "ddb-weights")} | {
            "ddb-real": ("ddb", "method.amplifier_data=real")
        }
        chosen = {name: own.get(name, ("erm", f"method.name={name}")) for name in names}
        shared = [*root_override("mnist"), *changes]
        return [Entry(name, f"colored_mnist/{base}", [*shared, *rest]) for name, (base, *rest) in chosen.items()], SEEDS

    return {
        "biased": plan(("erm", "jtt", "lff", "xrm", "ddb", "ddb-weights", "ddb-real", "group_dro")),
        "unbiased": plan(("erm", "ddb", "ddb-weights"), "data.correlation=0.5"),
    }


def run(target: str, plans: dict[str, Plan]) -> None:
    boards, failures = {}, {}
    for name, (chosen, seeds) in plans.items():
        folder = runs_folder(sized(target)) / name
        failures |= compare(chosen, seeds, folder)
        (boards[name],) = collect(folder)
        write_leaderboard([boards[name]], folder)
        show(*board_parts(boards[name]))
    if failures:
        raise FairattnError(f"Nothing is stored, because these runs failed: {', '.join(failures)}.")
    if target in UNTIMED:
        for row in (row for board in boards.values() for row in board["rows"]):
            row["cost"] = {part: {"flops": cost["flops"]} for part, cost in row["cost"].items()}
    if target == "leaderboard-ddb":
        store("amplifier", {name: amplifier_facts(runs_folder(target) / name) for name in boards})
    store(sized(target), {"boards": boards})


TARGETS: dict[str, Callable[[], dict[str, Plan]]] = {
    "main-results": main_results,
    "leaderboard-celeba": celeba,
    "leaderboard-multinli": multinli,
    "leaderboard-budget": budget,
    "leaderboard-ddb": ddb,
    "ablation": ablation,
    "length-batching": length_batching,
}

if __name__ == "__main__":
    try:
        run(sys.argv[1], TARGETS[sys.argv[1]]())
    except FairattnError as error:
        sys.exit(f"Error: {error}")
