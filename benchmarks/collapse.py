"""The figures in docs/language.md: python -m benchmarks.collapse [PART ...]. It resumes."""

from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.record import required_folder, run_parts, runs_folder
from fairattn.tasks.recipe import load_recipe
from fairattn.workflows.probe import probe_masked_lm
from fairattn.workflows.train import run_recipe

REFERENCE = "google-bert/bert-base-uncased"
SMALL = (
    "data.text=Text",
    "data.limit=800",
    "data.max_length=40",
    "data.test_share=0.05",
    "train.validations_per_epoch=1",
)
RUNS = {
    "plain": ("masked_lm/plain",),
    "collapse": ("masked_lm/collapse",),
    "diluted": ("masked_lm/collapse", "method.random_words=200"),
}


def probe_files() -> dict[str, Path]:
    return {
        "bec_pro": required_folder("bec_pro") / "BEC-Pro_EN.tsv",
        "stereoset": required_folder("stereoset") / "dev_intrasentence_gender.json",
        "crows_pairs": required_folder("crows_pairs") / "crows_pairs_anonymized.csv",
        "winobias": required_folder("winobias"),
    }


def reference() -> dict[str, Any]:
    return probe_masked_lm(REFERENCE, {"crows_pairs": probe_files()["crows_pairs"]})


def untouched() -> dict[str, Any]:
    return {"probes": probe_masked_lm(load_recipe("masked_lm/plain").model.name, probe_files())["probes"]}


def tuned(name: str) -> dict[str, Any]:
    recipe, *changes = RUNS[name]
    root = f"data.root={required_folder('gap') / 'gap_flipped.tsv'}"
    result = run_recipe(load_recipe(recipe, [root, *SMALL, *changes]), runs_folder("collapse") / name)
    measured = {key: result.test[key] for key in ("n", "before", "after")}
    return measured | {"probes": probe_masked_lm(str(result.path), probe_files())["probes"]}


if __name__ == "__main__":
    run_parts(
        "collapse", {"reference": reference, "untouched": untouched, **{name: partial(tuned, name) for name in RUNS}}
    )
