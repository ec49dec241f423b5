"""The manual's tables of speed: python -m benchmarks.speed.run [PART ...]. Nothing else may run meanwhile."""

import subprocess
import sys
import warnings
from dataclasses import asdict

import numpy as np
import torch
from fairlearn import metrics
from sklearn.metrics import accuracy_score

import fairattn
from benchmarks.record import RESULTS, store, stored
from benchmarks.speed import fit as speed_fit
from benchmarks.speed.drop_in import drop_in
from benchmarks.speed.images import block_step, celeba
from benchmarks.speed.scale import scale
from benchmarks.speed.standard import standard
from benchmarks.speed.text import multinli
from benchmarks.speed.timing import Timing, side_by_side
from fairattn.runs.environment import hardware
from fairattn.training.process import keep_freed_memory


def audit() -> dict[str, dict[str, Timing]]:
    truth, guess, group = np.random.default_rng(0).integers(2, size=(3, 1_000_000))

    def ours(rows: int) -> None:
        fairattn.audit(truth[:rows], guess[:rows], sensitive=group[:rows])

    def bootstrap() -> None:
        rates = [accuracy_score, metrics.selection_rate, metrics.true_positive_rate, metrics.false_positive_rate]
        frame = metrics.MetricFrame(
            metrics={rate.__name__: rate for rate in rates},
            y_true=truth[:10_000],
            y_pred=guess[:10_000],
            sensitive_features=group[:10_000],
            n_boot=100,
            ci_quantiles=[0.025, 0.975],
        )
        frame.difference_ci()

    return {
        "audit": side_by_side({"fairattn": lambda: ours(len(truth))}, 5),
        "audit_fairlearn": side_by_side({"fairattn": lambda: ours(10_000), "other": bootstrap}, 3),
    }


def start() -> dict[str, dict[str, Timing]]:
    def show_help() -> None:
        subprocess.run([sys.executable, "-m", "fairattn", "--help"], check=True, capture_output=True)

    return {"help": {"fairattn": Timing(side_by_side({"help": show_help}, 9)["help"].seconds, None)}}


PARTS = {
    "start": start,
    "audit": audit,
    "block": lambda: {"block": block_step()},
    "drop-in": drop_in,
    "multinli": multinli,
    "scale": scale,
    "celeba": celeba,
    "fit-pictures": speed_fit.pictures,
    "fit-texts": speed_fit.texts,
    "fit-variations": speed_fit.variations,
    "fit-scale": speed_fit.fit_scale,
    "fit-standard": standard,
}
FILES = {speed_fit.__name__: "speed-fit", standard.__module__: "speed-standard"}


def main(parts: list[str]) -> None:
    warnings.simplefilter("ignore", fairattn.FairattnWarning)
    keep_freed_memory()  # the trainer does this for the whole process, so every contender gets it
    machine = hardware(torch.device("cpu"), 1)
    for part in parts or PARTS:
        file = FILES.get(PARTS[part].__module__, "speed")
        earlier = stored(file) if (RESULTS / f"{file}.json").exists() else {}
        rows = earlier["rows"] if earlier.get("hardware") == machine else {}  # one table, one machine
        for name, sides in PARTS[part]().items():
            rows[name] = {side: asdict(timing) for side, timing in sides.items()}
            print(name, rows[name], flush=True)
        store(file, {"hardware": machine, "rows": rows})


if __name__ == "__main__":
    main(sys.argv[1:])
