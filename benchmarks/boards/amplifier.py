"""What ddb generated and flagged on coloured MNIST, against the true colours."""

import statistics
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.record import stored
from fairattn.data.builtin.mnist import INKS
from fairattn.data.loading import load_splits
from fairattn.experiments.recipes import load_recipe
from fairattn.generative.pictures import read_by_class
from fairattn.reports.tables import Table, figure, percent, significant
from fairattn.runs.folder import RunFolder
from fairattn.runs.predictions import read_inferred_groups
from fairattn.runs.result import read_result

FLAGGERS = ("ddb", "ddb-real", "jtt", "xrm")


def aligned_share(pictures: Any, labels: np.ndarray) -> float:
    """How often a picture's mean colour is nearest in direction to its own class's ink."""
    inks = np.array(list(INKS.values()), dtype=float)[: labels.max() + 1]
    colours = np.array([np.asarray(pictures.get(row)).mean((0, 1)) for row in range(len(labels))])
    return float(((colours @ (inks.T / np.linalg.norm(inks, axis=1))).argmax(1) == labels).mean())


def amplifier_facts(board: Path) -> dict[str, Any]:
    run = RunFolder(board / "ddb" / "default" / "seed-0")
    splits, result = load_splits(load_recipe(run.recipe).data), read_result(run.path)
    train = splits.train
    conflicting = train.sensitive["colour"] != np.array(list(INKS))[train.labels]
    flags = {}
    for name in FLAGGERS:
        for path in sorted(board.glob(f"{name}/default/seed-*")):
            flagged = read_inferred_groups(RunFolder(path).inferred_groups, "train", train.ids) % 2 == 1
            hits = int((flagged & conflicting).sum())
            flags.setdefault(name, []).append({"flagged": int(flagged.sum()), "hits": hits})
    return {
        "rows": len(train),
        "conflicting": int(conflicting.sum()),
        "real_aligned": aligned_share(train.inputs, train.labels),
        "generated_aligned": aligned_share(*read_by_class(run.generated, splits.classes)),
        "scores": result.record["method"]["generated"]["classes"],
        "seconds": sum(
            stage["seconds"] for stage in result.cost["stages"] if stage["name"] in ("diffusion", "sampling")
        ),
        "flags": flags,
    }


def amplifier_tables() -> list[Table]:
    found = stored("amplifier")
    samples = [
        [
            name,
            *(percent(facts[key]) for key in ("real_aligned", "generated_aligned")),
            *(", ".join(figure(own[key]) for own in facts["scores"].values()) for key in ("fid", "kid")),
            significant(facts["seconds"]),
        ]
        for name, facts in found.items()
    ]
    flags = []
    for name, seeds in found["biased"]["flags"].items():
        flagged, hits = (statistics.fmean(seed[key] for seed in seeds) for key in ("flagged", "hits"))
        precision = percent(hits / flagged if flagged else None)
        flags.append([name, f"{flagged:.0f}", precision, percent(hits / found["biased"]["conflicting"])])
    return [
        Table(
            ["Data", "Real, own colour %", "Generated, own colour %", "FID by class", "KID by class", "Seconds"],
            samples,
        ),
        Table(["Flags of", "Rows flagged", "Precision %", "Recall %"], flags),
    ]
