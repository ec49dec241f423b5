"""The docs' tables from `make generative`."""

import statistics
from typing import Any

from benchmarks.record import stored
from fairattn.reports.tables import Table, percent

TITLES = {"fid_all": "FID-all", "fid_avg": "FID-avg", "kid_all": "KID-all", "kid_avg": "KID-avg"}
FAMILIES = {
    "gaussian_variance": "Gaussian variance",
    "uniform_end": "uniform's end",
    "exponential_rate": "exponential rate",
}


def two_gaussians() -> list[Table | str]:
    found = stored("generative")["gaussians"]
    chosen = [row for row in found["exact"] if row["v"] in (0.5, 1, 2, 4)]
    rows = [[f"{row['v']:g}", *(f"{round(row[key], 6) + 0:g}" for key in TITLES)] for row in chosen]
    counter = found["counterexample"]
    return [
        Table(["v", *TITLES.values()], rows),
        "With clients of covariance diag(4, 1) and diag(1, 4), and a generator of [[2, 1.5], [1.5, 2]], FID-avg is "
        f"{counter['fid_avg']:g} and the form through the barycenter gives {counter['bound']:g}.",
    ]


def digit_clients() -> list[Table | str]:
    found = stored("generative")["clients"]
    names = {"fid": "FID", "kid": "KID, polynomial", "gaussian_kid": "KID, Gaussian"}
    rows = [
        [
            title,
            *(min(found["rows"], key=lambda name: found["rows"][name][f"{key}_{side}"]) for side in ("avg", "all")),
            f"{found['tau'][key]:.3f}",
        ]
        for key, title in names.items()
    ]
    ours, theirs = (
        " and ".join(f"{found[side][key]:g}" for key in ("fid_all", "kid_all")) for side in ("ours", "torchmetrics")
    )
    return [
        Table(["Score", "Best on average", "Best pooled", "Kendall's tau of the rankings"], rows, text_columns=3),
        f"With one client of these features, FID and KID are {ours}; torchmetrics gives {theirs}.",
    ]


def score_memory() -> list[str]:
    found = stored("generative")["memory"]
    return [
        f"With {found['real']:,} x {found['width']:,} features in {found['clients']} clients and "
        f"{found['generated']:,} generated ones, the process peaks at {found['peak_gb']:.2f} GB, inputs included."
    ]


def loops() -> list[Table]:
    def cell(own: dict[str, Any]) -> str:
        return f"{own['means'][-1]:.3f} ± {own['error']:.3f}"

    rows = [
        [FAMILIES[name], f"{own['predicted']:.3f}", cell(own["mle"]), cell(own["ple"]), f"{own['ple']['median']:.3f}"]
        for name, own in stored("generative")["loops"].items()
    ]
    return [Table(["Parameter", "MLE, predicted", "MLE", "PLE", "PLE, median chain"], rows)]


def mixtures() -> list[Table]:
    found = stored("generative")["mixtures"]

    def cell(values: list[float]) -> str:
        low, median, high = statistics.quantiles(values, method="inclusive")
        return f"{median:.3g} ({low:.3g} to {high:.3g})"

    rows = [[name, *map(cell, sizes.values())] for name, sizes in found.items()]
    return [Table(["Fit", *(f"n = {size}" for size in found["EM"])], rows)]


def over_seeds(seeds: list[dict[str, Any]], generation: int, key: str) -> list[float]:
    return [value for seed in seeds if (value := seed["generations"][generation][key]) is not None]


def vae() -> list[Table | str]:
    found, rows = stored("generative")["vae"], []
    for generation in range(len(found["plain"][0]["generations"])):
        for name, seeds in found.items():
            cells = []
            for key, scale in (("fid_3", 1), ("fid_6", 1), ("r_fair", 1), ("share_6", 100)):
                values = [scale * value for value in over_seeds(seeds, generation, key)]
                is_whole = len(values) == len(seeds)
                cells.append(
                    f"{statistics.fmean(values):.2f} ± {statistics.stdev(values):.2f}" if is_whole else "too few"
                )
            rows.append([str(generation + 1), name, *cells])
    moved, loss = (statistics.fmean(seed[key] for seed in found["lambda 0.1"]) for key in ("sensitivity", "loss"))
    small, large = (
        statistics.fmean(seed["penalty_term"] for seed in found[f"lambda 0.1{end}"]) for end in ("", ", sum")
    )
    return [
        Table(["Generation", "Training", "FID of 3", "FID of 6", "R_Fair", "Share of 6, %"], rows, text_columns=2),
        f"The sorter gets at least {percent(found['plain'][0]['sorter_accuracy'])}% of each real digit right. With "
        f"lambda 0.1, the weights for sixes alone differ from those for threes alone by {moved:.1%} of their size. "
        f"The penalty ends at {small:.1g} as a mean and {large:.1g} as a sum, beside a loss of {loss:.0f}.",
    ]


TABLES = {
    "two-gaussians": two_gaussians,
    "digit-clients": digit_clients,
    "score-memory": score_memory,
    "loops": loops,
    "mixtures": mixtures,
    "vae": vae,
}
