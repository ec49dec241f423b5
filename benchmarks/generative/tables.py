"""The docs' tables from `make generative`."""

from typing import Any

from benchmarks.record import stored
from fairattn.reports.tables import Table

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


TABLES = {"two-gaussians": two_gaussians, "digit-clients": digit_clients, "score-memory": score_memory, "loops": loops}
