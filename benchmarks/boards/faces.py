"""Diffusing DeBias on CelebA, beside the methods that one would try in its place: make ddb-faces. It resumes."""

import warnings
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.linear_model import LogisticRegression

import fairattn
from benchmarks.boards.field import GRIDS
from benchmarks.record import root_override, run_parts, runs_folder
from benchmarks.sessions import scratch_run
from fairattn.data.loading import load_splits
from fairattn.data.splits.parts import Split, Splits
from fairattn.errors import FairattnError
from fairattn.experiments.baselines.ddb.amplifier import real_features
from fairattn.experiments.baselines.ddb.generated import generated_rows
from fairattn.experiments.boards.board import collect
from fairattn.experiments.boards.comparison import read_comparison
from fairattn.experiments.classification import RecipeBackbones
from fairattn.experiments.compare import Entry, compare
from fairattn.experiments.recipes import load_recipe
from fairattn.experiments.stages import Stages
from fairattn.metrics.uncertainty.paired import paired_differences
from fairattn.runs.environment import hardware
from fairattn.runs.folder import RunFolder
from fairattn.runs.inferred_groups import read_inferred_groups
from fairattn.runs.recipe import Recipe
from fairattn.training.rows import TrainingRows

TARGETS, ATTRIBUTE, SEEDS = ("Blond_Hair", "Wavy_Hair"), "Male", (0, 1, 2)
REAL, SAME_FEATURES = "method.amplifier_data=real", "train.encoder_precision=int8"
RECIPES = {
    **{name: (name,) for name in ("erm", "balanced", "jtt", "xrm", "ddb", "ddb-weights")},
    "ddb-real": ("ddb", REAL),
    "fit": ("auto",),
    "group_dro": ("group_dro",),
}
TRIALS = {
    **GRIDS["celeba"],
    **dict.fromkeys(("ddb", "ddb-real"), GRIDS["celeba"]["xrm"]),
    "ddb-weights": ("method.scaling", (True, False)),
}
FLAGGERS = ("ddb", "ddb-real", "jtt", "xrm")
# Only the flags are read, so the final model hardly trains.
MEMORISING = ("data.limit=1000", "method.amplifier_epochs=200", "method.amplifier_lr=0.01", "train.epochs=0.1")


def _data(target: str) -> list[str]:
    return [*root_override("celeba"), f"data.target={target}", f"data.sensitive={ATTRIBUTE}", SAME_FEATURES]


def _entry(name: str, *overrides: str, is_tuned: bool = True) -> Entry:
    recipe, *own = RECIPES[name]
    key, values = TRIALS.get(name, ("", ())) if is_tuned else ("", ())
    return Entry(name, f"celeba/{recipe}", [*overrides, *own], [(f"{key}={value}",) for value in values] or [()])


def _run(entries: Sequence[Entry], folder: Path) -> None:
    for entry in entries:
        if failures := compare([entry], SEEDS, folder):
            raise FairattnError(f"Nothing is stored, because these runs failed: {failures}")


def _runs(folder: Path, name: str) -> dict[int, RunFolder]:
    return {seed: RunFolder(folder / read_comparison(folder)[name]["chosen"] / f"seed-{seed}") for seed in SEEDS}


def _attribute(rows: Split) -> np.ndarray:
    return np.unique(rows.sensitive[ATTRIBUTE], return_inverse=True)[1]


def _usual_groups(labels: np.ndarray, attribute: np.ndarray) -> np.ndarray:
    """For each of two classes, the group in which it is more common."""
    return np.array([0, 1] if np.corrcoef(labels, attribute)[0, 1] > 0 else [1, 0])


def against_the_shortcut(labels: np.ndarray, attribute: np.ndarray) -> np.ndarray:
    """Of two classes and two groups: the rows whose class is rarer in their group than in the other."""
    return attribute != _usual_groups(labels, attribute)[labels]


def _flags(folder: Path, names: Sequence[str], train: Split) -> dict[str, Any]:
    """Counts of training rows by class, as means over the seeds."""
    against, count = against_the_shortcut(train.labels, _attribute(train)), partial(np.bincount, train.labels)
    found: dict[str, Any] = {"rows": count().tolist(), "against": count(against).tolist(), "flags": {}}
    for name in names:
        runs = _runs(folder, name).values()
        share = np.mean([read_inferred_groups(run.inferred_groups, "train", train.ids) % 2 for run in runs], axis=0)
        found["flags"][name] = {"flagged": count(share).tolist(), "hits": count(share * against).tolist()}
    return found


def _same_threshold(folder: Path, test: Split) -> dict[str, Any]:
    """`erm`, made to call as many test rows positive as `ddb` does. No label decides that."""
    ours, plain = {}, {}
    for seed in SEEDS:
        own, other = (pd.read_csv(_runs(folder, name)[seed].predictions).iloc[:, 2:5] for name in ("ddb", "erm"))
        ours[seed] = (own.iloc[:, 2] > own.iloc[:, 1]).to_numpy(int)
        plain[seed] = (other.iloc[:, 2].rank(method="first", ascending=False) <= ours[seed].sum()).to_numpy(int)
    audits = [fairattn.audit(test.labels, own, sensitive=_attribute(test)) for own in plain.values()]
    gaps = paired_differences(test.labels, _attribute(test), plain, ours, 2, 1)
    return {
        "figures": {name: {"mean": fmean(getattr(audit, name) for audit in audits)} for name in gaps},
        "differences": {name: gap and asdict(gap) for name, gap in gaps.items()},
    }


def _shortcut_shares(recipe: Recipe, splits: Splits) -> dict[str, Any]:
    """By class, how often a regression for the attribute, which the method never sees, finds the shortcut."""
    labels, attribute = splits.train.labels, _attribute(splits.train)
    with scratch_run(recipe) as run:
        session, data = run.session, TrainingRows.of(splits, recipe.train, None, 0)
        stages = Stages(session, RecipeBackbones(run, splits, None, False), data)
        stages.new_model()  # which fills the feature cache, outside any stage
        rows = {name: own.numpy() for name, own in real_features(stages, recipe.method.components).items()}
        generated = generated_rows(session, recipe.method.diffusion, rows["train"], labels, 2)
    judge, usual = LogisticRegression(max_iter=1000).fit(rows["train"], attribute), _usual_groups(labels, attribute)
    shares = {
        name: (np.bincount(own, judge.predict(features) == usual[own]) / np.bincount(own)).tolist()
        for name, (features, own) in {"generated": generated, "train": (rows["train"], labels)}.items()
    }
    return shares | {"judge_accuracy": judge.score(rows["validation"], _attribute(splits.validation))}


def board(target: str) -> dict[str, Any]:
    folder, recipe = runs_folder("ddb-faces") / target, load_recipe("celeba/ddb", _data(target))
    _run([_entry(name, *_data(target)) for name in RECIPES], folder)
    splits, (found,) = load_splits(recipe.data), collect(folder, against="ddb")
    kept = ("name", "trial", "figures", "cost", "differences")
    return {
        "rows": [{key: row[key] for key in kept} for row in found["rows"]],
        "same_threshold": _same_threshold(folder, splits.test),
        "shortcut": _shortcut_shares(recipe, splits),
        "flags": _flags(folder, FLAGGERS, splits.train),
    }


def memorising() -> dict[str, Any]:
    folder, changes = runs_folder("ddb-faces") / "memorising", [*_data(TARGETS[0]), *MEMORISING]
    _run([_entry(name, *changes, is_tuned=False) for name in FLAGGERS[:2]], folder)
    return _flags(folder, FLAGGERS[:2], load_splits(load_recipe("celeba/ddb", changes).data).train)


if __name__ == "__main__":
    warnings.simplefilter("ignore", fairattn.FairattnWarning)
    parts: dict[str, Any] = {target: partial(board, target) for target in TARGETS} | {"memorising": memorising}
    run_parts("ddb-faces", parts | {"hardware": partial(hardware, torch.device("cpu"), 1)})
