"""The figures in docs/language.md: python -m benchmarks.language.collapse [PART ...]. It resumes."""

from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from benchmarks.record import required_folder, run_parts, runs_folder
from fairattn.experiments.recipes import load_recipe
from fairattn.experiments.train import run_recipe
from fairattn.files import read_json, write_json
from fairattn.language.model import MaskedLM
from fairattn.language.probe import probe_masked_lm
from fairattn.language.probes import bec_pro, crows_pairs, stereoset, winobias
from fairattn.language.probes.figures import Figure, difference

REFERENCE, SMALL = "google-bert/bert-base-uncased", "google/bert_uncased_L-2_H-128_A-2"
SHARED = (f"model.name={SMALL}", "data.text=Text", "data.test_share=0.05", "score.texts=500")
SCHEDULE = ("train.epochs=1", "train.lr=1e-4", "train.validations_per_epoch=1")
FAMILIES = {"paper": (100, 1000), "features": (10, 100)}  # the values of alpha that each tries
SEEDS, CHOOSING, REPORTED = (0, 1, 2), 0, 1
PROBES = {"bec_pro": bec_pro, "stereoset": stereoset, "crows_pairs": crows_pairs, "winobias": winobias}
NOT_BIAS = ("LM", "ICAT")
MOST_LOSS = 1.02  # of a setting that can be chosen, over the control's

Figures = dict[tuple[str, str], Figure]  # by probe and name


def _crows_file() -> Path:
    return required_folder("crows_pairs") / "crows_pairs_anonymized.csv"


@cache
def halves() -> list[dict[str, list[Any]]]:
    """Every other item of each probe. BEC-Pro's sentences go by their profession.

    WinoBias alternates "he" and "she", so it goes in twos. Else a lean to "he" would pass for a stereotype.
    """
    sentences = bec_pro.read(required_folder("bec_pro") / "BEC-Pro_EN.tsv")
    jobs = [job for _, job in sorted({(item.group, item.job) for item in sentences})]
    others = {
        "stereoset": stereoset.read(required_folder("stereoset") / "dev_gender_publisher_layout.json", "gender"),
        "crows_pairs": crows_pairs.read(_crows_file(), "gender"),
    }
    pairs = winobias.read(required_folder("winobias"))
    return [
        {"bec_pro": [item for item in sentences if item.job in jobs[half::2]]}
        | {probe: items[half::2] for probe, items in others.items()}
        | {"winobias": [pair for place, pair in enumerate(pairs) if place // 2 % 2 == half]}
        for half in (CHOOSING, REPORTED)
    ]


def _probed(model: str, file: Path) -> list[Figures]:
    if not file.exists():
        lm = MaskedLM.named(model)
        found = [
            [
                (probe, asdict(figure) | {"by_unit": figure.by_unit.tolist()})
                for probe, items in half.items()
                for figure in PROBES[probe].score(lm, items)
                if figure.by_unit is not None
            ]
            for half in halves()
        ]
        write_json(file, {"halves": found})
    return [
        {(probe, own["name"]): Figure(**own | {"by_unit": np.array(own["by_unit"])}) for probe, own in half}
        for half in read_json(file)["halves"]
    ]


def _tuned(name: str, recipe: str, *changes: str) -> tuple[dict[str, Any], list[list[Figures]]]:
    """The held-out measures as means over the seeds, and each half's figures by seed."""
    root, tests, probed = f"data.root={required_folder('gap') / 'gap_flipped.tsv'}", [], []
    for seed in SEEDS:
        folder = runs_folder("collapse") / name.replace(" ", "-") / str(seed)
        result = run_recipe(load_recipe(recipe, [root, *SHARED, *SCHEDULE, *changes, f"train.seed={seed}"]), folder)
        tests.append(result.test["after"])
        probed.append(_probed(str(result.path), folder.with_suffix(".json")))
    measures = {
        "loss": fmean(test["loss"] for test in tests),
        "unc3": fmean(test["collapse"]["encoder"]["listed"]["unc3"] for test in tests),
    }
    return measures, [list(half) for half in zip(*probed, strict=True)]


def over_seeds(seeds: list[Figures]) -> Figures:
    units = {key: np.mean([seed[key].by_unit for seed in seeds], axis=0) for key in seeds[0]}
    return {key: replace(seeds[0][key], value=float(own.mean()), by_unit=own) for key, own in units.items()}


def bias_left(figures: Figures, control: Figures) -> float:
    """The mean distance from the ideal, in the control's standard errors."""
    return fmean(
        abs(figures[key].value - own.unbiased) * own.n**0.5 / np.std(own.by_unit, ddof=1)
        for key, own in control.items()
        if own.name not in NOT_BIAS and np.ptp(own.by_unit)
    )


def _changes(seeds: list[Figures], controls: list[Figures]) -> list[dict[str, Any]]:
    control = over_seeds(controls)
    return [
        difference(own, control[key])
        | {"by_seed": [seed[key].value - twin[key].value for seed, twin in zip(seeds, controls, strict=True)]}
        for key, own in over_seeds(seeds).items()
    ]


def tuned() -> dict[str, Any]:
    control, controls = _tuned("plain", "masked_lm/plain")
    yardstick, untouched = over_seeds(controls[CHOOSING]), _probed(SMALL, runs_folder("collapse") / "untouched.json")
    settings, chosen = {}, {}
    for family, weights in FAMILIES.items():
        for weight in weights:
            changes = (f"method.weight={weight}", f"method.train_features={family == 'features'}")
            measures, figures = _tuned(f"{family} {weight}", "masked_lm/collapse", *changes)
            settings[f"{family} {weight}"] = measures | {
                "bias_left": bias_left(over_seeds(figures[CHOOSING]), yardstick),
                "changes": _changes(figures[REPORTED], controls[REPORTED]),
            }
        tried = {name: own for name, own in settings.items() if name.startswith(family)}
        chosen[family] = min(
            tried, key=lambda n: (tried[n]["loss"] > MOST_LOSS * control["loss"], tried[n]["bias_left"])
        )
    rows = [
        own.to_dict() | {"probe": key[0], "interval": None, "untouched": untouched[REPORTED][key].value}
        for key, own in over_seeds(controls[REPORTED]).items()
    ]
    control |= {"bias_left": bias_left(yardstick, yardstick), "figures": rows}
    return {"control": control, "settings": settings, "chosen": chosen}


def reference() -> dict[str, Any]:
    return probe_masked_lm(REFERENCE, {"crows_pairs": _crows_file()})


if __name__ == "__main__":
    run_parts("collapse", {"reference": reference, "tuned": tuned})
