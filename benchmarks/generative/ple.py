"""The figures of PLE that need training: python -m benchmarks.generative.ple [PART ...]. It resumes."""

import itertools
from typing import Any

from benchmarks.generative.run import digit_classifier
from benchmarks.record import root_override, run_parts, runs_folder
from fairattn.experiments.recipes import load_recipe
from fairattn.experiments.train import run_recipe

CHOOSING, REPORTED = range(1000, 1010), range(30)  # the seeds of the data sets
LAMBDAS, PRIORS = (0, 0.004, 0.04, 0.4, 1, 4, 40), (0, 1, 3, 10)
CHAIN_ROWS, CHAIN_LENGTH = 50, 10
EM, PLE = "generation/mixture", "generation/mixture-ple"
MIXTURES = {
    "EM": (EM,),
    "EM with a prior": (EM, "method.prior=3"),
    "lambda 0": (PLE, "method.penalty=0"),
    "PLE": (PLE,),
}
VAES = {
    "plain": ("generation/vae",),
    "lambda 0": ("generation/vae-ple", "method.penalty=0"),
    "PLE": ("generation/vae-ple",),
}
VAE_SEEDS, VAE_GENERATIONS = 3, 3


def _record(place: str, recipe: str, *changes: str) -> dict[str, Any]:
    return run_recipe(load_recipe(recipe, changes), runs_folder("ple") / place.replace(" ", "-")).record


def _mixture(name: str, rows: int, seed: int, *recipe: str) -> list[dict[str, Any]]:
    changes = (f"data.limit={rows}", f"data.seed={seed}", f"train.seed={seed}")
    return _record(f"mixture/{rows}/{name}/{seed}", *recipe, *changes)["test"]["generations"]


def sweep() -> dict[str, Any]:
    ways = {"penalty": (PLE, LAMBDAS), "prior": (EM, PRIORS)}
    return {
        key: {
            f"{value:g}": [
                _mixture(f"{key} {value}", 20, n, recipe, f"method.{key}={value}")[0]["kl"] for n in CHOOSING
            ]
            for value in values
        }
        for key, (recipe, values) in ways.items()
    }


def few_rows() -> dict[str, Any]:
    return {name: [_mixture(name, 20, seed, *way)[0]["kl"] for seed in REPORTED] for name, way in MIXTURES.items()}


def chains() -> dict[str, Any]:
    """By way and measure, for each data set and generation."""
    found = {}
    for name, way in MIXTURES.items():
        runs = [_mixture(name, CHAIN_ROWS, seed, *way, f"method.generations={CHAIN_LENGTH}") for seed in REPORTED]
        found[name] = {key: [[round(own[key], 4) for own in run] for run in runs] for key in ("kl", "tail")}
    return found


def vae() -> dict[str, Any]:
    found: dict[str, Any] = {}
    shared = [*root_override("mnist"), f"score.encoder={digit_classifier()}", f"method.generations={VAE_GENERATIONS}"]
    for seed, (name, recipe) in itertools.product(range(VAE_SEEDS), VAES.items()):
        record = _record(f"vae/{name}/{seed}", *recipe, *shared, f"train.seed={seed}")
        generations = [
            {"r_fair": own["r_fair"], "fid_3": three["fid"], "fid_6": six["fid"], "share_6": six["generated_share"]}
            for own in record["test"]["generations"]
            for three, six in [own["classes"]]
        ]
        facts = {key: record["method"].get(key) for key in ("sensitivity", "penalty_term", "gain_from_reading")}
        facts |= {
            "sorter_accuracy": record["test"]["sorter_accuracy"],
            "loss": record["test"]["generations"][0]["loss"],
            "flops": sum(stage["flops"] for stage in record["cost"]["stages"] if stage["name"] == "generation-1"),
        }
        found.setdefault(name, []).append({"generations": generations, **facts})
    return found


if __name__ == "__main__":
    run_parts("ple", {part.__name__: part for part in (sweep, few_rows, chains, vae)})
