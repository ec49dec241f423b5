"""The docs' tables from `make ple`."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.stats import bootstrap

from benchmarks.record import stored
from fairattn.metrics.intervals import mean_interval
from fairattn.reports.tables import Table, percent

DIVERGED = 2  # a KL far above that of any fit by EM


def sweep() -> list[Table]:
    found = stored("ple")["sweep"]["penalty"]
    rows = [
        ["Median KL", *(f"{kl:.3f}" if kl < DIVERGED else "diverged" for kl in map(np.median, found.values()))],
        [f"Fits with a KL above {DIVERGED}", *(str(sum(kl > DIVERGED for kl in own)) for own in found.values())],
    ]
    return [Table(["λ", *found], rows)]


def median_interval(own: Sequence[float], other: Sequence[float]) -> tuple[float, float]:
    """The 95% interval of one median minus the other, from resampling the data sets that both were fitted to."""

    def difference(one: np.ndarray, two: np.ndarray, axis: int = -1) -> Any:
        return np.median(one, axis) - np.median(two, axis)

    return bootstrap((own, other), difference, paired=True, method="percentile", random_state=0).confidence_interval


def mixtures() -> list[Table]:
    found, rows = stored("ple"), []

    def in_generation(key: str, place: int, scale: int = 1) -> dict[str, list[float]]:
        return {name: [scale * run[place] for run in own[key]] for name, own in found["chains"].items()}

    measures = {
        "KL, 20 rows": (found["few_rows"], 3),
        "KL, 50 rows": (in_generation("kl", 0), 3),
        "KL, 50 rows, generation 10": (in_generation("kl", -1), 2),
        "Percent above 2, generation 10": (in_generation("tail", -1, 100), 1),
    }
    controls = [name for name in found["few_rows"] if name != "PLE"]
    for title, (ways, digits) in measures.items():
        row = [title, f"{np.median(ways['PLE']):.{digits}f}"]
        for name in controls:
            low, high = median_interval(ways["PLE"], ways[name])
            row.append(f"{np.median(ways[name]):.{digits}f} ({low:+.{digits}f} to {high:+.{digits}f})")
        rows.append(row)
    return [Table(["Median", "PLE", *controls], rows)]


def vae() -> list[Table | str]:
    found, rows = stored("ple")["vae"], []
    shown = {"fid_3": ("FID of 3", 1), "fid_6": ("FID of 6", 1), "r_fair": ("R_Fair", 1), "share_6": ("Sixes, %", 100)}

    def values(name: str, generation: int, key: str) -> np.ndarray:
        return shown[key][1] * np.array([seed["generations"][generation][key] for seed in found[name]], dtype=float)

    def mean(own: np.ndarray) -> str:
        return f"{own.mean():.1f}"

    def paired(changes: np.ndarray) -> str:
        low, high = mean_interval(changes) or (np.nan, np.nan)
        return f"{changes.mean():+.1f} ({low:+.1f} to {high:+.1f})"

    def cells(make: Callable[[np.ndarray], str], parts: list[np.ndarray]) -> list[str]:
        return ["too few" if np.isnan(part).any() else make(part) for part in parts]

    for generation in (0, len(found["plain"][0]["generations"]) - 1):
        by_name = {name: [values(name, generation, key) for key in shown] for name in found}
        rows += [[str(generation + 1), name, *cells(mean, parts)] for name, parts in by_name.items()]
        for name in ("plain", "lambda 0"):
            changes = [own - other for own, other in zip(by_name["PLE"], by_name[name], strict=True)]
            rows.append([str(generation + 1), f"PLE minus {name}", *cells(paired, changes)])
    ple, plain = found["PLE"], found["plain"]
    gain, term, loss = (np.mean([seed[key] for seed in ple]) for key in ("gain_from_reading", "penalty_term", "loss"))
    return [
        Table(["Generation", "Training", *(title for title, _ in shown.values())], rows, text_columns=2),
        f"The sorter gets at least {percent(plain[0]['sorter_accuracy'])}% of each real digit right. Beside a loss of "
        f"{loss:.0f}, H gains {gain:.2g} from reading and the penalty ends at {term:.2g}. PLE takes "
        f"{ple[0]['flops'] / plain[0]['flops']:.0f} times the operations of plain training.",
    ]


TABLES = {"ple-sweep": sweep, "mixtures": mixtures, "vae": vae}
