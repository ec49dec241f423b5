"""What `--quality best` gains on EDOS, and in how long: python -m benchmarks.suite.best."""

import resource

import torch

import fairattn
from benchmarks.record import machine, required_folder, runs_folder, store, stored
from fairattn.reports.tables import Table, percent
from fairattn.runs.environment import hardware

NAME, ROLES = "quality-best", ("plain", "matched", "candidate")


def table() -> list[Table | str | None]:
    run = stored(NAME)
    cells = [" / ".join(percent(figure) for figure in run[role]) for role in ROLES]
    header = ["EDOS at best", "fit's plain", "plain, same threshold", "fit", "CPU minutes"]
    return [Table(header, [[run["encoder"], *cells, f"{run['cpu_seconds'] / 60:.0f}"]]), machine(run["hardware"])]


def main() -> None:
    columns = {"input": "text", "target": "sexist", "sensitive": "women_word"}
    record = fairattn.fit(required_folder("edos"), quality="best", out=runs_folder(NAME), **columns).record
    usage = resource.getrusage(resource.RUSAGE_SELF)
    store(
        NAME,
        {
            "encoder": record["model"]["name"],
            "precision": record["model"]["encoder_precision"],
            **{role: [record[role]["accuracy"], record[role]["worst_group_accuracy"]] for role in ROLES},
            "cpu_seconds": usage.ru_utime + usage.ru_stime,  # of this start alone, so delete the cache before
            "hardware": hardware(torch.device("cpu"), 1),
        },
    )


if __name__ == "__main__":
    main()
