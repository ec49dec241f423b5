"""FairClassifier's speed and memory: python -m benchmarks.fit.estimator. Nothing else may run meanwhile."""

import os
import statistics
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression

import fairattn
from benchmarks.record import machine, store, stored
from benchmarks.speed.timing import once
from fairattn.groups.engine.directions import Directions, main_factors
from fairattn.groups.engine.goal import Goal
from fairattn.groups.engine.head import fairer_head
from fairattn.groups.heads import weighted_head
from fairattn.groups.inference import shortcuts_of
from fairattn.reports.tables import Table, significant
from fairattn.runs.environment import hardware

ROWS, WIDTH, TIMES = 12_000, 768, 10
MOST_SECONDS, MOST_GROWTH = 2, 12
REPEATS = {ROWS: 3, TIMES * ROWS: 1}
BUSY = 1  # a load average


def features(rows: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Like an encoder's, they vary mostly in a few directions. Those slow a solver down, as noise would not."""
    random = np.random.default_rng(0)
    labels = (random.random(rows) < 0.3).astype(int)
    attribute = np.where(random.random(rows) < 0.9, labels, 1 - labels)
    factors = random.standard_normal((rows, WIDTH), np.float32)
    factors[:, 1] += 4 * attribute
    factors[:, 8] += 2 * labels
    mixing = np.linalg.qr(random.normal(size=(WIDTH, WIDTH)))[0] / np.arange(1, WIDTH + 1)[:, None] ** 0.5
    return factors @ mixing.astype(np.float32), labels, attribute


def engine_on(x: np.ndarray, y: np.ndarray) -> Callable[[], Any]:
    """From a trained layer and its shortcuts to the fairer layer, the search for the main factors included."""
    plain, shortcuts = weighted_head(x, y, np.ones(len(y)), 2), shortcuts_of(fairattn.infer_groups(x, y), x, y)
    return lambda: fairer_head(plain, x, y, Directions(main_factors(x, y), shortcuts), Goal())


def _measured(fit: Callable[[], Any], repeats: int) -> dict[str, Any]:
    cpu_seconds = []

    def work() -> None:
        began = time.process_time()
        fit()
        cpu_seconds.append(time.process_time() - began)

    runs = [once(work) for _ in range(repeats)]
    return {
        "seconds": statistics.median(timing.seconds for timing in runs),
        "cpu_seconds": statistics.median(cpu_seconds),
        "peak_mb": runs[-1].peak_mb,
    }


def main() -> None:
    warnings.simplefilter("ignore")
    load, found = os.getloadavg()[0], dict[str, list[dict[str, Any]]]()
    everything = features(TIMES * ROWS)
    for rows, repeats in REPEATS.items():
        x, y, attribute = (part[:rows] for part in everything)
        few = np.where(np.arange(rows) < 100, attribute, np.nan)
        fits = {
            "the engine alone": engine_on(x, y),
            "FairClassifier, no group labels": partial(fairattn.FairClassifier().fit, x, y),
            "FairClassifier, 100 group labels": partial(fairattn.FairClassifier().fit, x, y, few),
            "scikit-learn's LogisticRegression": partial(LogisticRegression().fit, x, y),
        }
        for name, fit in fits.items():
            found.setdefault(name, []).append({"rows": rows, **_measured(fit, repeats)})
            print(name, found[name][-1], flush=True)
    store("estimator", {"hardware": hardware(torch.device("cpu"), 1), "load": load, "fits": found})


def table() -> list[Table | str | None]:
    found, rows = stored("estimator"), []
    for name, sizes in found["fits"].items():
        for size in sizes:
            memory = [size["rows"] * WIDTH * 4 / 2**20, size["peak_mb"]]
            seconds = [significant(size[key]) for key in ("seconds", "cpu_seconds")]
            rows.append([name, f"{size['rows']:,}", *seconds, *("" if mb is None else f"{mb:,.0f}" for mb in memory)])
    is_busy = found["load"] > BUSY
    small, large = (size["cpu_seconds" if is_busy else "seconds"] for size in next(iter(found["fits"].values())))
    aims = (
        f"The engine's aims are {MOST_SECONDS} s ({'met' if small <= MOST_SECONDS else 'missed'}) and at most "
        f"{MOST_GROWTH} times as long for {TIMES} times the rows ({large / small:.1f} times, "
        f"{'met' if large / small <= MOST_GROWTH else 'missed'})."
    )
    busy = f" Other work was running (load {found['load']:.0f}), so these go by CPU seconds." * is_busy
    header = [
        f"Fit on {WIDTH} float32 features",
        "Rows",
        "Seconds",
        "CPU seconds",
        "Features, MB",
        "Peak beside them, MB",
    ]
    return [Table(header, rows), f"{aims}{busy} {machine(found['hardware'])} Threads: {found['hardware']['threads']}."]


if __name__ == "__main__":
    main()
