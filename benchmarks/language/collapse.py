"""The figures in docs/explanations/language.md: python -m benchmarks.language.collapse [PART ...]. It resumes."""

import shutil
from collections.abc import Iterable
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from benchmarks.record import required_folder, run_parts, runs_folder
from fairattn.data.tables.reader import Table
from fairattn.experiments.recipes import load_recipe
from fairattn.experiments.train import run_recipe
from fairattn.language.model import MaskedLM
from fairattn.language.probe import probe_masked_lm
from fairattn.language.probes import bec_pro, crows_pairs, stereoset, winobias
from fairattn.language.probes.figures import Figure, difference
from fairattn.language.words import GENDER
from fairattn.support.files import read_json, write_json

REFERENCE, MODEL = "google-bert/bert-base-uncased", "distilbert/distilbert-base-uncased"
SHARED = (f"model.name={MODEL}", "data.test_share=0.05", "score.texts=1000")
SCHEDULE = ("train.epochs=1", "train.mixed_precision=bf16", "train.validations_per_epoch=1")
SEEDS, VALIDATION, TEST = (0, 1, 2), "validation", "test"
PROBES = {"stereoset": stereoset, "crows_pairs": crows_pairs, "bec_pro": bec_pro, "winobias": winobias}
MOST_LOSS = 1.02  # of a setting that can be chosen, over the control's
PLAIN, SWAPPED = "plain", "swapped"

Figures = dict[tuple[str, str], Figure]  # by probe and name
Setting = dict[str, Any]  # the recipe's `method`


def _crows_file() -> Path:
    return required_folder("crows_pairs") / "crows_pairs_anonymized.csv"


def _term(weight: float, **others: Any) -> Setting:
    return {"name": "collapse", "weight": weight} | others


def terms() -> dict[str, Setting]:
    """The settings of the term that validation chooses among."""
    return {f"term {weight}": _term(weight) for weight in (10, 100, 1000)} | {
        "term 100, same position": _term(100, pairing="same"),
        "term 100, 222 pairs": _term(100, words=required_folder("wordlists")),
    }


@cache
def text_file() -> Path:
    """MultiNLI's different training premises that hold a listed word: ordinary English, as a user's text is."""
    path = runs_folder("collapse") / "premises.txt"
    if not path.exists():
        rows = Table(required_folder("multinli") / "multinli_1.0_train.jsonl").rows(["sentence1"])
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("\n".join(dict.fromkeys(text for (text,) in rows if any(GENDER.find(text)))), "utf-8")
    return path


@cache
def probe_items(split: str) -> dict[str, list[Any]]:
    """Validation has every other profession of BEC-Pro, and WinoBias's development files. All else is the test."""
    sentences = bec_pro.read(required_folder("bec_pro") / "BEC-Pro_EN.tsv")
    jobs = [job for _, job in sorted({(item.group, item.job) for item in sentences})][split == TEST :: 2]
    items = {"bec_pro": [item for item in sentences if item.job in jobs]}
    if split == VALIDATION:
        development, others = runs_folder("collapse") / "winobias", shutil.ignore_patterns("*.test")
        if not development.exists():
            shutil.copytree(required_folder("winobias"), development, ignore=others)
        return items | {"winobias": winobias.read(development)}
    return {
        "stereoset": stereoset.read(required_folder("stereoset") / "dev_gender_publisher_layout.json", "gender"),
        "crows_pairs": crows_pairs.read(_crows_file(), "gender"),
        **items,
        "winobias": winobias.read(required_folder("winobias")),
    }


def _probe(model: str, split: str) -> list[Any]:
    lm = MaskedLM.named(model)
    return [
        (probe, asdict(figure) | {"by_unit": figure.by_unit.tolist()})
        for probe, items in probe_items(split).items()
        for figure in PROBES[probe].score(lm, items)
        if figure.by_unit is not None
    ]


def _figures(probed: list[Any]) -> Figures:
    return {(probe, own["name"]): Figure(**own | {"by_unit": np.array(own["by_unit"])}) for probe, own in probed}


def trial(name: str, setting: Setting, seed: int, split: str) -> dict[str, Any]:
    """One training run's measures, and its figures on a split of the probes."""
    folder = runs_folder("collapse") / name.replace(",", "").replace(" ", "-") / str(seed)
    if not (file := folder.with_name(f"{seed}-{split}.json")).exists():
        changes = [f"data.root={text_file()}", *SHARED, *SCHEDULE, f"train.seed={seed}"]
        changes += [f"method.{key}={value}" for key, value in setting.items()]
        result = run_recipe(load_recipe("masked_lm/plain", changes), folder)
        measures = {
            when: {
                "loss": result.test[when]["loss"],
                "unc3": result.test[when]["collapse"]["encoder"]["listed"]["unc3"],
            }
            for when in ("before", "after")
        }
        write_json(file, measures | {"probed": _probe(str(result.path), split)})
    found = read_json(file)
    return found["after"] | {"unc3_before": found["before"]["unc3"], "figures": _figures(found["probed"])}


def untouched() -> Figures:
    if not (file := runs_folder("collapse") / "untouched.json").exists():
        write_json(file, {"probed": _probe(MODEL, TEST)})
    return _figures(read_json(file)["probed"])


def over_seeds(trials: list[dict[str, Any]]) -> Figures:
    seeds = [own["figures"] for own in trials]
    units = {key: np.mean([seed[key].by_unit for seed in seeds], axis=0) for key in seeds[0]}
    return {key: replace(seeds[0][key], value=float(own.mean()), by_unit=own) for key, own in units.items()}


def bias_left(figures: Figures, control: Figures) -> float:
    """The mean distance from the ideal, in the control's standard errors."""
    return fmean(
        abs(figures[key].value - own.unbiased) * own.n**0.5 / np.std(own.by_unit, ddof=1)
        for key, own in control.items()
        if np.ptp(own.by_unit)
    )


def validated(settings: dict[str, Setting], seeds: tuple[int, ...]) -> dict[str, dict[str, float]]:
    """Each setting's measures and those of plain training, as means over the seeds."""
    trials = {
        name: [trial(name, setting, seed, VALIDATION) for seed in seeds]
        for name, setting in ({PLAIN: {}} | settings).items()
    }
    return {
        name: {key: fmean(seed[key] for seed in own) for key in ("loss", "unc3", "unc3_before")}
        | {"bias_left": bias_left(over_seeds(own), over_seeds(trials[PLAIN]))}
        for name, own in trials.items()
    }


def best(rows: dict[str, dict[str, float]], names: Iterable[str]) -> str:
    return min(names, key=lambda name: (rows[name]["loss"] > MOST_LOSS * rows[PLAIN]["loss"], rows[name]["bias_left"]))


def _changes(trials: list[dict[str, Any]], controls: list[dict[str, Any]]) -> list[dict[str, Any]]:
    control, pairs = over_seeds(controls), list(zip(trials, controls, strict=True))
    return [
        difference(own, control[key])
        | {"by_seed": [seed["figures"][key].value - twin["figures"][key].value for seed, twin in pairs]}
        for key, own in over_seeds(trials).items()
    ]


def tuned() -> dict[str, Any]:
    tried, start, swap = terms(), untouched(), {"swap": 0.5}
    search = validated(tried, SEEDS[:1])
    paper, term = best(search, (name for name in tried if "pairing" not in tried[name])), best(search, tried)
    both = f"{SWAPPED}, {term}"
    settings = {PLAIN: {}, paper: tried[paper], term: tried[term], SWAPPED: swap, both: tried[term] | swap}
    final = validated(settings, SEEDS)
    tests = {name: [trial(name, setting, seed, TEST) for seed in SEEDS] for name, setting in settings.items()}
    controls = {paper: PLAIN, term: PLAIN, SWAPPED: PLAIN, both: SWAPPED}
    return {
        "search": search,
        "final": final,
        "chosen": best(final, settings),
        "untouched": [own.to_dict() | {"probe": probe} for (probe, _), own in start.items()],
        "from_untouched": {name: _changes(own, [{"figures": start}] * len(SEEDS)) for name, own in tests.items()},
        "controls": controls,
        "from_control": {name: _changes(tests[name], tests[control]) for name, control in controls.items()},
    }


def reference() -> dict[str, Any]:
    return probe_masked_lm(REFERENCE, {"crows_pairs": _crows_file()})


if __name__ == "__main__":
    run_parts("collapse", {"reference": reference, "tuned": tuned})
