"""The docs' tables from `make attention`, `make attention-lora` and `make attention-scratch`."""

from typing import Any

import numpy as np

from benchmarks.record import stored
from fairattn.reports.tables import Table, percent, span

USES = ("not steered", "steered", "steered with 100 labels")


def _by_seed(target: str, ending: str = "") -> dict[str, list[Any]]:
    """The stored parts "NAME/SEED" + `ending`, by name."""
    found: dict[str, list[Any]] = {}
    for part, value in stored(target).items():
        name, _, seed = part.partition("/")
        if seed.endswith(ending) and seed.removesuffix(ending).isdigit():
            found.setdefault(name, []).append(value)
    return found


def _mean_and_spread(values: list[float]) -> str:
    return f"{percent(np.mean(values))} ± {percent(np.std(values, ddof=1))}"


def _over_targets(seeds: list[Any], use: str, figure: str) -> list[float]:
    return [float(np.mean(found[use][figure])) for found in seeds]


def heads() -> list[Table | str]:
    validation, rows = _by_seed("attention"), []
    for name, seeds in _by_seed("attention", " test").items():
        tested = [
            f"{percent(np.mean(_over_targets(seeds, use, 'accuracy')))} / "
            f"{_mean_and_spread(_over_targets(seeds, use, 'worst_group'))}"
            for use in USES
        ]
        scores = np.mean([_over_targets(validation[name], use, "group_score") for use in USES[1:]], axis=0)
        rows.append([name, _mean_and_spread(scores), *tested])
    return [
        Table(["Head", "Validation score", *(use.capitalize() for use in USES)], rows),
        _machine("attention", "float32"),
    ]


def lora() -> list[Table | str]:
    found = {training: _by_seed("attention-lora", f" {training}") for training in ("LoRA", "all weights")}
    rows = [[name, *(_mean_and_spread(own[name]) for own in found.values())] for name in found["LoRA"]]
    return [Table(["Accuracy", *found], rows), _machine("attention-lora", "bfloat16")]


def scratch() -> list[Table | str]:
    def cell(figure: dict[str, float], is_plain: bool) -> str:
        return percent(figure["mean"]) + f" ({span((figure['low'], figure['high']))})" * (not is_plain)

    rows = []
    for target, found in stored("attention-scratch").items():
        for name in found.get("rates", ()):
            own, moved = (found["test"][threshold][name] for threshold in ("as trained", "same threshold"))
            figures = (own["worst_group_accuracy"], moved["worst_group_accuracy"], moved["equalized_odds"])
            cells = [cell(figure, name == "plain attention") for figure in figures]
            rows.append([target, name, percent(own["accuracy"]["mean"]), *cells])
    header = ["Target", "Model", "Accuracy", "Worst group", "Worst group, same threshold", "EOd, same threshold"]
    return [Table(header, rows, text_columns=2), _machine("attention-scratch", "float32")]


def _machine(target: str, precision: str) -> str:
    return f"Measured on an {stored(target)['hardware']['cpu']} in {precision}, without a GPU."


TABLES = {"attention": heads, "attention-lora": lora, "attention-scratch": scratch}
